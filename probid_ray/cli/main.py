"""The `probid` command."""

import atexit
import gc
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tyro
from tyro.extras import SubcommandApp

from probid_ray.cli import datasets, evaluate, explain, export, rlbp, run, study, train, tune
from probid_ray.errors import ProbidError

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "simulate": datasets.simulate,
    "ingest": datasets.ingest,
    "train": train.train,
    "evaluate": evaluate.evaluate,
    "tune": tune.tune,
    "study": study.study,
    "explain": explain.explain,
    "export": export.export,
}


def _app(commands: Mapping[str, Callable[..., Any]]) -> SubcommandApp:
    app = SubcommandApp()
    for name, command in commands.items():
        app.command(name=name)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 if the input is wrong, 3 if training diverges, 4 if storage fails, and 130 if it is interrupted."""
    gc.set_threshold(50_000)  # torch and Ray make a million lasting objects, and searching them costs a second
    atexit.register(gc.freeze)
    description = "Train and judge auto-bidders under a budget and a cost cap, on Ray."
    app = _app(COMMANDS)
    app.command(_app(rlbp.COMMANDS), name="rlbp", help="Tune each campaign's PID gains with a daily bandit.")
    try:
        app.cli(prog="probid", description=description, args=arguments, config=(tyro.conf.FlagCreatePairsOff,))
    except ProbidError as error:
        print(f"probid: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        print("probid: interrupted. Repeat the command to resume it.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
