"""Exact replay through a sorted index.

A multiplier λ wins an impression exactly when λ ≥ price / p. With each step's impressions sorted by that
ratio, and running sums of price and p beside them, a step is one binary search.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numba import njit

from probid_ray.market.impressions import Impressions


class Replay(Protocol):
    """C campaigns' markets, each of which answers any multiplier."""

    @property
    def traffic(self) -> np.ndarray: ...  # [C, T, 3]  volume, mean p, mean price

    def step(
        self, t: int, campaign: np.ndarray, seed: np.ndarray, multiplier: np.ndarray, remaining: np.ndarray
    ) -> np.ndarray:
        """The outcome [B, 4] of B episodes' step t: wins, cost, conversions, expected conversions."""


def order_by(ratio: np.ndarray, start: np.ndarray) -> np.ndarray:
    """[N] the stable order that sorts each run `start[k]:start[k + 1]` of non-negative float32 ratios.

    Such floats order as their bits do, so NumPy's vectorised integer sort can carry the positions along.
    """
    keys = (ratio.view(np.uint32).astype(np.uint64) << np.uint64(32)) | np.arange(len(ratio), dtype=np.uint64)
    for k in range(len(start) - 1):
        keys[start[k] : start[k + 1]].sort()
    return keys.astype(np.uint32)


class ReplayIndex:
    """Takes 12 bytes an impression, and gives what `replay_step` gives."""

    def __init__(self, campaigns: Sequence[Impressions], seeds: int) -> None:
        self.traffic = np.stack([campaign.traffic for campaign in campaigns])
        self._start = np.concatenate([[0], *(campaign.volume for campaign in campaigns)]).cumsum()
        self._ratio = np.empty(self._start[-1], np.float32)
        self._sums = np.empty((self._start[-1], 2), np.float32)  # cost and value, running within a step
        counts, lucky_ratio, kept_above = [np.zeros(1, np.int64)], [], []
        first = 0
        for campaign in campaigns:
            mine = slice(first, first := first + len(campaign.p))
            order = order_by(campaign.ratio, campaign.start)
            self._ratio[mine] = campaign.ratio[order]
            _accumulate(order, campaign.start, campaign.price, campaign.p, self._sums[mine])
            luck = campaign.luck(seeds)
            counts.append(np.diff(luck.start))
            lucky_ratio.append(campaign.ratio[luck.impression])
            kept_above.append(luck.kept_above)
        self._shape = (seeds, self.traffic.shape[1])
        self._luck = (
            np.concatenate(counts).cumsum(),
            np.concatenate(lucky_ratio),
            np.concatenate(kept_above),
        )

    def step(
        self, t: int, campaign: np.ndarray, seed: np.ndarray, multiplier: np.ndarray, remaining: np.ndarray
    ) -> np.ndarray:
        seeds, length = self._shape
        cell, lucky_cell = campaign * length + t, (campaign * seeds + seed) * length + t
        index = (self._start, self._ratio, self._sums)
        return _look_up(*index, *self._luck, cell, lucky_cell, multiplier, remaining)


@njit(cache=True)
def _accumulate(order: np.ndarray, start: np.ndarray, price: np.ndarray, p: np.ndarray, sums: np.ndarray) -> None:
    for t in range(len(start) - 1):
        cost = value = 0.0
        for i in range(start[t], start[t + 1]):
            cost += price[order[i]]
            value += p[order[i]]
            sums[i, 0], sums[i, 1] = cost, value


@njit(cache=True)
def _look_up(
    start: np.ndarray,
    ratio: np.ndarray,
    sums: np.ndarray,
    lucky_start: np.ndarray,
    lucky_ratio: np.ndarray,
    kept_above: np.ndarray,
    cell: np.ndarray,  # [B]  (campaign, step)
    lucky_cell: np.ndarray,  # [B]  (campaign, seed, step)
    multiplier: np.ndarray,  # [B]
    remaining: np.ndarray,  # [B]
) -> np.ndarray:
    outcome = np.zeros((len(cell), 4))
    for b in range(len(cell)):
        first = start[cell[b]]
        wins = np.searchsorted(ratio[first : start[cell[b] + 1]], multiplier[b], side="right")
        if wins == 0 or remaining[b] <= 0:
            continue
        cost, value = float(sums[first + wins - 1, 0]), float(sums[first + wins - 1, 1])
        share = remaining[b] / cost if cost > remaining[b] else 1.0
        conversions = 0.0
        for k in range(lucky_start[lucky_cell[b]], lucky_start[lucky_cell[b] + 1]):
            conversions += (lucky_ratio[k] <= multiplier[b]) & (kept_above[k] < share)
        outcome[b] = share * wins, min(cost, remaining[b]), conversions, share * value
    return outcome
