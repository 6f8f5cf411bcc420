"""`probid rlbp simulate` and `probid rlbp backtest`, on a pool of actors."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import ray

from probid_ray import storage
from probid_ray.data.workers import Item, Result
from probid_ray.jobs import cluster
from probid_ray.jobs.workers import guarded, share_out
from probid_ray.report.progress import progress
from probid_ray.rlbp import simulate as simulation
from probid_ray.rlbp.platform import PlatformSpec

if TYPE_CHECKING:
    from probid_ray.rlbp.backtest import Plan
    from probid_ray.rlbp.results import Backtest


class Worker:
    """Has one CPU, and so one thread: its arithmetic is the same in a pool of any size."""

    def do(self, work: Callable[[Item], Result], item: Item) -> Any:
        return guarded(work, item)


class RayActors:
    """`Workers` whose actors start when there is work for them."""

    def __init__(self, most: int) -> None:
        self._most, self._actors = most, list[Any]()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        actor = ray.remote(num_cpus=1, max_restarts=3, max_task_retries=3)(Worker)
        self._actors += [actor.remote() for _ in range(min(self._most, len(items)) - len(self._actors))]
        shared, results = ray.put(work), {}
        with progress(label, len(items)) as bar:
            numbered = dict(enumerate(items))
            for number, result in share_out(self._actors, lambda one, item: one.do.remote(shared, item), numbered):
                results[number] = result
                bar.advance()
        return [results[number] for number in range(len(items))]

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


@contextlib.contextmanager
def actors(workers: int | None) -> Iterator[RayActors]:
    with cluster.cluster():
        if workers:
            cluster.require(workers, cluster.cpus(), "CPUs")
        with contextlib.closing(RayActors(workers or max(cluster.cpus(), 1))) as pool:
            yield pool


def simulate(spec: PlatformSpec, out: str, workers: int | None = None) -> simulation.Simulated:
    storage.check_output(storage.absolute(out), simulation.request_of(spec))
    with actors(workers) as pool:
        return simulation.simulate(spec, out, pool)


def backtest(plan: "Plan", out: str, workers: int | None = None) -> "Backtest":
    from probid_ray.report import rlbp_report
    from probid_ray.rlbp.backtest import backtest  # simulating needs no torch
    from probid_ray.rlbp.results import MANIFEST, Backtest

    out = storage.absolute(out)
    with storage.claim(out, plan.request):
        if not storage.exists(storage.join(out, MANIFEST)):
            with actors(workers) as pool:
                results = backtest(plan, pool)
            rlbp_report.write(out, results)
    return storage.read_manifest(out, MANIFEST, Backtest, "`probid rlbp backtest`")
