"""AuctionNet's 16 state features. Ingestion, simulation, training and bidding all use `state_at`."""

import numpy as np
from numba import njit

# What is recorded of one campaign's step. The last four are the auction's answer to the bid.
STEP_FIELDS = ("volume", "p", "price", "bid", "action", "wins", "cost", "conversions", "expected")
VOLUME, P, PRICE, BID, ACTION, WINS, COST, CONVERSIONS, EXPECTED = range(len(STEP_FIELDS))

# Each feature, with the optional step fields that it needs.
FEATURES = {
    "time_left": (),
    "budget_left": (),
    "bid_mean_all": ("bid",),
    "bid_mean_last3": ("bid",),
    "price_mean_all": ("price",),
    "p_mean_all": ("p",),
    "conversion_rate_all": ("volume",),
    "win_rate_all": ("volume", "wins"),
    "price_mean_last3": ("price",),
    "p_mean_last3": ("p",),
    "conversion_rate_last3": ("volume",),
    "win_rate_last3": ("volume", "wins"),
    "p_mean_now": ("p",),
    "volume_now": ("volume",),
    "volume_last3": ("volume",),
    "volume_all": ("volume",),
}


@njit(cache=True, inline="always")
def _history(steps: np.ndarray, first: int, end: int) -> tuple[float, ...]:
    """Means of per-step means over the steps in [first, end) that had traffic, then their volume."""
    bid = price = p = conversion_rate = win_rate = volume = 0.0
    count = 0
    for t in range(first, end):
        if steps[t, VOLUME] > 0:
            count += 1
            bid += steps[t, BID]
            price += steps[t, PRICE]
            p += steps[t, P]
            conversion_rate += steps[t, CONVERSIONS] / steps[t, VOLUME]
            win_rate += steps[t, WINS] / steps[t, VOLUME]
            volume += steps[t, VOLUME]
    n = max(count, 1)
    return bid / n, price / n, p / n, conversion_rate / n, win_rate / n, volume


@njit(cache=True)
def state_at(
    steps: np.ndarray,  # [B, T, 9]  of step t, only the volume and p are read
    budget_left: np.ndarray,  # [B]  as a share of the budget
    t: int,
) -> np.ndarray:  # [B, 16]
    campaigns, length, _ = steps.shape
    state = np.empty((campaigns, 16), np.float32)
    for b in range(campaigns):
        s = state[b]
        s[0], s[1] = (length - t) / length, budget_left[b]
        s[2], s[4], s[5], s[6], s[7], s[15] = _history(steps[b], 0, t)
        s[3], s[8], s[9], s[10], s[11], s[14] = _history(steps[b], max(t - 3, 0), t)
        s[12], s[13] = steps[b, t, P], steps[b, t, VOLUME]
    return state
