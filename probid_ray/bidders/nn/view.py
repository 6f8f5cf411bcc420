"""A step as a network sees it."""

from typing import NamedTuple

import torch
from torch import Tensor

from probid_ray.bidders.nn.scales import STATE_FLOOR, Scales, Spread


class View(NamedTuple):
    """An `Observation` and its campaigns as tensors, all [B] or all [B, T]."""

    state: Tensor  # with a last axis of 16
    budget: Tensor
    cap: Tensor
    spent: Tensor
    conversions: Tensor
    expected: Tensor
    last_action: Tensor
    last_cost: Tensor
    last_conversions: Tensor
    last_expected: Tensor


def scaled(raw: View, scales: Scales) -> View:
    """With its state standardised, and with nothing that the training logs lacked."""
    if not scales.has_expected_conversions:
        raw = raw._replace(expected=raw.conversions.clone(), last_expected=raw.last_conversions.clone())
    return raw._replace(state=standardised(raw.state, scales))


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
