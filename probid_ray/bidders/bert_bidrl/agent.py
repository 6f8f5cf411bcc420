"""What `bert-bidrl` and `reinforce` share: the features, the decoder, the critic and the supervised phase."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from probid_ray.bidders.bert_bidrl import features
from probid_ray.bidders.bert_bidrl.config import AgentConfig
from probid_ray.bidders.bert_bidrl.objective import accumulated, against_copies
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Group, Method, Setting
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes

SPAN = 3.0  # the decoder reaches so far to either side of the logs' mean log(λ / cap)
Days = Mapping[str, Tensor]  # columns [E, T, ...], as `Agent.days` names them


class StepMlp(nn.Module):
    """Reads one step's features and its number."""

    def __init__(self, width: int, steps: int) -> None:
        super().__init__()
        self.embed, self.position = nn.Linear(features.SIZE, width), nn.Embedding(steps, width)
        self.hidden = nn.Linear(width, width)
        nn.init.normal_(self.position.weight, std=0.1)

    def forward(self, x: Tensor, t: Tensor | None = None) -> Tensor:
        """[B, SIZE] at step t, or [B, T, SIZE] without it."""
        return F.silu(self.hidden(F.silu(self.embed(x) + (self.position.weight if t is None else self.position(t)))))


class Agent(Method):
    config: AgentConfig
    when_warm: ClassVar[dict[str, Any]] = {"supervised_share": 0.0}

    def __init__(self, config: AgentConfig, scales: Scales, width: int) -> None:
        super().__init__(config, scales)
        self.bounds = (scales.action.mean - SPAN, scales.action.mean + SPAN)
        if config.supervised_steps < config.steps:  # the simulator knows every multiplier, not only the logged ones
            self.multiplier_range = (0.0, math.inf)
        self.decoder, value = nn.Linear(width, 1), nn.Linear(config.critic_width, 2)
        self.critic = nn.Sequential(StepMlp(config.critic_width, scales.steps), value)
        for parameter in (*self.decoder.parameters(), *value.parameters()):
            nn.init.zeros_(parameter)

    @abstractmethod
    def encode(self, x: Tensor) -> Tensor:
        """H of Eq. 2, from [B, T, SIZE] to [B, T, W]."""

    @abstractmethod
    def encode_step(self, x: Tensor, t: Tensor, cache: Cache) -> Tensor:
        """h_t alone, from [B, SIZE] to [B, W]."""

    def decode(self, hidden: Tensor) -> Tensor:
        """Eq. 6, stretched over the bounds of the action a = log(λ / cap). It is the policy's mean."""
        low, high = self.bounds
        return low + (high - low) * (self.decoder(hidden)[..., 0] / 4).sigmoid()

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        return view.cap * self.decode(self.encode_step(features.of_step(view, t, cache, self.scales), t, cache)).exp()

    def groups(self) -> list[Group]:
        """The policy's, and then those that only watch it."""
        watching = list(self.watchers().parameters())
        return [Group([p for p in self.parameters() if all(p is not other for other in watching)]), Group(watching)]

    def watchers(self) -> nn.Module:
        return self.critic

    def days(self, view: View, action: Tensor, outcome: Tensor) -> dict[str, Tensor]:
        """`outcome` [E, T, 3] holds each step's conversions, cost and expected conversions."""
        conversions, cost, expected = outcome.unbind(dim=-1)
        size, spent = view.budget / view.cap, view.spent / view.cap
        kept = (view.conversions / spent.clamp(min=1e-6)).clamp(max=1).square()  # the share that the Score counts
        value = expected if self.scales.has_expected_conversions else conversions
        return {
            "features": features.of_days(view, self.scales),
            "action": action.clamp(*self.bounds),
            "size": size,
            "so_far": torch.stack([view.conversions, spent], dim=-1),
            "outcome": torch.stack([value, cost / view.cap], dim=-1),
            "luck": (conversions - expected) / size,
            "forfeit": view.conversions * (1 - kept) / size * self.scales.constraint.has_cap,
        }

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view = self.view(episodes.campaigns, episodes.observed())
        steps = [view.spent.new_tensor(x) for x in (episodes.conversions, episodes.cost, episodes.expected)]
        return self.days(view, (view.spent.new_tensor(episodes.action) / view.cap).log(), torch.stack(steps, dim=-1))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 16, on the logs."""
        error = batch.mean((self.decode(self.encode(batch.examples["features"])) - batch.examples["action"]).square())
        return {"imitation": error, "loss": error}

    def judge(self, days: Days) -> tuple[Tensor, Tensor]:
        """[E, T] the reward to come, and what one unexpected conversion would add to the step's error δ."""
        value, by_luck = self.critic(days["features"]).unbind(dim=-1)
        # The Score so far has a kink at the cap. With it added here, the network learns only what is smooth.
        known = days["forfeit"] if self.config.reward == "score" else 0
        steps_left = torch.arange(self.scales.steps, 0, -1, device=value.device)
        return known + value / 4 + steps_left / self.scales.steps, by_luck

    def targets(self, days: Days, reward: Tensor, active: Tensor) -> dict[str, Tensor]:
        """The advantages, and what the critic should have said."""
        config, (value, by_luck) = self.config, self.judge(days)
        value = value * active
        surprise = reward + F.pad(value[:, 1:], (0, 1)) - value  # δ_t
        # Luck has mean 0 whatever was bid, so taking any multiple of it out leaves the gradient unbiased.
        advantage = accumulated(surprise - config.luck_baseline * by_luck * days["luck"], config.gae_lambda)
        centred = against_copies(advantage, config.copies)
        return {"advantages": centred, "value_targets": value + advantage, "surprise": surprise}

    def adapt(self, ratio: float) -> None:
        """Told the latest rollouts' CPA over the cap, before it learns from them."""

    def total(self, rl: Tensor, hidden: Tensor, days: Days, played: Tensor, logged: Tensor) -> dict[str, Tensor]:
        """The policy's terms in the second phase, given Eq. 17. The masks [E, T] mark its own and logged steps."""
        return {"loss": rl}
