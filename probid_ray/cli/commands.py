"""One function for each command. Each imports its job only once the flags are checked, so errors come fast."""

from typing import Annotated, Literal

from tyro.conf import Positional, arg

from probid_ray.bidders.registry import METHODS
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
        source = open_logs(logs, test_periods, flags.flattened(column), decimal_comma)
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


def simulate(
    *,
    out: flags.Out,
    market: flags.Market = "sparse",
    periods: flags.Periods = 64,
    impressions: flags.Impressions = 500_000,
    seed: flags.Seed = 0,
    opponents: Annotated[Literal["mixed", "pacers", "planners"], arg(help="The mix of the 48 bidders.")] = "mixed",
    raw: Annotated[
        Literal["csv", "parquet"] | None,
        arg(metavar="{csv,parquet}", help="Also write AuctionNet's logs to DIR/raw."),
    ] = None,
) -> None:
    """Simulate AuctionNet's market into a data set."""
    from probid_ray.data.manifest import SimulatedMarket

    spec = flags.checked(
        SimulatedMarket,
        market=market,
        periods=periods,
        impressions=impressions,
        seed=seed,
        opponents=opponents,
    )

    from probid_ray.jobs import datasets
    from probid_ray.report import terminal

    terminal.show(terminal.describe_data(datasets.simulate(spec, out, raw)))


def ingest(
    paths: Annotated[
        Positional[tuple[str, ...]],
        arg(metavar="PATH [PATH ...]", help="CSV, gzip, zip or Parquet files, or folders of them."),
    ],
    *,
    out: flags.Out,
    test_periods: flags.TestPeriods = (),
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
) -> None:
    """Read impression logs, trajectory logs or step tables into a data set."""
    from probid_ray.data.logs.ingest import open_logs

    logs = open_logs(paths, test_periods, flags.flattened(column), decimal_comma)

    from probid_ray.jobs import datasets
    from probid_ray.report import terminal

    terminal.show(terminal.describe_data(datasets.ingest(logs, out)))


def train(
    method: Annotated[Positional[str], arg(metavar="METHOD", help=f"One of: {', '.join(METHODS)}.")],
    *,
    data: flags.Data,
    out: flags.Out,
    eval_data: flags.EvalData = None,
    preset: flags.Preset = "default",
    config: Annotated[str | None, arg(metavar="FILE", help="A YAML file of changes to the preset.")] = None,
    steps: flags.Steps = None,
    workers: Annotated[int | None, arg(metavar="N", help="By default one for each GPU, or else one.")] = None,
    seed: flags.Seed = 0,
) -> None:
    """Train a bidder."""
    from probid_ray.data.dataset import Dataset
    from probid_ray.training.task import Task, configure, read_yaml

    flags.at_least(1, steps=steps, workers=workers)
    dataset, judged_on = Dataset(data), Dataset(eval_data) if eval_data else None
    changes = (read_yaml(config) if config else {}) | ({"steps": steps} if steps else {})
    task = Task(method, configure(method, preset, changes), seed, dataset, judged_on)

    from probid_ray.jobs import train as job
    from probid_ray.report import terminal

    terminal.show(terminal.describe_run(job.train(task, out, workers)))


def evaluate(
    bidders: Annotated[
        Positional[tuple[str, ...]],
        arg(
            metavar="BIDDER [BIDDER ...]",
            help="A `probid train` folder, constant:X, pacing-rule, pid, online-lp, lp, oracle, logged, "
            "logging-policy, or module:Class for an AuctionNet strategy.",
        ),
    ],
    *,
    data: flags.Data,
    out: flags.Out,
    split: Annotated[Literal["test", "validation", "train", "all"], arg(help="Which campaigns to play.")] = "test",
    budgets: Annotated[tuple[float, ...], arg(metavar="R [R ...]", help="Ratios to each campaign's budget.")] = (
        0.5,
        0.75,
        1,
        1.25,
        1.5,
    ),
    seeds: Annotated[int, arg(metavar="N", help="Draws of the conversions.")] = 10,
    auction: Annotated[
        Literal["replay", "live"], arg(help="Opponents react in the live auction. It is far slower.")
    ] = "replay",
    price_scale: Annotated[float, arg(metavar="X", help="Replay at X times the logged prices.")] = 1.0,
    workers: Annotated[int | None, arg(metavar="N", help="By default one for each CPU.")] = None,
) -> None:
    """Score bidders on held-out campaigns, with intervals and paired tests."""
    from probid_ray import storage
    from probid_ray.data.dataset import Dataset
    from probid_ray.evaluation.episodes import Protocol
    from probid_ray.evaluation.evaluate import Evaluation

    flags.at_least(1, workers=workers)
    protocol = flags.checked(
        Protocol, split=split, budgets=budgets, seeds=seeds, auction=auction, price_scale=price_scale
    )
    evaluation = Evaluation.prepare(bidders, Dataset(data), protocol)

    from probid_ray.jobs import evaluate as job
    from probid_ray.report import page, terminal

    terminal.show_results(job.evaluate(evaluation, out, workers))
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")


def tune(
    space: Annotated[
        Positional[str], arg(metavar="SPACE.yaml", help="A search space, such as tune_spaces/pro-bid.yaml.")
    ],
    *,
    data: flags.Data,
    out: flags.Out,
    eval_data: flags.EvalData = None,
    trials: Annotated[int, arg(metavar="N", help="Configs to try.")] = 24,
    workers: Annotated[int, arg(metavar="N", help="Ray Train workers for each trial.")] = 1,
    gpus_per_trial: Annotated[
        float, arg(metavar="X", help="The part of a GPU for a one-worker trial, where there are GPUs.")
    ] = 1.0,
    seed: flags.Seed = 0,
) -> None:
    """Search a method's settings for the best validation Score."""
    from probid_ray import storage
    from probid_ray.data.dataset import Dataset
    from probid_ray.training.search import Search
    from probid_ray.training.space import Space

    flags.at_least(1, trials=trials, workers=workers)
    if not 0 < gpus_per_trial <= 1:
        raise InputError(
            f"--gpus-per-trial must be above 0 and at most 1, not {gpus_per_trial}. For more, use --workers."
        )
    search = Search.of(Space.read(space), Dataset(data), Dataset(eval_data) if eval_data else None, seed, trials, out)

    from probid_ray.jobs import tune as job
    from probid_ray.report import page, search_report, terminal

    search_report.show(job.tune(search, workers, gpus_per_trial))
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")
