"""Wins, cost and value as curves over a log grid of multipliers.

They are a hundredth of the exact index's size, so planners, validation and training use them.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from probid_ray.market.campaigns import Rows
from probid_ray.market.draws import bits, uniform
from probid_ray.market.impressions import Impressions

PER_OCTAVE, OCTAVES_BELOW, OCTAVES_ABOVE = 12, 8, 4
POINTS = PER_OCTAVE * (OCTAVES_BELOW + OCTAVES_ABOVE) + 1  # G


def multiplier_at(position: np.ndarray, centre: float) -> np.ndarray:
    """`centre` is the market's mean price over its mean p, so the grid follows the currency."""
    return centre * 2.0 ** (position / PER_OCTAVE - OCTAVES_BELOW)


def position_of(multiplier: np.ndarray, centre: float) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return (np.log2(multiplier / centre) + OCTAVES_BELOW) * PER_OCTAVE


def curves_of(impressions: Impressions, centre: float) -> np.ndarray:
    """[T, G, 3] the wins, cost and value of each step at each grid point, with no budget limit."""
    position = position_of(impressions.ratio, centre)
    return _histogram(position, impressions.start, impressions.price, impressions.p).cumsum(1).astype(np.float32)


@dataclass(frozen=True)
class Curves(Rows):
    key: np.ndarray  # [C]  of the period and advertiser
    traffic: np.ndarray  # [C, T, 3]  volume, mean p, mean price
    won: np.ndarray  # [C, T, G, 3]  wins, cost, value


@dataclass(frozen=True)
class CurveReplay:
    """A `Replay` that interpolates the curves, and draws conversions from a Poisson process over value."""

    curves: Curves
    centre: float

    @property
    def traffic(self) -> np.ndarray:
        return self.curves.traffic

    def step(
        self,
        t: int,
        campaign: np.ndarray,
        seed: np.ndarray,
        multiplier: np.ndarray,
        remaining: np.ndarray,
        shown: np.ndarray | float = 1.0,  # the share of the wins that cost and convert
    ) -> np.ndarray:
        position, shown = position_of(multiplier, self.centre), shown * np.ones(len(campaign))
        return _interpolate(self.curves.won, self.curves.key, t, campaign, seed, position, remaining, shown)


@njit(cache=True)
def _histogram(position: np.ndarray, start: np.ndarray, price: np.ndarray, p: np.ndarray) -> np.ndarray:
    point = np.empty(len(position), np.uint8)  # the first grid point that wins; POINTS if none does
    for i in range(len(position)):
        point[i] = np.int32(np.ceil(min(max(position[i], np.float32(0)), np.float32(POINTS))))
    sums = np.zeros((len(start) - 1, POINTS + 1, 3))
    for t in range(len(sums)):
        step = sums[t]
        for i in range(np.uint64(start[t]), np.uint64(start[t + 1])):
            step[point[i], 0] += 1
            step[point[i], 1] += price[i]
            step[point[i], 2] += p[i]
    return sums[:, :POINTS]


@njit(cache=True)
def _interpolate(
    won: np.ndarray,
    key: np.ndarray,
    t: int,
    campaign: np.ndarray,
    seed: np.ndarray,
    position: np.ndarray,
    remaining: np.ndarray,
    shown: np.ndarray,
) -> np.ndarray:
    outcome = np.zeros((len(campaign), 4))
    for b in range(len(campaign)):
        if position[b] < 0 or remaining[b] <= 0:
            continue
        x = min(position[b], POINTS - 1.0)
        g = min(int(x), POINTS - 2)
        low, high, w = won[campaign[b], t, g], won[campaign[b], t, g + 1], x - g
        wins = low[0] + w * (high[0] - low[0])
        cost = shown[b] * (low[1] + w * (high[1] - low[1]))
        value = shown[b] * (low[2] + w * (high[2] - low[2]))
        share = remaining[b] / cost if cost > remaining[b] else 1.0
        conversions = _arrivals(bits(bits(key[campaign[b]], seed[b]), t), share * value)
        outcome[b] = share * wins, min(cost, remaining[b]), conversions, share * value
    return outcome


@njit(cache=True)
def _arrivals(stream: np.uint64, until: float) -> float:
    """The events of a unit Poisson process before `until`: winning more never loses a conversion."""
    count, clock = 0, -np.log(uniform(stream, 0))
    while clock < until:
        count += 1
        clock -= np.log(uniform(stream, count))
    return float(count)
