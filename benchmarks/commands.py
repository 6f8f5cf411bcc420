"""Whole commands on every core, with their peak memory. Prints a Markdown table."""

import contextlib
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import psutil
import tyro


def measure(arguments: list[str]) -> tuple[float, float, float]:
    """Seconds in all, seconds in the stages that it reports, and the peak private memory of all processes."""
    with tempfile.TemporaryFile("w+") as said:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(
            [sys.executable, "-m", "probid_ray", *arguments], stdout=subprocess.DEVNULL, stderr=said
        )
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
                peak = max(peak, sum(memory.rss - memory.shared for memory in (one.memory_info() for one in family)))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.5)
        seconds = time.perf_counter() - start
        said.seek(0)
        text = said.read()
    if process.returncode:
        raise SystemExit(text)
    return seconds, sum(map(float, re.findall(r"done in ([\d.]+) s", text))), peak / 1e9


def cases(folder: Path, size: int) -> Iterator[tuple[str, str]]:
    """Later cases read the first run of earlier ones, in `folder/NAME-0`."""
    yield "simulate-64", f"simulate --impressions {size}"
    yield "simulate-2", f"simulate --impressions {size} --periods 2"
    yield "raw-3", f"simulate --impressions {size} --periods 3 --raw csv"
    yield "ingest-1", f"ingest {folder}/raw-3-0/raw/period-0.csv"
    yield "ingest-3", f"ingest {folder}/raw-3-0/raw"
    yield "train", f"train pro-bid --data {folder}/ingest-3-0 --preset quick"
    yield "table", f"evaluate {folder}/train-0 --data {folder}/ingest-3-0"
    yield "live", f"evaluate {folder}/train-0 --data {folder}/ingest-3-0 --auction live --budgets 1 --seeds 2"
    yield "run", f"run --impressions {size}"


def main(impressions: tuple[int, ...] = (20_000, 500_000), repeats: int = 1, only: tuple[str, ...] = ()) -> None:
    """At 500,000 impressions it needs 20 GB of temporary disk."""
    print("| Command | Impressions | Wall time | Of which stages | Peak memory |\n| --- | --- | --- | --- | --- |")
    print(f"| --help | | {statistics.median(measure(['--help'])[0] for _ in range(5)):.2f} s | | |")
    for size in impressions:
        with tempfile.TemporaryDirectory() as folder:
            for name, command in cases(Path(folder), size):
                if only and name not in only:
                    continue
                outs = (f"{folder}/{name}-{k}" for k in count())
                runs = [
                    measure([*command.split(), "--out", next(outs)]) for _ in range(1 if name == "raw-3" else repeats)
                ]
                wall, stages, memory = map(statistics.median, zip(*runs, strict=True))
                print(f"| {name} | {size:,} | {wall:.1f} s | {stages:.1f} s | {memory:.1f} GB |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
