"""PRO-Bid's inputs (Eqs. 6-8), each scaled by the campaign's own budget and cap."""

import torch
from torch import Tensor

from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.view import View, campaign_size, centred

_FLOOR = 0.02  # keeps the logarithm of an empty stream finite
_MARKET = [4, 5, 8, 9, 12, 13, 14, 15]  # the state's prices, p and volumes, which no bid of ours moves
SIZES = {
    "last_action": 1,
    "return_to_go": 2,
    "cost_to_go": 3,
    "state": 16,
    "pacing": 9,
    "action": 1,
    "market": 13,
}


def to_go(target: Tensor, so_far: Tensor) -> Tensor:
    """Eqs. 6-7. A target that has been met stays at 0, as it does at the end of every logged episode."""
    return (target - so_far).clamp(min=0)


def so_far(view: View, expected: bool) -> Tensor:
    """[..., 2] H_t: value in units of budget / cap, and cost in budgets."""
    value = view.expected if expected else view.conversions
    return torch.stack([value * view.cap, view.spent], dim=-1) / view.budget[..., None]


def action_token(action: Tensor, scales: Scales) -> Tensor:
    return centred(action, scales.action).clamp(-5, 5)[..., None]


def step_tokens(view: View, target: Tensor, expected: bool, scales: Scales) -> dict[str, Tensor]:
    """`target` [..., 2] is (R_1, C_1): the episode's totals in training, and (k, 1) when bidding."""
    value, cost = to_go(target, so_far(view, expected)).unbind(dim=-1)
    size, spent = view.budget / view.cap, view.spent / view.budget
    left, converted = (1 - spent).clamp(min=0), view.conversions / size
    last_action, *last_step = _last_step(view, scales)
    pacing = [  # where the campaign stands against its budget and cap; none of it looks ahead
        *campaign_size(view, scales),
        _log(left),
        2 * spent,
        (4 * (converted - spent)).asinh(),  # the slack under the cap
        (4 * (view.expected / size - spent)).asinh(),
        2 * (_log(converted) - _log(spent)),
        *last_step,
    ]
    # Budget left follows the view's budget and spend, which training may have changed.
    budget_left = (left - scales.state_mean[1]) * scales.state_weight[1]
    return {
        "last_action": last_action[..., None],
        "return_to_go": torch.stack([2 * value, _log(value)], dim=-1),
        "cost_to_go": torch.stack([2 * cost, _log(cost), 2 * (_log(cost) - _log(value))], dim=-1),
        "pacing": torch.stack(pacing, dim=-1),
        "state": torch.cat([view.state[..., :1], budget_left[..., None], view.state[..., 2:]], dim=-1),
    }


def market_token(view: View, valid: Tensor, logged: Tensor, scales: Scales) -> Tensor:
    """[B, T, 13] what decides a step's response to a bid. It holds nothing about the money left.

    Where the logger had stopped, its last answered bid is carried forward. So is the market, over steps
    that were not `logged` at all.
    """
    step = torch.arange(valid.shape[1], device=valid.device).expand(valid.shape)

    def carried(values: Tensor, known: Tensor) -> Tensor:
        return values.take_along_dim((step * known).cummax(dim=1).values[..., None], dim=1)

    market = carried(view.state[..., _MARKET], valid | logged)
    own = carried(torch.stack(_last_step(view, scales), dim=-1), valid)
    return torch.cat([market, own, torch.stack(campaign_size(view, scales), dim=-1)], dim=-1)


def _last_step(view: View, scales: Scales) -> list[Tensor]:
    action = (view.last_action / view.cap).clamp(min=1e-30).log().clamp(min=scales.action.low)
    return [
        action_token(action, scales)[..., 0] * (view.last_action > 0),
        _log(view.last_cost / view.budget * scales.steps) / 2,
        _log(view.last_expected * view.cap / view.budget * scales.steps) / 2,
    ]


def _log(values: Tensor) -> Tensor:
    return (values + _FLOOR).log()
