"""The plots of an evaluation, and of runs that have no Score."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from probid_ray.bidders.runs import Run
from probid_ray.data.constraint import Constraint
from probid_ray.evaluation.results import Pacing, Results
from probid_ray.report import tables
from probid_ray.report.colours import styles
from probid_ray.report.plots import Panel, curves, dots, legend, short, svg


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
