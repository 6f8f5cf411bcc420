"""CDT's augmentation: targets beyond the logs' Pareto front, each with the logged episode that comes nearest."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial

from probid_ray.bidders.pro_bid.pareto import on_frontier

GRID = (10, 50)  # cells over cost and return
FEWEST, MOST = 3, 10  # episodes in a cell: fewer are outliers, and more are left out
DEGREE = 4
MARGIN, CEILING = 0.01, 1.1  # as shares of the largest return: targets lie between the front plus one, and the other


class Targets(NamedTuple):
    source: np.ndarray  # [N]  the episode to copy, in rising order
    cost: np.ndarray  # [N]
    value: np.ndarray  # [N]


def thinned(points: np.ndarray) -> np.ndarray:
    """Which of [E, 2] points in the unit square are kept. If no cell is full enough, the sparse ones serve."""
    cell = np.ravel_multi_index(tuple((points * GRID).astype(int).T), GRID, mode="clip")
    cells = [np.flatnonzero(cell == number)[-MOST:] for number in np.unique(cell)]
    return np.concatenate([members for members in cells if len(members) >= FEWEST] or cells)


def unreached_targets(cost: np.ndarray, value: np.ndarray, share: float) -> Targets:
    """For [E] episodes' totals. The targets number `share` of the episodes that thinning keeps."""
    unit = np.array([cost.max() or 1.0, value.max() or 1.0])
    points = (np.stack([cost, value], axis=1) / unit).round(6)  # so that ties survive a change of currency
    kept = thinned(points)
    points = points[kept]
    front = np.unique(points[on_frontier(points[:, 1], points[:, 0])], axis=0)
    curve = polynomial.polyfit(front[:, 0], front[:, 1], min(DEGREE, len(front) - 1), full=True)[0]

    costs = np.linspace(points[:, 0].min(), points[:, 0].max(), round(share * len(kept)))
    lowest = (polynomial.polyval(costs, curve) + MARGIN).clip(0, CEILING)
    targets = np.stack([costs, np.random.default_rng(0).uniform(lowest, CEILING)], axis=1)  # [N, 2]
    distance = np.linalg.norm(targets[:, None] - points, axis=-1)  # [N, kept]
    source = kept[np.where(points[:, 0] <= costs[:, None], distance, np.inf).argmin(axis=1)]
    order = source.argsort(kind="stable")
    return Targets(source[order], *(targets[order] * unit).T)
