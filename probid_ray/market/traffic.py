"""AuctionNet's traffic: how many impressions come at each step, and each advertiser's p for them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numba import njit

from probid_ray.market import auctionnet
from probid_ray.market.auctionnet import ADVERTISERS, CATEGORIES, STEPS
from probid_ray.market.draws import bits, key_of, normal_quantiles, normals, uniforms


class Traffic(Protocol):
    """Impressions that every advertiser of a period bids on."""

    @property
    def volume(self) -> np.ndarray: ...  # [T]

    def p_at(self, t: int) -> np.ndarray: ...  # [A, N_t] float32


@dataclass(frozen=True)
class DrawnTraffic:
    """A simulated period. Its millions of p values are drawn again from the key when they are needed."""

    key: np.uint64
    volume: np.ndarray  # [T]
    mean: np.ndarray  # [A, T] float32, of p before clipping to [0, 1]
    deviation: np.ndarray  # [A, T] float32

    def p_at(self, t: int) -> np.ndarray:  # [A, N_t]
        everyone = np.arange(len(self.mean))
        return self._draw(everyone, np.full_like(everyone, t)).reshape(len(everyone), self.volume[t])

    def p_of(self, advertiser: int) -> np.ndarray:  # [N], in step order
        day = np.arange(len(self.volume))
        return self._draw(np.full_like(day, advertiser), day)

    def _draw(self, advertisers: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return _draw_p(self.key, self.volume, self.mean, self.deviation, advertisers, steps, normal_quantiles())


def draw_traffic(key: np.uint64, mean_p: float, impressions: int) -> DrawnTraffic:
    def windows(name: str, rows: int, width: int, spread: float) -> np.ndarray:  # [rows, T]
        """U(1 - spread, 1 + spread), drawn again every `width` steps."""
        draws = uniforms(key_of(key, name), rows, STEPS // width)
        return (1 + spread * (2 * draws - 1)).repeat(width, axis=1)

    share = auctionnet.TRAFFIC_SHARE * windows("volume", 1, 4, 0.4)[0]
    volume = np.diff(np.rint(impressions * share.cumsum() / share.sum()), prepend=0).astype(np.int64)

    by_category = windows("category", CATEGORIES, 8, 0.7).repeat(ADVERTISERS // CATEGORIES, axis=0)
    mean = mean_p * by_category * windows("advertiser", ADVERTISERS, 8, 0.5)
    relative = 0.5 + 0.1 * normals(key_of(key, "deviation"), ADVERTISERS, 1)
    relative = (relative * (1 + 0.2 * normals(key_of(key, "wobble"), ADVERTISERS, STEPS))).clip(0.1, 1)
    return DrawnTraffic(key, volume, mean.astype(np.float32), (mean * relative).astype(np.float32))


@njit(cache=True)
def _draw_p(
    key: np.uint64,
    volume: np.ndarray,  # [T]
    mean: np.ndarray,  # [A, T]
    deviation: np.ndarray,  # [A, T]
    advertisers: np.ndarray,  # [K]
    steps: np.ndarray,  # [K]
    quantiles: np.ndarray,  # [65536]
) -> np.ndarray:
    """clip(N(mean, deviation²), 0, 1) for each (advertiser, step) pair, joined end to end."""
    p = np.empty(volume[steps].sum(), np.float32)
    words = np.empty(volume.max() // 4 + 1, np.uint64)
    picks = words.view(np.uint16)  # four normals from each 64-bit draw
    start = 0
    for k in range(len(steps)):
        a, t = advertisers[k], steps[k]
        stream, out = bits(bits(key, a), t), p[start : start + volume[t]]
        mu, sigma = mean[a, t], deviation[a, t]
        for i in range(len(out) // 4 + 1):
            words[i] = bits(stream, i)
        for i in range(len(out)):
            out[i] = quantiles[picks[i]]
        for i in range(len(out)):
            out[i] = min(max(mu + sigma * out[i], np.float32(0)), np.float32(1))
        start += len(out)
    return p
