"""`probid study`."""

from typing import Annotated, Literal

from tyro.conf import Positional, UseAppendAction, arg

from probid_ray.cli import flags
from probid_ray.errors import InputError

Name = Literal["compare", "ablation", "cpa-sensitivity", "noise", "k-sweep", "pareto", "case"]


def study(
    name: Annotated[Positional[Name], arg(help="Which of the papers' tables or figures.")],
    *,
    data: Annotated[
        tuple[str, ...], arg(metavar="DIR [DIR ...]", help="A data set with impressions, for each market.")
    ],
    out: flags.Out,
    setting: Annotated[
        Literal["quick", "full"],
        arg(help="`quick`: the quick preset, 1 training seed, 3 evaluation seeds. `full`: the default one, 3 and 10."),
    ] = "quick",
    runs: Annotated[
        str | None,
        arg(metavar="DIR", help="Where runs and their episodes are kept and found again. By default OUT/runs."),
    ] = None,
    methods: Annotated[
        tuple[str, ...],
        arg(metavar="NAME [...]", help="In place of the study's own: methods to train, or any BIDDER of `evaluate`."),
    ] = (),
    also: Annotated[tuple[str, ...], arg(metavar="NAME [...]", help="The same, beside the study's own.")] = (),
    config: Annotated[
        UseAppendAction[tuple[tuple[str, ...], ...]],
        arg(metavar="METHOD=FILE [...]", help="Such as a search's best.yaml. METHOD@MARKET=FILE is for one market."),
    ] = (),
    training_seeds: Annotated[int | None, arg(metavar="N", help="Runs of each method.")] = None,
    seeds: Annotated[int | None, arg(metavar="N", help="Draws of the conversions.")] = None,
    preset: Annotated[Literal["quick", "default", "paper"] | None, arg(help="In place of the setting's.")] = None,
    steps: flags.Steps = None,
    points: Annotated[
        tuple[float, ...], arg(metavar="X [...]", help="The budgets, caps, shares of noise or values of K.")
    ] = (),
    train_data: Annotated[
        tuple[str, ...], arg(metavar="DIR [...]", help="Logged steps to learn from instead, one for each --data.")
    ] = (),
    split: Annotated[Literal["test", "validation"], arg(help="Which campaigns to play.")] = "test",
    period: Annotated[str | None, arg(metavar="P", help="Of the campaign that `case` shows.")] = None,
    advertiser: Annotated[str | None, arg(metavar="A", help="By default, the one of median size.")] = None,
    gpus_per_run: Annotated[float, arg(metavar="X", help="The part of a GPU for a run, where there are GPUs.")] = 1.0,
) -> None:
    """Reproduce a table or figure of the papers, and judge its claims."""
    from probid_ray import storage
    from probid_ray.data.dataset import Dataset
    from probid_ray.studies.plan import Options
    from probid_ray.training.task import read_yaml

    if not 0 < gpus_per_run <= 1:
        raise InputError(f"--gpus-per-run must be above 0 and at most 1, not {gpus_per_run}.")
    configs = {}
    for pair in flags.flattened(config):
        method, _, file = pair.partition("=")
        if not file or method in configs:
            raise InputError(f"--config {pair}: give each method one file, as in dt=out/search/best.yaml.")
        configs[method] = read_yaml(file)
    options = flags.checked(
        Options,
        setting=setting,
        preset=preset,
        training_seeds=training_seeds,
        seeds=seeds,
        methods=methods,
        also=also,
        points=points,
        configs=configs,
        steps=steps,
        split=split,
        period=period,
        advertiser=advertiser,
    )

    from probid_ray.studies import findings
    from probid_ray.studies.study import Study

    prepared = Study.prepare(name, list(map(Dataset, data)), options, list(map(Dataset, train_data)))

    from probid_ray.jobs import study as job
    from probid_ray.report import page, terminal

    findings.show(*job.study(prepared, out, runs, gpus_per_run))
    terminal.show(f"Report: {storage.join(out, page.PAGE)}")
