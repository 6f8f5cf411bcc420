"""`probid train`."""

from typing import Annotated

from tyro.conf import Positional, arg

from probid_ray.bidders.registry import METHODS
from probid_ray.cli import flags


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
