"""Conservative Q-learning (Kumar et al., 2020): soft actor-critic, with Q pushed down where the logs are silent."""

import math
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.nn.method import Batch, Group
from probid_ray.bidders.nn.mlp import Critics, Widths, follow, frozen, mlp, target_of
from probid_ray.bidders.nn.objectives import log_density
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transitions import (
    AS_PUBLISHED,
    STATE_SIZE,
    CriticConfig,
    CriticMethod,
    Discount,
    Transitions,
    apart,
    bellman_error,
)


class CqlConfig(CriticConfig):
    steps: PositiveInt = 3600
    draws: PositiveInt = 2
    learning_rate: PositiveFloat = 2e-3
    discount: Discount = 0.99  # at 1, long runs collapse
    hidden: Widths = (64, 64)
    penalty_weight: NonNegativeFloat = 0.1  # w
    penalty_samples: PositiveInt = 3  # from each of: the uniform, the policy at s, the policy at s'
    target_entropy: float = -1.0
    first_temperature: PositiveFloat = 0.05  # α at the start


class Cql(CriticMethod):
    config_type = CqlConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 1400, "validations": 4},
        "paper": AS_PUBLISHED
        | {
            "steps": 1_000_000,
            "batch_size": 256,
            "learning_rate": 1e-3,
            "hidden": (256, 256),
            "discount": 0.99,
            "target_rate": 0.01,
            "penalty_weight": 1.0,
            "penalty_samples": 10,
            "target_entropy": -1.0,
            "first_temperature": 1.0,
        },
    }

    def __init__(self, config: CqlConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.policy, self.critics = mlp(STATE_SIZE, config.hidden, 2), Critics(STATE_SIZE, config.hidden)
        self.target_critics = target_of(self.critics)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.first_temperature)))

    def groups(self) -> list[Group]:
        return [*apart(self.policy, self.critics), Group([self.log_temperature])]

    def sample(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """[..., J] actions tanh(u) with u Gaussian, and their log densities."""
        mean, log_std = self.policy(state).chunk(2, dim=-1)
        log_std = log_std.clamp(-10, 2)
        u = mean + log_std.exp() * noise
        log_slope = 2 * (math.log(2) - u - F.softplus(-2 * u))  # log(1 - tanh² u), without its underflow
        return u.tanh(), log_density(u, mean, log_std) - log_slope

    def terms(self, logged: Transitions, batch: Batch) -> dict[str, Tensor]:
        config, state, shape = self.config, logged.state, (self.config.draws, self.config.penalty_samples)
        own, log_own = self.sample(state, batch.normal(*shape))  # [b, S, J]
        with torch.no_grad():
            ahead, log_ahead = self.sample(logged.next_state, batch.normal(*shape))
            next_value = self.target_critics(logged.next_state, ahead[..., :1]).amin(dim=0)[..., 0]
            others = torch.cat([2 * batch.uniform(*shape) - 1, own, ahead], dim=-1)
            log_others = torch.cat([torch.full_like(own, math.log(0.5)), log_own, log_ahead], dim=-1)

        q = self.critics(state, torch.cat([logged.action, others], dim=-1))  # [2, b, S, 1 + 3J]
        critic = batch.mean(bellman_error(q[..., 0], logged, next_value))
        penalty = batch.mean(((q[..., 1:] - log_others).logsumexp(dim=-1) - q[..., 0]).sum(dim=0))

        with frozen(self.critics):
            own_value = self.critics(state, own[..., :1]).amin(dim=0)[..., 0]
        policy = batch.mean(self.log_temperature.detach().exp() * log_own[..., 0] - own_value)
        temperature = -self.log_temperature * batch.mean(log_own[..., 0].detach() + config.target_entropy)
        return {
            "critic": critic,
            "penalty": penalty,
            "policy": policy,
            "temperature": temperature,
            "imitation": batch.mean((self.choose(state) - logged.action)[..., 0].square()),
            "loss": critic + config.penalty_weight * penalty + policy + temperature,
        }

    def after_update(self, step: int) -> None:
        follow(self.target_critics, self.critics, self.config.target_rate)

    def choose(self, state: Tensor) -> Tensor:
        return self.policy(state)[..., :1].tanh()
