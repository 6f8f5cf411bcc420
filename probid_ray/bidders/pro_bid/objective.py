"""PRO-Bid's loss terms (Sec. 3.2). Value is in units of budget / cap and cost in budgets, so ρ_tgt = 1."""

import math

import torch
from torch import Tensor

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)


def negative_log_likelihood(action: Tensor, mean: Tensor, log_sigma: Tensor) -> Tensor:
    """Eq. 15, for the Gaussian of Eq. 14."""
    return 0.5 * ((action - mean) / log_sigma.exp()).square() + log_sigma + _HALF_LOG_TAU


def entropy(log_sigma: Tensor) -> Tensor:
    return log_sigma + 0.5 + _HALF_LOG_TAU


def prediction_error(forecast: Tensor, outcome: Tensor) -> Tensor:
    """Eq. 17: (r̂ - r)² + (ĉ - c)², from [..., 2] to [...]."""
    return (forecast - outcome).square().sum(dim=-1)


def poisson_deviance(log_forecast: Tensor, outcome: Tensor) -> Tensor:
    """Eq. 17 for single steps, whose outcomes span orders of magnitude. Its minimum is still the mean."""
    return (log_forecast.exp() - outcome + torch.xlogy(outcome, outcome) - outcome * log_forecast).sum(dim=-1)


def utility(
    history: Tensor,  # [..., 2]  H_t: value and cost before step t
    forecast: Tensor,  # [..., 2]  from step t on. The paper starts at t + 1, which loses step t
    penalty_exponent: float,  # γ
    slack: float = 1.0,  # the limit over ρ_tgt
) -> Tensor:
    """Eqs. 18-19: U = min((ρ_tgt / ρ)^γ, 1) · R_total, for as much of the forecast as the budget pays for."""
    forecast = forecast.clamp(min=0)
    affordable = ((1 - history[..., 1:]) / forecast[..., 1:].clamp(min=1e-6)).clamp(0, 1)
    value, cost = (history + affordable * forecast).unbind(dim=-1)
    return (slack * value / cost.clamp(min=1e-6)).clamp(max=1) ** penalty_exponent * value


def regret(
    mean: Tensor,  # [B, T]  â, the policy's mean
    candidates: Tensor,  # [B, T, K]  a^(k)
    gain: Tensor,  # [B, T, K]  U(a^(k)) - U(â)
    temperature: float,  # τ
) -> Tensor:  # [B, T]
    """Eqs. 20-22: Σ_k w_k (â - sg(a^(k)))², with Boltzmann weights on the candidates that gain."""
    better = gain > 0
    # A softmax stands in for Eq. 21's exp and ε, which overflow when τ is small.
    logits = (gain.detach() / temperature).masked_fill(~better, torch.finfo(gain.dtype).min)
    weights = logits.softmax(dim=-1) * better
    return (weights * (mean[..., None] - candidates.detach()).square()).sum(dim=-1)
