"""`probid tune`."""

from typing import Annotated

from tyro.conf import Positional, arg

from probid_ray.cli import flags, rlbp
from probid_ray.errors import InputError


def tune(
    space: Annotated[
        Positional[str], arg(metavar="SPACE.yaml", help="A search space, such as tune_spaces/pro-bid.yaml.")
    ],
    *,
    data: Annotated[
        str, arg(metavar="DIR", help="A data set from `probid simulate` or `probid ingest`; for rlbp, daily logs.")
    ],
    out: flags.Out,
    eval_data: flags.EvalData = None,
    trials: Annotated[int, arg(metavar="N", help="Configs to try.")] = 24,
    workers: Annotated[int, arg(metavar="N", help="Ray Train workers for each trial.")] = 1,
    gpus_per_trial: Annotated[
        float, arg(metavar="X", help="The part of a GPU for a one-worker trial, where there are GPUs.")
    ] = 1.0,
    features: rlbp.Features = (),
    column: flags.Columns = (),
    decimal_comma: flags.DecimalComma = False,
    seed: flags.Seed = 0,
) -> None:
    """Search a method's settings for the best validation Score, or the bandit's for the best reward."""
    from probid_ray import storage
    from probid_ray.data.dataset import Dataset
    from probid_ray.rlbp.logs import read_log
    from probid_ray.rlbp.search import BanditSearch, BanditSpace
    from probid_ray.training.search import BidderSearch, Search
    from probid_ray.training.space import Space
    from probid_ray.training.task import read_yaml

    flags.at_least(1, trials=trials, workers=workers)
    flags.at_least(0, seed=seed)
    if not 0 < gpus_per_trial <= 1:
        raise InputError(
            f"--gpus-per-trial must be above 0 and at most 1, not {gpus_per_trial}. For more, use --workers."
        )
    search: Search
    if read_yaml(space).get("method") == "rlbp":
        if eval_data or workers > 1:
            raise InputError(
                "rlbp's trials have one CPU each and one set of logs. Leave out --eval-data and --workers."
            )
        bounds, log = BanditSpace.read(space), read_log([data], features, rlbp.reading(column, decimal_comma))
        search = BanditSearch.of(bounds, log, seed, trials, out)
    elif features or column or decimal_comma:
        raise InputError("--features, --column and --decimal-comma are for rlbp's logs. Leave them out.")
    else:
        search = BidderSearch.of(
            Space.read(space), Dataset(data), Dataset(eval_data) if eval_data else None, seed, trials, out
        )

    from probid_ray.jobs import tune as job
    from probid_ray.report import page, search_report, terminal

    search_report.show(job.tune(search, workers, gpus_per_trial))
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")
