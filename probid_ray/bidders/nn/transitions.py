"""What the methods that learn from single logged steps share. They see the 16 features, and neither budget nor cap."""

import math
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Config, Group, Method, Setting
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes
from probid_ray.market.state import FEATURES

STATE_SIZE = len(FEATURES)
Discount = Annotated[float, Field(ge=0, le=1)]  # γ
TargetRate = Annotated[float, Field(gt=0, le=1)]  # τ, by which a target network follows its own

# The published trainers: single transitions, a linear map of the actions, and Adam at a constant rate, unclipped.
AS_PUBLISHED: dict[str, Any] = {
    "draws": 1,
    "log_actions": False,
    "warmup": 0.0,
    "final_rate": 1.0,
    "weight_decay": 0.0,
    "gradient_norm": 1e9,
}


class StepConfig(Config):
    batch_size: PositiveInt = 64
    draws: PositiveInt = 4  # steps drawn from each episode of a batch
    log_actions: bool = True  # map log λ onto [-1, 1], so that a few very large multipliers do not set the scale
    weight_decay: NonNegativeFloat = 0.0


class CriticConfig(StepConfig):
    discount: Discount = 1.0
    target_rate: TargetRate = 0.05
    reward_scale: PositiveFloat = 4.0  # what the largest logged return is worth
    # Divide a day's rewards by its budget. The state hides the budget, so a critic otherwise credits a high bid with
    # the size of the campaign that made it.
    per_budget: bool = False


class Transitions(NamedTuple):
    state: Tensor  # [b, S, 16]
    action: Tensor  # [b, S, 1]  in [-1, 1]
    reward: Tensor  # [b, S]
    discount: Tensor  # [b, S]  γ · (1 - d)
    next_state: Tensor  # [b, S, 16]


def draw_steps(batch: Batch, count: int) -> tuple[Tensor, Batch]:
    """[b, S] valid steps of each episode, and the batch that takes means over them.

    Episodes are drawn in proportion to their length, so every logged step is as likely as any other.
    """
    so_far = batch.valid.cumsum(dim=1)
    rank = (batch.uniform(count) * so_far[:, -1:]).long()
    steps = torch.searchsorted(so_far, rank, right=True).clamp(max=so_far.shape[1] - 1)
    return steps, replace(batch, valid=batch.valid.gather(1, steps), lengths=np.full(len(batch.lengths), count))


def at(values: Tensor, steps: Tensor) -> Tensor:
    """Each row of [b, T, ...] at its own steps [b, S], as [b, S, ...]."""
    return values[torch.arange(len(steps), device=steps.device)[:, None], steps]


def continues(episodes: Episodes) -> np.ndarray:
    """[E, T] 1 - d: whether the campaign bids again after this step."""
    return episodes.valid.cumsum(axis=1) < episodes.valid.sum(axis=1, keepdims=True)


def usual_budget(scales: Scales) -> float:
    """The logged budgets' geometric mean."""
    return math.exp(scales.log_cap.mean + scales.log_size.mean)


def apart(*networks: nn.Module) -> list[Group]:
    """As if each had its own optimiser."""
    return [Group([weight for weight in network.parameters() if weight.requires_grad]) for network in networks]


class StepMethod(Method):
    """Its actions are the logged range of multipliers, mapped onto [-1, 1]."""

    range_is_scale = True

    def __init__(self, config: StepConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        low, high = (math.log(x) if config.log_actions else x for x in self.multiplier_range)
        least = 0.01 if config.log_actions else 0.01 * high  # for logs that hold one multiplier
        self._centre, self._radius = (low + high) / 2, max((high - low) / 2, least)

    def encode(self, multiplier: Tensor) -> Tensor:
        multiplier = multiplier.clamp(*self.multiplier_range)
        return ((multiplier.log() if self.config.log_actions else multiplier) - self._centre) / self._radius

    def decode(self, action: Tensor) -> Tensor:
        multiplier = self._centre + self._radius * action.clamp(-1, 1)
        return multiplier.exp() if self.config.log_actions else multiplier

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        state = self.view(episodes.campaigns, episodes.observed()).state
        return {"state": state, "action": self.encode(state.new_tensor(episodes.action))}


class CriticMethod(StepMethod):
    """Offline RL. Its reward is AuctionNet's `reward_continuous`: the expected conversions, with no regard to cost."""

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        examples = super().examples(episodes)
        value = episodes.expected if self.scales.has_expected_conversions else episodes.conversions
        reward = value * self.config.reward_scale / self.scales.largest_return
        if self.config.per_budget:
            reward = reward * usual_budget(self.scales) / episodes.campaigns.budget[:, None]
        discount = self.config.discount * continues(episodes)
        tensor = examples["state"].new_tensor
        return examples | {"reward": tensor(reward), "discount": tensor(discount)}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        steps, drawn = draw_steps(batch, self.config.draws)
        now = {name: at(values, steps) for name, values in batch.examples.items()}
        following = at(batch.examples["state"], (steps + 1).clamp(max=self.scales.steps - 1))
        logged = Transitions(now["state"], now["action"][..., None], now["reward"], now["discount"], following)
        return self.terms(logged, drawn)

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        return self.decode(self.choose(view.state)[..., 0])

    @abstractmethod
    def terms(self, logged: Transitions, batch: Batch) -> dict[str, Tensor]:
        """As `losses`. All networks take their step together, so each term must reach only its own."""

    @abstractmethod
    def choose(self, state: Tensor) -> Tensor:
        """[..., 1] the action to bid with."""


def bellman_error(q: Tensor, logged: Transitions, next_value: Tensor) -> Tensor:
    """[b, S] Σ_i (Q_i - y)² with y = r + γ · (1 - d) · sg(next value), for q of [2, b, S]."""
    return (q - (logged.reward + logged.discount * next_value.detach())).square().sum(dim=0)
