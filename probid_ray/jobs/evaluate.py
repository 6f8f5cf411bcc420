"""`probid evaluate`: units of campaigns, played by a pool of actors."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from probid_ray import storage
from probid_ray.evaluation.episodes import Player
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.evaluation.results import MANIFEST, Results
from probid_ray.jobs import cluster
from probid_ray.jobs.workers import guarded, share_out
from probid_ray.report.page import write_results
from probid_ray.report.progress import progress


class PlayerActor:
    """Has one CPU, and so one thread: its arithmetic is the same in a pool of any size."""

    _player: Player | None = None

    def play(self, shared: list[Any], unit: np.ndarray) -> Any:
        """The player's reference comes with every call, so an actor that was restarted can fetch it again."""
        player = self._player = self._player or ray.get(shared[0])
        return guarded(player.play, unit)


def evaluate(evaluation: Evaluation, out: str, workers: int | None = None) -> Results:
    out = storage.absolute(out)
    with storage.claim(out, evaluation.request):
        return evaluate_into(evaluation, out, workers)


def evaluate_into(evaluation: Evaluation, out: str, workers: int | None = None) -> Results:
    """For a folder that the caller has claimed."""
    if not storage.exists(storage.join(out, MANIFEST)):
        write_results(out, evaluation.run(out, partial(on_actors, workers=workers)))
    return storage.read_manifest(out, MANIFEST, Results, "`probid evaluate`")


def on_actors(player: Player, units: Mapping[int, np.ndarray], workers: int | None) -> Iterator[tuple[int, pa.Table]]:
    with cluster.cluster():
        workers = workers or max(cluster.cpus(), 1)
        cluster.require(workers, cluster.cpus(), "CPUs")
        actor, shared = ray.remote(num_cpus=1, max_restarts=3, max_task_retries=3)(PlayerActor), ray.put(player)
        actors = [actor.remote() for _ in range(min(workers, len(units)))]
        try:
            with progress("Evaluating", len(units)) as bar:
                for numbered in share_out(actors, lambda one, unit: one.play.remote([shared], unit), units):
                    yield numbered
                    bar.advance()
        finally:
            for one in actors:
                ray.kill(one)
