"""Ingestion: a whole period on Ray, and how time and memory grow with the logs. Prints Markdown tables."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import tyro

from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.data.logs.table import Column, read_table

# The kind of log, its advertisers, periods and steps, and the rows of a campaign step.
CASES = [
    ("impressions", 10_000, 1, 24, 3),
    ("impressions", 48, 1, 96, 200),
    ("steps", 10_000, 2, 24, 1),
    ("trajectories", 1000, 1, 96, 1),
]


def write(file: Path, kind: str, advertisers: int, periods: int, steps: int, each: int) -> int:
    """In time order, so that every piece of the file holds every advertiser."""
    random, count = np.random.default_rng(0), advertisers * each
    with file.open("wb") as stream:
        for period, step in np.ndindex(periods, steps):
            index, advertiser = np.divmod(np.arange(count), advertisers)
            columns: dict[str, Any] = {"period": period, "advertiser": advertiser, "step": step}
            columns |= {"budget": 100.0, "cpa_target": 8.0}
            action, p, price = random.uniform([5, 0, 0.5], [15, 0.2, 1.5], (count, 3)).T
            won, converted = 1 * (action * p > price), 1 * (random.random(count) < p)
            if kind == "impressions":
                columns |= {"pvIndex": index, "pValue": p, "leastWinningCost": price, "bid": action * p, "xi": won}
                columns |= {"cost": won * price, "isExposed": won, "conversionAction": converted}
            elif kind == "steps":
                columns |= {"action": action, "cost": price, "conversions": converted}
            else:
                state = [str((1 - step / steps,) * 2 + (x,) * 14) for x in p.round(8).tolist()]
                columns |= {"state": state, "action": action, "reward": converted, "realAllCost": 100.0}
            pl.DataFrame(columns).write_csv(stream, include_header=period == step == 0)
    return periods * steps * count


def cpu_seconds(work: Callable[..., object], *arguments: Any) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def measure(file: Path) -> tuple[float, float]:
    """CPU seconds after a warm-up, and the peak memory of this process in GB."""
    with tempfile.TemporaryDirectory() as out:
        ingest(open_logs([str(file.with_name("warm.csv"))]), f"{out}/warm")
        seconds = cpu_seconds(ingest, open_logs([str(file)]), f"{out}/data")
    return seconds, int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6


def growth() -> None:
    """In one process, without Ray."""
    print("| Log | Advertisers | Steps | Rows | CPU time | Peak memory |\n| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "log.csv")
        for kind, advertisers, periods, steps, each in CASES:
            write(file.with_name("warm.csv"), kind, 2, 1, 2, 1)
            for times in (1, 10):
                size = (periods, steps, each * times) if kind == "impressions" else (periods * times, steps, each)
                rows = write(file, kind, advertisers, *size)
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, peak = pool.apply(measure, (file,))
                print(
                    f"| {kind} | {advertisers:,} | {steps} | {rows:,} | {seconds:.2f} s | {peak:.2f} GB |", flush=True
                )
        rows = write(file, "steps", 10_000, 1, 100, 1)
        columns = dict.fromkeys(["period", "advertiser"], Column("label"))
        columns |= dict.fromkeys(["step", "budget", "cpa_target", "action", "cost", "conversions"], Column("amount"))
        seconds = min(cpu_seconds(read_table, [str(file)], columns) for _ in range(2))
        print(f"| read_table | 10,000 | | {rows:,} | {seconds:.2f} s | |")


def period(logs: tuple[str, ...], /, repeats: int = 3) -> None:
    """The first file and then all, from `probid simulate --periods 3 --raw csv`, on a cluster that is already up."""
    from probid_ray.jobs import cluster, datasets

    def seconds(files: Sequence[str]) -> float:
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            datasets.ingest(open_logs(files), out)
            return time.perf_counter() - start

    with cluster.cluster():
        seconds(logs[:1])
        for files in (logs[:1], logs):
            each = [seconds(files) / len(files) for _ in range(repeats)]
            shown = ", ".join(f"{one:.1f}" for one in each)
            print(f"| {len(files)} at once | {statistics.median(each):.1f} s a period | {shown} |", flush=True)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"growth": growth, "period": period})
