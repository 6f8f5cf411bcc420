"""`probid study`: each run is a Ray task, and the bidders then play together on a pool of actors."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from probid_ray.data.workers import Item, Result
from probid_ray.evaluation.episodes import Player
from probid_ray.jobs import cluster
from probid_ray.jobs.evaluate import on_actors
from probid_ray.jobs.trainers import train_here
from probid_ray.jobs.workers import RayTasks
from probid_ray.studies.shelf import Means
from probid_ray.studies.study import Report, Study


def study(study: Study, out: str, runs: str | None = None, gpus_per_run: float = 1.0) -> Report:
    with contextlib.ExitStack() as stack:
        on_ray = _OnRay(stack, gpus_per_run)
        return study.run(out, runs, Means(on_ray, train_here, on_ray.pool))


class _OnRay:
    """Opens the cluster when there first is work, so a study that finds everything done starts no Ray."""

    def __init__(self, stack: contextlib.ExitStack, gpus_per_run: float) -> None:
        self._stack, self._gpus_per_run = stack, gpus_per_run

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        self._stack.enter_context(cluster.cluster())
        return RayTasks(self._gpus_per_run if cluster.gpus() else 0).map(work, items, label)

    def pool(self, player: Player, units: Mapping[int, np.ndarray]) -> Iterable[tuple[int, pa.Table]]:
        self._stack.enter_context(cluster.cluster())
        return on_actors(player, units)
