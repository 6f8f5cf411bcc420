"""A PID controller, and a pacer that runs one for the budget and one for the cap."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probid_ray.bidders.outlook import Outlook
from probid_ray.market.campaigns import Campaigns, Observation


class Gains(NamedTuple):
    p: float | np.ndarray
    i: float | np.ndarray
    d: float | np.ndarray = 0.0


@dataclass
class Pid:
    """u = Kp · e_k + Ki · Σe + Kd · (m_{k-1} - m_k), clipped, where e = reference - m.

    The form and the bounds are those of Zhang, Rong, Wang, Zhu and Wang's feedback control for display ads.
    """

    gains: Gains
    reference: float
    low: float = -2.0
    high: float = 5.0

    def __post_init__(self) -> None:
        self._integral: np.ndarray | float = 0.0
        self._last: np.ndarray | None = None

    def update(self, measured: np.ndarray) -> np.ndarray:
        self._error = self.reference - measured
        self._integral = self._integral + self._error
        fall = 0.0 if self._last is None else self._last - measured
        self._last = measured
        self._raw = self.gains.p * self._error + self.gains.i * self._integral + self.gains.d * fall
        return np.clip(self._raw, self.low, self.high)

    def prevent_windup(self, overruled: np.ndarray | bool = False) -> None:
        """Take the last error back out of the integral, where the output was clipped or not used."""
        frozen = overruled | (self._raw < self.low) | (self._raw > self.high)
        self._integral = self._integral - frozen * self._error


@dataclass
class PidPacer:
    """λ = cap · exp(min(u_budget, u_cap)). Errors are relative, so the gains fit any currency."""

    outlook: Outlook
    budget_gains: Gains
    cap_gains: Gains
    slack: float = 1.0  # the data set's: its limit over its cap

    def start(self, campaigns: Campaigns) -> None:
        self._campaigns = campaigns
        self._plan = self.outlook.traffic_before[self.outlook.group_of(campaigns)]  # [B, T]
        self._budget_loop, self._cap_loop = Pid(self.budget_gains, 0.0), Pid(self.cap_gains, self.slack)

    def bid(self, seen: Observation) -> np.ndarray:
        budget, cap = self._campaigns.budget, self._campaigns.cap
        # Expected conversions stand in for real ones, of which a sparse morning has none.
        achieved = np.divide(seen.spent, cap * seen.expected, out=np.ones(len(cap)), where=seen.expected > 0)
        u_budget = self._budget_loop.update(seen.spent / budget - self._plan[:, seen.step[0]])
        u_cap = self._cap_loop.update(achieved)
        self._budget_loop.prevent_windup(u_budget > u_cap)
        self._cap_loop.prevent_windup(u_cap > u_budget)
        return cap * np.exp(np.minimum(u_budget, u_cap))
