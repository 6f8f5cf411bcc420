"""Bids for impression logs that have none: a noisy planner plays each campaign's replay, once.

The steps are what those bids would have won from the logged impressions, so they can be learned from. The planner
knows the day's curves, so these steps are no measure of any bidder.
"""

import numpy as np

from probid_ray.data.constraint import NO_LIMIT
from probid_ray.market.campaigns import Campaigns, Ledger
from probid_ray.market.curves import CurveReplay, Curves, multiplier_at
from probid_ray.market.draws import key_of, normals, uniforms
from probid_ray.market.score import score

_BUDGETS, _CAPS = (0.7, 1.1), (0.85, 1.3)  # each campaign plans for these shares of its own
_NOISE = (0.05, 0.25)  # the deviation of log λ
_MEMORY = 0.6  # how much of a step's noise carries over to the next
_REACH = 2.0  # later plans stay within this factor of the first


def explore(campaigns: Campaigns, curves: Curves, centre: float) -> np.ndarray:
    """[C, T, 9] the steps, in the order of `STEP_FIELDS`. They depend only on each campaign's own day."""
    count, length = curves.traffic.shape[:2]
    drawn = np.stack([uniforms(key_of(key, "explorer"), 3) for key in curves.key]).T
    budget, cap, size = (
        low + (high - low) * u for (low, high), u in zip((_BUDGETS, _CAPS, _NOISE), drawn, strict=True)
    )
    budget, cap = budget * campaigns.budget, cap * np.minimum(campaigns.cap, NO_LIMIT * centre)
    shocks = size[:, None] * np.stack([normals(key_of(key, "shocks"), length) for key in curves.key])
    ahead = curves.won[:, ::-1, :, 1:].cumsum(axis=1, dtype=float)[:, ::-1]  # [C, T, G, 2]  cost and value from t on

    market, ledger = CurveReplay(curves, centre), Ledger.empty(campaigns.budget, length, 0.0)
    for t in range(length):
        volume, p, price = curves.traffic[:, t].T
        ledger.open(t, volume, p)
        cost, value = ledger.spent[:, None] + ahead[:, t, :, 0], ledger.expected[:, None] + ahead[:, t, :, 1]
        plan = multiplier_at((score(value, cost, cap[:, None]) * (cost <= budget[:, None])).argmax(axis=1), centre)
        if t == 0:
            first, noise = plan, shocks[:, 0]
        else:
            noise = _MEMORY * noise + np.sqrt(1 - _MEMORY**2) * shocks[:, t]
        multiplier = plan.clip(first / _REACH, first * _REACH) * np.exp(noise) * ledger.active
        outcome = market.step(t, np.arange(count), np.zeros(count, int), multiplier, ledger.remaining)
        ledger.close(t, price, multiplier * p, outcome)
    return ledger.steps
