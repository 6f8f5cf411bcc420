"""GAVE (Gao et al., 2025): a Decision Transformer on the Score-to-go, that also learns from explored actions."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.dt import DecisionTransformer, DtConfig
from probid_ray.bidders.nn.method import Batch
from probid_ray.bidders.nn.mlp import Widths, mlp
from probid_ray.bidders.nn.objectives import compliance, expectile_loss
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes


class GaveConfig(DtConfig):
    steps: PositiveInt = 2200
    learning_rate: PositiveFloat = 5e-3
    validations: PositiveInt = 6
    layers: PositiveInt = 1
    target_scales: tuple[PositiveFloat, ...] = Field((1.0, 1.25, 1.5), min_length=1)
    form: Literal["full", "stable"] = "full"  # the authors' stable form has no V
    head_hidden: Widths = (32, 16)
    penalty_exponent: PositiveFloat = 2.0  # of the Score that it learns from
    score_unit: PositiveFloat = 1.3  # times the largest logged return: 2,000 on the published dense set
    exploration_radius: float = Field(0.0065, ge=0, lt=1)  # b lies within this of 1
    sharpness: PositiveFloat = 100.0  # of w, in the full form
    expectile: float = Field(0.99, gt=0, lt=1)
    # The paper's 200, 100 and 100 go with multipliers near 10. Our actions are near 1, so `paper` has 2, 1 and 1.
    prediction_weight: NonNegativeFloat = 1.1
    value_weight: NonNegativeFloat = 1.0
    exploration_weight: NonNegativeFloat = 0.032


def action_error(predicted: Tensor, logged: Tensor, explored: Tensor, weight: Tensor) -> Tensor:
    """(1 - w) · (â - a)² + w · (â - sg(ã))², with no gradient through w."""
    weight = weight.detach()
    return (1 - weight) * (predicted - logged).square() + weight * (predicted - explored.detach()).square()


class Gave(DecisionTransformer):
    config_type = GaveConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 700, "validations": 2},
        "paper": {
            "layers": 8,
            "heads": 16,
            "width": 512,
            "feed_forward": 1024,
            "dropout": 0.1,
            "fused": False,
            "head_hidden": (128, 16),
            "steps": 300_000,
            "batch_size": 53,  # days of 48 steps: as many steps as 128 windows of 20
            "learning_rate": 1e-4,
            "warmup": 1 / 30,
            "final_rate": 1.0,
            "weight_decay": 1e-4,
            "gradient_norm": 0.25,
            "form": "full",
            "exploration_radius": 0.5,
            "prediction_weight": 2.0,
            "exploration_weight": 1.0,
        },
    }

    def __init__(self, config: GaveConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        nn.init.ones_(self.head.bias)  # it starts near the mean multiplier
        self.factor = mlp(config.width, (16, 8), 1, nn.GELU)
        self.predictor = mlp(config.width + 1, config.head_hidden, 1, nn.GELU)
        if config.form == "full":
            self.value = mlp(config.width, config.head_hidden, 1, nn.GELU)

    def score(self, value: Tensor, cost: Tensor, cap: Tensor) -> Tensor:
        return value * compliance(value, cost, self.scales.constraint.slack * cap, self.config.penalty_exponent)

    def tokens(self, view: View, target: Tensor) -> dict[str, Tensor]:
        """R_t = S_T - S_(t-1). A Score can fall, so this may be negative."""
        to_go = (target - self.score(view.conversions, view.spent, view.cap)) / self.scales.largest_return
        return super().tokens(view, target) | {"return_to_go": 4 * to_go[..., None]}

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view = self.view(episodes.campaigns, episodes.observed())
        tensor = view.cap.new_tensor
        after = self.score(tensor(episodes.conversions.cumsum(axis=1)), tensor(episodes.cost.cumsum(axis=1)), view.cap)
        return self.tokens(view, after[:, -1:]) | {
            "action": self.encode(tensor(episodes.action), view.cap),
            "next_to_go": (after[:, -1:] - after) / (self.config.score_unit * self.scales.largest_return),
        }

    def predict(self, tokens: dict[str, Tensor], action: Tensor) -> tuple[Tensor, Tensor]:
        """The hidden states [b, T, W] and R̂_(t+1) [b, T] of days with these actions in every action slot."""
        last_action = torch.cat([tokens["last_action"][:, :1], action[:, :-1, None]], dim=1)
        hidden = self.backbone(tokens | {"last_action": last_action})
        return hidden, self.predictor(torch.cat([hidden, action[..., None]], dim=-1))[..., 0]

    def explore(self, hidden: Tensor, action: Tensor) -> Tensor:
        """ã = b · a. At the paper's radius, b = 0.5 + sigmoid(·)."""
        return (1 + self.config.exploration_radius * (2 * self.factor(hidden)[..., 0].sigmoid() - 1)) * action

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        config, action, to_go = self.config, batch.examples["action"], batch.examples["next_to_go"]
        tokens = {name: batch.examples[name] for name in self.backbone.embed}
        hidden, predicted = self.predict(tokens, action)
        explored = self.explore(hidden, action)
        _, if_explored = self.predict(tokens, explored)

        if config.form == "full":
            v = self.value(hidden)[..., 0]
            weight = (config.sharpness * (if_explored - predicted)).sigmoid()
            terms = {"value": expectile_loss(to_go - v, config.expectile)}
            terms["exploration"] = (if_explored - v.detach()).square()
        else:
            weight = (if_explored - predicted.detach()).sigmoid()
            terms = {"exploration": 1 - weight}
        terms["prediction"] = (predicted - to_go).square()
        means = {name: batch.mean(term) for name, term in terms.items()}

        chosen = self.head(hidden)[..., 0]
        policy = batch.mean(action_error(chosen, action, explored, weight))
        loss = sum((getattr(config, f"{name}_weight") * mean for name, mean in means.items()), policy)
        return means | {"policy": policy, "imitation": batch.mean((chosen - action).square()), "loss": loss}
