"""Plots as inline SVG, and the two kinds that many pages share."""

import functools
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from probid_ray.report.colours import styles

_P = ParamSpec("_P")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "probid",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "grid.color": "#e8e8e8",
    "savefig.dpi": 160,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


def svg(draw: Callable[_P, Figure]) -> Callable[_P, str]:
    @functools.wraps(draw)
    def drawn(*arguments: _P.args, **options: _P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE):
            draw(*arguments, **options).savefig(
                text := io.StringIO(),
                format="svg",
                metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")),
            )
        return text.getvalue()[text.getvalue().index("<svg") :]

    return drawn


def short(name: str) -> str:
    return name if len(name) <= 32 else f"…{name[-31:]}"


def legend(figure: Figure, lines: Mapping[str, Any]) -> None:
    """Above the plots. The figure grows by its height, so that many bidders do not squeeze them."""
    labels = list(map(short, lines))
    columns = min(len(lines), 6, 105 // (max(map(len, labels)) + 8))
    figure.legend(lines.values(), labels, loc="outside upper center", ncols=columns, handlelength=2.6)
    figure.set_figheight(figure.get_figheight() + 0.21 * ((len(lines) - 1) // columns))


class Panel(NamedTuple):
    label: str
    values: Mapping[str, Any]  # for each bidder, [..., 3]: the mean and its interval's ends, which may be None
    percent: bool = False
    level: float | None = None  # marked by a line


def _as_percent(share: float, position: int) -> str:
    return f"{round(100 * share, 6):zg}%".replace("-", "−")


def _with_errors(values: Any) -> tuple[np.ndarray, np.ndarray]:
    mean, low, high = np.array(values, float).reshape(-1, 3).T
    return mean, np.nan_to_num(np.abs([mean - low, high - mean]))


@svg
def dots(panels: Sequence[Panel], among: Iterable[str] = ()) -> Figure:
    """A row for each bidder of the first panel, in its order. `among` are all the bidders of the page."""
    names = list(panels[0].values)
    figure, style = Figure(figsize=(9, 0.75 + 0.25 * len(names))), styles(among or names)
    for axes, panel in zip(figure.subplots(1, len(panels), sharey=True, squeeze=False)[0], panels, strict=True):
        if panel.level is not None:
            axes.axvline(panel.level, color="#555555", linewidth=0.8)
        for name, values in panel.values.items():
            mean, errors = _with_errors(values)
            axes.errorbar(mean, [names.index(name)], xerr=errors, fmt="o", capsize=3, color=style[name]["color"])
        axes.set(xlabel=panel.label, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), map(short, names))
        axes.xaxis.set_major_locator(MaxNLocator(12 // len(panels) + 1, steps=[1, 2, 3, 4, 5, 10]))
        if panel.percent:
            axes.xaxis.set_major_formatter(_as_percent)
    return figure


@svg
def curves(
    label: str, ticks: Mapping[float, str], panels: Sequence[Panel], among: Iterable[str] = (), log: bool = False
) -> Figure:
    """A line for each bidder, through the points of `ticks`."""
    names, rows = list(panels[0].values), 1 + (len(panels) > 3)
    figure = Figure(figsize=(9, 0.5 + rows * (2.7 if rows > 1 else 3.2) + 0.06 * len(names)))
    style, lines, x = styles(among or names), {}, np.log2(list(ticks)) if log else np.array(list(ticks))
    aside = min(0.012, 0.08 / len(names)) * (np.ptp(x) or 1)  # side by side, so that each interval shows
    for axes, panel in zip(figure.subplots(rows, len(panels) // rows, squeeze=False).flat, panels, strict=True):
        if panel.level is not None:
            axes.axhline(panel.level, color="#555555", linewidth=0.8)
        for name, values in panel.values.items():
            mean, errors = _with_errors(values)
            at = x + aside * (names.index(name) - (len(names) - 1) / 2) * errors.any()
            drawn = axes.errorbar(at, mean, errors, marker="o", markersize=3, elinewidth=0.8, **style[name])
            lines[name] = drawn.lines[0]
        axes.set(xlabel=label, ylabel=panel.label, xticks=x, xticklabels=ticks.values())
        if panel.percent:
            axes.yaxis.set_major_formatter(_as_percent)
    legend(figure, lines)
    return figure
