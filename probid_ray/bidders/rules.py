"""Bidders that need no data."""

from dataclasses import dataclass

import numpy as np

from probid_ray.market.campaigns import Campaigns, Observation


@dataclass
class Constant:
    times_cap: float

    def start(self, campaigns: Campaigns) -> None:
        self._multiplier = self.times_cap * campaigns.cap

    def bid(self, seen: Observation) -> np.ndarray:
        return self._multiplier


@dataclass
class Flat:
    """One multiplier for every campaign, whatever its cap."""

    multiplier: float

    def start(self, campaigns: Campaigns) -> None:
        pass

    def bid(self, seen: Observation) -> np.ndarray:
        return np.full(len(seen), self.multiplier)


@dataclass
class Schedule:
    """Plays multipliers that were fixed beforehand: the logged ones, or the oracle's."""

    multipliers: np.ndarray  # [B, T]

    def start(self, campaigns: Campaigns) -> None:
        pass

    def bid(self, seen: Observation) -> np.ndarray:
        return self.multipliers[:, seen.step[0]]


@dataclass
class PacingRule:
    """AuctionNet's "PID" strategy. It has no P, I or D term, and it ignores the cap."""

    steps: int
    first: float | np.ndarray = 15.0

    def start(self, campaigns: Campaigns) -> None:
        self._budget, self._multiplier = campaigns.budget, self.first * np.ones(len(campaigns))

    def bid(self, seen: Observation) -> np.ndarray:
        if t := seen.step[0]:
            needed, left = seen.last_cost * (self.steps - t), self._budget - seen.spent
            change = np.where(needed < 0.7 * left, 1.2, np.where(needed > 1.1 * left, 0.7, 1.0))
            self._multiplier = self._multiplier * change
        return self._multiplier
