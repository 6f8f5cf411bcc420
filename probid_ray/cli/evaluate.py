"""`probid evaluate`."""

from typing import Annotated, Literal

from tyro.conf import Positional, arg

from probid_ray.cli import flags


def evaluate(
    bidders: Annotated[
        Positional[tuple[str, ...]],
        arg(
            metavar="BIDDER [BIDDER ...]",
            help="A `probid train` folder, constant:X, constant, flat, pacing-rule, pid, "
            "online-lp, lp, oracle, logged, logging-policy, or module:Class for an AuctionNet strategy.",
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
    cap_scale: Annotated[float, arg(metavar="X", help="Play under X times the logged caps.")] = 1.0,
    workers: Annotated[int | None, arg(metavar="N", help="By default one for each CPU.")] = None,
) -> None:
    """Score bidders on held-out campaigns, with intervals and paired tests."""
    from probid_ray import storage
    from probid_ray.data.dataset import Dataset
    from probid_ray.evaluation.episodes import Protocol
    from probid_ray.evaluation.evaluate import Evaluation

    flags.at_least(1, workers=workers)
    protocol = flags.checked(
        Protocol,
        split=split,
        budgets=budgets,
        seeds=seeds,
        auction=auction,
        price_scale=price_scale,
        cap_scale=cap_scale,
    )
    evaluation = Evaluation.prepare(bidders, Dataset(data), protocol)

    from probid_ray.jobs import evaluate as job
    from probid_ray.report import page, terminal

    terminal.show_results(job.evaluate(evaluation, out, workers))
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")
