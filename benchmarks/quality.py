"""The tables of docs/results.md: every bidder on markets from a fresh seed, and the best on shifted ones.

It takes about an hour on two cores, and resumes if it is repeated.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch
import tyro

from probid_ray import outputs
from probid_ray.bidders.registry import METHODS
from probid_ray.data.dataset import Dataset
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.evaluation.metrics import Sample
from probid_ray.jobs.trainers import train_here
from probid_ray.report import terminal
from probid_ray.report.tables import METRICS, Table
from probid_ray.simulation.simulate import simulate
from probid_ray.studies import findings
from probid_ray.studies.plan import ABLATIONS, Options
from probid_ray.studies.shelf import Means
from probid_ray.studies.study import Study

MARKETS = ("sparse", "dense")
RULES = ("lp", "online-lp", "pid", "constant", "flat", "logging-policy", "oracle")
# Where a baseline's search had another winner than its defaults, it gets that winner.
WINNERS = {
    "dt@dense": {"steps": 650, "batch_size": 32, "layers": 3}
    | {"learning_rate": 0.0056, "weight_decay": 0.006, "gradient_norm": 1.0},
    "dt-cap@sparse": {"steps": 224, "layers": 3, "width": 64, "dropout": 0.1}
    | {"learning_rate": 0.001, "weight_decay": 0.52, "gradient_norm": 0.25},
}
BERT = [name for name in ("bert-bidrl", *ABLATIONS) if name.startswith("bert-bidrl")]
# Each folder's study, on how many of the markets, and its options.
STUDIES = {
    "compare": ("compare", 2, Options(setting="full", methods=(*METHODS, *RULES), configs=WINNERS)),
    "ablation": ("ablation", 2, Options(setting="full", methods=("pro-bid", "pro-bid-no-cdpr", "pro-bid-no-cro"))),
    "bert-ablation": ("ablation", 1, Options(setting="full", preset="quick", methods=BERT)),
}
# Each shift: its protocol, and the opponents of the periods that are played.
SHIFTS = {
    "live auction": (Protocol(budgets=(1,), seeds=2, auction="live"), "mixed"),
    "prices +30%": (Protocol(budgets=(1,), price_scale=1.3), "mixed"),
    "prices -30%": (Protocol(budgets=(1,), price_scale=0.7), "mixed"),
    "mostly pacers": (Protocol(budgets=(1,)), "pacers"),
    "mostly planners": (Protocol(budgets=(1,)), "planners"),
}
SHIFTED, LIVE_CAMPAIGNS = ("pro-bid-replay", "pro-bid"), 96


class Processes:
    """A study's `Workers` and pool, without Ray."""

    def __init__(self, executor: ProcessPoolExecutor) -> None:
        self._executor = executor

    def map(self, work, items, label):
        return list(self._executor.map(work, items))

    def pool(self, player, units):
        return zip(units, self._executor.map(player.play, units.values()), strict=True)


def shifted(out: Path, market: findings.MarketFindings, shift: str, processes: Processes) -> list[str]:
    """Every bidder, `lp` too, learns from the usual market alone, whichever periods it then plays."""
    (protocol, opponents), folder = SHIFTS[shift], out / market.name
    runs = {row.bidder: row.runs for row in market.summary if row.bidder in SHIFTED} | {"lp": ["lp"]}
    bidders = [run for mine in runs.values() for run in mine]
    evaluation = Evaluation.prepare(bidders, Dataset(market.data), protocol)
    if opponents != "mixed":
        other = Dataset(str(folder / opponents))
        evaluation = Evaluation(replace(evaluation.player, dataset=other), other.select("all"))
    if protocol.auction == "live":
        evaluation = replace(evaluation, chosen=evaluation.chosen[:LIVE_CAMPAIGNS])
    with outputs.claim(str(folder / shift), evaluation.request):
        episodes = dict(zip(bidders, evaluation.play(str(folder / shift), processes.pool), strict=True))
    score = {name: Sample(name, [episodes[run] for run in mine])["score"] for name, mine in runs.items()}
    gains = [METRICS["score"].estimated((score[name] - score["lp"]).estimate, "+") for name in SHIFTED]
    return [shift, market.name, METRICS["score"](score["lp"].mean), *gains]


def main(out: Path, seed: int = 2027) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=torch.set_num_threads, initargs=(1,)) as executor:
        processes = Processes(executor)
        for market in MARKETS:
            for opponents in ("mixed", "pacers", "planners"):
                changes = {} if opponents == "mixed" else {"periods": 8, "seed": seed + 1}
                spec = SimulatedMarket(**{"market": market, "seed": seed, "opponents": opponents} | changes)
                simulate(spec, str(out / market / opponents), workers=processes)

        data = [Dataset(str(out / market / "mixed")) for market in MARKETS]
        means, reports = Means(processes, train_here, processes.pool), {}
        for folder, (name, markets, options) in STUDIES.items():
            study = Study.prepare(name, data[:markets], options)
            reports[folder] = study.run(str(out / folder), str(out / "runs"), means)
            findings.show(*reports[folder])
        compared = reports["compare"].findings.markets
        rows = [shifted(out, market, shift, processes) for shift in SHIFTS for market in compared]
    header = ["Played in", "Market", "lp", *(f"{name} over lp" for name in SHIFTED)]
    terminal.show_table(Table("Other markets than the training one", header, rows, text_columns=2))


if __name__ == "__main__":
    tyro.cli(main)
