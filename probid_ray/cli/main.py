"""The `probid` command."""

import signal
import sys
from collections.abc import Callable, Sequence

import tyro

from probid_ray.cli import datasets, evaluate, run, train, tune
from probid_ray.errors import DivergedError, InputError

COMMANDS: dict[str, Callable[..., None]] = {
    "run": run.run,
    "simulate": datasets.simulate,
    "ingest": datasets.ingest,
    "train": train.train,
    "evaluate": evaluate.evaluate,
    "tune": tune.tune,
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 if the input is wrong, with 3 if training diverges, and with 130 if it is interrupted."""
    description = "Train and judge auto-bidders under a budget and a cost cap, on Ray."
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="probid",
            description=description,
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (InputError, DivergedError) as error:
        print(f"probid: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 3)
    except KeyboardInterrupt:
        print("probid: interrupted. Repeat the command to resume it.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
