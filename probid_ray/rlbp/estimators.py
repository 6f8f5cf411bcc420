"""Off-policy estimates from logged propensities, with intervals from resampling whole campaigns.

An estimate is a function of sums over rows. Each sum is an array [1 + R]: first the log's own, and then one for each
resample. So a formula is written once, and its normaliser is worked out again in every resample.
"""

from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from probid_ray.evaluation.metrics import resampled_means

LEAST_ESS = 100.0
MOST_UNSUPPORTED = 0.01  # of the new policy's probability
_MOST_UNITS = 4000  # more campaigns are resampled in this many random groups: the same spread, at a bounded cost
_SURE = 3.3  # standard errors; a sound log is wrongly doubted once in a thousand times


class Interval(BaseModel):
    value: float
    low: float  # 95%
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:  # [1 + R]
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return cls(value=values[0], low=low, high=high)

    def covers(self, value: float) -> bool:
        return self.low <= value <= self.high

    def flat(self, name: str) -> dict[str, float]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


class Support(BaseModel):
    """Whether a log can say anything about a policy."""

    rows: int
    rows_with_weight: int
    ess: float
    mean_weight: float  # 1 in expectation, less the probability that the policy puts on actions with no support
    max_weight: float
    unsupported: float | None  # that probability itself, where the log has every action's propensity
    problem: str | None


def sums(terms: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """From [..., N] to [..., 1 + R], up to one factor that all share. `unit` [N] numbers each row's campaign."""
    names, unit = np.unique(unit, return_inverse=True)
    group = (np.random.default_rng(0).permutation(len(names)) % _MOST_UNITS)[unit]
    by_group = np.stack([np.bincount(group, term) for term in terms.reshape(-1, len(unit))])
    both = np.column_stack([by_group.mean(axis=1), resampled_means(by_group)])
    return both.reshape(*terms.shape[:-1], -1)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where no row has weight. `support` then says that there is no conclusion."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0)


class Terms(NamedTuple):
    """A policy's part in each estimate: for each row [..., N], or summed [..., 1 + R]."""

    size: np.ndarray  # m: how much the row counts
    weight: np.ndarray  # m · w, where w = π(a | s) / p
    weighted: np.ndarray  # m · w · r
    corrected: np.ndarray  # m · (Σ_b π(b | s) Q(s, b) + w · (r - Q(s, a)))

    @classmethod
    def of(
        cls,
        weight: np.ndarray,
        reward: np.ndarray,
        q_logged: np.ndarray | float = 0.0,
        q_target: np.ndarray | float = 0.0,
        size: np.ndarray | float = 1.0,
    ) -> Self:
        terms = 1.0, weight, weight * reward, q_target + weight * (reward - q_logged)
        return cls(*(size * term for term in np.broadcast_arrays(*terms)))

    def estimates(self) -> dict[str, np.ndarray]:
        """Of summed terms. IPS is the paper's Eq. 10."""
        return {
            "ips": ratio(self.weighted, self.size),
            "snips": ratio(self.weighted, self.weight),
            "dr": ratio(self.corrected, self.size),
        }


def support(weight: np.ndarray, unit: np.ndarray, unsupported: float | None = None) -> Support:
    rows, mean, squares = len(weight), weight.mean(), np.square(weight).sum()
    ess = weight.sum() ** 2 / squares if squares else 0.0  # Kish's
    error = np.sqrt(np.square(np.bincount(unit, weight - mean)).sum()) / rows
    campaigns = np.count_nonzero(np.bincount(unit, weight))

    problem = None
    if unsupported is not None and unsupported > MOST_UNSUPPORTED:
        problem = (
            f"The estimate is not valid: {unsupported:.1%} of the new policy's probability is on actions "
            "that the logging policy as good as never takes."
        )
    elif ess < LEAST_ESS:
        problem = f"An effective sample of {ess:,.0f} (of {rows:,} rows) supports no conclusion."
    elif campaigns < LEAST_ESS / 4:
        problem = f"A sample of {campaigns} campaigns supports no conclusion."
    elif abs(mean - 1) > max(_SURE * error, MOST_UNSUPPORTED):
        cause = "the new policy needs actions that the logging policy does not take, or " * int(mean < 1)
        problem = (
            f"The estimate is not valid: the weights average {mean:.3f}, not 1. So {cause}the propensities are wrong."
        )
    return Support(
        rows=rows,
        rows_with_weight=np.count_nonzero(weight),
        ess=ess,
        mean_weight=mean,
        max_weight=weight.max(),
        unsupported=unsupported,
        problem=problem,
    )
