"""`probid train`."""

from typing import Annotated

from tyro.conf import Positional, arg

from probid_ray.bidders.registry import METHODS
from probid_ray.cli import flags
from probid_ray.errors import InputError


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
    window: Annotated[
        int | None, arg(metavar="N", help="For deployment: use the latest N periods, test periods included.")
    ] = None,
    start_from: Annotated[
        str | None, arg(metavar="RUN", help="Start from this run's weights, with its settings in place of a preset.")
    ] = None,
    env_runners: Annotated[
        int | None, arg(metavar="N", help="For RLlib's methods: actors that play, while --workers learn.")
    ] = None,
    simulators: Annotated[
        int | None, arg(metavar="N", help="For RLlib's methods: actors that host the market.")
    ] = None,
    seed: flags.Seed = 0,
) -> None:
    """Train a bidder."""
    from probid_ray.bidders.nn.method import OnlineConfig
    from probid_ray.bidders.runs import Run
    from probid_ray.data.dataset import Dataset
    from probid_ray.training import warm_start
    from probid_ray.training.task import Task, configure, read_yaml
    from probid_ray.training.window import latest

    flags.at_least(1, steps=steps, workers=workers, simulators=simulators)
    flags.at_least(0, **{"env-runners": env_runners})
    dataset, judged_on = Dataset(data), Dataset(eval_data) if eval_data else None
    changes = (read_yaml(config) if config else {}) | ({"steps": steps} if steps else {})
    dataset, earlier = dataset if window is None else latest(dataset, window), None
    if start_from:
        earlier = Run.open(start_from)
        if preset != "default":
            raise InputError("--start-from takes that run's settings, so no --preset. Change them by --config.")
        changes = warm_start.inherited(earlier, method, changes)
    task = Task(method, configure(method, preset, changes), seed, dataset, judged_on, earlier)

    from probid_ray.report import terminal

    if isinstance(task.config, OnlineConfig):
        from probid_ray.jobs.rl import train as online

        run = online.train(task, out, learners=workers, env_runners=env_runners, simulators=simulators)
    elif env_runners is not None or simulators is not None:
        raise InputError(f"{method} does not play in the simulator, so it takes no --env-runners or --simulators.")
    else:
        from probid_ray.jobs import train as offline

        run = offline.train(task, out, workers)
    terminal.show(terminal.describe_run(run))
