"""`probid evaluate`: units of campaigns, played by a pool of actors."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from probid_ray import outputs, storage
from probid_ray.evaluation.episodes import Player
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.evaluation.results import MANIFEST, Results
from probid_ray.jobs.actors import actors
from probid_ray.report.page import write_results


def evaluate(evaluation: Evaluation, out: str, workers: int | None = None) -> Results:
    out = storage.absolute(out)
    with outputs.claim(out, evaluation.request):
        return evaluate_into(evaluation, out, workers)


def evaluate_into(evaluation: Evaluation, out: str, workers: int | None = None) -> Results:
    """For a folder that the caller has claimed."""
    if not storage.exists(storage.join(out, MANIFEST)):
        write_results(out, evaluation.run(out, partial(on_actors, workers=workers)))
    return storage.read_manifest(out, MANIFEST, Results, "`probid evaluate`")


def on_actors(
    player: Player, units: Mapping[int, np.ndarray], workers: int | None = None
) -> Iterator[tuple[int, pa.Table]]:
    with actors(workers) as pool:
        yield from pool.as_done(player.play, units, "Evaluating")
