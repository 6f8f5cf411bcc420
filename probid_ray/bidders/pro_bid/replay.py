"""`pro-bid-replay`: PRO-Bid's network, improved on the training periods' replay.

There a counterfactual need not be guessed: each step's cost and value are known curves in the multiplier.
So the Score of a whole day has a gradient in every action, and the policy climbs it.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from probid_ray.bidders.nn.method import Batch, PracticeConfig, Rehearsal
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.pro_bid.config import ProBidConfig
from probid_ray.bidders.pro_bid.model import ProBid
from probid_ray.market.score import score

# The inputs through which an action reaches later ones.
FEEDBACK = ("spent", "conversions", "expected", "last_action", "last_cost", "last_expected")
_GAIN = 100.0  # brings the gradient to the size of `pro-bid`'s, whose optimiser state it takes over
_ACTION_RANGE = (-4.0, 2.5)  # of log(λ / cap). The replay knows every multiplier, not only the logged ones


class ReplayConfig(ProBidConfig, PracticeConfig):
    steps: int = Field(1600, ge=1)
    learning_rate: float = Field(5e-3, gt=0)
    imitation_share: float = Field(0.2, ge=0, le=1)  # of the steps, trained as `pro-bid` first
    rollouts: int = Field(4, ge=1)  # replayed days for each episode of the batch
    exceed_penalty: float = Field(0.0, ge=0)  # what a day forfeits by breaking the cap, in units of budget / cap


def reward(value: np.ndarray, cost: np.ndarray, cap: np.ndarray, size: np.ndarray, exceed_penalty: float) -> np.ndarray:
    """The Score, less a penalty for breaking the cap that is smoothed over the noise of a few conversions."""
    exceeded = 0.5 + 0.5 * np.tanh((cost / cap - value) / (0.5 * np.sqrt(size)))
    return score(value, cost, cap) - exceed_penalty * size * exceeded


def action_gradient(
    day: Rehearsal,
    worth: np.ndarray,  # [2, B]  ∂reward / ∂(cost, conversions), at the end of the day
    feedback: np.ndarray,  # [6, B, T]  ∂a_t / ∂(each input in FEEDBACK)
) -> np.ndarray:  # [B, T]  d reward / d a_t, with the policy's later answers included
    """Backpropagation through the day, from the last step to the first."""
    episodes, gradient = day.episodes, np.zeros(day.episodes.action.shape)
    by_spent, by_conversions, by_expected = worth[0], worth[1], 0.0
    by_last = np.zeros((3, len(episodes)))  # action, cost and expected conversions, as the next step sees them
    for t in reversed(range(episodes.action.shape[1])):
        by_cost, by_value = by_spent + by_last[1], by_conversions + by_expected + by_last[2]
        slope = day.slopes[:, t]  # [B, 2, 2]
        gradient[:, t] = by_cost * slope[:, 0, 0] + by_value * slope[:, 0, 1] + by_last[0] * episodes.action[:, t]
        gradient[:, t] *= episodes.action[:, t] > 0
        through = feedback[:, :, t] * gradient[:, t]
        by_spent = by_spent + through[0] + by_cost * slope[:, 1, 0] + by_value * slope[:, 1, 1]
        by_conversions, by_expected, by_last = by_conversions + through[1], by_expected + through[2], through[3:]
    return gradient


class ProBidReplay(ProBid):
    config_type = ReplayConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {"quick": {"steps": 700, "imitation_share": 0.4, "validations": 4}}
    when_warm: ClassVar[dict[str, Any]] = {"imitation_share": 0.0}
    config: ReplayConfig

    def __init__(self, config: ReplayConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.action_range, self.multiplier_range = _ACTION_RANGE, (0.0, np.inf)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config = self.config
        if batch.progress < config.imitation_share:
            return super().losses(batch)
        assert self.practice is not None
        count = len(batch.lengths) * config.rollouts
        mine = (batch.rows[:, None] * config.rollouts + np.arange(config.rollouts)).ravel()
        day = self.practice(self.bidder(self.settings()[0]), batch.random, count, mine)
        episodes, cap = day.episodes, day.episodes.campaigns.cap

        view = self.view(episodes.campaigns, episodes.observed())
        inputs = [getattr(view, name).requires_grad_() for name in FEEDBACK]
        mean, _ = self.policy(self.backbone(self.asking(view, config.target_scales[0])))
        action = mean.clamp(*self.action_range)
        # One pass gives every step's own slope: random signs cancel what a token does to other steps' actions.
        sign = batch.random.choice([-1, 1], (count, self.scales.steps))[mine] * (episodes.action > 0)
        sign = action.new_tensor(sign)
        feedback = [
            sign * x for x in torch.autograd.grad(action, inputs, sign, retain_graph=True, materialize_grads=True)
        ]

        size = episodes.campaigns.budget / cap
        value, cost = episodes.conversions.sum(axis=1), episodes.cost.sum(axis=1)

        def final(value: np.ndarray, cost: np.ndarray) -> np.ndarray:
            return reward(value, cost, self.scales.constraint.slack * cap, size, config.exceed_penalty)

        # Conversions are Poisson, so the expected reward's slope in their rate is exactly that of one more.
        by_cost = (final(value, cost + 0.25 * cap) - final(value, cost - 0.25 * cap)) / (0.5 * cap)
        worth = np.stack([by_cost, final(value + 1, cost) - final(value, cost)])
        gradient = action_gradient(day, worth, torch.stack(feedback).cpu().numpy())

        # Large campaigns count for more in the mean Score, but must not drown the small ones.
        weight = batch.valid.any().item() / np.sqrt(size * np.exp(self.scales.log_size.mean)) / count
        climb = (action * action.new_tensor(gradient * weight[:, None])).sum()
        reached = action.new_tensor((final(value, cost) * weight).sum())
        return {"reward": reached, "loss": -_GAIN * (reached + climb - climb.detach())}
