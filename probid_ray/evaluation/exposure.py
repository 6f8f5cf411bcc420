"""What a reader must know about a Score: that the bidder has seen these campaigns, or learned at another scale."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.market.state import FEATURES

SEEN, OTHER_SCALE, OTHER_GOAL = "not held out", "other scale", "other goal"
_FAR = math.log(3)
_PRICE, _P, _VOLUME = 4, 12, 13  # among the state's features

Cautions = dict[str, str]  # a short flag, and the sentence that follows the bidder's name


def seen_caution(seen: np.ndarray) -> Cautions:
    text = f"was trained or tuned on {seen.sum():,} of these {len(seen):,} campaigns: they are not held out."
    return {SEEN: text} if seen.any() else {}


def warnings_of(cautions: Mapping[str, Cautions]) -> list[str]:
    """One sentence for all the bidders that it is true of."""
    names = defaultdict(list)
    for name, mine in cautions.items():
        for text in mine.values():
            names[text].append(name)
    return [f"{'Each of ' * (len(those) > 1)}{', '.join(those)} {text}" for text, those in names.items()]


class Exposure:
    def __init__(self, dataset: Dataset, chosen: np.ndarray) -> None:
        self._dataset, self._chosen = dataset, chosen
        self._twins: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def of(self, run: Run) -> Cautions:
        if run.manifest.data not in self._twins:
            self._twins[run.manifest.data] = self._twins_in(run.manifest.data)
        seen, (rows, digests) = run.has_seen(self._dataset.digest[self._chosen]), self._twins[run.manifest.data]
        seen[rows] |= run.has_seen(digests)
        return seen_caution(seen) | self._scale(run) | self._goal(run)

    def _goal(self, run: Run) -> Cautions:
        then, now = (
            f"{one.value} under a {one.name}" for one in (run.manifest.scales.constraint, self._dataset.constraint)
        )
        return {OTHER_GOAL: f"learned to win {then}, and is scored on {now}."} if then != now else {}

    def _twins_in(self, location: str) -> tuple[np.ndarray, np.ndarray]:
        """Which of the chosen campaigns another data set holds too, and their digests there.

        A digest knows a day only to the last bit. The same day, from another kind of log or bid on by other
        policies, still has the same names, terms and traffic.
        """
        none = np.zeros(0, int), np.zeros(0, np.uint64)
        if location == self._dataset.location:
            return none
        try:
            other = Dataset(location)
        except (InputError, OSError):
            return none  # it has moved, so the digests alone must do
        names = zip(other.campaigns.period, other.campaigns.advertiser, strict=True)
        pairs = [(self._row[name], position) for position, name in enumerate(names) if name in self._row]
        if not pairs or other.manifest.steps != self._dataset.manifest.steps:
            return none
        rows, theirs = np.array(pairs).T
        here, there = self._dataset.episodes(self._chosen[rows]), other.episodes(theirs)
        same = np.isclose(here.campaigns.budget, there.campaigns.budget, rtol=1e-3)
        same &= np.isclose(here.campaigns.cap, there.campaigns.cap, rtol=1e-3)
        if list(FEATURES)[_VOLUME] not in other.manifest.missing_features:
            both = here.valid & there.valid | (np.arange(other.manifest.steps) == 0)
            same &= (here.state[..., _VOLUME] == there.state[..., _VOLUME]).all(axis=1, where=both)
        return rows[same], other.digest[theirs[same]]

    @cached_property
    def _row(self) -> dict[tuple[str, str], int]:
        campaigns = self._dataset.campaigns[self._chosen]
        return {name: row for row, name in enumerate(zip(campaigns.period, campaigns.advertiser, strict=True))}

    def _scale(self, run: Run) -> Cautions:
        scales, campaigns = run.manifest.scales, self._dataset.campaigns[self._chosen]
        shifts = {
            "caps": np.log(campaigns.cap).mean() - scales.log_cap.mean,
            "budgets": np.log(campaigns.budget).mean() - scales.log_cap.mean - scales.log_size.mean,
        }
        if scales.state_weight[_PRICE] and scales.state_weight[_P]:
            shifts["prices over p"] = math.log(
                self._dataset.rules.centre * scales.state_unit[_P] / scales.state_unit[_PRICE]
            )
        far = [f"{what} here are {math.exp(x):.3g} times those" for what, x in shifts.items() if abs(x) > _FAR]
        return {OTHER_SCALE: f"was trained at another scale: {'; '.join(far)}."} if far else {}
