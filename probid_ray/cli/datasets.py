"""`probid simulate` and `probid ingest`."""

from typing import Annotated, Literal

from tyro.conf import Positional, arg

from probid_ray.cli import flags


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
    from probid_ray.report import summary, terminal

    terminal.show(summary.describe_data(datasets.simulate(spec, out, raw)))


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
    constraint: flags.Constraint = None,
    append: Annotated[bool, arg(help="Add these logs' periods to the data set in --out.")] = False,
) -> None:
    """Read impression logs, trajectory logs or step tables into a data set."""
    from probid_ray.data.logs.ingest import open_logs

    logs = open_logs(paths, test_periods, flags.flattened(column), decimal_comma, constraint)

    from probid_ray.jobs import datasets
    from probid_ray.report import summary, terminal

    terminal.show(summary.describe_data((datasets.append if append else datasets.ingest)(logs, out)))
