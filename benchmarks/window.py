"""What a rolling window of many trajectories costs, in CPU seconds of one core: python -m benchmarks.window"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import torch
import tyro

from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.market.auctionnet import STEPS
from probid_ray.training.loop import Trainer
from probid_ray.training.task import Task, configure

TIMED_STEPS = 50


def day_of_logs(period: int, advertisers: int) -> pl.DataFrame:
    """A step table of noise. Only its size matters here."""
    random = np.random.default_rng(period)
    advertiser, step = np.indices((advertisers, STEPS)).reshape(2, -1)
    action = random.uniform(5, 15, len(step))
    columns = {"period": period, "advertiser": advertiser, "step": step, "budget": 1000.0, "cpa_target": 10.0}
    return pl.DataFrame(columns | {"action": action, "cost": action * 0.8, "conversions": random.poisson(action / 10)})


def tell(what: str, seconds: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts kB
    print(f"{what}: {seconds:.3g} s, with a peak of {peak:.1f} GB so far", flush=True)


def main(trajectories: int = 300_000, days: int = 14) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        held_out = 4  # the split keeps about a quarter of the days from training
        for period in range(days + held_out):
            day_of_logs(period, -(-trajectories // days)).write_parquet(f"{folder}/{period}.parquet")

        started = time.process_time()
        data = ingest(open_logs([folder]), f"{folder}/data")
        tell("Ingest a day", (time.process_time() - started) / (days + held_out))
        stored = sum(file.stat().st_size for file in Path(data.location).rglob("*"))
        print(
            f"{len(data.select('train')):,} training trajectories; a day is {stored / 1e6 / (days + held_out):.0f} MB"
        )

        started = time.process_time()
        trainer = Trainer(Task("pro-bid", configure("pro-bid", changes={"regret_after": 0}), 0, data), f"{folder}/run")
        tell("Load the window on one worker", time.process_time() - started)
        trainer.update(1)
        started = time.process_time()
        for step in range(TIMED_STEPS):
            trainer.update(2 + step)
        tell("A step of the default pro-bid", (time.process_time() - started) / TIMED_STEPS)


if __name__ == "__main__":
    tyro.cli(main)
