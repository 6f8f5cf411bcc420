"""The Python API on one core, each fast path beside its plain reference. Prints a Markdown table."""

import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

import numpy as np
import torch
import tyro

from probid_ray.bidders.rules import Constant
from probid_ray.data.dataset import Dataset
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.market.auction import run_auction
from probid_ray.market.draws import key_of
from probid_ray.market.impressions import replay_step
from probid_ray.market.replay import ReplayIndex
from probid_ray.serving import Model
from probid_ray.serving.export import export
from probid_ray.simulation.rollout import Plays, replay
from probid_ray.simulation.simulate import simulate, simulate_period
from probid_ray.training.loop import Trainer, train
from probid_ray.training.task import Task, configure
from tests import reference

Row = tuple[str, float]
PEER_SIZED = {"layers": 3, "width": 64, "feed_forward": 512, "batch_size": 128}  # AuctionNet's transformer


def median_time(work: Callable[[], object], repeats: int = 7) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    once()
    return statistics.median(once() for _ in range(repeats))


def market(data: Dataset) -> Iterator[Row]:
    spec, periods = data.manifest.simulation, count()
    yield "Simulate a period", median_time(lambda: simulate_period(spec, next(periods)))
    p = data.traffic("0")[1].p_at(20)
    bids, rich = p * np.float32(100), np.full(len(p), np.inf)
    yield "One step's auctions", median_time(lambda: run_auction(bids, p, rich, 1e-4, key_of(0)))
    yield "... ranked by a plain sort", median_time(lambda: reference.auction(bids, 1e-4))


def replays(data: Dataset) -> Iterator[Row]:
    chosen = data.select("test")[:12]
    markets, plays = list(data.impressions(chosen)), Plays.grid(data.campaigns[chosen], (0.5, 0.75, 1, 1.25, 1.5), 10)
    yield "Index a campaign", median_time(lambda: ReplayIndex(markets, 10), 3) / len(chosen)
    index, one = ReplayIndex(markets, 10), markets[0]
    yield "Replay a campaign, in a batch of 600", median_time(lambda: replay(Constant(1.0), index, plays, 0.1)) / 600
    yield "... alone", median_time(lambda: replay(Constant(1.0), index, plays[:1], 0.1))
    luck = one.luck(1)
    yield (
        "... plain",
        median_time(lambda: [replay_step(one, luck, 0, t, 100 * one.p[one.at(t)], 1e9) for t in range(48)]),
    )
    for name, method, changes in [("pro-bid", "pro-bid", {}), ("dt at AuctionNet's size", "dt", PEER_SIZED)]:
        bidder = trainer(data, method, changes).model.eval().bidder({"target_scale": 1.0})
        seconds = median_time(lambda bidder=bidder: replay(bidder, index, plays, 0.1), 3)
        yield f"Bid and replay a campaign in a batch of 600: {name}", seconds / 600


def training(data: Dataset) -> Iterator[Row]:
    def step(method: str, **changes: object) -> float:
        run = trainer(data, method, changes)
        return median_time(lambda: run.update(run.task.config.steps))

    yield "Train dt at AuctionNet's size, for each campaign step", step("dt", **PEER_SIZED) / 128 / 48
    yield "... with three tokens a step", step("dt", fused=False, **PEER_SIZED) / 128 / 48
    for predictor in ("held", "blind"):
        yield (
            f"A pro-bid step without regret, `{predictor}` predictor",
            step("pro-bid", predictor=predictor, regret_weight=0),
        )
        yield "... at K = 16", step("pro-bid", predictor=predictor, counterfactuals=16)
        yield (
            "... at K = 16, on every step of the day",
            step("pro-bid", predictor=predictor, counterfactuals=16, regret_steps=1),
        )


def serving(data: Dataset) -> Iterator[Row]:
    def day(model: Model) -> None:
        campaign = model.campaign(budget=3000, cap=100)
        for _ in range(campaign.steps):
            campaign.bid(impressions=10_400, mean_p=0.0005)
            campaign.record(cost=55, conversions=1, wins=610, expected_conversions=0.62, mean_price=0.09)

    run = train(Task("pro-bid", configure("pro-bid", changes={"steps": 1}), 0, data), f"{data.location}/run")
    export(run, "onnx", graph := f"{data.location}/onnx")
    for name, model in {"One campaign's `bid` and `record`, by ONNX": graph, "... by torch": run.location}.items():
        yield name, median_time(partial(day, Model(model))) / 48


def trainer(data: Dataset, method: str, changes: dict) -> Trainer:
    return Trainer(Task(method, configure(method, changes=changes), 0, data), f"{data.location}/unwritten")


def main(impressions: tuple[int, ...] = (20_000, 500_000)) -> None:
    torch.set_num_threads(1)
    columns = []
    for size in impressions:
        with tempfile.TemporaryDirectory() as folder:
            data = simulate(SimulatedMarket(periods=4, impressions=size), folder)
            columns.append([*market(data), *replays(data), *training(data), *serving(data)])
    print("| Work |", " | ".join(f"{size:,} impressions" for size in impressions), "|")
    print("| --- |" + " --- |" * len(impressions))
    for row in zip(*columns, strict=True):
        print(f"| {row[0][0]} |", " | ".join(f"{1000 * seconds:.3g} ms" for _, seconds in row), "|")
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")  # Linux counts kB


if __name__ == "__main__":
    tyro.cli(main)
