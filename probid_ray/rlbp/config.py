"""The bandit's settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from probid_ray import storage
from probid_ray.errors import InputError
from probid_ray.rlbp.controller import ACTIONS, ALPHA


class BanditConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # The actions and the goal
    alpha: float = Field(ALPHA, gt=0, lt=1)  # α, Eq. 3: as it was when the logs were made
    beta_last: float = Field(0.2, ge=0)  # β(1), Eq. 7: CPC's weight against utilisation on a campaign's last day
    beta_early: float = Field(1.0, ge=0)  # β(horizon), and beyond
    horizon: int = Field(28, ge=2)

    # The choice
    utilization_goal: float | None = 0.0  # β is scaled up until the logs show this change; None leaves β as it is
    top_k: int = Field(3, ge=1, le=ACTIONS)  # K, Eq. 8
    temperature: float = Field(0.1, gt=0)  # Eq. 8, in standard deviations of a campaign's nine scores
    exploration: float = Field(0.0, ge=0, le=1)  # the probability that is spread evenly over all nine actions

    # The network
    encoding: int = Field(4, ge=1)  # numbers for each campaign
    campaign_dropout: float = Field(0.5, ge=0, le=1)  # how often training treats a campaign as one never seen
    width: int = Field(64, ge=1)
    layers: int = Field(2, ge=1)

    # Training
    discount: float = Field(0.0, ge=0, lt=1)  # γ, Eqs. 4 and 5
    target_every: int = Field(100, ge=1)  # steps between copies to the frozen network
    steps: int = Field(600, ge=1)
    batch: int = Field(512, ge=2)
    learning_rate: float = Field(5e-3, gt=0)
    weight_decay: float = Field(0.3, ge=0)
    encoding_rate: float = Field(0.03, ge=0)  # times the learning rate: a campaign has few rows, and is soon memorised
    validations: int = Field(4, ge=1)

    @classmethod
    def of(cls, changes: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(changes)
        except ValidationError as error:
            known = ", ".join(cls.model_fields)
            raise InputError(f"rlbp's config is wrong: {storage.describe(error)}. Its settings are: {known}.") from None
