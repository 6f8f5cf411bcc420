"""Joining the cluster at RAY_ADDRESS, or starting a private one."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from unittest import mock

import ray
from ray._private.node import Node

from probid_ray.errors import InputError
from probid_ray.jobs import CAN_START_PRIVATELY

_private_folder: str | None = None


def is_verbose() -> bool:
    return bool(os.environ.get("PROBID_RAY_LOGS"))


@contextlib.contextmanager
def cluster(cpus: int | None = None) -> Iterator[None]:
    """Ray for the length of a block. Inside another such block, or after `ray.init`, it is already there."""
    global _private_folder
    if ray.is_initialized():
        yield
        return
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
            yield
        finally:
            _private_folder = None
            ray.shutdown()


def private_folder() -> str | None:
    """A folder that all workers share and nobody else can read, if the cluster is our own."""
    return _private_folder


def cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def gpus() -> int:
    return int(ray.cluster_resources().get("GPU", 0))


def require(workers: int, available: int, what: str) -> None:
    """Ray would wait for ever for workers that do not fit."""
    if workers > available:
        raise InputError(
            f"--workers {workers} needs {workers} {what}, but the cluster has {available}. "
            "Ask for fewer workers, or set RAY_ADDRESS to a larger cluster."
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
    # addresses where it is running. No option stops that, and no job here needs the server.
    with mock.patch.object(Node, "start_api_server"):
        ray.init(address="local", num_cpus=cpus, include_dashboard=False, **options)
