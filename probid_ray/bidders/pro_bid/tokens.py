"""PRO-Bid's inputs (Eqs. 6-8), each scaled by the campaign's own budget and cap."""

import torch
from torch import Tensor

from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.sequence import View, centred

SIZES = {"last_action": 1, "return_to_go": 2, "cost_to_go": 3, "state": 16, "pacing": 9, "action": 1}
_FLOOR = 0.02  # keeps the logarithm of an empty stream finite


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
    last_action = action_token((view.last_action / view.cap).log().clamp(min=scales.action.low), scales)
    return {
        "last_action": last_action * (view.last_action > 0)[..., None],
        "return_to_go": torch.stack([2 * value, _log(value)], dim=-1),
        "cost_to_go": torch.stack([2 * cost, _log(cost), 2 * (_log(cost) - _log(value))], dim=-1),
        "pacing": _pacing(view, scales),
        "state": view.state,
    }


def _pacing(view: View, scales: Scales) -> Tensor:
    """Where the campaign stands against its budget and cap. None of it looks ahead."""
    size, spent = view.budget / view.cap, view.spent / view.budget
    converted, expected = view.conversions / size, view.expected / size
    return torch.stack(
        [
            centred(view.cap.log(), scales.log_cap),
            centred(size.log(), scales.log_size),
            _log((1 - spent).clamp(min=0)),
            2 * spent,
            (4 * (converted - spent)).asinh(),  # the slack under the cap
            (4 * (expected - spent)).asinh(),
            2 * (_log(converted) - _log(spent)),
            _log(view.last_cost / view.budget * scales.steps) / 2,
            _log(view.last_expected / size * scales.steps) / 2,
        ],
        dim=-1,
    )


def _log(values: Tensor) -> Tensor:
    return (values + _FLOOR).log()
