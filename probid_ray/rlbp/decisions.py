"""A log as arrays: what each campaign knew each morning, what it did, and what came of it."""

import hashlib
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from pydantic import BaseModel

from probid_ray.errors import InputError
from probid_ray.market.campaigns import Rows
from probid_ray.rlbp.platform import PlatformSpec


@dataclass(frozen=True)
class States(Rows):
    campaign: np.ndarray  # [N] text
    days_left: np.ndarray  # [N]  1 on a campaign's last day
    features: np.ndarray  # [N, F]  NaN where one is missing

    @classmethod
    def of(cls, columns: dict[str, np.ndarray], features: list[str]) -> Self:
        values = np.column_stack([columns[name] for name in features]).astype(np.float32)
        return cls(columns["campaign"], columns["days_left"], values)


@dataclass(frozen=True)
class Decisions(Rows):
    """Ordered by campaign and then by day."""

    states: States
    unit: np.ndarray  # [N]  the campaign's number within the log
    day: np.ndarray  # [N]  the day's position among the log's days
    action: np.ndarray  # [N]
    propensity: np.ndarray  # [N]
    propensities: np.ndarray  # [N, 9]  of every action; NaN where the log lacks them
    reward: np.ndarray  # [N, 2]
    clickless: np.ndarray  # [N]  whether the day or its baseline has no CPC
    default_spend: np.ndarray  # [N]  NaN where the log has no budgets
    replayed: np.ndarray  # [N, 9, 2]  the reward of every action; NaN unless the log is simulated

    def following(self) -> np.ndarray:
        """[N] the row of the same campaign's next day, or -1."""
        joined = (np.diff(self.unit) == 0) & (np.diff(self.day) == 1)
        return np.where(np.append(joined, False), np.arange(1, len(self) + 1), -1)


class Counts(BaseModel):
    """What became of a log's rows."""

    rows: int
    campaigns: int
    derived_baselines: int  # rows whose baseline is the campaign's earlier days on default gains
    without_baseline: int  # rows that have none, and are left out
    without_clicks: int  # rows whose CPC counts as unchanged

    def describe(self) -> str:
        notes = {
            f"Baselines derived from the campaign's earlier days on default gains: {self.derived_baselines:,}.": (
                self.derived_baselines
            ),
            f"Left out for lack of any baseline: {self.without_baseline:,}.": self.without_baseline,
        }
        return " ".join(
            [
                f"The logs have {self.rows:,} campaign-days of {self.campaigns:,} campaigns.",
                *(note for note, count in notes.items() if count),
                f"Days with no clicks, whose CPC counts as unchanged: {self.without_clicks:,}.",
            ]
        )


@dataclass(frozen=True)
class Log:
    sources: list[str]
    features: list[str]
    days: list[str]  # in time order
    decisions: Decisions
    counts: Counts
    platform: PlatformSpec | None = None  # that simulated it

    @property
    def fingerprint(self) -> str:
        rows, digest = self.decisions, hashlib.blake2b(digest_size=8)
        digest.update("\0".join([*self.features, *self.days, *rows.states.campaign]).encode())
        for values in (rows.states.features, *(getattr(rows, field.name) for field in fields(rows)[1:])):
            digest.update(values.tobytes())
        return digest.hexdigest()

    def split(self, held_out: int | None = None) -> tuple[Self, Self]:
        """The earlier days, and the last `held_out`: by default 7, or a quarter of fewer than 28."""
        held_out = held_out or max(min(7, len(self.days) // 4), 1)
        cut = len(self.days) - held_out
        late = self.decisions.day >= cut
        if late.all() or not late.any():
            raise InputError(
                f"{', '.join(self.sources)}: holding out the last {held_out} of {len(self.days)} days leaves no rows "
                "with a baseline on one side. Give logs of more days."
            )
        later = replace(self.decisions[late], day=self.decisions.day[late] - cut)
        return (
            replace(self, days=self.days[:cut], decisions=self.decisions[~late]),
            replace(self, days=self.days[cut:], decisions=later),
        )
