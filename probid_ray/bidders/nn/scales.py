"""The size of things in the training logs. Networks see only ratios to these, so the currency drops out."""

from typing import Self

import numpy as np
from pydantic import BaseModel

from probid_ray.data.constraint import Constraint
from probid_ray.data.episodes import Episodes

STATE_FLOOR = 0.05  # of a feature's mean, added before its logarithm is taken


class Spread(BaseModel, frozen=True):
    mean: float
    deviation: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(mean=values.mean(), deviation=values.std(), low=values.min(), high=values.max())


class Scales(BaseModel, frozen=True):
    steps: int  # T
    has_expected_conversions: bool
    state_unit: list[float]  # each feature's mean
    state_mean: list[float]  # after the log scaling
    state_weight: list[float]  # 1 / deviation; 0 for a feature that the logs lack or never vary
    multiplier: Spread  # λ
    action: Spread  # log(λ / cap)
    log_cap: Spread
    log_size: Spread  # log(budget / cap)
    largest_return: float
    constraint: Constraint = Constraint()

    @classmethod
    def fit(cls, episodes: Episodes, has_expected_conversions: bool, constraint: Constraint | None = None) -> Self:
        valid, campaigns = episodes.valid, episodes.campaigns
        state = episodes.state[valid].astype(float)
        unit = np.where(state.mean(axis=0) > 0, state.mean(axis=0), 1.0)
        scaled = np.concatenate([state[:, :2], np.log(state / unit + STATE_FLOOR)[:, 2:]], axis=1)
        deviation = scaled.std(axis=0)
        cap = np.broadcast_to(campaigns.cap[:, None], valid.shape)
        return cls(
            steps=valid.shape[1],
            has_expected_conversions=has_expected_conversions,
            state_unit=unit.tolist(),
            state_mean=scaled.mean(axis=0).tolist(),
            state_weight=np.where(deviation > 1e-6, 1 / deviation.clip(min=0.1), 0).tolist(),
            multiplier=Spread.of(episodes.action[valid]),
            action=Spread.of(np.log(episodes.action[valid] / cap[valid])),
            log_cap=Spread.of(np.log(campaigns.cap)),
            log_size=Spread.of(np.log(campaigns.budget / campaigns.cap)),
            largest_return=episodes.conversions.sum(axis=1).max() or 1.0,
            constraint=constraint or Constraint(),
        )
