"""Logged episodes as arrays, and as the rows of a data set's `steps/` files."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from probid_ray.data import labels
from probid_ray.market.campaigns import Campaigns, Observation, Rows, is_spent
from probid_ray.market.state import ACTION, CONVERSIONS, COST, EXPECTED, FEATURES, state_at

MAX_STEPS = 1440


@dataclass(frozen=True)
class Episodes(Rows):
    campaigns: Campaigns  # [E]
    state: np.ndarray  # [E, T, 16] float32
    action: np.ndarray  # [E, T]  the multiplier λ
    cost: np.ndarray  # [E, T]
    conversions: np.ndarray  # [E, T]
    expected: np.ndarray  # [E, T]
    done: np.ndarray  # [E, T]  on the last step, and on every step after the budget has ended

    @classmethod
    def from_steps(cls, campaigns: Campaigns, steps: np.ndarray, stop_level: np.ndarray | float = 0.0) -> Self:
        """`steps` is [E, T, 9], in the order of `STEP_FIELDS`."""
        length = steps.shape[1]
        remaining = (campaigns.budget[:, None] - before(steps[..., COST])).clip(min=0)
        left = remaining / campaigns.budget[:, None]
        state = np.stack([state_at(steps, left[:, t].copy(), t) for t in range(length)], axis=1)
        done = is_spent(remaining, stop_level) | (np.arange(length) == length - 1)
        action, cost, conversions, expected = (steps[..., k] for k in (ACTION, COST, CONVERSIONS, EXPECTED))
        return cls(campaigns, state, action, cost, conversions, expected, done)

    @property
    def valid(self) -> np.ndarray:
        """[E, T] the steps at which the campaign really bid. Training masks the rest."""
        return (self.action > 0) & (~self.done | (self.cost > 0))

    def observed(self) -> Observation:
        """[E, T] what a bidder would have been shown at each step."""
        return Observation(
            step=np.broadcast_to(np.arange(self.action.shape[1]), self.action.shape),
            state=self.state,
            spent=before(self.cost),
            conversions=before(self.conversions),
            expected=before(self.expected),
            last_action=_previous(self.action),
            last_cost=_previous(self.cost),
            last_conversions=_previous(self.conversions),
            last_expected=_previous(self.expected),
        )

    def digests(self) -> np.ndarray:
        """[E] a hash of each campaign's day, which recognises it in any data set."""
        days = np.concatenate([self.action, self.cost, self.state[..., 12], self.state[..., 13]], axis=1)
        hashes = (hashlib.blake2b(day.tobytes(), digest_size=8).digest() for day in days.astype(np.float32))
        return np.frombuffer(b"".join(hashes), np.uint64)

    def to_table(self, whole: frozenset[str]) -> pa.Table:
        """`whole` names the label columns that hold whole numbers throughout the data set."""
        count, length = self.action.shape
        table = campaigns_to_table(self.campaigns, whole).take(np.arange(count).repeat(length))
        per_step = {
            "step": np.tile(np.arange(length, dtype=np.int32), count),
            "state": pa.FixedSizeListArray.from_arrays(self.state.ravel(), len(FEATURES)),
            "action": self.action.ravel(),
            "cost": self.cost.ravel(),
            "conversions": self.conversions.ravel(),
            "expected_conversions": self.expected.ravel(),
            "done": self.done.ravel(),
        }
        return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | per_step)

    @classmethod
    def from_table(cls, table: pa.Table, length: int) -> Self:
        def grid(name: str) -> np.ndarray:
            return table[name].to_numpy().reshape(-1, length)

        state = table["state"].combine_chunks().flatten().to_numpy().reshape(-1, length, len(FEATURES))
        campaigns = campaigns_from_table(table.take(np.arange(0, len(table), length)))
        return cls(campaigns, state, *map(grid, ("action", "cost", "conversions", "expected_conversions", "done")))


def campaigns_to_table(campaigns: Campaigns, whole: frozenset[str]) -> pa.Table:
    named = {name: labels.to_column(getattr(campaigns, name), name in whole) for name in labels.NAMES}
    return pa.table(named | {"budget": campaigns.budget, "cpa_target": campaigns.cap})


def campaigns_from_table(table: pa.Table) -> Campaigns:
    period, advertiser, category = (labels.from_column(table[name]) for name in labels.NAMES)
    return Campaigns(period, advertiser, category, table["budget"].to_numpy(), table["cpa_target"].to_numpy())


def before(values: np.ndarray) -> np.ndarray:
    """[E, T] the total over the steps before each step."""
    return _previous(values).cumsum(axis=1)


def _previous(values: np.ndarray) -> np.ndarray:
    return np.pad(values[:, :-1], ((0, 0), (1, 0)))
