"""A search's outcome, in the terminal and on a page."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from probid_ray import storage
from probid_ray.report import page, terminal
from probid_ray.report.plots import legend, svg
from probid_ray.report.tables import Table
from probid_ray.training.search import MANIFEST, Outcome
from probid_ray.training.space import Value


def _text(value: Value | None) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


def headline(outcome: Outcome) -> str:
    winner = outcome.winner
    return f"Trial {winner.number} wins for {outcome.space.method}: {outcome.measure} {_text(winner.score)}."


def winner_table(outcome: Outcome) -> Table:
    rows = [
        [name, _text(value), f"{outcome.importance[name]:.0%}" if name in outcome.importance else "n/a"]
        for name, value in outcome.winner.parameters.items()
    ]
    return Table("The winner", ["Parameter", "Value", "Importance"], rows)


def trials_table(outcome: Outcome) -> Table:
    names = list(outcome.space.parameters)
    ranked = sorted(
        outcome.trials, key=lambda trial: (trial.status != "finished", trial.score is None, -(trial.score or 0))
    )
    rows = [[str(t.number), t.status, _text(t.score), *(_text(t.parameters[name]) for name in names)] for t in ranked]
    return Table("All trials", ["Trial", "Status", "Score", *(name.replace("_", " ") for name in names)], rows)


def show(outcome: Outcome) -> None:
    terminal.show(f"{headline(outcome)} {outcome.rule}")
    terminal.show_table(winner_table(outcome))
    for trial in outcome.trials:
        if trial.message:
            terminal.show(f"Trial {trial.number} was {trial.status}: {trial.message}")
    terminal.show(f"\nRun: {outcome.best_run}")


def write(out: str, outcome: Outcome) -> None:
    """The page, and then the manifest that marks the search as finished."""
    tables = {"winner": winner_table(outcome), "trials": trials_table(outcome)}
    page.write_page(out, "search.html", outcome=outcome, headline=headline(outcome), plot=_progress(outcome), **tables)
    storage.write_json(storage.join(out, MANIFEST), outcome.model_dump())


@svg
def _progress(outcome: Outcome) -> Figure:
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
