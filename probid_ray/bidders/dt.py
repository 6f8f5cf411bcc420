"""Decision Transformer (Chen et al., 2021), as AuctionNet applies it: it sees neither budget nor cap."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from probid_ray.bidders.nn.method import Batch
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.sequence import SequenceConfig, SequenceMethod, View
from probid_ray.bidders.nn.transformer import Cache, StepTransformer
from probid_ray.data.episodes import Episodes


class DecisionTransformer(SequenceMethod):
    config_type = SequenceConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 3000, "validations": 4},
        "paper": {
            "layers": 3,
            "heads": 1,
            "width": 64,
            "feed_forward": 512,
            "dropout": 0.1,
            "fused": False,
            "steps": 10_000,
            "batch_size": 32,
            "learning_rate": 1e-4,
            "warmup": 0.1,
            "final_rate": 1.0,
            "weight_decay": 1e-4,
            "gradient_norm": 0.25,
        },
    }

    def __init__(self, config: SequenceConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.backbone = StepTransformer(config, {"last_action": 1, "return_to_go": 1, "state": 16}, scales.steps)
        self.head = nn.Linear(config.width, 1)

    def tokens(self, view: View, target: Tensor) -> dict[str, Tensor]:
        """PRO-Bid Eq. 4, with each action at the front of the next step."""
        return {
            "last_action": (view.last_action / self.scales.multiplier.mean)[..., None],
            "return_to_go": (4 * (target - view.conversions).clamp(min=0) / self.scales.largest_return)[..., None],
            "state": view.state,
        }

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view = self.view(episodes.campaigns, episodes.observed())
        target = view.spent.new_tensor(episodes.conversions.sum(axis=1, keepdims=True))
        return self.tokens(view, target) | {"action": target.new_tensor(episodes.action / self.scales.multiplier.mean)}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """PRO-Bid Eq. 5: L = mean_t (a_t - â_t)²."""
        hidden = self.backbone({name: batch.examples[name] for name in self.backbone.embed})
        error = batch.mean((self.head(hidden)[..., 0] - batch.examples["action"]).square())
        return {"imitation": error, "loss": error}

    def act(self, view: View, t: int, cache: Cache, target_scale: float) -> Tensor:
        hidden = self.backbone.step(self.tokens(view, target_scale * view.budget / view.cap), t, cache)
        return torch.relu(self.head(hidden)[..., 0]) * self.scales.multiplier.mean
