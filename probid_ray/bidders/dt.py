"""Decision Transformer (Chen et al., 2021), as AuctionNet applies it: it sees neither budget nor cap."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Setting
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.sequence import SequenceConfig, SequenceMethod
from probid_ray.bidders.nn.transformer import StepTransformer
from probid_ray.bidders.nn.view import View, campaign_size
from probid_ray.data.episodes import Episodes


class DtConfig(SequenceConfig):
    """The winner of `probid tune tune_spaces/dt.yaml` on the sparse market, rounded."""

    steps: int = Field(1700, ge=1)
    batch_size: int = Field(16, ge=1)
    layers: int = Field(2, ge=1)
    learning_rate: float = Field(1.7e-3, gt=0)
    weight_decay: float = Field(0.06, ge=0)
    gradient_norm: float = Field(0.25, gt=0)


class DecisionTransformer(SequenceMethod):
    config_type: ClassVar[type[SequenceConfig]] = DtConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"validations": 4},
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

    state_size: ClassVar[int] = 16

    def __init__(self, config: SequenceConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        sizes = {"last_action": 1, "return_to_go": 1, "state": self.state_size}
        self.backbone = StepTransformer(config, sizes, scales.steps)
        self.head = nn.Linear(config.width, 1)

    def encode(self, multiplier: Tensor, cap: Tensor) -> Tensor:
        return multiplier / self.scales.multiplier.mean

    def decode(self, action: Tensor, cap: Tensor) -> Tensor:
        return action * self.scales.multiplier.mean

    def tokens(self, view: View, target: Tensor) -> dict[str, Tensor]:
        """PRO-Bid Eq. 4, with each action at the front of the next step."""
        to_go = (target - view.conversions).clamp(min=0) / self.scales.largest_return
        last_action = self.encode(view.last_action, view.cap)
        return {"last_action": last_action[..., None], "return_to_go": 4 * to_go[..., None], "state": view.state}

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view = self.view(episodes.campaigns, episodes.observed())
        target = view.spent.new_tensor(episodes.conversions.sum(axis=1, keepdims=True))
        return self.tokens(view, target) | {"action": self.encode(target.new_tensor(episodes.action), view.cap)}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """PRO-Bid Eq. 5: L = mean_t (a_t - â_t)²."""
        hidden = self.backbone({name: batch.examples[name] for name in self.backbone.embed})
        error = batch.mean((self.head(hidden)[..., 0] - batch.examples["action"]).square())
        return {"imitation": error, "loss": error}

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        hidden = self.backbone.step(self.tokens(view, setting["target_scale"] * view.budget / view.cap), t, cache)
        return self.decode(self.head(hidden)[..., 0], view.cap)


class CapAwareTransformer(DecisionTransformer):
    """`dt-cap`: the same, with PRO-Bid's scaling and with the cap and budget in its state."""

    config_type = SequenceConfig  # its defaults won the search on the dense market
    state_size = 18

    def encode(self, multiplier: Tensor, cap: Tensor) -> Tensor:
        return (multiplier / cap).log().clamp(min=self.scales.action.low).where(multiplier > 0, 0)

    def decode(self, action: Tensor, cap: Tensor) -> Tensor:
        return cap * action.clamp(self.scales.action.low, self.scales.action.high).exp()

    def tokens(self, view: View, target: Tensor) -> dict[str, Tensor]:
        to_go = (target - view.conversions).clamp(min=0) * view.cap / view.budget
        state = torch.cat([view.state, torch.stack(campaign_size(view, self.scales), dim=-1)], dim=-1)
        return super().tokens(view, target) | {"return_to_go": 2 * to_go[..., None], "state": state}
