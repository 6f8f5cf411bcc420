"""Implicit Q-learning (Kostrikov et al., 2022): it clones the logged actions, the more the better they turned out."""

import math
from typing import Any, ClassVar

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from probid_ray.bidders.nn.method import Batch, Group
from probid_ray.bidders.nn.mlp import Critics, Widths, follow, mlp, target_of
from probid_ray.bidders.nn.objectives import expectile_loss, log_density
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transitions import (
    AS_PUBLISHED,
    STATE_SIZE,
    CriticConfig,
    CriticMethod,
    Discount,
    TargetRate,
    Transitions,
    apart,
    bellman_error,
)

LARGEST_WEIGHT = 100


class IqlConfig(CriticConfig):
    steps: PositiveInt = 6000
    learning_rate: PositiveFloat = 2e-3
    discount: Discount = 0.99
    target_rate: TargetRate = 0.1
    per_budget: bool = True
    value_hidden: Widths = (64, 64)
    critic_hidden: Widths = (64, 64)
    policy_hidden: Widths = (64, 64)
    expectile: float = Field(0.7, gt=0, lt=1)  # e
    inverse_temperature: NonNegativeFloat = 10.0  # β


def advantage_weight(advantage: Tensor, inverse_temperature: float) -> Tensor:
    """sg(min(exp(β · A), 100))."""
    return (inverse_temperature * advantage.detach()).clamp(max=math.log(LARGEST_WEIGHT)).exp()


class Iql(CriticMethod):
    config_type = IqlConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 2000, "validations": 4},
        "paper": AS_PUBLISHED
        | {
            "steps": 20_000,
            "batch_size": 100,
            "learning_rate": 1e-4,
            "value_hidden": (128, 64, 32),
            "policy_hidden": (128, 64),
            "discount": 0.99,
            "target_rate": 0.01,
            "per_budget": False,
            "expectile": 0.7,
            "inverse_temperature": 3.0,
        },
    }

    def __init__(self, config: IqlConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.value, self.policy = mlp(STATE_SIZE, config.value_hidden, 1), mlp(STATE_SIZE, config.policy_hidden, 2)
        self.critics = Critics(STATE_SIZE, config.critic_hidden)
        self.target_critics = target_of(self.critics)

    def groups(self) -> list[Group]:
        return apart(self.value, self.policy, self.critics)

    def terms(self, logged: Transitions, batch: Batch) -> dict[str, Tensor]:
        config, state, action = self.config, logged.state, logged.action
        advantage = (self.target_critics(state, action).amin(dim=0) - self.value(state))[..., 0]
        value = batch.mean(expectile_loss(advantage, config.expectile))

        mean, log_std = self.policy(state).chunk(2, dim=-1)
        likelihood = log_density(action, mean, log_std.clamp(-10, 2))[..., 0]
        policy = -batch.mean(advantage_weight(advantage, config.inverse_temperature) * likelihood)

        next_value = self.value(logged.next_state)[..., 0]
        critic = batch.mean(bellman_error(self.critics(state, action)[..., 0], logged, next_value))
        return {
            "value": value,
            "policy": policy,
            "critic": critic,
            "imitation": batch.mean((mean - action)[..., 0].square()),
            "loss": value + policy + critic,
        }

    def after_update(self, step: int) -> None:
        follow(self.target_critics, self.critics, self.config.target_rate)

    def choose(self, state: Tensor) -> Tensor:
        return self.policy(state)[..., :1]
