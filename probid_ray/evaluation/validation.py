"""The quick Score on validation campaigns, by which checkpoints and baselines' settings are chosen."""

from collections.abc import Iterable

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.data.dataset import Dataset
from probid_ray.market.campaigns import Campaigns, Ledger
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


def in_turn(campaigns: Campaigns, episodes: int) -> Plays:
    """The campaigns over and over, each time at the next of the five budgets and with the next seed."""
    turn, campaign = np.divmod(np.arange(episodes), len(campaigns))
    return Plays.of(campaigns, campaign, np.array(BUDGETS)[(turn + campaign) % len(BUDGETS)], turn)


class Validation:
    """Plays the campaigns on their curves. Every bidder meets the same luck."""

    def __init__(self, dataset: Dataset, episodes: int) -> None:
        chosen = validation_campaigns(dataset, episodes)
        self._plays = in_turn(dataset.campaigns[chosen], episodes)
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
