"""One campaign's period, step by step."""

import math

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.runs import RunManifest
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns, Ledger
from probid_ray.market.state import FEATURES
from probid_ray.simulation.rollout import multipliers

_ARGUMENT_OF = {"volume": "impressions", "p": "mean_p", "bid": "mean_p", "price": "mean_price", "wins": "wins"}


class Campaign:
    """Call `bid` and then `record`, once for each step. The same calls always rebuild the same state."""

    def __init__(self, bidder: Bidder, manifest: RunManifest, budget: float, cap: float) -> None:
        read = (fields for name, fields in FEATURES.items() if name not in manifest.missing_features)
        self._needed = {_ARGUMENT_OF[field] for fields in read for field in fields}
        self._needed |= {"expected_conversions"} if manifest.scales.has_expected_conversions else set()
        self.step, self.steps = 0, manifest.scales.steps
        self._mean_bid: float | None = None  # of a step that is not yet recorded
        self._bidder, self._ledger = bidder, Ledger.empty(np.array([budget], float), self.steps, 0.0)
        label = np.array([""], object)
        bidder.start(Campaigns(label, label, label, self._ledger.budget, np.array([cap], float)))

    @property
    def remaining(self) -> float:
        return float(self._ledger.remaining[0])

    def bid(self, *, impressions: float | None = None, mean_p: float | None = None) -> float:
        """The multiplier λ for the step that begins, given its traffic. It is 0 once the budget is spent."""
        if self._mean_bid is not None:
            raise InputError(f"Step {self.step} has its bid. Call record() before the next bid().")
        if self.step == self.steps:
            raise InputError(f"All {self.steps} steps of the period are over. Start a new campaign.")
        volume, p = self._checked(1.0, impressions=impressions, mean_p=mean_p)
        seen = self._ledger.open(self.step, np.array([volume]), np.array([p]))
        multiplier = float(multipliers(self._bidder, seen)[0] * self._ledger.active[0])
        self._mean_bid = multiplier * p
        return multiplier

    def record(
        self,
        *,
        cost: float,
        conversions: float,
        wins: float | None = None,
        expected_conversions: float | None = None,  # the sum of p over the ads shown
        mean_price: float | None = None,  # the mean least winning cost
    ) -> None:
        """What that step brought."""
        if self._mean_bid is None:
            raise InputError(f"Step {self.step} has no bid yet. Call bid() before record().")
        *outcome, price = self._checked(
            0.0,
            wins=wins,
            cost=cost,
            conversions=conversions,
            expected_conversions=expected_conversions,
            mean_price=mean_price,
        )
        self._ledger.close(self.step, price, np.array([self._mean_bid]), np.array([outcome]))
        self.step, self._mean_bid = self.step + 1, None

    def _checked(self, unread: float, **figures: float | None) -> list[float]:
        """A figure that the training logs lacked may be left out. `unread` stands in for it, to no effect."""
        for name, value in figures.items():
            if value is None and name in {*self._needed, "cost", "conversions"}:
                raise InputError(f"This bidder was trained with {name}, so step {self.step} needs it too.")
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"Step {self.step}: {name} must be a finite number of at least 0, not {value}.")
        return [unread if value is None else float(value) for value in figures.values()]
