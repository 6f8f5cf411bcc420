"""RLBP's default gains, the coverage of its intervals, and its speed. Each prints a Markdown table."""

import tempfile
import time
from itertools import product

import numpy as np
import pyarrow as pa
from tyro.extras import subcommand_cli_from_dict

from benchmarks.commands import measure
from probid_ray import storage
from probid_ray.bidders.pid import Gains
from probid_ray.data.workers import InProcess
from probid_ray.rlbp import choice
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import TUNED_GAINS
from probid_ray.rlbp.estimators import Interval, sums
from probid_ray.rlbp.platform import Platform, PlatformSpec, market_of


def gains(campaigns: int = 2000, seed: int = 100, start: tuple[float, float, float] = tuple(TUNED_GAINS)) -> None:
    """Moves to the neighbour with the best one-day reward, until none is surely better than staying."""
    spec = PlatformSpec(campaigns=campaigns, seed=seed)
    market, current, factors = market_of(spec, InProcess()), np.array(start), (0.5, 0.8, 1, 1.25, 2)
    while True:
        p, i, d = current
        grid = np.array([(p, i, d), *product(np.multiply(p, factors), np.multiply(i, factors), {d / 2, d, d + 1})])
        platform, rewards, units = Platform(spec, market, range(campaigns)), [], []
        for day in platform.calendar:
            if 0 <= day < spec.days:
                morning, replayed = platform.morning(day), platform.play(day, Gains(*grid.T))
                outcome = np.stack([replayed.spend, replayed.cpc], axis=-1)
                weight = choice.beta(morning["days_left"], BanditConfig())
                rewards.append(choice.fuse(choice.rewards(outcome, outcome[:, :1]), weight))
                units.append(morning["campaign"])
            platform.run(day, Gains(*current))
        *totals, rows = sums(
            np.vstack([np.concatenate(rewards).T, np.ones(sum(map(len, units)))]), np.concatenate(units)
        )
        found = [Interval.of(total / rows) for total in totals]
        ranked = sorted(range(1, len(grid)), key=lambda k: -found[k].value)
        delivered = (platform.spend / platform.lifetime_budget).mean()
        print(f"\nFrom P, I, D = {current.round(3)}, which delivers {delivered:.1%} of lifetime budgets:\n")
        print("| P, I, D | Reward | 95% interval |\n| --- | --- | --- |")
        for k in ranked[:5]:
            print(f"| {grid[k].round(3)} | {found[k].value:+.3%} | {found[k].low:+.3%} to {found[k].high:+.3%} |")
        if found[ranked[0]].low <= 0:
            return
        current = grid[ranked[0]]


def coverage(run: str, logs: int = 200, campaigns: int = 300, seed: int = 300) -> None:
    """How often the intervals for a trained bandit cover its true one-day value, over small logs of 7 days."""
    from probid_ray.rlbp.bandit import BanditRun, one_day
    from probid_ray.rlbp.compare import Changes, Judge
    from probid_ray.rlbp.logs import read_log
    from probid_ray.rlbp.simulate import simulate

    with tempfile.TemporaryDirectory() as folder:
        simulate(PlatformSpec(campaigns=logs * campaigns, days=7, seed=seed), folder)
        rows, bandit = read_log([folder]).decisions, BanditRun.open(run).bandit()
    judge, policy = (
        Judge(rows, bandit.config, one_day(bandit.q(rows.states), bandit.config)),
        bandit.policy(rows.states),
    )
    small = [judge[mine].compare(policy[mine]).estimates for mine in (rows.unit % logs == k for k in range(logs))]
    whole = judge.compare(policy).best
    print(f"{logs} logs of {campaigns} campaigns and {len(rows) // logs} rows.\n")
    print(f"| Estimate | Truth of | {' | '.join(Changes.model_fields)} |\n{'| --- ' * 6}|")
    for name, scope in product(("ips", "snips", "dr"), ("each log", "all logs")):
        truths = [dict(one["true"] if scope == "each log" else whole) for one in small]
        hits = [[found.covers(truth[what].value) for what, found in one[name]] for one, truth in zip(small, truths)]  # noqa: B905
        print(f"| {name} | {scope} | {' | '.join(f'{share:.1%}' for share in np.mean(hits, axis=0))} |")


def speed(campaigns: tuple[int, ...] = (10_000, 26_000), published: int = 1_000_000) -> None:
    """Whole commands, Ray's start included. 26,000 campaigns keep 10,000 live on each day."""
    print("| Command | Wall time | Of which stages | Peak memory |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:

        def timed(name: str, command: str) -> None:
            wall, stages, memory = measure(["rlbp", *command.split()])
            print(f"| {name} | {wall:.1f} s | {stages:.1f} s | {memory:.1f} GB |", flush=True)

        for count in campaigns:
            timed(f"simulate, {count:,} campaigns", f"simulate --campaigns {count} --out {folder}/{count}")
        logs = f"{folder}/{campaigns[0]}"
        timed("train", f"train --logs {logs} --out {folder}/run")
        morning = storage.read_table(f"{logs}/campaigns.parquet")
        many = morning.take(np.arange(published) % len(morning)).drop_columns("campaign")
        storage.write_table(f"{folder}/many.parquet", many.append_column("campaign", pa.array(range(published))))
        timed(
            f"publish, {published:,} campaigns",
            f"publish {folder}/run --campaigns {folder}/many.parquet --out {folder}/table.parquet",
        )

        from probid_ray.rlbp.lookup import GainTable

        start = time.perf_counter()
        GainTable.read(f"{folder}/table.parquet", TUNED_GAINS)
        print(f"| reading that table | {time.perf_counter() - start:.1f} s | | |")


if __name__ == "__main__":
    subcommand_cli_from_dict({"gains": gains, "coverage": coverage, "speed": speed})
