"""The benchmark's objective."""

import numpy as np
from numba import vectorize


@vectorize(cache=True)
def score(value: np.ndarray, cost: np.ndarray, cap: np.ndarray) -> np.ndarray:
    """PRO-Bid Eq. 24: Score = V · min(1, AR⁻²), with AR = (cost / V) / cap. It is 0 without value."""
    allowed = value * cap
    return value * (allowed / max(cost, allowed, 1e-300)) ** 2
