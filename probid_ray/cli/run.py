"""`probid run`."""

from typing import Annotated

from tyro.conf import arg

from probid_ray.cli import flags
from probid_ray.errors import InputError


def run(
    *,
    out: flags.Out,
    logs: Annotated[
        tuple[str, ...],
        arg(metavar="PATH [PATH ...]", help="Your logs. Without them, the simulator is used."),
    ] = (),
    test_periods: flags.TestPeriods = (),
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
    constraint: flags.Constraint = None,
    market: flags.Market = "sparse",
    periods: flags.Periods = 64,
    impressions: flags.Impressions = 500_000,
    preset: flags.Preset = "quick",
    steps: flags.Steps = None,
    seed: flags.Seed = 0,
) -> None:
    """Logs in; trained bidders and their Score report out."""
    from probid_ray import storage
    from probid_ray.data.logs.ingest import Logs, open_logs
    from probid_ray.data.manifest import SimulatedMarket
    from probid_ray.report import page, terminal
    from probid_ray.report.progress import say

    flags.at_least(1, steps=steps)
    flags.at_least(0, seed=seed)
    source: Logs | SimulatedMarket
    if logs:
        source = open_logs(logs, test_periods, flags.flattened(column), decimal_comma, constraint)
    elif test_periods or column or decimal_comma or constraint:
        raise InputError("--test-periods, --column, --decimal-comma and --constraint describe logs. Give --logs too.")
    else:
        source = flags.checked(SimulatedMarket, market=market, periods=periods, impressions=impressions, seed=seed)
        say("No --logs were given, so the market is simulated.")
    say(f"Training uses the {preset} preset.")

    from probid_ray.jobs import run as job

    runs, outcome = job.run(source, out, seed, steps, preset)
    if isinstance(outcome, str):
        terminal.show("\n".join([*map(terminal.describe_run, runs.values()), outcome]))
    else:
        terminal.show_results(outcome)
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")
