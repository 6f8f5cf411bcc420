"""The papers' metrics, with intervals and paired tests over whole campaigns."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from probid_ray.evaluation.estimates import Measure, estimate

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
    A campaign with a budget alone has an infinite cap, which nothing breaks.
    """
    barren = (conversions == 0) & (cost > 0) & np.isfinite(cap)
    ratio = cost / np.where(conversions > 0, conversions, 1) / cap
    return np.where(barren, ratio.clip(min=1), ratio), barren | (ratio > 1)


def share_of(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """[..., C] whose mean is Σ part / Σ whole, and whose spread is that ratio's own (the delta method)."""
    size = whole.mean(axis=-1, keepdims=True)
    size = np.where(size > 0, size, np.inf)
    ratio = part.mean(axis=-1, keepdims=True) / size
    return ratio + (part - ratio * whole) / size


def by_campaign(grid: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
    """Every metric as [..., C], from a source of episode columns [..., C, seeds]. Its mean is the metric."""
    ratio, exceeded = achievement_ratio(grid("cost"), grid("conversions"), grid("cpa_target"))
    value, score = grid("conversions").mean(axis=-1), grid("score").mean(axis=-1)
    return {
        "value": value,
        "ar": ratio.mean(axis=-1),
        "er": exceeded.mean(axis=-1),
        "score": score,
        "oracle_share": share_of(score, grid("oracle_score").mean(axis=-1)),
        "cr": share_of(value, grid("wins").mean(axis=-1)),
        "cpa_deviation": ratio.mean(axis=-1) - 1,
        "budget_spent": (grid("cost") / grid("budget")).mean(axis=-1),
    }


@dataclass(frozen=True)
class Sample:
    """One method's episodes at one budget: a table for each training seed, ordered by campaign and seed."""

    runs: Hashable
    tables: Sequence[pa.Table]

    def grid(self, column: str) -> np.ndarray:  # [S, C, E]
        draws = self.tables[0]["seed"].to_numpy().max() + 1
        return np.stack([table[column].to_numpy().reshape(-1, draws) for table in self.tables])

    def measure(self, values: np.ndarray) -> Measure:
        return Measure({self.runs: values})

    def __getitem__(self, metric: str) -> Measure:
        return self.measure(self.metrics[metric])

    @cached_property
    def metrics(self) -> dict[str, np.ndarray]:  # each [S, C]
        return by_campaign(self.grid)


def resampled_means(values: np.ndarray) -> np.ndarray:
    """From [..., C] to [..., R]. Every row meets the same resamples, so their differences are paired."""
    count, random = values.shape[-1], np.random.default_rng(0)
    weights = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    return np.stack([values @ weight for weight in weights], axis=-1) / count


def summarise(
    episodes: pa.Table, bidders: Sequence[str], budgets: Sequence[float], seeds: int
) -> tuple[list[Summary], list[Paired]]:
    """`episodes` is ordered by bidder, campaign, budget and seed."""

    def grid(name: str) -> np.ndarray:  # [bidders, budgets, campaigns, seeds]
        return episodes[name].to_numpy().reshape(len(bidders), -1, len(budgets), seeds).swapaxes(1, 2)

    def interval(means: np.ndarray) -> list:
        return np.quantile(means, [0.025, 0.975]).tolist() if scores.shape[-1] > 1 else [None, None]

    metrics, can_score = by_campaign(grid), grid("oracle_score").sum(axis=(2, 3)) > 0
    scores = metrics["score"]
    resampled = resampled_means(scores)

    summary = []
    for at in np.ndindex(can_score.shape):
        low, high = interval(resampled[at])
        means = {name: values[at].mean() for name, values in metrics.items()}
        means |= {} if can_score[at] else {"oracle_share": None}
        summary.append(
            Summary(bidder=bidders[at[0]], budget_ratio=budgets[at[1]], score_low=low, score_high=high, **means)
        )
    paired = []
    for (a, first), (b, second) in permutations(enumerate(bidders), 2):
        for k, budget in enumerate(budgets):
            low, high = interval(resampled[a, k] - resampled[b, k])
            gain = scores[a, k] - scores[b, k]
            test = {"difference": gain.mean(), "low": low, "high": high, "p_value": estimate(gain[None]).p_value}
            paired.append(Paired(bidder=first, against=second, budget_ratio=budget, **test))
    return summary, paired
