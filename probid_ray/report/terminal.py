"""Results as text."""

import rich.box
import rich.table
from rich.console import Console

from probid_ray.bidders.runs import Run
from probid_ray.evaluation.results import Results
from probid_ray.report import tables


def _console() -> Console:
    """Users' names stay text, and a table is never squeezed to fit."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=1000)


def show(text: str) -> None:
    _console().print(text)


def show_table(table: tables.Table) -> None:
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, title=table.title, title_justify="left", pad_edge=False, show_edge=False
    )
    for k, name in enumerate(table.header):
        drawn.add_column(name, justify="left" if k < table.text_columns else "right")
    for r, row in enumerate(table.rows):
        drawn.add_row(*(cell + "*" * (table.marks.get((r, c)) == "significant") for c, cell in enumerate(row)))
    _console().print("", drawn)


def show_results(results: Results) -> None:
    ratio = results.protocol.headline_budget
    show(results.about)
    by_budget = tables.scores(results) if len(results.protocol.budgets) > 1 else None
    for table in (tables.metrics(results, ratio), by_budget, tables.paired(results, (ratio,))):
        if table:
            show_table(table)
    show(f"\n{tables.headline(results)}")
    for warning in results.warnings:
        show(f"Note: {warning}")


def describe_run(run: Run) -> str:
    manifest = run.manifest
    return (
        f"Trained {manifest.method} on {tables.count(manifest.episodes, 'episode')} "
        f"(effective sample size {manifest.effective_episodes:,.0f}). {manifest.why}\nBidder: {run.location}"
    )
