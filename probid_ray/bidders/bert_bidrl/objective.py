"""BERT-BidRL's advantages and loss terms (Sec. 5). Cost is counted in caps, so C = 1."""

import torch
import torch.nn.functional as F
from torch import Tensor

LOG_SIGMA_BOUND = 1.0
EXPONENT_BOUND = 2.0


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.where(mask, 0).sum() / mask.sum().clamp(min=1)


def accumulated(errors: Tensor, gae_lambda: float) -> Tensor:
    """GAE without a discount: A_t = Σ_k λ^k δ_(t+k), from [E, T] temporal-difference errors."""
    t = torch.arange(errors.shape[1], device=errors.device)
    return errors @ (gae_lambda ** (t[:, None] - t).clamp(min=0)).tril().to(errors.dtype)


def against_copies(advantage: Tensor, copies: int) -> Tensor:
    """Less the mean of the other rollouts of the same day, which no bid of this one moved. They are adjacent rows."""
    if copies == 1:
        return advantage
    grouped = advantage.unflatten(0, (-1, copies))
    return (grouped - grouped.mean(dim=1, keepdim=True)).flatten(0, 1) * (copies / (copies - 1))


def log_forecast(
    response: Tensor,  # [..., 3]  the forecast head's output
    action: Tensor,  # [...]  a = log(λ / cap)
    usual: float,  # the logs' mean action
) -> Tensor:  # [..., 2]  the logarithms of the step's conversions and cost
    """Conversions rise with the bid, and in a second-price auction each costs some share of λ."""
    level, elasticity, share = response.unbind(dim=-1)
    conversions = level + F.softplus(elasticity + 1) * (action - usual)
    return torch.stack([conversions, conversions + action + F.logsigmoid(share)], dim=-1).clamp(max=6)


def constraint_penalty(
    so_far: Tensor,  # [..., 2]  conversions and cost before the step
    forecast: Tensor,  # [..., 2]  the step's own, through which the bid is reached
) -> Tensor:
    """Eqs. 7 and 18: max(0, CPA / C - 1)². Like AR, a day is charged as if it had at least one conversion."""
    conversions, cost = (so_far + forecast).unbind(dim=-1)
    return (cost / conversions.clamp(min=1) - 1).clamp(min=0).square()


def constraint_scale(ratio: Tensor) -> Tensor:
    """Eq. 19's exp((CPA - C) / C), from CPA / C."""
    return (ratio - 1).clamp(-EXPONENT_BOUND, EXPONENT_BOUND).exp()


def sparsity_penalty(conversions: Tensor) -> Tensor:
    """Eq. 20: (1 - P)², where P = 1 - exp(-conversions) is the chance that the step converts."""
    return (-2 * conversions).exp()


def uncertainty_weighted(losses: Tensor, unbounded: Tensor) -> Tensor:
    """Eqs. 21-22: L_i / 2σ_i² + log σ_i. The PPO loss can be negative, so an unbounded σ would collapse."""
    log_sigma = LOG_SIGMA_BOUND * unbounded.tanh()
    return losses / 2 * (-2 * log_sigma).exp() + log_sigma
