"""GAS (Li et al., 2025): a Decision Transformer proposes, and critics vote on small changes to its action."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from probid_ray.bidders.dt import DecisionTransformer, DtConfig
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Group, Setting
from probid_ray.bidders.nn.mlp import Critics, follow, mlp, target_of
from probid_ray.bidders.nn.objectives import compliance, expectile_loss
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.sequence import SequenceMethod
from probid_ray.bidders.nn.transformer import StepTransformer, TransformerConfig
from probid_ray.bidders.nn.transitions import STATE_SIZE, Discount, TargetRate, apart, continues
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes

REWARD_SCALE = 4.0  # what the largest logged return is worth to the critics
TIE = 0.01  # of a vote. Two opposed critics cancel out, and rounding must not then pick the winner


class GasConfig(DtConfig):
    """The transformer's settings are the policy's. A critic has its own sizes."""

    steps: PositiveInt = 1500
    learning_rate: PositiveFloat = 9.1e-3
    layers: PositiveInt = 1
    validations: PositiveInt = 6
    target_scales: tuple[PositiveFloat, ...] = Field((1.0, 1.5), min_length=1)
    preference: Literal["value", "product", "sum"] = "product"  # a step's reward: v, v · pen, or v + w · pen
    value: Literal["expected", "realised"] = "realised"  # v
    penalty_exponent: PositiveFloat = 2.0  # β
    penalty_weight: NonNegativeFloat = 0.2  # w, in conversions
    critics: PositiveInt = 3  # M
    critic_layers: PositiveInt = 1
    critic_heads: PositiveInt = 1
    critic_head_width: PositiveInt = 24  # a critic's width and feed-forward width are this times its heads
    expectile: float = Field(0.9, gt=0, lt=1)  # e
    discount: Discount = 1.0
    target_rate: TargetRate = 0.2
    candidates: PositiveInt = 5  # N, the policy's own action among them
    search_radius: float = Field(0.056, ge=0, lt=1)


class Voter(nn.Module):
    """One critic: a transformer over the states and actions so far, with a V head and two Q heads."""

    def __init__(self, config: GasConfig, steps: int) -> None:
        super().__init__()
        width = config.critic_heads * config.critic_head_width
        sizes = {"layers": config.critic_layers, "heads": config.critic_heads, "width": width, "feed_forward": width}
        shape = TransformerConfig.model_validate(config.model_dump(include={"dropout", "fused", "precision"}) | sizes)
        self.backbone = StepTransformer(shape, {"last_action": 1, "state": STATE_SIZE}, steps)
        self.v, self.q = mlp(width, [width], 1), Critics(width, [width])
        self.target_q = target_of(self.q)

    def errors(self, examples: dict[str, Tensor], expectile: float) -> tuple[Tensor, Tensor]:
        """[b, T] IQL's V and Q losses. The last step counts too: its target is its reward."""
        hidden = self.backbone({name: examples[name] for name in self.backbone.embed})
        action, v = examples["action"][..., None], self.v(hidden)[..., 0]
        advantage = self.target_q(hidden.detach(), action).amin(dim=0)[..., 0] - v
        q = self.q(hidden, action)[..., 0]
        target = examples["reward"] + examples["discount"] * v.detach().roll(-1, dims=1)
        return expectile_loss(advantage, expectile), (q - target).square().sum(dim=0)

    def scores(self, tokens: dict[str, Tensor], actions: Tensor, t: Tensor, cache: Cache, name: str) -> Tensor:
        """[B, N] min(Q1', Q2') of each candidate."""
        hidden = self.backbone.step({token: tokens[token] for token in self.backbone.embed}, t, cache, name)
        return self.target_q(hidden, actions).amin(dim=0)


def vote(scores: Tensor) -> Tensor:
    """[M, B, N] to the winner [B, 1]. A critic that ties all candidates abstains, and a tie goes to the first."""
    above = scores - scores.amin(dim=-1, keepdim=True)
    total = (above / above.amax(dim=-1, keepdim=True).clamp(min=1e-30)).sum(dim=0)
    return (total >= total.amax(dim=-1, keepdim=True) - TIE).float().argmax(dim=-1, keepdim=True)


class Gas(SequenceMethod):
    config_type = GasConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 500, "validations": 1},
        "paper": {
            "layers": 6,
            "heads": 8,
            "width": 512,
            "feed_forward": 512,
            "dropout": 0.1,
            "fused": False,
            "steps": 400_000,
            "batch_size": 53,  # days of 48 steps: as many steps as 128 windows of 20
            "learning_rate": 1e-4,
            "warmup": 0.025,
            "final_rate": 1.0,
            "weight_decay": 0.01,
            "preference": "sum",
            "value": "realised",
            "critic_layers": 6,
            "critic_heads": 8,
            "critic_head_width": 64,
            "expectile": 0.7,
            "discount": 0.99,
            "target_rate": 0.01,
            "search_radius": 0.1,
        },
    }
    factors: Tensor

    def __init__(self, config: GasConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.policy = DecisionTransformer(config, scales)
        nn.init.ones_(self.policy.head.bias)  # it starts near the mean multiplier
        self.voters: Any = nn.ModuleList(Voter(config, scales.steps) for _ in range(config.critics))
        self.register_buffer(
            "factors", 1 + config.search_radius * (2 * torch.rand(scales.steps, config.candidates) - 1)
        )
        self.factors[:, 0] = 1

    def groups(self) -> list[Group]:
        return apart(self.policy, *self.voters)

    def reward(self, conversions: Tensor, expected: Tensor, cost: Tensor, cap: Tensor) -> Tensor:
        config = self.config
        v = expected if config.value == "expected" and self.scales.has_expected_conversions else conversions
        pen = compliance(v, cost, self.scales.constraint.slack * cap, config.penalty_exponent)
        return {"value": v, "product": v * pen, "sum": v + config.penalty_weight * pen}[config.preference]

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view = self.view(episodes.campaigns, episodes.observed())
        tensor = view.cap.new_tensor
        reward = self.reward(tensor(episodes.conversions), tensor(episodes.expected), tensor(episodes.cost), view.cap)
        earned = reward.cumsum(dim=1) - reward
        return self.policy.tokens(view._replace(conversions=earned), reward.sum(dim=1, keepdim=True)) | {
            "action": self.policy.encode(tensor(episodes.action), view.cap),
            "reward": reward * REWARD_SCALE / self.scales.largest_return,
            "discount": tensor(self.config.discount * continues(episodes)),
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The policy and the critics share no weight, so training them together is training them apart."""
        errors = [voter.errors(batch.examples, self.config.expectile) for voter in self.voters]
        value, critic = (batch.mean(torch.stack(each).sum(dim=0)) for each in zip(*errors, strict=True))
        imitation = self.policy.losses(batch)["imitation"]
        return {"imitation": imitation, "value": value, "critic": critic, "loss": imitation + value + critic}

    def after_update(self, step: int) -> None:
        for voter in self.voters:
            follow(voter.target_q, voter.q, self.config.target_rate)

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        reward = self.reward(view.last_conversions, view.last_expected, view.last_cost, view.cap)
        view = view._replace(conversions=cache.extend("rewards", reward[:, None, None]).sum(dim=(1, 2)))
        proposed = self.policy.act(view, t, cache, setting).clamp(*self.multiplier_range)
        candidates = proposed[:, None] * self.factors.index_select(0, t.reshape(1))  # [B, N]

        tokens, actions = self.policy.tokens(view, view.conversions), self.policy.encode(candidates, view.cap[:, None])
        scores = [voter.scores(tokens, actions, t, cache, f"critic_{m}") for m, voter in enumerate(self.voters)]
        return candidates.gather(1, vote(torch.stack(scores)))[:, 0]
