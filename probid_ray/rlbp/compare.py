"""What one policy changes against another, on the logged states of one day each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import BaseModel

from probid_ray.rlbp import choice
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import DEFAULT_ACTION
from probid_ray.rlbp.decisions import Decisions
from probid_ray.rlbp.estimators import Interval, Support, Terms, ratio, sums, support

_NEVER = 1e-4  # a sharp softmax leaves propensities that are above 0, yet give no rows


class Changes(BaseModel):
    """Fractions. Each is a mean over campaign-days, but for spend, which is weighted by money."""

    cpc_change: Interval
    utilization_change: Interval
    reward: Interval  # utilisation's change, less β(d) times CPC's
    spend_change: Interval | None = None  # None where the log has no budgets

    @classmethod
    def of(cls, values: np.ndarray) -> Self:  # [M, 1 + R]
        return cls(**dict(zip(cls.model_fields, map(Interval.of, values), strict=False)))


class Comparison(BaseModel):
    estimates: dict[str, Changes]  # by ips, snips and dr; on simulated logs also `true`, from replaying every action
    support: Support

    @property
    def source(self) -> str:
        return "true" if "true" in self.estimates else "dr"

    @property
    def best(self) -> Changes:
        return self.estimates[self.source]


@dataclass(frozen=True)
class Judge:
    rows: Decisions
    config: BanditConfig
    model: np.ndarray  # [N, 9, 2]  a guess at the rewards that was made without these rows

    def __getitem__(self, chosen: np.ndarray) -> "Judge":
        return Judge(self.rows[chosen], self.config, self.model[chosen])

    @property
    def knows_truth(self) -> bool:
        return not np.isnan(self.rows.replayed).any()

    @property
    def default_is_baseline(self) -> bool:
        """Then the default gains' reward is 0 by definition. A derived baseline has a bias, which is taken off."""
        return not self.rows.reward[self.rows.action == DEFAULT_ACTION].any()

    def fused(self, values: np.ndarray) -> np.ndarray:
        return choice.fuse(values, choice.beta(self.rows.states.days_left, self.config))

    def compare(self, policy: np.ndarray, against: np.ndarray | None = None) -> Comparison:
        """The value of a policy [N, 9], less that of another: by default, of the default gains."""
        rows, each = self.rows, np.arange(len(self.rows))
        against = choice.always(DEFAULT_ACTION, len(rows)) if against is None else against
        size = np.stack([np.ones(len(rows))] * 3 + [rows.default_spend] * self._has_spend)  # [M, N]
        reward, q = self._measures(rows.reward[:, None])[..., 0], self._measures(self.model)
        if self.default_is_baseline:
            q[..., DEFAULT_ACTION] = 0.0

        def terms(one: np.ndarray) -> Terms:
            return Terms.of(self._weight(one), reward, q[:, each, rows.action], (q * one).sum(axis=-1), size)

        truth = size * (np.nan_to_num(self._measures(rows.replayed)) * (policy - against)).sum(axis=-1)
        *summed, true = sums(np.stack([*terms(policy), *terms(against), truth]), rows.unit)
        ours, theirs = Terms(*summed[:4]), Terms(*summed[4:])
        values = {name: value - theirs.estimates()[name] for name, value in ours.estimates().items()}
        if self.knows_truth:
            values["true"] = ratio(true, ours.size)

        ours_held, theirs_held = self.support(policy), self.support(against)
        if theirs_held.problem and not (self.default_is_baseline and against[:, DEFAULT_ACTION].all()):
            ours_held.problem = ours_held.problem or f"For the policy that it is compared with: {theirs_held.problem}"
        return Comparison(estimates={name: Changes.of(value) for name, value in values.items()}, support=ours_held)

    def support(self, policy: np.ndarray) -> Support:
        logging = self.rows.propensities
        unsupported = None if np.isnan(logging).any() else (policy * (logging < _NEVER)).sum(axis=1).mean()
        return support(self._weight(policy), self.rows.unit, unsupported)

    @property
    def _has_spend(self) -> bool:
        return not np.isnan(self.rows.default_spend).any()

    def _weight(self, policy: np.ndarray) -> np.ndarray:
        return policy[np.arange(len(self.rows)), self.rows.action] / self.rows.propensity

    def _measures(self, values: np.ndarray) -> np.ndarray:
        """From rewards [N, A, 2] to [M, N, A], in the order of `Changes`. A day's spend moves as its utilisation."""
        cpc, utilization = values[..., choice.CPC], values[..., choice.UTILIZATION]
        return np.stack([cpc, utilization, self.fused(values)] + [utilization] * self._has_spend)
