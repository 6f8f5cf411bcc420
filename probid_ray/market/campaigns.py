"""Campaigns, what a bidder sees of them, and the record of their day."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from probid_ray.market.state import (
    ACTION,
    BID,
    CONVERSIONS,
    COST,
    EXPECTED,
    PRICE,
    STEP_FIELDS,
    VOLUME,
    WINS,
    P,
    state_at,
)


@dataclass(frozen=True)
class Rows:
    """A dataclass whose fields share their first axis, and so can be indexed and joined as one."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        def joined(values: list[Any]) -> Any:
            return values[0].concatenate(values) if isinstance(values[0], Rows) else np.concatenate(values)

        return cls(**{f.name: joined([getattr(part, f.name) for part in parts]) for f in fields(cls)})


@dataclass(frozen=True)
class Campaigns(Rows):
    """A campaign is one advertiser in one period. Labels are text."""

    period: np.ndarray  # [B]
    advertiser: np.ndarray  # [B]
    category: np.ndarray  # [B]
    budget: np.ndarray  # [B]  B
    cap: np.ndarray  # [B]  ρ_tgt, the most that a conversion may cost on average

    def with_budget_ratio(self, ratio: np.ndarray | float) -> Self:
        return replace(self, budget=self.budget * ratio)


@dataclass(frozen=True)
class Observation(Rows):
    """All that is known before a bid: [B] at one step, or [B, T] for whole logged episodes."""

    step: np.ndarray  # t
    state: np.ndarray  # s_t, with a last axis of 16
    spent: np.ndarray  # totals before step t
    conversions: np.ndarray
    expected: np.ndarray  # the sum of p over the ads shown
    last_action: np.ndarray  # step t - 1, and 0 at t = 0
    last_cost: np.ndarray
    last_conversions: np.ndarray
    last_expected: np.ndarray


@dataclass(frozen=True)
class Ledger(Rows):
    """The record of a batch of campaigns, written one step at a time."""

    budget: np.ndarray  # [B]
    stop_level: np.ndarray  # [B]
    steps: np.ndarray  # [B, T, 9]  in the order of `STEP_FIELDS`
    spent: np.ndarray  # [B]
    conversions: np.ndarray  # [B]
    expected: np.ndarray  # [B]

    @classmethod
    def empty(cls, budget: np.ndarray, length: int, stop_level: float) -> Self:
        steps = np.zeros((len(budget), length, len(STEP_FIELDS)))
        return cls(budget, np.full(len(budget), stop_level), steps, *np.zeros((3, len(budget))))

    @property
    def remaining(self) -> np.ndarray:
        return self.budget - self.spent

    @property
    def active(self) -> np.ndarray:
        return ~is_spent(self.remaining, self.stop_level)

    def open(self, t: int, volume: np.ndarray | int, p: np.ndarray) -> Observation:
        """Announce step t's traffic: its impression count and mean p."""
        self.steps[:, t, VOLUME], self.steps[:, t, P] = volume, p
        last = self.steps[:, t - 1] if t else np.zeros_like(self.steps[:, 0])
        return Observation(
            step=np.full(len(self.budget), t),
            state=state_at(self.steps, self.remaining / self.budget, t),
            spent=self.spent.copy(),
            conversions=self.conversions.copy(),
            expected=self.expected.copy(),
            last_action=last[:, ACTION],
            last_cost=last[:, COST],
            last_conversions=last[:, CONVERSIONS],
            last_expected=last[:, EXPECTED],
        )

    def close(
        self,
        t: int,
        price: np.ndarray | float,  # [B]  the mean least winning cost
        bid: np.ndarray,  # [B]  the mean bid
        outcome: np.ndarray,  # [B, 4]  wins, cost, conversions, expected conversions
    ) -> None:
        step = self.steps[:, t]
        step[:, PRICE], step[:, BID], step[:, WINS:] = price, bid, outcome
        np.divide(bid, step[:, P], out=step[:, ACTION], where=step[:, P] > 0)
        self.spent[:] = np.minimum(self.spent + step[:, COST], self.budget)  # rounding cannot overspend
        self.conversions[:] += step[:, CONVERSIONS]
        self.expected[:] += step[:, EXPECTED]


def is_spent(remaining: np.ndarray, stop_level: np.ndarray | float) -> np.ndarray:
    """Whether a campaign has stopped bidding for lack of money."""
    return remaining <= stop_level
