"""Scaling β so that the bandit's gain is taken as a lower CPC, at the utilisation that the user asks for."""

import numpy as np

from probid_ray.rlbp import choice
from probid_ray.rlbp.bandit import Bandit, one_day
from probid_ray.rlbp.controller import DEFAULT_ACTION
from probid_ray.rlbp.decisions import Decisions

MOST_BETA_FACTOR = 8.0
_MOST_WEIGHT = 20.0  # a rarely taken action corrects the network this much at most; no reported estimate is clipped
_MOST_ROWS = 200_000


def beta_factor_for_goal(bandit: Bandit, rows: Decisions) -> float:
    """The largest factor, from 1, at which the doubly robust change in utilisation on these rows meets the goal."""
    config = bandit.config
    if config.utilization_goal is None:
        return 1.0
    rows = rows[:: len(rows) // _MOST_ROWS + 1]
    q, taken = bandit.q(rows.states), (np.arange(len(rows)), rows.action)
    value = one_day(q, config)[..., choice.UTILIZATION].copy()  # [N, 9]
    value[taken] += (rows.reward[:, choice.UTILIZATION] - value[taken]) * np.minimum(1 / rows.propensity, _MOST_WEIGHT)
    gain = value - value[:, [DEFAULT_ACTION]]

    low, high = 1.0, MOST_BETA_FACTOR
    for _ in range(8):
        middle = (low * high) ** 0.5
        change = (choice.policy(q, rows.states.days_left, config, middle) * gain).sum(axis=1).mean()
        low, high = (middle, high) if change >= config.utilization_goal else (low, middle)
    return low
