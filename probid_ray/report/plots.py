"""Plots as inline SVG. A bidder has the same colour in all of them."""

import functools
import io
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from probid_ray.bidders.runs import Run
from probid_ray.data.constraint import Constraint
from probid_ray.evaluation.results import Pacing, Results
from probid_ray.report import tables

if TYPE_CHECKING:
    from probid_ray.training.search import Outcome

_P = ParamSpec("_P")
_COLOURS = {  # each line style below marks one family, and within it the colours lie far apart
    "-": {
        "pro-bid": "#0072b2",
        "pro-bid-replay": "#d55e00",
        "bert-bidrl": "#b0127f",
        "reinforce": "#f4978e",
        "dt": "#e69f00",
        "dt-cap": "#7a5c00",
        "cdt": "#b5bd00",
        "gas": "#8b0000",
        "gave": "#7b52ab",
        "diffbid": "#17becf",
    },
    "-.": {"bc": "#8c564b", "bcq": "#e8384f", "cql": "#5a8f00", "iql": "#1b3a6b", "td3-bc": "#a48be0"},
    ":": {
        "lp": "#009e73",
        "online-lp": "#6fcf6f",
        "pid": "#00585e",
        "pacing-rule": "#6b7fd7",
        "constant": "#c49c74",
        "flat": "#8a6d4f",
        "logging-policy": "#a0a0a0",
        "logged": "#6f6f6f",
    },
    "--": {
        "oracle": "#222222",
        "pro-bid-no-cdpr": "#56b4e9",
        "pro-bid-no-cro": "#2a2a9c",
        "bert-bidrl-no-pt": "#e78ac3",
        "bert-bidrl-no-rl": "#9400d3",
        "bert-bidrl-no-cm": "#5c0a33",
    },
}
_KNOWN = {name: (colour, line) for line, family in _COLOURS.items() for name, colour in family.items()}
_SPARE = ("#3d8bff", "#ff7f0e", "#2ca02c", "#d62728", "#cc79a7", "#4d4d00", "#00a3a3", "#5d3fd3")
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


def styles(bidders: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A method, or a folder named after it, has its colour on every page. Others take one that is still free."""
    names = list(bidders)
    owner = {name.rstrip("/").rpartition("/")[2]: name for name in names} | {name: name for name in names}
    found = {name: _KNOWN[method] for method, name in owner.items() if method in _KNOWN}
    taken = {colour for colour, _ in found.values()}
    free = itertools.cycle([*_SPARE, *(colour for colour, _ in _KNOWN.values() if colour not in taken)])
    chosen = {name: found.get(name) or (next(free), "-") for name in names}
    return {name: {"color": colour, "linestyle": line} for name, (colour, line) in chosen.items()}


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


def ranking(results: Results) -> str:
    ratio, ranked = results.protocol.headline_budget, tables.leaders(results)
    scores = {row.bidder: (row.score, row.score_low, row.score_high) for row in results.at(ratio)}
    panels = [Panel(f"Score at {tables.budget(ratio)} budget", scores)]
    if ranked and len(scores) > 1:
        tests = [results.comparison(name, ranked[0], ratio) for name in scores if name != ranked[0]]
        gains = {test.bidder: (test.difference, test.low, test.high) for test in tests}
        panels.append(Panel(f"Paired difference from {short(ranked[0])}", gains, level=0))
    return dots(panels, results.bidders)


def score_by_budget(results: Results) -> str:
    order = [row.bidder for row in results.at(results.protocol.headline_budget)]
    rows = {name: [row for row in results.summary if row.bidder == name] for name in order}
    scores = {name: [(row.score, row.score_low, row.score_high) for row in mine] for name, mine in rows.items()}
    shares = {name: [(row.oracle_share, None, None) for row in mine] for name, mine in rows.items()}
    panels = [Panel("Score", scores), Panel("Share of the oracle's Score", shares, percent=True)]
    return curves(
        "Budget", {ratio: tables.budget(ratio) for ratio in results.protocol.budgets}, panels, results.bidders
    )


@svg
def pacing(campaign: Pacing, constraint: Constraint) -> Figure:
    figure = Figure(figsize=(9, 3.4))
    bids, spend, value = figure.subplots(1, 3, sharex=True)
    lines = {}
    for name, style in styles(campaign.days).items():
        day = campaign.days[name]
        multiplier = np.array(day.multiplier) / campaign.cpa_target
        bids.plot(np.where(multiplier > 0, multiplier, np.nan), drawstyle="steps-post", **style)
        (lines[name],) = spend.plot(np.cumsum([0, *day.cost]) / campaign.budget, **style)
        value.plot(np.cumsum([0, *day.conversions]), **style)
    unit = "the cap" if constraint.has_cap else f"the logs' {constraint.ratio}"
    bids.set(xlabel="Step", ylabel=f"Multiplier over {unit}", ylim=(0, None))
    spend.set(xlabel="Step", ylabel="Budget spent")
    value.set(xlabel="Step", ylabel=constraint.value.capitalize())
    spend.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(figure, lines)
    return figure


@svg
def held_out_loss(runs: Mapping[str, Run]) -> Figure:
    figure = Figure(figsize=(9, 3))
    for axes, (name, style) in zip(figure.subplots(1, len(runs), squeeze=False)[0], styles(runs).items(), strict=True):
        history = runs[name].manifest.history
        axes.plot([one.step for one in history], [-one.merit for one in history], marker="o", **style)
        axes.set(title=name, xlabel="Training step", ylabel="Held-out imitation loss")
    return figure


@svg
def search(outcome: "Outcome") -> Figure:
    figure = Figure(figsize=(9, 3.4))
    progress, importance = figure.subplots(1, 2, width_ratios=(3, 2))
    lines = {}
    for status, style in (("finished", {"color": "#0072b2"}), ("stopped", {"color": "#999999", "fillstyle": "none"})):
        points = np.array([[t.number, t.score] for t in outcome.trials if t.status == status], float).reshape(-1, 2)
        (lines[status],) = progress.plot(*points.T, "o", **style)
    finished = np.array([t.score if t.status == "finished" else np.nan for t in outcome.trials], float)
    numbers = [trial.number for trial in outcome.trials]
    (lines["best so far"],) = progress.step(numbers, np.fmax.accumulate(finished), where="post", color="#d55e00")
    progress.set(xlabel="Trial", ylabel=outcome.measure[0].upper() + outcome.measure[1:])
    progress.xaxis.get_major_locator().set_params(integer=True)
    importance.barh(list(outcome.importance)[::-1], list(outcome.importance.values())[::-1], color="#0072b2")
    importance.set(xlabel="Importance", axisbelow=True)
    importance.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(figure, lines)
    return figure
