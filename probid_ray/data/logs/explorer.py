"""Bids for impression logs that have none: a noisy planner plays each campaign's replay, once.

The steps are what those bids would have won from the logged impressions, so they can be learned from. The planner
errs on purpose, so that a learner also sees days that are ahead of their budget or over their cap.
"""

import numpy as np

from probid_ray.data.constraint import NO_LIMIT
from probid_ray.market.campaigns import Campaigns, Ledger
from probid_ray.market.curves import POINTS, CurveReplay, Curves, multiplier_at
from probid_ray.market.draws import key_of, normals, uniforms
from probid_ray.market.score import score

_BUDGETS, _CAPS = (0.5, 1.5), (0.8, 1.5)  # each campaign plans for these shares of its own
_NOISE = (0.05, 0.3)  # the deviation of log λ
_MEMORY = 0.8  # how much of a step's noise carries over to the next
_REACH = 3.0  # later plans stay within this factor of the first


def explore(campaigns: Campaigns, curves: Curves, centre: float) -> np.ndarray:
    """[C, T, 9] the steps, in the order of `STEP_FIELDS`. They depend only on each campaign's own day."""
    count, length = curves.traffic.shape[:2]
    drawn = np.stack([uniforms(key_of(key, "explorer"), 3) for key in curves.key]).T
    budget, cap, size = (
        low + (high - low) * u for (low, high), u in zip((_BUDGETS, _CAPS, _NOISE), drawn, strict=True)
    )
    budget, cap = budget * campaigns.budget, cap * np.minimum(campaigns.cap, NO_LIMIT * centre)
    shocks = size[:, None] * np.stack([normals(key_of(key, "shocks"), length) for key in curves.key])
    volume_left = curves.traffic[:, ::-1, 0].cumsum(axis=1)[:, ::-1]  # [C, T]
    seen, volume_seen = np.zeros((count, POINTS, 2)), np.zeros(count)  # cost and value at each multiplier, so far

    market, ledger = CurveReplay(curves, centre), Ledger.empty(campaigns.budget, length, 0.0)
    first, noise = np.zeros((2, count))
    for t in range(length):
        volume, p, price = curves.traffic[:, t].T
        ledger.open(t, volume, p)
        # It expects the rest of the day to be like the past, and it opens on a look at the first step with traffic.
        opening = volume_seen == 0
        sample = np.where(opening[:, None, None], curves.won[:, t, :, 1:], seen)
        ahead = sample * (volume_left[:, t] / np.where(opening, volume, volume_seen).clip(min=1))[:, None, None]
        cost, value = ledger.spent[:, None] + ahead[..., 0], ledger.expected[:, None] + ahead[..., 1]
        merit = score(value, cost, cap[:, None]) * (cost <= budget[:, None])
        plan = multiplier_at(merit.argmax(axis=1), centre)
        # A thin first step may show nothing worth its price. It then opens just under the cheapest impression.
        under = np.minimum(multiplier_at((sample[..., 0] == 0).sum(axis=1) - 1, centre), np.minimum(cap, centre))
        first = np.where(opening, np.where(merit.any(axis=1), plan, under), first)
        noise = _MEMORY * noise + np.sqrt(1 - _MEMORY**2) * shocks[:, t]
        multiplier = plan.clip(first / _REACH, first * _REACH) * np.exp(noise) * ledger.active
        seen, volume_seen = seen + curves.won[:, t, :, 1:], volume_seen + volume
        outcome = market.step(t, np.arange(count), np.zeros(count, int), multiplier, ledger.remaining)
        ledger.close(t, price, multiplier * p, outcome)
    return ledger.steps
