"""`probid study`: each run is a Ray task, and the bidders then play together on a pool of actors."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import ray

from probid_ray import storage
from probid_ray.data.workers import Item, Result
from probid_ray.evaluation.episodes import Player
from probid_ray.jobs import cluster
from probid_ray.jobs.evaluate import on_actors
from probid_ray.jobs.trainers import train_here
from probid_ray.report.progress import progress
from probid_ray.studies.shelf import Means
from probid_ray.studies.study import Report, Study

ATTEMPTS = 3  # a lost worker costs one, and the run goes on from its last checkpoint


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
        gpus = self._gpus_per_run if cluster.gpus() else 0
        task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=ATTEMPTS - 1)(_under_locks)
        waiting = results = [task.remote(storage.tickets(), work, item) for item in items]
        try:
            with progress(label, len(items)) as bar:
                while waiting:
                    waiting = ray.wait(waiting)[1]
                    bar.advance()
        finally:
            for reference in waiting:
                ray.cancel(reference, force=True)
        return ray.get(results)

    def pool(self, player: Player, units: Mapping[int, np.ndarray]) -> Iterable[tuple[int, pa.Table]]:
        self._stack.enter_context(cluster.cluster())
        return on_actors(player, units, workers=None)


def _under_locks(tickets: Mapping[str, str], work: Callable[[Item], Result], item: Item) -> Result:
    with storage.writing_under(tickets):
        return work(item)
