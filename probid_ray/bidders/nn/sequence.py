"""What return-conditioned sequence bidders share: their view of a step, and cached bidding."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from probid_ray.bidders.nn.method import Method, Setting
from probid_ray.bidders.nn.scales import STATE_FLOOR, Scales, Spread
from probid_ray.bidders.nn.transformer import Cache, TransformerConfig
from probid_ray.market.campaigns import Campaigns, Observation


class SequenceConfig(TransformerConfig):
    # Bidding asks for k · budget / cap conversions. Validation picks k; without a replay the first is used.
    target_scales: tuple[PositiveFloat, ...] = Field((1.0, 1.25, 1.5, 2.0), min_length=1)


class View(NamedTuple):
    """An `Observation` and its campaigns as tensors, all [B] or all [B, T]."""

    state: Tensor  # standardised, with a last axis of 16
    budget: Tensor
    cap: Tensor
    spent: Tensor
    conversions: Tensor
    expected: Tensor
    last_action: Tensor
    last_cost: Tensor
    last_conversions: Tensor
    last_expected: Tensor


class SequenceMethod(Method):
    def __init__(self, config: SequenceConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.multiplier_range = (scales.multiplier.low, scales.multiplier.high)  # it stays within its logs

    def view(self, campaigns: Campaigns, seen: Observation) -> View:
        """Training and bidding both come through here, so they build the same tokens."""
        arrays = {name: getattr(seen, name) for name in View._fields if hasattr(seen, name)}
        for name in ("budget", "cap"):
            arrays[name] = np.broadcast_to(getattr(campaigns, name), seen.spent.T.shape).T
        if not self.scales.has_expected_conversions:  # it cannot lean on what its logs lacked
            arrays |= {"expected": seen.conversions, "last_expected": seen.last_conversions}
        device = next(self.parameters()).device
        view = View(**{name: torch.tensor(x, dtype=torch.float32, device=device) for name, x in arrays.items()})
        return view._replace(state=standardised(view.state, self.scales))

    @abstractmethod
    def act(self, view: View, t: int, cache: Cache, target_scale: float) -> Tensor:
        """[B] the multipliers for step t."""

    def settings(self) -> list[Setting]:
        return [{"target_scale": k} for k in self.config.target_scales]

    def bidder(self, setting: Setting) -> "SequenceBidder":
        return SequenceBidder(self, setting["target_scale"])


class SequenceBidder:
    def __init__(self, method: SequenceMethod, target_scale: float) -> None:
        self.method, self.target_scale = method, target_scale

    def start(self, campaigns: Campaigns) -> None:
        self._campaigns, self._cache = campaigns, Cache()

    @torch.inference_mode()
    def bid(self, seen: Observation) -> np.ndarray:
        view = self.method.view(self._campaigns, seen)
        multiplier = self.method.act(view, int(seen.step[0]), self._cache, self.target_scale)
        return multiplier.cpu().numpy().astype(float).clip(*self.method.multiplier_range)


def standardised(state: Tensor, scales: Scales) -> Tensor:
    """Time and budget left stay linear. The other features are long-tailed, so they are logged first."""
    unit, mean, weight = state.new_tensor([scales.state_unit, scales.state_mean, scales.state_weight])
    scaled = torch.cat([state[..., :2], (state / unit + STATE_FLOOR).log()[..., 2:]], dim=-1)
    return ((scaled - mean) * weight).clamp(-5, 5)


def centred(values: Tensor, spread: Spread) -> Tensor:
    """0 throughout if the logs never varied, since nothing could be learned about it."""
    return (values - spread.mean) * (1 / max(spread.deviation, 0.25) if spread.deviation > 1e-6 else 0.0)


def campaign_size(view: View, scales: Scales) -> list[Tensor]:
    """The cap, and the conversions that the budget buys at the cap."""
    return [centred(view.cap.log(), scales.log_cap), centred((view.budget / view.cap).log(), scales.log_size)]
