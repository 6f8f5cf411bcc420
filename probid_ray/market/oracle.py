"""The hindsight oracle: the best single multiplier for a period that it has already seen."""

import numpy as np

from probid_ray.market.impressions import Impressions
from probid_ray.market.replay import order_by
from probid_ray.market.score import score


def hindsight(impressions: Impressions, budgets: np.ndarray, cap: float) -> tuple[np.ndarray, np.ndarray]:
    """For each budget, the multiplier and the Score on expected conversions.

    It takes the prefix of the impressions, in order of price / p, with the best Score within the budget.
    """
    # Most impressions lie beyond the largest budget. A histogram over the ratios' top bits spares sorting those.
    band = impressions.ratio.view(np.uint32) >> 20
    last = np.bincount(band, impressions.price).cumsum().searchsorted(budgets.max(), side="right")
    near = np.flatnonzero(band <= last)
    order = near[order_by(impressions.ratio[near], np.array([0, len(near)]))]
    cost = np.concatenate([[0], impressions.price[order].cumsum(dtype=float)])
    order = order[: cost.searchsorted(budgets.max(), side="right") - 1]
    value = np.concatenate([[0], impressions.p[order].cumsum(dtype=float)])
    scores = score(value, cost[: len(value)], cap)
    best = np.array([scores[: cost.searchsorted(budget, side="right")].argmax() for budget in budgets])
    return np.concatenate([[0], impressions.ratio[order]])[best], scores[best]
