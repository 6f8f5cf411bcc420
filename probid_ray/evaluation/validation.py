"""The quick Score on validation campaigns, by which checkpoints and baselines' settings are chosen."""

from collections.abc import Iterable

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.data.dataset import Dataset
from probid_ray.market.campaigns import Ledger
from probid_ray.market.curves import CurveReplay
from probid_ray.market.score import score
from probid_ray.simulation.rollout import Plays, replay

BUDGETS = (0.5, 0.75, 1.0, 1.25, 1.5)
_MOST_CAMPAIGNS = 1024  # whose curves are held in memory


def spread_over(chosen: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of them, evenly spaced."""
    return chosen if len(chosen) <= most else chosen[np.linspace(0, len(chosen) - 1, most).astype(int)]


def validation_campaigns(dataset: Dataset, episodes: int) -> np.ndarray:
    return spread_over(dataset.select("validation"), min(episodes, _MOST_CAMPAIGNS))


class Validation:
    """Plays the campaigns in turn at the five budgets, on their curves. Every bidder meets the same luck."""

    def __init__(self, dataset: Dataset, episodes: int) -> None:
        chosen = validation_campaigns(dataset, episodes)
        turn, campaign = np.divmod(np.arange(episodes), len(chosen))
        ratio = np.array(BUDGETS)[(turn + campaign) % len(BUDGETS)]
        self._plays = Plays.of(dataset.campaigns[chosen], campaign, ratio, turn)
        self._market = CurveReplay(dataset.curves(chosen), dataset.rules.centre)
        self._stop_level, self._slack = dataset.rules.stop_level, dataset.constraint.slack

    def play(self, bidder: Bidder) -> tuple[Ledger, np.ndarray]:
        """The episodes' record, and the limits on their cost per value."""
        return replay(bidder, self._market, self._plays, self._stop_level), self._slack * self._plays.campaigns.cap

    def score(self, bidder: Bidder) -> float:
        ledger, cap = self.play(bidder)
        return float(score(ledger.conversions, ledger.spent, cap).mean())

    def best(self, bidders: Iterable[Bidder]) -> Bidder:
        return max(bidders, key=self.score)
