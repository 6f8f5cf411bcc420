"""A pool of one-CPU actors, for work that is costly to load and is then done many times."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ray

from probid_ray.data.workers import Item, Result
from probid_ray.jobs import cluster
from probid_ray.jobs.workers import guarded, unguarded
from probid_ray.report.progress import progress


class PoolActor:
    """Has one CPU, and so one thread: its arithmetic is the same in a pool of any size."""

    _shared: Any = None

    def do(self, shared: list[Any], item: object) -> Any:
        """The work's reference comes with every call, so an actor that was restarted can fetch it again."""
        if shared != self._shared:
            self._work, self._shared = ray.get(shared[0]), shared
        return guarded(self._work, item)


class RayActors:
    """`Workers` whose actors start when there is work for them."""

    def __init__(self, most: int) -> None:
        self._most, self._actors = most, list[Any]()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        results = dict(self.as_done(work, dict(enumerate(items)), label))
        return [results[number] for number in range(len(items))]

    def as_done(
        self, work: Callable[[Item], Result], items: Mapping[int, Item], label: str
    ) -> Iterator[tuple[int, Result]]:
        """Each item's number and result.

        An actor that runs out of work is ended: one whose node was lost, or never came, may be waiting for its CPU.
        Ray's own pool would then wait for ever.
        """
        kind = ray.remote(num_cpus=1, max_restarts=3, max_task_retries=3)(PoolActor)
        self._actors += [kind.remote() for _ in range(min(self._most, len(items)) - len(self._actors))]
        shared, waiting, running = [ray.put(work)], list(items)[::-1], {}

        def give_work(actor: Any) -> None:
            if waiting:
                number = waiting.pop()
                running[actor.do.remote(shared, items[number])] = (actor, number)
            elif running:
                self._actors.remove(actor)
                ray.kill(actor)

        with progress(label, len(items)) as bar:
            for actor in list(self._actors):
                give_work(actor)
            while running:
                (done,), _ = ray.wait(list(running))
                (actor, number), result = running.pop(done), unguarded(ray.get(done))
                give_work(actor)
                yield number, result
                bar.advance()

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


@contextlib.contextmanager
def actors(workers: int | None = None) -> Iterator[RayActors]:
    """By default one for each CPU."""
    with cluster.cluster():
        if workers:
            cluster.require(workers, cluster.cpus(), "CPUs")
        with contextlib.closing(RayActors(workers or max(cluster.cpus(), 1))) as pool:
            yield pool
