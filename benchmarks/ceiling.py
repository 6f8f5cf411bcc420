"""How much of the oracle's Score can be had without seeing the future? An estimate, for simulated data.

The market draws each advertiser's level of p afresh every 8 steps, and only the oracle knows the later draws.
This solves, by dynamic programming, the problem of a bidder that knows everything else: every price and volume
of the day, and the exact curves of the window that it is in. Later windows are those of the period's other
advertisers, equally likely. It holds one multiplier through a window, so it leaves out the little that reacting
to conversions within a window adds. With --no-knows-prices, later windows come from any period of the split.
"""

import numpy as np
import tyro
from numba import njit
from scipy import signal, stats

from probid_ray.data.dataset import Dataset
from probid_ray.market.score import score

WINDOWS, SPENDS, COUNTS = 6, 81, 161  # the last two are the grid of states
_DAYS = 400  # drawn for the oracle


def windows_of(dataset: Dataset, everyone: np.ndarray) -> np.ndarray:
    """[windows, advertisers, multipliers, 2] the cost and value of holding each multiplier."""
    won = dataset.curves(everyone).won[..., 1:].astype(float)
    return won.reshape(len(everyone), WINDOWS, -1, *won.shape[2:]).sum(axis=2).swapaxes(0, 1)


def informed(windows: np.ndarray, budget: float, cap: float) -> float:
    most = 4 * max(budget / cap, windows[..., 1][windows[..., 0] <= budget / 2].max())
    unit = max(1, int(np.ceil(most / COUNTS)))  # conversions for each grid point
    counts, spends = unit * np.arange(COUNTS), np.linspace(0, budget, SPENDS)
    worth = score(counts[None, :].astype(float), spends[:, None], cap)  # [spends, counts]
    rates = np.linspace(0, np.sqrt(counts[-1] / 2), 120) ** 2
    # Poisson conversions, each outcome shared between its two nearest grid points.
    tent = np.maximum(1 - np.abs(np.arange(counts[-1] + 1)[:, None] - counts) / unit, 0)
    chances = stats.poisson.pmf(np.arange(counts[-1] + 1), rates[:, None]) @ tent  # [rates, counts]
    for window in windows[::-1]:
        padded = np.pad(worth, ((0, 0), (0, COUNTS - 1)), mode="edge")
        after = signal.fftconvolve(
            padded[None], chances[:, None, ::-1], mode="valid", axes=2
        )  # [rates, spends, counts]
        worth = _choose(window, np.ascontiguousarray(after), rates, budget)
    return worth[0, 0]


@njit(fastmath=True)
def _choose(window: np.ndarray, after: np.ndarray, rates: np.ndarray, budget: float) -> np.ndarray:
    """The mean over the window's draws of the best next state. Spending moves by whole grid points."""
    mean, step = np.zeros((SPENDS, COUNTS)), budget / (SPENDS - 1)
    for curve in window:
        best = after[0].copy()
        for more in range(1, SPENDS):
            x = np.interp(np.interp(more * step, curve[:, 0], curve[:, 1]), rates, np.arange(len(rates)))
            r = min(int(x), len(rates) - 2)
            for s in range(SPENDS - more):
                for n in range(COUNTS):
                    best[s, n] = max(
                        best[s, n], (r + 1 - x) * after[r, s + more, n] + (x - r) * after[r + 1, s + more, n]
                    )
        mean += best / len(window)
    return mean


def oracle(windows: np.ndarray, budget: float, cap: float, random: np.random.Generator) -> float:
    """Its Score on expected conversions, over days drawn in the same way."""
    days = windows[np.arange(WINDOWS), random.integers(windows.shape[1], size=(_DAYS, WINDOWS))].sum(axis=1)
    spends = np.linspace(0, budget, 400)
    return np.mean([score(np.interp(spends, *day.T), spends, cap).max() for day in days])


def main(data: str, split: str = "test", every: int = 7, knows_prices: bool = True) -> None:
    """Uses every `every`th campaign of the split, at the five budgets in turn."""
    dataset, random = Dataset(data), np.random.default_rng(0)
    found = []
    for k, campaign in enumerate(dataset.select(split)[::every]):
        who = dataset.campaigns
        donors = np.flatnonzero(who.period == who.period[campaign])
        if not knows_prices:
            donors = np.sort(random.choice(dataset.select(split), len(donors), replace=False))
        windows = windows_of(dataset, donors)
        budget, cap = who.budget[campaign] * (0.5 + 0.25 * (k % 5)), who.cap[campaign]
        found.append((informed(windows, budget, cap), oracle(windows, budget, cap, random)))
    ours, theirs = np.array(found).T
    share = ours.sum() / theirs.sum()
    error = (ours - share * theirs).std(ddof=1) * np.sqrt(len(ours)) / theirs.sum()
    print(f"Without the future: {share:.1%} ± {1.96 * error:.1%} of the oracle's Score, over {len(ours)} campaigns.")


if __name__ == "__main__":
    tyro.cli(main)
