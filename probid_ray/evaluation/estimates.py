"""Intervals and t-tests that count training seeds as well as campaigns."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel
from scipy import special


class Estimate(BaseModel):
    mean: float
    low: float | None = None  # 95%; None with a single campaign
    high: float | None = None
    p_value: float | None = None  # two-sided, against a mean of 0


def estimate(*samples: np.ndarray) -> Estimate:
    """The sum of the means of samples [S, C], which share their C campaigns, and whose S seeds are independent.

    Campaigns and training seeds are crossed random effects. With one seed in each, this is the paired t-test.
    """
    paired = np.sum([sample.mean(axis=0) for sample in samples], axis=0)  # [C]
    mean, count = float(paired.mean()), len(paired)
    if count < 2:
        return Estimate(mean=mean)
    variance = paired.var(ddof=1) / count
    doubt = variance**2 / (count - 1)  # the denominator of Satterthwaite's degrees of freedom
    for sample in samples:
        if (seeds := len(sample)) > 1:
            between = sample.mean(axis=1).var(ddof=1) / seeds
            # A seed's luck on single campaigns is in both variances, and must be counted once.
            luck = (sample - sample.mean(axis=0)).var(axis=1, ddof=1).sum() / (seeds - 1) / (seeds * count)
            variance += max(between - luck, 0)
            doubt += between**2 / (seeds - 1)
    if variance <= 1e-24 * mean**2:
        return Estimate(mean=mean, low=mean, high=mean, p_value=float(mean == 0))
    freedom, error = max(variance**2 / doubt, 1), np.sqrt(variance)
    reach = special.stdtrit(freedom, 0.975) * error
    p_value = 2 * special.stdtr(freedom, -abs(mean) / error)
    return Estimate(mean=mean, low=mean - reach, high=mean + reach, p_value=p_value)


@dataclass(frozen=True)
class Measure:
    """A metric, or a difference of metrics. Values of the same trained runs are paired seed by seed."""

    parts: Mapping[Hashable, np.ndarray]  # [S, C], by the runs that gave them
    missing: tuple[str, ...] = ()  # the bidders that it needs and lacks

    def __sub__(self, other: "Measure") -> "Measure":
        parts = {runs: self.parts.get(runs, 0) - other.parts.get(runs, 0) for runs in {**self.parts, **other.parts}}
        return Measure(parts, tuple(dict.fromkeys(self.missing + other.missing)))  # type: ignore[arg-type]

    @property
    def mean(self) -> float:
        return float(sum(part.mean() for part in self.parts.values()))

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(*self.parts.values())
