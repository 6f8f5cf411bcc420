"""report.html: one self-contained page that leads with the answer."""

import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import jinja2

from probid_ray import __version__, storage
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.evaluation.results import MANIFEST, Results
from probid_ray.report import formats, summary, tables

PAGE = "report.html"


def command() -> str:
    """As it was typed. It is empty where the package is used from Python."""
    program = PurePath(sys.argv[0])
    is_ours = program.stem == "probid" or program.parts[-2:] == ("probid_ray", "__main__.py")
    return without_keys(shlex.join(["probid", *sys.argv[1:]])) if is_ours else ""


def without_keys(text: str) -> str:
    """A URI may hold a bucket's keys, and reports are passed around."""
    return re.sub(r"(?<=://)[^/@\s<>]+@", "", text)


def write_page(out: str, template: str, **content: Any) -> None:
    """Each table among `content`, or in a list there, is also written to `tables/` in every format."""
    listed = [one for value in content.values() for one in (value if isinstance(value, list) else [value])]
    files = formats.files(one for one in listed if isinstance(one, tables.Table))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("probid_ray.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    shared = {"version": __version__, "typed_command": command(), "has_table_files": bool(files)}
    files[PAGE] = templates.get_template(template).render(shared | content)
    for name, text in files.items():
        storage.write_bytes(storage.join(out, name), without_keys(text).encode(errors="replace"))


def write_results(out: str, results: Results) -> None:
    """The page, and then the manifest that marks the evaluation as finished."""
    from probid_ray.report import results_plots as plots  # matplotlib is slow to import, and workers never need it

    budgets, headline = results.protocol.budgets, results.protocol.headline_budget
    origin = "Simulated. " * results.simulated
    metrics = {ratio: tables.metrics(results, ratio) for ratio in budgets}
    spread = (
        "Intervals resample whole campaigns, each averaged over the evaluation seeds. They do not cover training seeds."
    )
    pairing = "Every bidder meets the same campaigns and the same luck. p is from a two-sided paired t-test."
    paired = tables.paired(results, budgets)
    write_page(
        out,
        "results.html",
        results=results,
        answer=tables.answer(results),
        spread=spread,
        metrics=metrics.pop(headline),
        other_metrics=list(metrics.values()),
        scores=tables.scores(results)._replace(note=origin.strip()),
        paired=paired and paired._replace(note=f"{origin}{pairing} {spread}"),
        ranking_plot=plots.ranking(results),
        score_plot=plots.score_by_budget(results) if len(budgets) > 1 else None,
        pacing_plot=plots.pacing(results.pacing, results.constraint),
    )
    storage.write_json(storage.join(out, MANIFEST), results.model_dump())


def write_training(out: str, dataset: Dataset, runs: Mapping[str, Run], no_score: str) -> None:
    from probid_ray.report import results_plots as plots

    by_loss = {name: run for name, run in runs.items() if run.manifest.chosen_by == "loss"}
    plot = plots.held_out_loss(by_loss) if by_loss else None
    write_page(out, "training.html", data=summary.describe_data(dataset), runs=runs, no_score=no_score, plot=plot)
