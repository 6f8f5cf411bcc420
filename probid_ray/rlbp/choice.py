"""From outcomes to rewards, and from the two heads' values to each action's probability.

Wherever an axis has length 2, it holds utilisation and then CPC.
"""

import numpy as np

from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import ACTIONS

UTILIZATION, CPC = 0, 1


def rewards(outcome: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Eq. 9, (v - v⁰) / v⁰, on [..., 2]. Where the day or its baseline had no clicks, CPC counts as unchanged."""
    change = (outcome - baseline) / baseline
    return np.where(np.isnan(change), 0.0, change)


def beta(days_left: np.ndarray, config: BanditConfig) -> np.ndarray:
    """β(d), linear in the days left: cost matters early, and delivery late."""
    return np.interp(days_left, (1, config.horizon), (config.beta_last, config.beta_early))


def fuse(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Eq. 7, Q^bu - β(d) · Q^cpc, from values [N, A, 2] and β [N] to [N, A]."""
    return values[..., UTILIZATION] - weight[:, None] * values[..., CPC]


def probabilities(scores: np.ndarray, config: BanditConfig) -> np.ndarray:
    """Eq. 8: a softmax over the top K of each row's standardised scores [N, 9]. The earlier action wins a tie."""
    spread = scores.std(axis=1, keepdims=True)
    standard = (scores - scores.max(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1.0)
    odds = np.exp(standard / config.temperature)
    np.put_along_axis(odds, np.argsort(-scores, axis=1, kind="stable")[:, config.top_k :], 0.0, axis=1)
    return (1 - config.exploration) * odds / odds.sum(axis=1, keepdims=True) + config.exploration / ACTIONS


def policy(q: np.ndarray, days_left: np.ndarray, config: BanditConfig, beta_factor: float) -> np.ndarray:
    """From values [N, 9, 2] to probabilities [N, 9]."""
    return probabilities(fuse(q, beta_factor * beta(days_left, config)), config)


def always(action: int | np.ndarray, rows: int) -> np.ndarray:
    """[N, 9] the policy that is sure of one action, or of one for each row."""
    return np.broadcast_to(np.eye(ACTIONS)[action], (rows, ACTIONS))
