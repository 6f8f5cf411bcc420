"""Episodes in the plane of cost and value."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probid_ray.evaluation.validation import spread_over
from probid_ray.report.plots import short, svg

Points = tuple[np.ndarray, ...]  # cost and value
_MOST_POINTS = 4000


def _scatter(axes: Axes, points: Points, shade: np.ndarray | None = None, **style: Any) -> Any:
    """As an image inside the SVG, which thousands of marks would swell."""
    kept = spread_over(np.arange(len(points[0])), _MOST_POINTS)
    colours: dict[str, Any] = {} if shade is None else {"c": shade[kept]}
    return axes.scatter(points[0][kept], points[1][kept], linewidths=0, rasterized=True, **colours, **style)


def _frontier(axes: Axes, frontier: Points) -> None:
    axes.step(frontier[0], frontier[1], where="post", color="#222222", linewidth=1)


@svg
def against_frontier(
    logs: Points, frontier: Points, clouds: Mapping[str, Points], label: str, styles: Mapping[str, dict[str, Any]]
) -> Figure:
    columns = min(len(clouds), 3)
    rows = math.ceil(len(clouds) / columns)
    figure = Figure(figsize=(9, 0.4 + 3.1 * rows))
    grid = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for axes, (name, cloud) in zip(grid, clouds.items(), strict=False):
        _scatter(axes, logs, s=5, color="#e2dcd0")
        _scatter(axes, cloud, s=9, color=styles[name]["color"])
        _frontier(axes, frontier)
        axes.set(title=short(name), xlabel="Cost", ylabel=label)
        axes.label_outer()
    for axes in grid[len(clouds) :]:
        axes.remove()
    return figure


@svg
def shaded(points: Points, frontier: Points, shades: Mapping[str, np.ndarray], labels: tuple[str, str]) -> Figure:
    figure = Figure(figsize=(9, 3.9))
    for axes, (title, shade) in zip(figure.subplots(1, len(shades), sharey=True), shades.items(), strict=True):
        figure.colorbar(_scatter(axes, points, shade, s=7), location="top", label=title)
        _frontier(axes, frontier)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        axes.label_outer()
    return figure
