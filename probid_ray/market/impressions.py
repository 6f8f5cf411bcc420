"""One campaign's logged impressions, and the plain replay of any bids on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from probid_ray.market.draws import bits, uniform


class Luck(NamedTuple):
    """The impressions that convert if they are won. Every bidder meets the same ones."""

    start: np.ndarray  # [S · T + 1]  where each (seed, step) begins in the arrays below
    impression: np.ndarray  # [L]
    kept_above: np.ndarray  # [L]  on overspend, it survives if the affordable share is above this


@dataclass(frozen=True)
class Impressions:
    key: np.uint64  # of the period and advertiser
    volume: np.ndarray  # [T]
    p: np.ndarray  # [N] float32, in step order
    price: np.ndarray  # [N] float32, the least winning cost
    sigma: np.ndarray  # [N] float32, the uncertainty of p

    @cached_property
    def start(self) -> np.ndarray:  # [T + 1]
        return np.concatenate([[0], self.volume.cumsum()])

    @cached_property
    def ratio(self) -> np.ndarray:
        """[N] price / p: the least multiplier that wins. A free impression has 0, a worthless one inf."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return np.fmax(self.price / self.p, np.float32(0))

    @cached_property
    def traffic(self) -> np.ndarray:
        """[T, 3] each step's volume, mean p and mean price."""
        return _step_means(self.start, self.p, self.price)

    def at(self, t: int) -> slice:
        return slice(self.start[t], self.start[t + 1])

    def luck(self, seeds: int) -> Luck:
        return Luck(*_draw_luck(self.key, self.start, self.p, seeds))


def replay_step(
    impressions: Impressions, luck: Luck, seed: int, t: int, bids: np.ndarray, remaining: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which impressions are won [N_t] and convert [N_t], and the step's outcome [4].

    A bid wins when it reaches the price, and pays the price. On overspend, the affordable share of the
    step is kept: the mean of AuctionNet's random drop.
    """
    span = impressions.at(t)
    price, p = impressions.price[span], impressions.p[span]
    won = bids >= price
    cost = price[won].sum(dtype=float)
    share = remaining / cost if cost > remaining else 1.0

    cell = seed * len(impressions.volume) + t
    lucky = slice(luck.start[cell], luck.start[cell + 1])
    converted = np.zeros_like(won)
    converted[luck.impression[lucky][luck.kept_above[lucky] < share] - span.start] = True
    converted &= won
    outcome = [share * won.sum(), min(cost, remaining), converted.sum(), share * p[won].sum(dtype=float)]
    return won, converted, np.array(outcome)


@njit(cache=True, fastmath=True)
def _step_means(start: np.ndarray, p: np.ndarray, price: np.ndarray) -> np.ndarray:
    means = np.zeros((len(start) - 1, 3))
    for t in range(len(means)):
        step_p, step_price = p[start[t] : start[t + 1]], price[start[t] : start[t + 1]]
        volume, p_sum, price_sum = len(step_p), 0.0, 0.0
        for i in range(volume):
            p_sum += step_p[i]
            price_sum += step_price[i]
        means[t] = float(volume), p_sum / max(volume, 1), price_sum / max(volume, 1)
    return means


@njit(cache=True)
def _draw_luck(
    key: np.uint64, start: np.ndarray, p: np.ndarray, seeds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bernoulli(p) for every impression, without visiting them all.

    Geometric jumps find candidates at the step's highest p, and each is kept with p over that.
    """
    length = len(start) - 1
    highest = np.zeros(length)
    for t in range(length):
        for i in range(start[t], start[t + 1]):
            highest[t] = max(highest[t], p[i])

    cells, impression, kept_above = [0], [0][:0], [0.0][:0]
    for seed in range(seeds):
        for t in range(length):
            stream, draw, i = bits(bits(key, seed), t), 0, start[t] - 1.0
            while highest[t] > 0:
                i += 1 + np.floor(np.log(uniform(stream, draw)) / np.log1p(-highest[t]))
                if i >= start[t + 1]:
                    break
                if uniform(stream, draw + 1) * highest[t] < p[int(i)]:
                    impression.append(int(i))
                    kept_above.append(uniform(stream, draw + 2))
                draw += 3
            cells.append(len(impression))
    return np.array(cells), np.array(impression), np.array(kept_above)
