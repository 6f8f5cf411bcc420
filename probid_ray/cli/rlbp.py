"""`probid rlbp`."""

import json
import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional, arg

from probid_ray.cli import flags
from probid_ray.errors import InputError

if TYPE_CHECKING:
    from probid_ray.rlbp.columns import Reading

Run = Annotated[Positional[str], arg(metavar="RUN", help="The folder of `probid rlbp train`.")]
Logs = Annotated[
    tuple[str, ...],
    arg(metavar="PATH [PATH ...]", help="CSV, gzip, zip or Parquet files, folders of them, or a simulated platform."),
]
Features = Annotated[
    tuple[str, ...],
    arg(metavar="COLUMN [COLUMN ...]", help="Numbers known each morning. By default budget and each feature_ column."),
]
OutFile = Annotated[str, arg(metavar="FILE", help="A file or URI that ends in .parquet or .csv.")]
Workers = Annotated[int | None, arg(metavar="N", help="Actors. By default one for each CPU. Results are the same.")]
DefaultGains = Annotated[
    tuple[float, float, float] | None,
    arg(metavar="P I D", help="The PID loop's default gains. By default those of the simulated platform."),
]


def reading(column: flags.Columns, decimal_comma: bool) -> "Reading":
    from probid_ray.rlbp.columns import Reading

    return Reading(flags.flattened(column), decimal_comma)


def _check_gains(gains: DefaultGains) -> None:
    if gains and not all(0 <= gain < math.inf for gain in gains):
        raise InputError(f"--gains must be three numbers of at least 0, not {' '.join(map(str, gains))}.")


def simulate(
    *,
    out: flags.Out,
    campaigns: Annotated[int, arg(metavar="N", help="Each lives for 7 to 28 days, so some come and go.")] = 10_000,
    days: Annotated[int, arg(metavar="N", help="Days to log.")] = 28,
    seed: flags.Seed = 0,
    gains: DefaultGains = None,
    workers: Workers = None,
) -> None:
    """Simulate PID-paced campaigns under a policy that explores the nine actions."""
    from probid_ray.rlbp.platform import PlatformSpec

    flags.at_least(1, workers=workers)
    _check_gains(gains)
    spec = flags.checked(PlatformSpec, campaigns=campaigns, days=days, seed=seed, **({"gains": gains} if gains else {}))

    from probid_ray import storage
    from probid_ray.jobs import rlbp
    from probid_ray.rlbp.simulate import CAMPAIGNS

    rows = rlbp.simulate(spec, out, workers).rows
    print(f"Simulated {rows:,} campaign-days of {campaigns:,} campaigns, each day under all nine actions.")
    print(f"Logs: {out}\nThe campaigns of day {days}, to publish for: {storage.join(out, CAMPAIGNS)}")


def train(
    *,
    logs: Logs,
    out: flags.Out,
    features: Features = (),
    config: Annotated[str | None, arg(metavar="FILE", help="A YAML file of changes to the settings.")] = None,
    steps: Annotated[int | None, arg(metavar="N", help="Training steps.")] = None,
    discount: Annotated[float | None, arg(metavar="X", help="γ. By default 0: each day stands alone.")] = None,
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
    seed: flags.Seed = 0,
) -> None:
    """Train the bandit on all the days of some logs."""
    import torch

    from probid_ray.rlbp import learn
    from probid_ray.rlbp.config import BanditConfig
    from probid_ray.rlbp.logs import read_log
    from probid_ray.training.task import read_yaml

    flags.at_least(0, seed=seed)
    given = {name: value for name, value in {"steps": steps, "discount": discount}.items() if value is not None}
    settings = BanditConfig.of((read_yaml(config) if config else {}) | given)
    log = read_log(logs, features, reading(column, decimal_comma))
    torch.set_num_threads(1)  # as on a backtest's actors; more would not speed up so small a network
    run = learn.train(log, settings, seed, out)
    print(f"{log.counts.describe()}\nFeatures: {', '.join(log.features)}.")
    print(f"{run.manifest.why} It chooses with β times {run.manifest.beta_factor:.2f}.\nBandit: {run.location}")


def backtest(
    run: Run,
    *,
    logs: Logs,
    out: flags.Out,
    seeds: Annotated[int, arg(metavar="N", help="Bandits to train.")] = 5,
    held_out_days: Annotated[int | None, arg(metavar="N", help="By default 7, or a quarter of fewer than 28.")] = None,
    as_is: Annotated[bool, arg(help="Judge the run's own weights, on days that it was not trained on.")] = False,
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
    workers: Workers = None,
) -> None:
    """Train a run's settings again on the earlier days, and judge them on the last ones."""
    from probid_ray import storage
    from probid_ray.rlbp.backtest import Plan
    from probid_ray.rlbp.bandit import BanditRun
    from probid_ray.rlbp.logs import read_log

    flags.at_least(1, seeds=seeds, workers=workers, **{"held-out-days": held_out_days})
    trained = BanditRun.open(run)
    log = read_log(logs, trained.manifest.features, reading(column, decimal_comma))
    plan = Plan(trained, log, seeds, held_out_days, retrain=not as_is)

    from probid_ray.jobs import rlbp
    from probid_ray.report import page, rlbp_report

    rlbp_report.show(rlbp.backtest(plan, out, workers))
    print(f"Report: {storage.join(out, page.PAGE)}")


def publish(
    run: Run,
    *,
    campaigns: Annotated[str, arg(metavar="FILE", help="The morning's campaigns, with days_left and the features.")],
    out: OutFile,
    day: Annotated[str | None, arg(metavar="DAY", help="Needed unless the file has exactly one.")] = None,
    gains: DefaultGains = None,
    exploration: Annotated[
        float | None, arg(metavar="X", help="Probability to spread over all actions, so that later logs support any.")
    ] = None,
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
    seed: flags.Seed = 0,
) -> None:
    """Write the day's table of gains and propensities, atomically."""
    from dataclasses import replace

    from probid_ray.bidders.pid import Gains
    from probid_ray.rlbp import publish as publishing
    from probid_ray.rlbp.bandit import BanditRun
    from probid_ray.rlbp.controller import TUNED_GAINS

    _check_gains(gains)
    trained = BanditRun.open(run)
    bandit, known = trained.bandit(), gains or trained.manifest.simulated_gains
    if exploration is not None:
        changed = bandit.config.model_dump() | {"exploration": exploration}
        bandit = replace(bandit, config=flags.checked(type(bandit.config), **changed))
    default = Gains(*known) if known else TUNED_GAINS
    done = publishing.publish(bandit, campaigns, out, default, day, seed, reading(column, decimal_comma))
    if not known:
        print(
            "Warning: kp, ki and kd scale the simulated platform's gains, not yours. "
            "Pass --gains P I D, or use only the table's multipliers.",
            file=sys.stderr,
        )
    mix = ", ".join(f"{action}: {share:.0%}" for action, share in enumerate(done.action_mix))
    print(f"Published day {done.day} for {done.campaigns:,} campaigns, {done.new:,} of them new. Actions: {mix}.")
    print(f"Table: {out}")


def join(
    table: Annotated[Positional[str], arg(metavar="TABLE", help="A file of `probid rlbp publish`.")],
    *,
    outcomes: Annotated[tuple[str, ...], arg(metavar="PATH [PATH ...]", help="The day's spend and clicks.")],
    out: OutFile,
    features: Features = (),
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
) -> None:
    """Join a day's outcomes to its table, to make the next log."""
    from probid_ray.rlbp import publish as publishing

    done = publishing.join(table, outcomes, out, features, reading(column, decimal_comma))
    print(
        f"Logged {done.rows:,} campaign-days. Left out: {done.without_outcome:,} with no outcome, "
        f"and {done.not_in_table:,} that were not in the table.\nLog: {out}"
    )


def ips(
    file: Annotated[Positional[str], arg(metavar="FILE", help="One row for each logged decision.")],
    *,
    reward: Annotated[str, arg(metavar="COLUMN", help="What came of the logged action.")],
    propensity: Annotated[str, arg(metavar="COLUMN", help="The logging policy's probability of it.")],
    target: Annotated[
        str,
        arg(
            metavar="COLUMN",
            help="The new policy's probability of it. Or one number for all rows, or COLUMN=VALUE for one action.",
        ),
    ],
    campaign: Annotated[str | None, arg(metavar="COLUMN", help="Resample its groups whole, not single rows.")] = None,
    q_logged: Annotated[str | None, arg(metavar="COLUMN", help="A model's reward for the logged action.")] = None,
    q_target: Annotated[str | None, arg(metavar="COLUMN", help="Its mean reward under the new policy.")] = None,
    decimal_comma: flags.DecimalComma = False,
) -> None:
    """Estimate a policy's value from any logged-bandit table. Prints JSON."""
    from probid_ray.rlbp.ips import ips as estimate

    found = estimate(file, reward, propensity, target, campaign, q_logged, q_target, decimal_comma)
    print(json.dumps(found, indent=2))
    if found["warning"]:
        print(f"Warning: {found['warning']}", file=sys.stderr)


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command for command in (simulate, train, backtest, publish, join, ips)
}
