"""The hindsight oracle: the best single multiplier for a period that it has already seen."""

import numpy as np

from probid_ray.market.impressions import Impressions
from probid_ray.market.replay import order_by
from probid_ray.market.score import score


def hindsight(impressions: Impressions, budgets: np.ndarray, cap: float) -> tuple[np.ndarray, np.ndarray]:
    """For each budget, the multiplier and the Score on expected conversions.

    It takes the prefix of the impressions, in order of price / p, with the best Score within the budget.
    """
    order = order_by(impressions.ratio, np.array([0, len(impressions.p)]))
    cost = np.concatenate([[0], impressions.price[order].cumsum(dtype=float)])
    order = order[: cost.searchsorted(budgets.max(), side="right") - 1]
    value = np.concatenate([[0], impressions.p[order].cumsum(dtype=float)])
    scores = score(value, cost[: len(value)], cap)
    best = np.array([scores[: cost.searchsorted(budget, side="right")].argmax() for budget in budgets])
    return np.concatenate([[0], impressions.ratio[order]])[best], scores[best]
