"""The papers' metrics, with intervals and paired tests over whole campaigns."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel
from scipy import special

RESAMPLES = 2000


class Summary(BaseModel):
    bidder: str
    budget_ratio: float
    value: float
    ar: float
    er: float
    score: float
    score_low: float | None  # 95%; None with a single campaign
    score_high: float | None
    oracle_share: float | None  # None where even the oracle can win nothing
    cr: float
    cpa_deviation: float
    budget_spent: float


class Paired(BaseModel):
    """`bidder` minus `against`, on the same campaigns and the same luck."""

    bidder: str
    against: str
    budget_ratio: float
    difference: float
    low: float | None
    high: float | None
    p_value: float | None


def achievement_ratio(cost: np.ndarray, conversions: np.ndarray, cap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """AR = (cost / Value) / cap, and whether the cap is broken.

    Spending without converting breaks it. That episode's AR is taken at one conversion, and at least 1.
    """
    barren = (conversions == 0) & (cost > 0)
    ratio = cost / np.where(conversions > 0, conversions, 1) / cap
    return np.where(barren, ratio.clip(min=1), ratio), barren | (ratio > 1)


def resampled_means(values: np.ndarray) -> np.ndarray:
    """From [..., C] to [..., R]. Every row meets the same resamples, so their differences are paired."""
    count, random = values.shape[-1], np.random.default_rng(0)
    weights = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    return np.stack([values @ weight for weight in weights], axis=-1) / count


def paired_p_value(differences: np.ndarray) -> float | None:
    """The two-sided paired t-test."""
    if len(differences) < 2:
        return None
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    if error == 0:
        return float(differences[0] == 0)
    return float(2 * special.stdtr(len(differences) - 1, -abs(differences.mean()) / error))


def summarise(
    episodes: pa.Table, bidders: Sequence[str], budgets: Sequence[float], seeds: int
) -> tuple[list[Summary], list[Paired]]:
    """`episodes` is ordered by bidder, campaign, budget and seed."""

    def grid(name: str) -> np.ndarray:  # [bidders, budgets, campaigns, seeds]
        return episodes[name].to_numpy().reshape(len(bidders), -1, len(budgets), seeds).swapaxes(1, 2)

    def mean(values: np.ndarray) -> Any:
        return values.mean(axis=(2, 3))

    def interval(means: np.ndarray) -> list:
        return np.quantile(means, [0.025, 0.975]).tolist() if by_campaign.shape[-1] > 1 else [None, None]

    ratio, exceeded = achievement_ratio(grid("cost"), grid("conversions"), grid("cpa_target"))
    by_campaign = grid("score").mean(axis=3)
    resampled = resampled_means(by_campaign)
    value, ar, er, score = mean(grid("conversions")), mean(ratio), mean(exceeded), by_campaign.mean(axis=2)
    wins, oracle, spent = mean(grid("wins")), mean(grid("oracle_score")), mean(grid("cost") / grid("budget"))

    summary = []
    for at in np.ndindex(score.shape):
        low, high = interval(resampled[at])
        summary.append(
            Summary(
                bidder=bidders[at[0]],
                budget_ratio=budgets[at[1]],
                value=value[at],
                ar=ar[at],
                er=er[at],
                score=score[at],
                score_low=low,
                score_high=high,
                oracle_share=score[at] / oracle[at] if oracle[at] else None,
                cr=value[at] / wins[at] if wins[at] else 0.0,
                cpa_deviation=ar[at] - 1,
                budget_spent=spent[at],
            )
        )
    paired = []
    for (a, first), (b, second) in permutations(enumerate(bidders), 2):
        for k, budget in enumerate(budgets):
            low, high = interval(resampled[a, k] - resampled[b, k])
            gain = by_campaign[a, k] - by_campaign[b, k]
            test = {"difference": gain.mean(), "low": low, "high": high, "p_value": paired_p_value(gain)}
            paired.append(Paired(bidder=first, against=second, budget_ratio=budget, **test))
    return summary, paired
