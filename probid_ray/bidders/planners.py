"""Bidders that plan the rest of the day on past periods' curves, again at every step."""

from dataclasses import dataclass, field

import numpy as np
from numba import njit

from probid_ray.bidders.outlook import Outlook
from probid_ray.market.campaigns import Campaigns, Observation
from probid_ray.market.curves import POINTS, multiplier_at
from probid_ray.market.score import score

_BETWEEN = 4  # plans tried between two grid points


@dataclass
class _Planner:
    outlook: Outlook
    slack: float = field(default=1.0, kw_only=True)  # the data set's: its limit over its cap

    def start(self, campaigns: Campaigns) -> None:
        self._campaigns, self._group = campaigns, self.outlook.group_of(campaigns)
        self._limit = self.slack * campaigns.cap

    def _affordable(self, seen: Observation) -> np.ndarray:
        """[B] the grid position at which the rest of the day costs the budget left; inf if none does."""
        return _spend(self.outlook.ahead, seen.step[0], self._group, self._campaigns.budget - seen.spent)


@dataclass
class OnlineLp(_Planner):
    """AuctionNet's greedy knapsack: the multiplier that spends the budget. A clip is its only cap control."""

    clip: float = 1.5

    def bid(self, seen: Observation) -> np.ndarray:
        position = self._affordable(seen)
        wanted = multiplier_at(position.clip(max=POINTS - 1), self.outlook.centre)
        return np.minimum(wanted, np.where(np.isfinite(position), self.clip, min(self.clip, 1)) * self._limit)


@dataclass
class Lp(_Planner):
    """The multiplier with the best final Score among those that fit the budget left."""

    margin: float = 1.0  # it plans for this share of the cap, since conversions are random

    def bid(self, seen: Observation) -> np.ndarray:
        so_far = (seen.spent, seen.conversions, self.margin * self._limit)
        position = _plan(self.outlook.ahead, seen.step[0], self._group, self._affordable(seen), *so_far)
        return multiplier_at(position, self.outlook.centre)


@njit(cache=True)
def _spend(ahead: np.ndarray, t: int, group: np.ndarray, left: np.ndarray) -> np.ndarray:
    position = np.zeros(len(group))
    for b in range(len(group)):
        cost = ahead[group[b], t, :, 0]
        g = np.searchsorted(cost, left[b], side="right")  # the first point that costs too much
        if g == POINTS:
            position[b] = np.inf
        elif g > 0:
            position[b] = g - 1 + (left[b] - cost[g - 1]) / (cost[g] - cost[g - 1])
    return position


@njit(cache=True)
def _plan(
    ahead: np.ndarray,
    t: int,
    group: np.ndarray,
    affordable: np.ndarray,
    spent: np.ndarray,
    conversions: np.ndarray,
    cap: np.ndarray,
) -> np.ndarray:
    chosen = np.zeros(len(group))
    for b in range(len(group)):
        curve, limit, best = ahead[group[b], t], min(affordable[b], POINTS - 1.0), -1.0
        for k in range(int(limit * _BETWEEN) + 2):
            x = min(k / _BETWEEN, limit)
            g = min(int(x), POINTS - 2)
            cost = curve[g, 0] + (x - g) * (curve[g + 1, 0] - curve[g, 0])
            value = curve[g, 1] + (x - g) * (curve[g + 1, 1] - curve[g, 1])
            final = score(conversions[b] + value, spent[b] + cost, cap[b])
            if final > best:
                best, chosen[b] = final, x
    return chosen
