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

# Trials that do next to nothing, so that more of them cost only their overhead.
EMPTY_TRIALS = """
method: pro-bid
fixed: { steps: 1, validations: 1, validation_episodes: 16 }
parameters: { temperature: { low: 0.002, high: 0.5 } }
"""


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
    data, logs = f"--data {folder}/simulate-64-0", f"--data {folder}/ingest-3-0"
    (folder / "space.yaml").write_text(EMPTY_TRIALS)
    yield "simulate-64", f"simulate --impressions {size}"
    yield "simulate-2", f"simulate --impressions {size} --periods 2"
    yield "raw-3", f"simulate --impressions {size} --periods 3 --raw csv"
    yield "ingest-1", f"ingest {folder}/raw-3-0/raw/period-0.csv"
    yield "ingest-3", f"ingest {folder}/raw-3-0/raw"
    yield "train-1-step", f"train pro-bid {data} --steps 1"
    yield "train", f"train pro-bid {data}"
    yield "train-2-workers", f"train pro-bid {data} --workers 2"
    yield "table", f"evaluate {folder}/train-0 {logs}"
    yield "evaluate-8", f"evaluate {folder}/train-0 lp oracle {data}"
    yield "live", f"evaluate {folder}/train-0 {logs} --auction live --budgets 1 --seeds 2"
    yield "export", f"export {folder}/train-0 --format onnx"
    yield "tune-2", f"tune {folder}/space.yaml {data} --trials 2"
    yield "tune-42", f"tune {folder}/space.yaml {data} --trials 42"
    yield "study", f"study case {data}"
    yield "bert", f"train bert-bidrl {data} --preset quick"
    yield "explain", f"explain {folder}/bert-0 {data} --period 60 --advertiser 7"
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
