"""TD3+BC (Fujimoto and Gu, 2021): TD3's actor, held near the logged actions by a cloning term."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.nn.method import Batch, Group
from probid_ray.bidders.nn.mlp import Critics, Widths, follow, frozen, mlp, target_of
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transitions import (
    AS_PUBLISHED,
    STATE_SIZE,
    CriticConfig,
    CriticMethod,
    TargetRate,
    Transitions,
    apart,
    bellman_error,
)

NOISE_CLIP = 2.5  # in deviations: 0.5 at the paper's noise of 0.2
SIZE_RATE = 10.0  # how much faster than the networks the estimate of mean |Q| moves


class Td3BcConfig(CriticConfig):
    steps: PositiveInt = 7000
    learning_rate: PositiveFloat = 2.4e-3
    target_rate: TargetRate = 0.039
    hidden: Widths = (64, 64)
    value_weight: NonNegativeFloat = 0.17  # α
    target_noise: NonNegativeFloat = 0.18
    policy_delay: PositiveInt = 2  # the actor and the targets move once in so many steps


class Td3Bc(CriticMethod):
    config_type = Td3BcConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 2400, "validations": 4},
        "paper": AS_PUBLISHED
        | {
            "steps": 1_000_000,
            "batch_size": 256,
            "learning_rate": 3e-4,
            "hidden": (256, 256),
            "discount": 0.99,
            "target_rate": 0.005,
            "value_weight": 2.5,
            "target_noise": 0.2,
        },
    }

    def __init__(self, config: Td3BcConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.actor = mlp(STATE_SIZE, config.hidden, 1).append(nn.Tanh())
        self.critics = Critics(STATE_SIZE, config.hidden)
        self.target_actor, self.target_critics = target_of(self.actor), target_of(self.critics)
        # log mean |Q1|. A worker sees only its part of a batch, so this is tracked, where the paper measures it.
        self.log_size = nn.Parameter(torch.zeros(()))

    def groups(self) -> list[Group]:
        return [*apart(self.actor, self.critics), Group([self.log_size], SIZE_RATE)]

    def terms(self, logged: Transitions, batch: Batch) -> dict[str, Tensor]:
        config, state = self.config, logged.state
        noise = config.target_noise * batch.normal(config.draws, 1).clamp(-NOISE_CLIP, NOISE_CLIP)
        ahead = (self.target_actor(logged.next_state) + noise).clamp(-1, 1)
        next_value = self.target_critics(logged.next_state, ahead).amin(dim=0)[..., 0]
        loss = critic = batch.mean(bellman_error(self.critics(state, logged.action)[..., 0], logged, next_value))

        action = self.actor(state)
        imitation = batch.mean((action - logged.action)[..., 0].square())
        if round(batch.progress * config.steps) % config.policy_delay == 0:
            with frozen(self.critics):
                q = self.critics.first(state, action)[..., 0]
            weight = config.value_weight / self.log_size.detach().exp()  # λ = α / sg(mean |Q1|)
            size = batch.mean(q.detach().abs() / self.log_size.exp() + self.log_size)  # least at log mean |Q1|
            loss = critic - weight * batch.mean(q) + imitation + size
        return {"critic": critic, "imitation": imitation, "loss": loss}

    def after_update(self, step: int) -> None:
        if (step - 1) % self.config.policy_delay == 0:
            follow(self.target_actor, self.actor, self.config.target_rate)
            follow(self.target_critics, self.critics, self.config.target_rate)

    def choose(self, state: Tensor) -> Tensor:
        return self.actor(state)
