"""A backtest's `results.json`."""

from typing import Literal, Self

from pydantic import BaseModel, computed_field

from probid_ray.rlbp.compare import Changes, Comparison
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.decisions import Counts
from probid_ray.rlbp.estimators import Interval
from probid_ray.rlbp.lifetimes import Arm

MANIFEST = "results.json"
UTILIZATION_FLOOR = -0.002  # the least change that counts as safe


class Summary(BaseModel):
    """A policy against the default gains, on all held-out campaign-days."""

    policy: Literal["rlbp", "default", "best-fixed", "hindsight"]
    source: str  # `true` on simulated logs, and otherwise `dr`
    valid: bool
    cpc_change: float
    cpc_change_low: float
    cpc_change_high: float
    utilization_change: float
    utilization_change_low: float
    utilization_change_high: float
    reward: float
    reward_low: float
    reward_high: float
    spend_change: float | None = None
    spend_change_low: float | None = None
    spend_change_high: float | None = None

    @classmethod
    def of(cls, policy: str, comparison: Comparison) -> Self:
        figures = {key: value for name, one in comparison.best if one for key, value in one.flat(name).items()}
        valid = policy == "default" or comparison.source == "true" or not comparison.support.problem
        return cls.model_validate({"policy": policy, "source": comparison.source, "valid": valid, **figures})

    def changes(self) -> Changes:
        flat = self.model_dump(exclude_none=True)
        names = [name for name in Changes.model_fields if name in flat]
        return Changes(**{n: Interval(value=flat[n], low=flat[f"{n}_low"], high=flat[f"{n}_high"]) for n in names})


class Slice(BaseModel):
    """The bandit on some of the held-out rows."""

    name: str
    comparison: Comparison
    action_mix: list[float]


class Tradeoff(BaseModel):
    """The bandit, choosing with β(d) times a factor. Its reward is still measured with β(d) itself."""

    beta_factor: float
    changes: Changes
    valid: bool


class Backtest(BaseModel):
    format: Literal[1] = 1
    simulated: bool
    run: str
    logs: list[str]
    logs_fingerprint: str
    counts: Counts
    config: BanditConfig
    retrained: bool  # False where the run's own weights were judged
    train_days: list[str]
    held_out_days: list[str]
    beta_factors: list[float]  # that each seed chooses with
    best_fixed_action: int
    summary: list[Summary]
    groups: dict[str, Slice]  # `all` campaign-days, and the last days of campaigns that `ended`
    over_best_fixed: Comparison
    seeds: dict[int, Changes]
    by_day: list[Slice]
    by_days_left: list[Slice]
    tradeoff: list[Tradeoff]
    ab_test: list[Arm]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Literal["safe", "no-gain", "costs-delivery", "unknown"]:
        bandit = self.row("rlbp")
        if not bandit.valid:
            return "unknown"
        if bandit.utilization_change_low <= UTILIZATION_FLOOR:
            return "costs-delivery"
        return "safe" if bandit.reward_low > 0 else "no-gain"

    def row(self, policy: str) -> Summary:
        return next(row for row in self.summary if row.policy == policy)
