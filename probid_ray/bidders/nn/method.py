"""What a method gives the training loop, and what it gets from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.view import View, scaled
from probid_ray.data.episodes import Episodes
from probid_ray.market.campaigns import Campaigns, Observation, Rows

Setting = dict[str, float]  # chosen on validation, and used only when bidding


class Config(BaseModel):
    """The loop's settings. A method's config adds its own, and its defaults are the `default` preset."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    steps: int = Field(1000, ge=1)
    batch_size: int = Field(32, ge=1)  # episodes, over all workers
    learning_rate: float = Field(3e-3, gt=0)
    warmup: float = Field(0.05, ge=0, le=1)  # the share of the steps over which the rate rises
    final_rate: float = Field(0.02, ge=0, le=1)  # the share of the rate that cosine decay leaves at the end
    weight_decay: float = Field(0.01, ge=0)
    gradient_norm: float = Field(1.0, gt=0)
    validations: int = Field(8, ge=1)
    validation_episodes: int = Field(768, ge=1)


class PracticeConfig(Config):
    """For a method that also learns by playing the training periods' replay."""

    practice_campaigns: int = Field(4096, ge=1)  # the latest ones; each takes 2 kB a step on every worker
    practice_budgets: float = Field(2.2, ge=1)  # days are played at up to this factor off the logged budget,
    practice_caps: float = Field(1.3, ge=1)  # the logged cap
    practice_prices: float = Field(1.4, ge=1)  # and the logged prices
    spliced_share: float = Field(0.4, ge=0, le=1)  # of the days, made of parts of similar campaigns
    live_share: float = Field(0.3, ge=0, le=1)  # of the days, with dearer wins of which only some are shown


class OnlineConfig(Config):
    """For a method that RLlib trains against the simulator."""


class Group(NamedTuple):
    """Parameters that learn together. Each group's gradient is clipped on its own."""

    parameters: list[nn.Parameter]
    rate: float = 1.0  # times the learning rate


class Rehearsal(NamedTuple):
    episodes: Episodes
    slopes: np.ndarray  # [B, T, 2, 2]  ∂(a step's cost, its value) / ∂(log λ, the money spent before it)


@dataclass(frozen=True)
class Totals(Rows):
    """A few numbers for each training episode. Every worker holds all of them."""

    budget: np.ndarray
    cap: np.ndarray
    cost: np.ndarray
    conversions: np.ndarray
    expected: np.ndarray
    length: np.ndarray  # T_i, its valid steps

    @classmethod
    def of(cls, episodes: Episodes) -> Self:
        per_step = (episodes.cost, episodes.conversions, episodes.expected, episodes.valid)
        return cls(episodes.campaigns.budget, episodes.campaigns.cap, *(x.sum(axis=1) for x in per_step))


@dataclass(frozen=True)
class Batch:
    """One worker's rows of a global batch. Its means, summed over the workers, are the global means."""

    examples: dict[str, Tensor]  # [b, T, ...]
    valid: Tensor  # [b, T]
    rows: np.ndarray  # [b]  their places in the global batch
    lengths: np.ndarray  # [B]  valid steps of each episode of the global batch
    progress: float  # the share of the training that is done
    random: np.random.Generator  # the same on every worker

    def mean(self, values: Tensor, steps: Tensor | None = None) -> Tensor:
        """The mean of [b, T] over valid steps, or its unbiased estimate from [b, S] at uniform `steps`."""
        valid = self.valid if steps is None else self.valid[:, steps]
        count = int(self.lengths.sum()) * valid.shape[1] / self.valid.shape[1]
        return values.where(valid, 0).sum() / count

    def normal(self, *shape: int) -> Tensor:
        """[b, *shape] noise that does not depend on how the batch is shared out."""
        return self.tensor(self.random.standard_normal((len(self.lengths), *shape), np.float32)[self.rows])

    def uniform(self, *shape: int) -> Tensor:
        return self.tensor(self.random.random((len(self.lengths), *shape), np.float32)[self.rows])

    def tensor(self, values: np.ndarray) -> Tensor:
        return sent(values, self.valid.device)


def sent(values: np.ndarray, device: torch.device) -> Tensor:
    """A copy to a GPU waits for all its queued work, unless it comes from pinned memory."""
    tensor = torch.from_numpy(values)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


class Method(nn.Module, ABC):
    config_type: ClassVar[type[Config]]
    presets: ClassVar[dict[str, dict[str, Any]]]  # `quick` and `paper`, as changes to the defaults
    when_warm: ClassVar[dict[str, Any]] = {}  # changes for a run that starts from a trained one
    range_is_scale: ClassVar[bool] = False  # its outputs span the logged multipliers, so a warm start keeps that range

    # The held-out loss may choose only among checkpoints from this share of the training on.
    settled_after = 0.0
    # Set by the loop, for a `PracticeConfig`. It draws so many days, and plays the numbered ones.
    practice: Callable[[Bidder, np.random.Generator, int, np.ndarray], Rehearsal] | None = None

    def __init__(self, config: Any, scales: Scales) -> None:
        super().__init__()
        self.config, self.scales = config, scales
        self.multiplier_range = (scales.multiplier.low, scales.multiplier.high)  # it stays within its logs

    def load_pretrained(self) -> None:
        """Called before a new run's first step. A saved run is opened without it."""

    def groups(self) -> list[Group]:
        return [Group([parameter for parameter in self.parameters() if parameter.requires_grad])]

    def after_update(self, step: int) -> None:
        """Called after each optimiser step, for target networks and the like."""

    def view(self, campaigns: Campaigns, seen: Observation) -> View:
        """Training and bidding both come through here, so they build the same inputs."""
        arrays = {name: getattr(seen, name) for name in View._fields if hasattr(seen, name)}
        for name in ("budget", "cap"):
            arrays[name] = np.broadcast_to(getattr(campaigns, name), seen.spent.T.shape).T
        device = next(self.parameters()).device
        raw = View(**{name: torch.tensor(x, dtype=torch.float32, device=device) for name, x in arrays.items()})
        return scaled(raw, self.scales)

    def sampling_weights(self, totals: Totals) -> np.ndarray:  # [E]
        return totals.length.astype(float)

    @abstractmethod
    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        """What `losses` needs of each episode, worked out once."""

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Named terms. `loss` is minimised; `imitation` picks the checkpoint where there is no replay."""

    def settings(self) -> list[Setting]:
        """The candidates for validation. The first serves where there is no replay."""
        return [{}]

    @abstractmethod
    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        """[B] the multipliers for step t. It is traced for export, so it branches on no tensor, not even t."""

    def bidder(self, setting: Setting) -> Bidder:
        return NetworkBidder(self, setting)


class NetworkBidder:
    def __init__(self, method: Method, setting: Setting) -> None:
        self.method, self.setting = method, setting

    def start(self, campaigns: Campaigns) -> None:
        self._campaigns, self._cache = campaigns, Cache(self.method.scales.steps)

    @torch.inference_mode()
    def bid(self, seen: Observation) -> np.ndarray:
        view = self.method.view(self._campaigns, seen)
        t = torch.tensor(seen.step[0], device=view.state.device)
        multiplier = self.method.act(view, t, self._cache, self.setting)
        return multiplier.cpu().numpy().astype(float).clip(*self.method.multiplier_range)
