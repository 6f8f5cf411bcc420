"""Batch-constrained Q-learning (Fujimoto et al., 2019): the best of a few small changes to actions like the logged."""

from typing import Any, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.nn.method import Batch, Group
from probid_ray.bidders.nn.mlp import Critics, Widths, follow, frozen, mlp, paired, target_of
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

LATENT = 2  # twice the action's size


class BcqConfig(CriticConfig):
    steps: PositiveInt = 4000
    learning_rate: PositiveFloat = 2e-3
    target_rate: TargetRate = 0.14
    per_budget: bool = True
    hidden: Widths = (64, 64)  # of the critics and the perturbation net
    vae_hidden: Widths = (64, 64)
    kl_weight: NonNegativeFloat = 0.045
    perturbation: float = Field(0.01, ge=0, le=2)  # φ
    pessimism: float = Field(0.75, ge=0, le=1)  # λ, the lower critic's share of the target
    target_proposals: PositiveInt = 3
    bid_proposals: PositiveInt = 10


class Bcq(CriticMethod):
    config_type = BcqConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 1200, "validations": 3},
        "paper": AS_PUBLISHED
        | {
            "steps": 1_000_000,
            "batch_size": 100,
            "learning_rate": 1e-3,
            "hidden": (400, 300),
            "vae_hidden": (750, 750),
            "discount": 0.99,
            "target_rate": 0.005,
            "per_budget": False,
            "kl_weight": 0.5,
            "perturbation": 0.05,
            "pessimism": 0.75,
            "target_proposals": 10,
            "bid_proposals": 100,
        },
    }
    bid_noise: Tensor

    def __init__(self, config: BcqConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.encoder = mlp(STATE_SIZE + 1, config.vae_hidden, 2 * LATENT)
        self.decoder = mlp(STATE_SIZE + LATENT, config.vae_hidden, 1)
        self.perturber, self.critics = mlp(STATE_SIZE + 1, config.hidden, 1), Critics(STATE_SIZE, config.hidden)
        self.target_perturber, self.target_critics = target_of(self.perturber), target_of(self.critics)
        self.register_buffer("bid_noise", torch.randn(config.bid_proposals, LATENT))

    def groups(self) -> list[Group]:
        return apart(nn.ModuleList([self.encoder, self.decoder]), self.perturber, self.critics)

    def decoded(self, state: Tensor, z: Tensor) -> Tensor:  # [..., 16] and [..., J, 2], to [..., J]
        return self.decoder(paired(state, z))[..., 0].tanh()

    def proposals(self, state: Tensor, noise: Tensor, perturber: nn.Module) -> Tensor:  # [..., J]
        """clip(a + φ · tanh(ξ(s, a))), with a decoded from the clipped noise."""
        with torch.no_grad():
            sample = self.decoded(state, noise.clamp(-0.5, 0.5))
        change = perturber(paired(state, sample[..., None]))[..., 0].tanh()
        return (sample + self.config.perturbation * change).clamp(-1, 1)

    def terms(self, logged: Transitions, batch: Batch) -> dict[str, Tensor]:
        config, state = self.config, logged.state
        noise = batch.normal(config.draws, 2 + config.target_proposals, LATENT)
        for_vae, for_policy, for_target = noise.split([1, 1, config.target_proposals], dim=-2)

        mean, log_std = self.encoder(paired(state, logged.action[..., None])).chunk(2, dim=-1)  # [b, S, 1, 2]
        log_std = log_std.clamp(-4, 15)
        rebuilt = self.decoded(state, mean + log_std.exp() * for_vae)
        kl = 0.5 * (mean.square() + (2 * log_std).exp() - 1) - log_std
        vae = batch.mean((rebuilt - logged.action)[..., 0].square() + config.kl_weight * kl.mean(dim=(-2, -1)))

        ahead = self.proposals(logged.next_state, for_target, self.target_perturber)
        low, high = self.target_critics(logged.next_state, ahead).aminmax(dim=0)
        best = (config.pessimism * low + (1 - config.pessimism) * high).amax(dim=-1)
        critic = batch.mean(bellman_error(self.critics(state, logged.action)[..., 0], logged, best))

        proposed = self.proposals(state, for_policy, self.perturber)
        with frozen(self.critics):
            policy = -batch.mean(self.critics.first(state, proposed)[..., 0])
        imitation = batch.mean((proposed - logged.action)[..., 0].square())
        return {"vae": vae, "critic": critic, "policy": policy, "imitation": imitation, "loss": vae + critic + policy}

    def after_update(self, step: int) -> None:
        follow(self.target_perturber, self.perturber, self.config.target_rate)
        follow(self.target_critics, self.critics, self.config.target_rate)

    def choose(self, state: Tensor) -> Tensor:
        actions = self.proposals(state, self.bid_noise.expand(*state.shape[:-1], -1, -1), self.perturber)
        return actions.gather(-1, self.critics.first(state, actions).argmax(dim=-1, keepdim=True))
