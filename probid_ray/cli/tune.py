"""`probid tune`."""

from typing import Annotated

from tyro.conf import Positional, arg

from probid_ray.cli import flags
from probid_ray.errors import InputError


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
    from probid_ray.training.search import BidderSearch
    from probid_ray.training.space import Space

    flags.at_least(1, trials=trials, workers=workers)
    if not 0 < gpus_per_trial <= 1:
        raise InputError(
            f"--gpus-per-trial must be above 0 and at most 1, not {gpus_per_trial}. For more, use --workers."
        )
    search = BidderSearch.of(
        Space.read(space), Dataset(data), Dataset(eval_data) if eval_data else None, seed, trials, out
    )

    from probid_ray.jobs import tune as job
    from probid_ray.report import page, search_report, terminal

    search_report.show(job.tune(search, workers, gpus_per_trial))
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")
