"""A step's feature vector x_t (Sec. 4). No feature has a currency, and none reads a later step."""

from collections.abc import Callable

import torch
from torch import Tensor

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.scales import STATE_FLOOR, Scales
from probid_ray.bidders.nn.view import View, campaign_size, centred
from probid_ray.market.state import FEATURES

SIZE = 45
RunningSum = Callable[[Tensor], Tensor]  # [..., K] at each step, to its sum over that step and the earlier ones
_STATE = {name: k for k, name in enumerate(FEATURES)}
_FLOOR = 0.02  # keeps the logarithm of nothing finite


def of_days(view: View, scales: Scales) -> Tensor:
    """[B, T, SIZE] for whole days."""
    t = torch.arange(scales.steps, device=view.state.device)
    return _features(view, t, lambda values: values.cumsum(dim=1), scales)


def of_step(view: View, t: Tensor, cache: Cache, scales: Scales) -> Tensor:
    """[B, SIZE] for step t, on the cache of the earlier ones."""
    return _features(view, t, lambda values: cache.extend("features", values[:, None]).sum(dim=1), scales)


def _features(view: View, t: Tensor, running_sum: RunningSum, scales: Scales) -> Tensor:
    last_step = _last_step(view, scales) * (t > 0)[..., None]
    # Eq. 14, for the bid, the spend, the quality (p), the win and conversion rates, and the price.
    market = [_STATE[f"{name}_last3"] for name in ("p_mean", "win_rate", "conversion_rate", "price_mean")]
    series = torch.cat([last_step[..., :2], view.state[..., market] * (t > 0)[..., None]], dim=-1)
    mean, square = (running_sum(torch.cat([series, series.square()], -1)) / t.clamp(min=1)[..., None]).chunk(2, -1)
    variance = (square - mean.square()).clamp(min=0)
    # Eq. 13. The least winning cost is the one rival's bid that logs hold. It is 0 where they hold none.
    bid_variance = variance[..., -1:].log1p()
    uncertainty = [mean, (variance[..., :-1] + 1e-3).sqrt()]
    single = torch.stack([*campaign_size(view, scales), *_standing(view, t, scales), *_intent(view, scales)], dim=-1)
    return torch.cat([view.state, single, last_step, bid_variance, *uncertainty], dim=-1)


def _standing(view: View, t: Tensor, scales: Scales) -> list[Tensor]:
    """Where the campaign stands against its budget and its cap."""
    size, spent = view.budget / view.cap, view.spent / view.budget
    left, converted, steps_left = (1 - spent).clamp(min=0), view.conversions / size, scales.steps - t
    return [
        _log(left),
        _log(left * scales.steps / steps_left),
        _log(view.last_cost / view.budget * steps_left / (left + 1e-3)).clamp(max=4) / 2 * (t > 0),
        (4 * (converted - spent)).asinh(),  # the slack under the cap
        (4 * (view.expected / size - spent)).asinh(),
        2 * (_log(converted) - _log(spent)),
        (view.conversions - view.spent / view.cap).asinh() / 2,  # the same, in conversions
        (1 / steps_left).expand_as(left),
    ]


def _last_step(view: View, scales: Scales) -> Tensor:
    action = centred((view.last_action / view.cap).clamp(min=1e-30).log(), scales.action).clamp(-5, 5)
    outcome = [view.last_cost, view.last_expected * view.cap, view.last_conversions * view.cap]
    logs = [_log(x / view.budget * scales.steps) / 2 for x in outcome]
    luck = (view.last_conversions - view.last_expected) / (view.last_expected + 1).sqrt()
    return torch.stack([action * (view.last_action > 0), *logs, luck.clamp(-5, 5)], dim=-1)


def _intent(view: View, scales: Scales) -> list[Tensor]:
    """Eq. 12 over the day's impressions so far, with exposures for clicks: as it happened, and as it was expected."""
    k, rate = _STATE["volume_all"], _STATE["conversion_rate_all"]
    if not scales.state_weight[k]:
        return [torch.zeros_like(view.spent)] * 2
    volume = (view.state[..., k] / scales.state_weight[k] + scales.state_mean[k]).exp() - STATE_FLOOR
    usual = volume.clamp(min=1e-3) * (scales.state_unit[k] * scales.state_unit[rate])
    return [(x / usual).clamp(max=20).log1p() for x in (view.conversions, view.expected)]


def _log(values: Tensor) -> Tensor:
    return (values + _FLOOR).log()
