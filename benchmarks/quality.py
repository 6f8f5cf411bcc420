"""The tables of docs/results.md: every method over three training seeds, on a market from a fresh seed.

It takes about 45 minutes of CPU time, spread over the machine's cores, and resumes if it is repeated.
"""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
import tyro

from probid_ray.data.dataset import Dataset
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.evaluation.metrics import achievement_ratio, resampled_means
from probid_ray.simulation.simulate import simulate
from probid_ray.training.loop import is_finished, train
from probid_ray.training.task import Task, configure

MARKETS, SEEDS = ("sparse", "dense"), range(3)
VARIANTS = {
    "pro-bid-replay": ("pro-bid-replay", {}),
    "pro-bid": ("pro-bid", {}),
    "pro-bid w/o CDPR": ("pro-bid", {"cdpr": False}),
    "pro-bid w/o CRO": ("pro-bid", {"cro": False, "target_scales": (1.0, 1.25, 1.5, 2.0)}),
    "dt-cap": ("dt-cap", {}),
    "dt": ("dt", {}),
}
# Where a baseline's search had another winner than its defaults, it gets that winner.
WINNERS = {
    ("dense", "dt"): {"steps": 650, "batch_size": 32, "layers": 3}
    | {"learning_rate": 0.0056, "weight_decay": 0.006, "gradient_norm": 1.0},
    ("sparse", "dt-cap"): {"steps": 224, "layers": 3, "width": 64, "dropout": 0.1}
    | {"learning_rate": 0.001, "weight_decay": 0.52, "gradient_norm": 0.25},
}
MAIN = (*VARIANTS, "lp", "online-lp", "pid", "logging-policy", "oracle")
SHIFTED = ("pro-bid-replay", "pro-bid", "lp", "oracle")
# Each condition: its bidders, its protocol, and the opponents of the periods that are played.
CONDITIONS = {
    "replay": (MAIN, Protocol(), "mixed"),
    "live auction": (SHIFTED[:3], Protocol(budgets=(1,), seeds=2, auction="live"), "mixed"),
    "prices +30%": (SHIFTED, Protocol(budgets=(1,), price_scale=1.3), "mixed"),
    "prices -30%": (SHIFTED, Protocol(budgets=(1,), price_scale=0.7), "mixed"),
    "mostly pacers": (SHIFTED, Protocol(budgets=(1,)), "pacers"),
    "mostly planners": (SHIFTED, Protocol(budgets=(1,)), "planners"),
}
LIVE_CAMPAIGNS = 96


def make_data(out: Path, seed: int, market: str, opponents: str) -> None:
    changes = {} if opponents == "mixed" else {"periods": 8, "seed": seed + 1}
    simulate(
        SimulatedMarket(**{"market": market, "seed": seed, "opponents": opponents} | changes),
        str(out / market / opponents),
    )


def run_folder(out: Path, market: str, variant: str, seed: int) -> str:
    return str(out / market / f"{variant.replace('/', '')} {seed}")


def make_run(out: Path, market: str, variant: str, seed: int) -> None:
    (method, changes), folder, start = VARIANTS[variant], run_folder(out, market, variant, seed), time.perf_counter()
    if not is_finished(folder):
        changes = changes | WINNERS.get((market, variant), {})
        run = train(
            Task(method, configure(method, changes=changes), seed, Dataset(str(out / market / "mixed"))), folder
        )
        print(f"{market} {variant} {seed}: {time.perf_counter() - start:.0f} s. {run.manifest.why}", flush=True)


def make_episodes(out: Path, market: str, condition: str) -> None:
    """Every bidder, `lp` too, learns from the usual market alone, whichever periods it then plays."""
    (names, protocol, opponents), folder = CONDITIONS[condition], out / market / condition
    if (folder / "episodes.parquet").exists():
        return
    bidders = {
        f"{name}#{seed}": run_folder(out, market, name, seed) for name in names if name in VARIANTS for seed in SEEDS
    }
    bidders |= {name: name for name in names if name not in VARIANTS}
    evaluation = Evaluation.prepare(bidders, Dataset(str(out / market / "mixed")), protocol)
    if opponents != "mixed":
        other = Dataset(str(out / market / opponents))
        evaluation = Evaluation(replace(evaluation.player, dataset=other), other.select("all"))
    if protocol.auction == "live":
        evaluation = replace(evaluation, chosen=evaluation.chosen[:LIVE_CAMPAIGNS])
    evaluation.run(str(folder))


def show(out: Path, market: str, condition: str) -> None:
    """Intervals resample campaigns, each averaged over evaluation and training seeds."""
    table = pl.read_parquet(out / market / condition / "episodes.parquet")
    exceeded = achievement_ratio(*(table[name].to_numpy() for name in ("cost", "conversions", "cpa_target")))[1]
    table = table.with_columns(exceeded=exceeded, name=pl.col("bidder").str.split("#").list.first())

    def scores(name: str, ratio: float) -> np.ndarray:
        rows = table.filter(name=name, budget_ratio=ratio).group_by("period", "advertiser")
        return rows.agg(pl.col("score").mean()).sort("period", "advertiser")["score"].to_numpy()

    def gain(name: str, ratio: float) -> str:
        low, high = np.quantile(
            resampled_means(difference := scores(name, ratio) - scores("lp", ratio)), [0.025, 0.975]
        )
        return f"{difference.mean():+.2f} ({low:+.2f} to {high:+.2f})"

    names, protocol, _ = CONDITIONS[condition]
    print(f"\n{market}, {condition}\n\n| Bidder |", " | ".join(f"{ratio:.0%}" for ratio in protocol.budgets), end=" ")
    print("| Of oracle | ER | Gain over `lp` | Training seeds |\n|" + " --- |" * (len(protocol.budgets) + 5))
    for name in names:
        rows = table.filter(name=name, budget_ratio=1.0)
        by_seed = rows.group_by("bidder").agg(pl.col("score").mean())["score"]
        cells = [f"{scores(name, ratio).mean():.2f}" for ratio in protocol.budgets]
        cells += [f"{rows['score'].mean() / rows['oracle_score'].mean():.1%}", f"{rows['exceeded'].mean():.1%}"]
        cells += [gain(name, 1.0) * (name != "lp"), f"{by_seed.min():.2f} to {by_seed.max():.2f}" * (len(by_seed) > 1)]
        print(f"| {name} |", " | ".join(cells), "|")
    if len(protocol.budgets) > 1:
        print("\npro-bid-replay over lp, by budget:", "; ".join(gain(names[0], ratio) for ratio in protocol.budgets))


def main(out: Path, seed: int = 2027) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    stages = [
        (make_data, [(out, seed, market, mix) for mix in ("mixed", "pacers", "planners") for market in MARKETS]),
        (make_run, [(out, market, variant, k) for variant in VARIANTS for k in SEEDS for market in MARKETS]),
        (make_episodes, [(out, market, condition) for condition in CONDITIONS for market in MARKETS]),
    ]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(mp_context=context, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        for work, arguments in stages:
            list(pool.map(work, *zip(*arguments, strict=True)))
    for arguments in stages[-1][1]:
        show(*arguments)


if __name__ == "__main__":
    tyro.cli(main)
