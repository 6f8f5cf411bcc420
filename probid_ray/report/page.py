"""report.html: one self-contained page that leads with the answer."""

from collections.abc import Mapping
from typing import Any

import jinja2

from probid_ray import __version__, storage
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.evaluation.results import MANIFEST, Results
from probid_ray.report import summary, tables

PAGE = "report.html"


def write_page(out: str, template: str, **content: Any) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("probid_ray.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template(template).render(version=__version__, **content)
    storage.write_bytes(storage.join(out, PAGE), page.encode())


def write_results(out: str, results: Results) -> None:
    """The page, and then the manifest that marks the evaluation as finished."""
    from probid_ray.report import plots  # matplotlib is slow to import, and workers never need it

    protocol = results.protocol
    write_page(
        out,
        "results.html",
        results=results,
        headline=tables.headline(results),
        metrics=tables.metrics(results, protocol.headline_budget),
        other_metrics=[
            tables.metrics(results, ratio) for ratio in protocol.budgets if ratio != protocol.headline_budget
        ],
        scores=tables.scores(results),
        paired=tables.paired(results, protocol.budgets),
        score_plot=plots.score_by_budget(results),
        pacing_plot=plots.pacing(results.pacing),
    )
    storage.write_json(storage.join(out, MANIFEST), results.model_dump())


def write_training(out: str, dataset: Dataset, runs: Mapping[str, Run], no_score: str) -> None:
    from probid_ray.report import plots

    by_loss = {name: run for name, run in runs.items() if run.manifest.chosen_by == "loss"}
    plot = plots.held_out_loss(by_loss) if by_loss else None
    write_page(out, "training.html", data=summary.describe_data(dataset), runs=runs, no_score=no_score, plot=plot)
