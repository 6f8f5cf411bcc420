"""One campaign's day as a run plays it, with a checked sentence for each bid."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from probid_ray.bidders.bert_bidrl import sentences
from probid_ray.bidders.runs import Run
from probid_ray.data.constraint import Constraint
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import Episodes
from probid_ray.errors import InputError
from probid_ray.market.replay import ReplayIndex
from probid_ray.simulation.rollout import Plays, replay
from probid_ray.training.explainer import ExplainerManifest, Explaining, Steps


def find_campaign(run: Run, dataset: Dataset, period: str, advertiser: str) -> np.ndarray:
    """[1] its position, if the run can play it."""
    dataset.rules  # noqa: B018  refuses logs that cannot be replayed
    if run.manifest.scales.steps != dataset.manifest.steps:
        raise InputError(
            f"{run.location} was trained on {run.manifest.scales.steps} steps a period, "
            f"but {dataset.location} has {dataset.manifest.steps}."
        )
    chosen = dataset.select("all")
    for name, label in (("period", period), ("advertiser", advertiser)):
        known = getattr(dataset.campaigns, name)[chosen]
        if not len(chosen := chosen[known == label]):
            names, within = list(dict.fromkeys(known)), f" in period {period}" * (name == "advertiser")
            listed = ", ".join(names if len(names) <= 8 else [*names[:3], "...", *names[-3:]])
            raise InputError(f"{dataset.location} has no {name} {label}{within}. Give --{name} one of: {listed}.")
    return chosen


@dataclass(frozen=True)
class Explanation:
    day: Episodes  # [1]
    sentences: dict[int, str | None]  # for each step that follows a bid; None if its sentence failed the check
    decoder: ExplainerManifest
    constraint: Constraint
    simulated: bool

    @classmethod
    def of(cls, explaining: Explaining, dataset: Dataset, chosen: np.ndarray, ratio: float, seed: int) -> Self:
        """On the exact replay, so it is the day that `probid evaluate` scores at that budget and seed."""
        plays = Plays.of(dataset.campaigns[chosen], np.zeros(1, int), np.array([ratio]), np.array([seed]))
        market, stop_level = ReplayIndex(list(dataset.impressions(chosen)), seed + 1), dataset.rules.stop_level
        ledger = replay(explaining.model.bidder({}), market, plays, stop_level)
        day = Episodes.from_steps(plays.campaigns, ledger.steps, stop_level)
        steps, numbers = Steps.of(explaining.model, day), np.flatnonzero(sentences.explained(day)).tolist()
        said = explaining.explainer.write(steps.state) if numbers else []
        checked = [text if sentences.agrees(text, step) else None for text, step in zip(said, steps.facts, strict=True)]
        simulated = dataset.manifest.simulation is not None
        return cls(day, dict(zip(numbers, checked, strict=True)), explaining.manifest, dataset.constraint, simulated)
