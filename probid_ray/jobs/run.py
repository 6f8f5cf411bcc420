"""`probid run`: data, training, evaluation and the report, on one cluster."""

import contextlib

from probid_ray import outputs, storage
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import NO_REPLAY, Dataset
from probid_ray.data.logs.ingest import Logs
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.evaluation.results import MANIFEST, Results
from probid_ray.jobs import datasets
from probid_ray.jobs.cluster import cluster
from probid_ray.jobs.evaluate import evaluate_into
from probid_ray.jobs.train import train_side_by_side
from probid_ray.report import page, summary
from probid_ray.report.progress import say
from probid_ray.training.loop import is_finished
from probid_ray.training.task import Task, configure


def run(
    source: Logs | SimulatedMarket, out: str, seed: int = 0, steps: int | None = None, preset: str = "quick"
) -> tuple[dict[str, Run], Results | str]:
    """The trained runs, and their results or the reason why there can be none."""
    out = storage.absolute(out)
    described = source.request if isinstance(source, Logs) else source.model_dump()
    with (
        outputs.claim(out, described | {"command": "run", "training_seed": seed, "steps": steps, "preset": preset}),
        contextlib.ExitStack() as stack,  # Ray starts when it is first needed, and then stays
    ):
        folder = storage.join(out, "data")
        if storage.exists(storage.join(folder, "dataset.json")):
            dataset = Dataset(folder)
        else:
            stack.enter_context(cluster())
            dataset = datasets.ingest(source, folder) if isinstance(source, Logs) else datasets.simulate(source, folder)
        say(summary.describe_data(dataset))

        methods = ("pro-bid-replay", "pro-bid", "dt") if dataset.manifest.replay else ("pro-bid", "dt")
        changes = {"steps": steps} if steps else {}
        tasks = {
            storage.join(out, "models", name): Task(name, configure(name, preset, changes), seed, dataset)
            for name in methods
        }
        if not all(map(is_finished, tasks)):
            stack.enter_context(cluster())
        runs = dict(zip(methods, train_side_by_side(tasks), strict=True))
        if reason := no_score(dataset):
            page.write_training(out, dataset, runs, reason)
            return runs, reason
        if storage.exists(storage.join(out, MANIFEST)):
            return runs, storage.read_manifest(out, MANIFEST, Results, "`probid run`")

        logging = ["logging-policy"] if dataset.manifest.simulation else ["logged"] * dataset.manifest.has_actions
        bidders = {name: run.location for name, run in runs.items()}
        bidders |= {name: name for name in (*logging, "lp", "oracle")}
        return runs, evaluate_into(Evaluation.prepare(bidders, dataset, Protocol()), out)


def no_score(dataset: Dataset) -> str | None:
    if dataset.manifest.replay is None:
        return f"These logs hold no impressions, so there is no Score. {NO_REPLAY}"
    if not dataset.manifest.campaigns["test"]:
        return "These logs hold too few campaigns to keep any for a test, so there is no Score."
    return None
