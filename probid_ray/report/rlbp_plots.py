"""A backtest's plots."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from probid_ray.report.plots import legend, svg
from probid_ray.rlbp.controller import action_name
from probid_ray.rlbp.estimators import Interval
from probid_ray.rlbp.results import UTILIZATION_FLOOR, Backtest, Slice

_BANDIT, _TRUTH, _RIVAL = "#0072b2", "#222222", "#d55e00"
# P sets the hue, and I how dark it is.
_ACTIONS = ("#bdd7e7", "#6baed6", "#2171b5", "#d9d9d9", "#969696", "#525252", "#fdd0a2", "#fd8d3c", "#d94801")


def _signed(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 4):+zg}%"))


def _bars(intervals: list[Interval]) -> tuple[np.ndarray, np.ndarray]:
    value, low, high = np.array([[one.value, one.low, one.high] for one in intervals]).T
    return value, np.abs([value - low, high - value])


@svg
def slices(parts: list[Slice], label: str) -> Figure:
    figure, x, lines = Figure(figsize=(9, 3.2)), np.arange(len(parts)), {}
    names, sound = [part.name for part in parts], np.array([not part.comparison.support.problem for part in parts])
    measures = {"cpc_change": "CPC", "utilization_change": "Utilisation", "reward": "Reward"}
    for axes, (measure, title) in zip(figure.subplots(1, 3), measures.items(), strict=True):
        value, error = _bars([getattr(part.comparison.estimates["dr"], measure) for part in parts])
        for name, shown, colour in (("Doubly robust", sound, _BANDIT), ("Too little support", ~sound, "#b0b0b0")):
            if shown.any():
                lines[name] = axes.errorbar(x[shown], value[shown], error[:, shown], fmt="o", ms=4, color=colour)
        if parts[0].comparison.source == "true":
            truth = [getattr(part.comparison.best, measure).value for part in parts]
            (lines["True"],) = axes.plot(x, truth, "_", markersize=14, color=_TRUTH)
        axes.axhline(0, color="#888888", linewidth=0.8)
        every = len(parts) // 10 + 1
        axes.set_xticks(x[::every], names[::every], rotation=90 * (sum(map(len, names[::every])) > 20))
        axes.set(title=title, xlabel=label)
        _signed(axes.yaxis)
    legend(figure, lines)
    return figure


@svg
def action_mix(results: Backtest) -> Figure:
    figure, parts = Figure(figsize=(9, 3.2)), [results.groups["all"], *results.by_days_left]
    bars: dict[str, Any] = {}
    axes, mix = figure.subplots(), np.array([part.action_mix for part in parts]).T  # [9, parts]
    for action, (share, below) in enumerate(zip(mix, mix.cumsum(axis=0) - mix, strict=True)):
        name = action_name(action, results.config.alpha)
        bars[name] = axes.bar([part.name for part in parts], share, bottom=below, color=_ACTIONS[action])
    axes.set(xlabel="Days left", ylabel="Share of campaign-days", ylim=(0, 1), axisbelow=True)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(list(bars.values())[::-1], list(bars)[::-1], loc="outside right center")
    return figure


@svg
def tradeoff(results: Backtest) -> Figure:
    figure, points = Figure(figsize=(9, 4)), results.tradeoff
    axes = figure.subplots()
    x, across = _bars([point.changes.utilization_change for point in points])
    y, up = _bars([point.changes.cpc_change for point in points])
    lines: dict[str, Any] = {"as β varies": axes.errorbar(x, y, up, across, ".-", ms=4, elinewidth=0.8, color=_BANDIT)}
    for point, at in zip(points, zip(x, y, strict=True), strict=True):
        text = f"β ×{point.beta_factor:g}" + " (not valid)" * (not point.valid)
        axes.annotate(text, at, xytext=(-7, 5), textcoords="offset points", ha="right", color=_BANDIT, fontsize=9)
    marks = {
        "rlbp": ("o", _BANDIT),
        "default": ("s", _TRUTH),
        "best-fixed": ("x", _RIVAL),
        "hindsight": ("*", "#009e73"),
    }
    for row in results.summary:
        marker, colour = marks[row.policy]
        (lines[row.policy],) = axes.plot(row.utilization_change, row.cpc_change, marker, ms=9, color=colour)
    lines["utilisation's floor"] = axes.axvline(UTILIZATION_FLOOR, color="#888888", linestyle=":")
    axes.set(xlabel="Change in utilisation", ylabel="Change in CPC")
    axes.margins(0.1)
    for axis in (axes.xaxis, axes.yaxis):
        _signed(axis)
    legend(figure, lines)
    return figure
