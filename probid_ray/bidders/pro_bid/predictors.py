"""The global outcome predictor φ (PRO-Bid Sec. 3.2.2): value and cost from step t on, for any action.

It is a stream of its own through the policy's backbone. A mask alone could not hide R_t and C_t from it,
since they would leak through deeper layers.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from probid_ray.bidders.nn.method import Batch
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transformer import StepTransformer
from probid_ray.bidders.nn.view import View
from probid_ray.bidders.pro_bid import objective, tokens
from probid_ray.data.episodes import Episodes


class Prediction(NamedTuple):
    loss: Tensor
    # From S steps [S] and K actions at each [B, S, K], to value and cost [B, S, K, 2] in the logged budget's units.
    instead: Callable[[Tensor, Tensor], Tensor]


class LoggedFuture(nn.Module):
    """Eq. 16: what follows if a_t is changed, and the logging policy then carries on.

    As printed it reads R_t and C_t, which are its own labels, and so learns to ignore the action.
    """

    def __init__(self, width: int, scales: Scales, sees_to_go: bool) -> None:
        super().__init__()
        self.scales, self.head = scales, nn.Linear(width, 2)
        self.names = (*(("return_to_go", "cost_to_go") if sees_to_go else ()), "pacing", "state", "action")

    def examples(self, episodes: Episodes, view: View, outcome: Tensor) -> dict[str, Tensor]:
        return {"future": outcome.flip(1).cumsum(dim=1).flip(1)}

    def forward(self, backbone: StepTransformer, batch: Batch) -> Prediction:
        inputs = {name: batch.examples[name] for name in self.names}
        kept: dict[int, tuple[Tensor, Tensor]] = {}
        error = objective.prediction_error(self.head(backbone(inputs, kept)), batch.examples["future"])

        def instead(steps: Tensor, actions: Tensor) -> Tensor:
            varied = {name: values[:, steps] for name, values in inputs.items()}
            varied["action"] = tokens.action_token(actions, self.scales)
            return self.head(backbone.alternatives(varied, steps, kept))

        return Prediction(batch.mean(error), instead)


class HeldAction(nn.Module):
    """What follows if the action is held to the end of the day.

    One step of 48 hardly moves a day's totals, and the logger undoes it at the next. So this predictor learns
    each step's own response to its bid, and adds up the responses along the logged market.
    """

    def __init__(self, width: int, scales: Scales) -> None:
        super().__init__()
        self.scales, self.head = scales, nn.Linear(width, 8)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def examples(self, episodes: Episodes, view: View, outcome: Tensor) -> dict[str, Tensor]:
        spent_after = episodes.cost.cumsum(axis=1) / episodes.campaigns.budget[:, None]
        cut_short = spent_after > 0.995  # by the budget, so its cost says little about its bid
        cut_short[:, :-2] |= episodes.done[:, 1:-1]
        valid, uncut, logged = (
            outcome.new_tensor(x, dtype=torch.bool)
            for x in (episodes.valid, ~cut_short, episodes.state[..., 12:14].any(axis=-1))
        )
        return {
            "market": tokens.market_token(view, valid, logged, self.scales),
            "outcome": outcome,
            "uncut": uncut,
        }

    def response(self, curve: Tensor, action: Tensor) -> Tensor:
        """[..., 2] the log of T times a step's value and cost: a power of λ that saturates at a ceiling."""
        ceiling, knee, power, sharpness = curve.unflatten(-1, (4, 2)).unbind(dim=-2)
        below = (self.scales.action.mean + knee - action[..., None]) * 3 * (sharpness.tanh()).exp()
        return ceiling + 1 - F.softplus(power + 1) * F.softplus(below)

    def forward(self, backbone: StepTransformer, batch: Batch) -> Prediction:
        examples, length = batch.examples, self.scales.steps
        curves = self.head(backbone({"market": examples["market"]}))  # [B, T, 8]
        error = objective.poisson_deviance(self.response(curves, examples["logged"]), length * examples["outcome"])

        def instead(steps: Tensor, actions: Tensor) -> Tensor:
            ahead = (torch.arange(length, device=steps.device) >= steps[:, None]) / length  # [S, T]
            each = self.response(curves[:, None, None], actions[..., None]).exp()  # [B, S, K, T, 2]
            return (each * ahead[:, None, :, None]).sum(dim=-2)

        return Prediction(batch.mean(error.where(examples["uncut"], 0)), instead)
