"""Constrained Decision Transformer (Liu et al., 2023): a cost-to-go, a stochastic policy and relabelled targets."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.dt import DecisionTransformer, DtConfig
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Group, Setting, Totals
from probid_ray.bidders.nn.objectives import HALF_LOG_2PI, log_density
from probid_ray.bidders.nn.relabel import unreached_targets
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transformer import StepTransformer
from probid_ray.bidders.nn.transitions import apart, usual_budget
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes


class CdtConfig(DtConfig):
    steps: PositiveInt = 2400
    learning_rate: PositiveFloat = 8.9e-4
    validations: PositiveInt = 6
    weight_decay: NonNegativeFloat = 0.22
    target_scales: tuple[PositiveFloat, ...] = Field((1.0, 1.25, 1.5), min_length=1)
    target_entropy: float = -1.2  # H0, of an action in units of the mean multiplier
    first_temperature: PositiveFloat = 0.1
    relabel_share: float = Field(0.2, ge=0, le=1)


class ConstrainedTransformer(DecisionTransformer):
    """Cost is spend. It bids for a return of k · budget / cap at a cost of the budget."""

    config_type = CdtConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 800, "validations": 2},
        "paper": {
            "layers": 3,
            "heads": 8,
            "width": 128,
            "feed_forward": 512,
            "dropout": 0.1,
            "fused": False,
            "steps": 100_000,
            "batch_size": 427,  # days of 48 steps: as many steps as 2,048 windows of 10
            "learning_rate": 1e-4,
            "warmup": 0.005,
            "final_rate": 1.0,
            "weight_decay": 1e-4,
            "gradient_norm": 0.25,
            "target_entropy": -1.0,
            "relabel_share": 0.2,
        },
    }
    _targets: Tensor | None  # [N + 1, 2]  the relabelled copies' (return, cost), and a spare row

    def __init__(self, config: CdtConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        sizes = {"last_action": 1, "return_to_go": 1, "cost_to_go": 1, "state": self.state_size}
        self.backbone, self.head = StepTransformer(config, sizes, scales.steps), nn.Linear(config.width, 2)
        self.head.bias.data = torch.tensor([1.0, -1.0])  # it starts near the mean multiplier
        self.log_temperature = nn.Parameter(torch.tensor(math.log(config.first_temperature)))
        self._usual_budget = usual_budget(scales)
        self.register_buffer("_targets", None, persistent=False)
        self._copies: dict[tuple[float, ...], tuple[int, int]] = {}  # an episode's first row there, and how many

    def groups(self) -> list[Group]:
        return [*apart(nn.ModuleList([self.backbone, self.head])), Group([self.log_temperature])]

    def sampling_weights(self, totals: Totals) -> np.ndarray:
        """Uniform over the episodes and their copies. The first call, for the training episodes, makes the copies."""
        if self._targets is None:
            played = totals[totals.length > 0]
            source, cost, value = unreached_targets(played.cost, played.conversions, self.config.relabel_share)
            self._targets = self.head.weight.new_tensor(np.pad(np.stack([value, cost], axis=1), ((0, 1), (0, 0))))
            copied, first, count = np.unique(source, return_index=True, return_counts=True)
            self._copies = dict(zip(_identities(played[copied]), zip(first, count, strict=True), strict=True))
        return (totals.length > 0) * (1.0 + self._copies_of(totals)[:, 1])

    def _copies_of(self, totals: Totals) -> np.ndarray:  # [E, 2]
        return np.array([self._copies.get(identity, (0, 0)) for identity in _identities(totals)]).reshape(-1, 2)

    def conditioned(self, view: View, value: Tensor, cost: Tensor) -> dict[str, Tensor]:
        """`dt`'s tokens and the cost-to-go, for a day that is to end with this value and cost."""
        cost_to_go = (cost - view.spent).clamp(min=0) / self._usual_budget
        tokens = self.tokens(view, value) | {"cost_to_go": cost_to_go[..., None]}
        return {name: tokens[name] for name in self.backbone.embed}

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view, totals = self.view(episodes.campaigns, episodes.observed()), Totals.of(episodes)
        return view._asdict() | {
            "action": self.encode(view.cap.new_tensor(episodes.action), view.cap),
            "outcome": view.cap.new_tensor(np.stack([totals.conversions, totals.cost], axis=1)),
            "copies": torch.tensor(self._copies_of(totals), device=view.cap.device),
        }

    def relabelled(self, batch: Batch) -> dict[str, Tensor]:
        """The tokens of each episode as it was, or of one of its copies: both to-go streams start at a target."""
        assert self._targets is not None
        first, count = batch.examples["copies"].unbind(dim=1)
        which = (batch.uniform() * (count + 1)).long()  # `count` stands for the episode itself
        goal = self._targets[first + which].where((which < count)[:, None], batch.examples["outcome"])
        return self.conditioned(View(*(batch.examples[name] for name in View._fields)), goal[:, :1], goal[:, 1:])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """L = -log π(a) - temp · H, and log temp is trained on temp · sg(H - H0)."""
        mean, log_std = self.head(self.backbone(self.relabelled(batch))).unbind(dim=-1)
        log_std, temperature = log_std.clamp(-5, 2), self.log_temperature.exp()
        entropy = log_std + HALF_LOG_2PI + 0.5
        imitation = -batch.mean(log_density(batch.examples["action"], mean, log_std))
        policy = imitation - temperature.detach() * batch.mean(entropy)
        dual = temperature * batch.mean(entropy.detach() - self.config.target_entropy)
        return {"imitation": imitation, "entropy": batch.mean(entropy), "temperature": dual, "loss": policy + dual}

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        tokens = self.conditioned(view, setting["target_scale"] * view.budget / view.cap, view.budget)
        return self.decode(self.head(self.backbone.step(tokens, t, cache))[..., 0], view.cap)


def _identities(totals: Totals) -> list[tuple[float, ...]]:
    """A worker knows its own episodes among everyone's by their totals."""
    return list(zip(totals.budget, totals.cost, totals.conversions, totals.expected, totals.length, strict=True))
