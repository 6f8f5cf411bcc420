"""How much of the oracle's Score can be had without seeing the future? An estimate, for simulated data.

The market draws each advertiser's level of p afresh every 8 steps, and only the oracle knows the later draws.
This solves, by dynamic programming, the problem of a bidder that knows everything else: every price and volume
of the day, and the exact curves of the window that it is in. Later windows are those of the period's other
advertisers, equally likely. It holds one multiplier through a window, so it leaves out the little that reacting
to conversions within a window adds. The oracle, `lp` and the given runs play days drawn in the same way.
"""

import numpy as np
import tyro
from numba import njit
from scipy import signal, stats

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.evaluation.baselines import Baselines
from probid_ray.market.curves import CurveReplay
from probid_ray.market.score import score
from probid_ray.simulation.practice import Remix
from probid_ray.simulation.rollout import Plays, replay

WINDOWS, SPENDS, COUNTS = 6, 81, 161  # the last two are the grid of states
_DAYS = 600  # drawn for each campaign


def windows_of(market: CurveReplay) -> np.ndarray:
    """[windows, advertisers, multipliers, 2] the cost and value of holding each multiplier."""
    won = market.curves.won[..., 1:].astype(float)
    return won.reshape(len(won), WINDOWS, -1, *won.shape[2:]).sum(axis=2).swapaxes(0, 1)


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


def oracle(days: np.ndarray, budget: float, cap: float) -> float:
    """Its Score on expected conversions, over [days, multipliers, 2]."""
    spends = np.linspace(0, budget, 400)
    return np.mean([score(np.interp(spends, *day.T), spends, cap).max() for day in days])


def played(bidder: Bidder, market: CurveReplay, donor: np.ndarray, plays: Plays) -> float:
    same, steps = np.ones(len(plays)), market.traffic.shape[1]
    ledger = replay(bidder, Remix(market, donor.repeat(steps // WINDOWS, axis=1), same, same, same), plays, 0.0)
    return score(ledger.conversions, ledger.spent, plays.campaigns.cap).mean()


def main(data: str, runs: tuple[str, ...] = (), split: str = "test", every: int = 7) -> None:
    """Uses every `every`th campaign of the split, at its own budget."""
    dataset, random, found = Dataset(data), np.random.default_rng(0), []
    bidders = {"lp": Baselines(dataset).tuned("lp")} | {run: Run.open(run).bidder() for run in runs}
    for campaign in dataset.select(split)[::every]:
        who = dataset.campaigns
        market = CurveReplay(dataset.curves(np.flatnonzero(who.period == who.period[campaign])), dataset.rules.centre)
        windows, budget, cap = windows_of(market), who.budget[campaign], who.cap[campaign]
        donor = random.integers(windows.shape[1], size=(_DAYS, WINDOWS))
        plays = Plays(
            who[np.full(_DAYS, campaign)], np.arange(_DAYS), np.ones(_DAYS), campaign * _DAYS + np.arange(_DAYS)
        )
        best = oracle(windows[np.arange(WINDOWS), donor].sum(axis=1), budget, cap)
        found.append(
            [best, informed(windows, budget, cap), *(played(x, market, donor, plays) for x in bidders.values())]
        )

    resampled = np.array(found)[random.integers(len(found), size=(2000, len(found)))].sum(axis=1)
    print(
        f"Over {len(found)} campaigns:\n\n| Bidder | Of the oracle's Score | Of `lp`'s gap, closed |\n|" + " --- |" * 3
    )
    for column, name in enumerate(["Informed", *bidders], start=1):
        totals = np.vstack([np.sum(found, axis=0), resampled])
        best, ours, lp = totals[:, 0], totals[:, column], totals[:, 2]
        cells = (f"{x[0]:.1%} ± {1.96 * x[1:].std():.1%}" for x in (ours / best, (ours - lp) / (best - lp)))
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    tyro.cli(main)
