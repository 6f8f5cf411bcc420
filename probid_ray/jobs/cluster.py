"""Joining the cluster at RAY_ADDRESS, or starting a private one."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from unittest import mock

import ray
from ray._private.node import Node

from probid_ray import outputs, storage
from probid_ray.errors import InputError, ProbidError
from probid_ray.jobs import CAN_START_PRIVATELY, PRIVATE_FOLDER, nodes

_private_folder: str | None = None
_is_ours = False  # whether this module connected the process to Ray


def is_verbose() -> bool:
    return bool(os.environ.get("PROBID_RAY_LOGS"))


def quieten(logger: str) -> None:
    """Whoever called `ray.init` themselves keeps their own logging."""
    if _is_ours and not is_verbose():
        logging.getLogger(logger).setLevel(logging.CRITICAL)


@contextlib.contextmanager
def cluster(cpus: int | None = None) -> Iterator[None]:
    """Ray for the length of a block. Inside another such block, or after `ray.init`, it is already there.

    Every node must see what has been opened or claimed since the last such block began.
    """
    written, read = set(outputs.folders), set(storage.opened_files)
    outputs.folders.clear()
    storage.opened_files.clear()
    with contextlib.nullcontext() if ray.is_initialized() else _connection(cpus):
        if ray.get_runtime_context().worker.mode == ray.SCRIPT_MODE:  # a worker's driver has checked already
            nodes.check_shared(written, read)
        try:
            yield
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ProbidError):
                raise error.cause from None
            raise


@contextlib.contextmanager
def _connection(cpus: int | None) -> Iterator[None]:
    global _private_folder, _is_ours
    options = {
        "log_to_driver": is_verbose(),
        "logging_level": logging.INFO if is_verbose() else logging.CRITICAL,
    }
    with tempfile.TemporaryDirectory(prefix="probid-") as folder:
        try:
            if address := os.environ.get("RAY_ADDRESS"):
                _join(address, options)
            else:
                _start_privately(cpus, options)
                _private_folder = folder
            _is_ours = True
            yield
        finally:
            _private_folder, _is_ours = None, False
            ray.shutdown()


def private_folder() -> str | None:
    """A folder that all workers share and nobody else can read, if the whole cluster is on this machine."""
    return _private_folder or os.environ.get(PRIVATE_FOLDER) or None


def cpus() -> int:
    return _capacity("CPU")


def gpus() -> int:
    return _capacity("GPU")


def cpu_share(workers: int) -> float:
    """The CPUs for each of this many workers, so that all of them fit."""
    return min(1, int(100 * max(cpus(), 1) / workers) / 100)


def _capacity(resource: str) -> int:
    """What is up, or what the autoscaler may add. Ray does not tell a job that, so the cluster's config does."""
    name = f"PROBID_MAX_{resource}S"
    if not (most := os.environ.get(name) or "0").isdecimal():
        raise InputError(f"{name} must be a whole number, not {most}.")
    return max(int(ray.cluster_resources().get(resource, 0)), int(most))


def require(workers: int, available: int, what: str) -> None:
    """Ray would wait for ever for workers that do not fit."""
    if workers > available:
        raise InputError(
            f"--workers {workers} needs {workers} {what}, but the cluster has {available}. "
            "Ask for fewer workers, or set RAY_ADDRESS to a larger cluster. "
            f"If this one autoscales, set PROBID_MAX_{what.upper()} to the most that it can have."
        )


def _join(address: str, options: dict) -> None:
    try:
        ray.init(**options)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at RAY_ADDRESS={address}: {error}") from None


def _start_privately(cpus: int | None, options: dict) -> None:
    if not CAN_START_PRIVATELY:
        raise InputError(
            "Import probid_ray.jobs before ray, so that its cluster stays on this machine, or call ray.init first."
        )
    # Even with the dashboard and usage statistics off, Ray's API server asks the cloud providers' metadata
    # addresses where it is running. No option stops that, and no job here needs the server. Nor does one need the
    # autoscaler, or the agent's dashboard modules, and they would take half of the time to start.
    unused = ["start_api_server", "start_monitor", *["start_log_monitor"] * (not is_verbose())]
    with (
        mock.patch.multiple(Node, **dict.fromkeys(unused, mock.DEFAULT)),
        mock.patch("ray._private.utils.get_dashboard_dependency_error", return_value=ImportError()),
    ):
        ray.init(address="local", num_cpus=cpus, include_dashboard=False, **options)
