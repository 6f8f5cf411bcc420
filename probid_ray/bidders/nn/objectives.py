"""Terms that several baselines' losses and rewards share."""

import math

import torch
from torch import Tensor

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """L_e(u) = |e - 1[u < 0]| · u²."""
    return torch.where(error < 0, 1 - expectile, expectile) * error.square()


def log_density(x: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """log N(x; μ, σ²). torch's `Normal` checks its arguments, which waits for the device."""
    return -0.5 * ((x - mean) * (-log_std).exp()).square() - log_std - HALF_LOG_2PI


def compliance(value: Tensor, cost: Tensor, cap: Tensor, exponent: float) -> Tensor:
    """min(1, (cap / CPA)^exponent), with CPA = cost / value. It is 0 without value."""
    allowed = value * cap
    return (allowed / cost.maximum(allowed).clamp(min=1e-30)) ** exponent
