"""Plots as inline SVG. A bidder has the same colour in all of them."""

import functools
import io
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from probid_ray.bidders.runs import Run
from probid_ray.evaluation.results import Pacing, Results

if TYPE_CHECKING:
    from probid_ray.training.search import Outcome

_P = ParamSpec("_P")
_COLOURS = {
    "pro-bid": "#0072b2",
    "pro-bid-replay": "#d55e00",
    "dt": "#e69f00",
    "lp": "#009e73",
    "logging-policy": "#999999",
    "logged": "#999999",
    "oracle": "#222222",
}
_SPARE = ("#cc79a7", "#56b4e9", "#7b52ab", "#8c564b", "#b5bd00", "#d62728", "#17becf", "#1b3a6b")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "probid",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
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
    spare = itertools.cycle(_SPARE)
    return {
        name: {"color": _COLOURS.get(name) or next(spare), "linestyle": "--" if name == "oracle" else "-"}
        for name in bidders
    }


def _legend(figure: Figure, lines: Mapping[str, Any]) -> None:
    labels = [name if len(name) <= 32 else f"…{name[-31:]}" for name in lines]
    figure.legend(
        lines.values(),
        labels,
        loc="outside upper center",
        ncols=min(len(lines), 6 if max(map(len, labels)) < 16 else 3),
    )


@svg
def score_by_budget(results: Results) -> Figure:
    figure = Figure(figsize=(9, 3.9))
    scores, shares = figure.subplots(1, 2, sharex=True)
    lines, budgets = {}, np.array(results.protocol.budgets)
    for k, (name, style) in enumerate(styles(results.bidders).items()):
        rows = [row for row in results.summary if row.bidder == name]
        score, low, high, share = np.array(
            [[r.score, r.score_low, r.score_high, r.oracle_share] for r in rows], float
        ).T
        x = budgets + 0.008 * (k - (len(results.bidders) - 1) / 2)  # side by side, so that each interval shows
        scores.errorbar(x, score, np.abs([score - low, high - score]), marker="o", markersize=3, capsize=2, **style)
        (lines[name],) = shares.plot(budgets, share, marker="o", markersize=3, **style)
    scores.set(xlabel="Budget", ylabel="Score", xticks=budgets, ylim=(0, None))
    shares.set(xlabel="Budget", ylabel="Share of the oracle's Score")
    for axis in (scores.xaxis, shares.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(figure, lines)
    return figure


@svg
def pacing(campaign: Pacing) -> Figure:
    figure = Figure(figsize=(9, 3.4))
    bids, spend, value = figure.subplots(1, 3, sharex=True)
    lines = {}
    for name, style in styles(campaign.days).items():
        day = campaign.days[name]
        multiplier = np.array(day.multiplier) / campaign.cpa_target
        bids.plot(np.where(multiplier > 0, multiplier, np.nan), drawstyle="steps-post", **style)
        (lines[name],) = spend.plot(np.cumsum([0, *day.cost]) / campaign.budget, **style)
        value.plot(np.cumsum([0, *day.conversions]), **style)
    bids.set(xlabel="Step", ylabel="Multiplier over the cap", ylim=(0, None))
    spend.set(xlabel="Step", ylabel="Budget spent")
    value.set(xlabel="Step", ylabel="Conversions")
    spend.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(figure, lines)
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
    _legend(figure, lines)
    return figure
