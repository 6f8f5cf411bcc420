"""Pareto-prioritised experience filtering (PRO-Bid Sec. 3.1.2)."""

import numpy as np
from scipy.spatial import KDTree


def on_frontier(value: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """[E] whether no other trajectory has as much value for as little cost, and is better in one."""
    points, point_of = np.unique(np.stack([cost, -value], axis=1), axis=0, return_inverse=True)  # by cost
    best_before = np.minimum.accumulate(np.concatenate([[np.inf], points[:-1, 1]]))
    return (points[:, 1] < best_before)[point_of.ravel()]


def frontier_distance(value: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """[E] d(τ, F), once both axes are scaled to [0, 1]."""
    points = np.stack([value, cost], axis=1)
    extent = np.ptp(points, axis=0)
    points = (points - points.min(axis=0)) / np.where(extent > 1e-9 * points.max(axis=0), extent, np.inf)
    points = points.round(9)  # campaigns that all spent their budget tie, whatever the currency's rounding
    frontier = np.unique(points[on_frontier(points[:, 0], points[:, 1])], axis=0)
    return KDTree(frontier).query(points)[0]


def sampling_probability(
    distance: np.ndarray,  # [E]  d(τ, F)
    allowed: np.ndarray,  # [E]  ρ_tgt · R(τ), the cost that its value allows
    cost: np.ndarray,  # [E]  C(τ)
    length: np.ndarray,  # [E]  T_i
    efficiency_decay: float,  # κ
    compliance_exponent: float,  # ω
) -> np.ndarray:
    """Eqs. 9-13: P(τ) ∝ S_eff · S_com · S_len."""
    efficiency = np.exp(-efficiency_decay * distance)
    compliance = np.divide(allowed, cost, out=np.ones(len(cost)), where=cost > allowed) ** compliance_exponent
    richness = length / length.max()
    quality = efficiency * compliance * richness
    quality = quality if quality.any() else richness  # nothing converted, so nothing is preferred
    return quality / quality.sum()
