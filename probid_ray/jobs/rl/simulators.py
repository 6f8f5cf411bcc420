"""The simulator on a pool of Ray actors."""

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ray

from probid_ray.jobs import cluster
from probid_ray.simulation.simulator import Deal, Simulator, Venue

_RETRIES = 5  # of one call, each on a new actor


class _Host:
    """It starts empty, so Ray needs nothing from the object store to start it again."""

    _simulator: Simulator | None = None

    def resume(self, venue: list[Any], table: str, deal: Deal, multipliers: list[np.ndarray]) -> np.ndarray:
        """A day depends only on its deal and its bids, so playing them again restores it."""
        self._simulator = simulator = self._simulator or Simulator(ray.get(venue[0]))
        observation = simulator.open(table, deal)
        for multiplier in multipliers:
            observation = simulator.step(table, multiplier)
        return observation

    def advance(self, table: str, t: int, multiplier: np.ndarray) -> np.ndarray | None:
        """None if this actor has replaced the one that held the table."""
        return self._simulator.step(table, multiplier) if self._simulator and self._simulator.at(table) == t else None

    def close(self, table: str) -> None:
        if self._simulator:
            self._simulator.close(table)


@dataclass
class _Share:
    """One actor's rows of a table, and all that they have bid."""

    actor: Any
    rows: np.ndarray
    deal: Deal
    multipliers: list[np.ndarray] = field(default_factory=list)


class SimulatorPool:
    """`Tables` whose rows are shared out over the actors. It can be sent to other processes of the cluster.

    Ray replaces an actor that dies, and its rows carry on from the step that they had reached.
    """

    def __init__(self, actors: list[Any], venue: list[Any], steps: int, slack: float) -> None:
        self._venue = venue  # its reference, in a list so that Ray does not fetch it for every call
        self.actors, self.steps, self.slack = actors, steps, slack
        self._tables: dict[str, list[_Share]] = {}

    def __reduce__(self) -> tuple:
        return SimulatorPool, (self.actors, self._venue, self.steps, self.slack)

    def open(self, table: str, deal: Deal) -> np.ndarray:
        count, first = len(deal.days), zlib.crc32(table.encode())  # small tables land on different actors
        self._tables[table] = shares = [
            _Share(self.actors[(first + k) % len(self.actors)], rows, deal._replace(days=deal.days[rows]))
            for k, rows in enumerate(np.array_split(np.arange(count), min(len(self.actors), count)))
        ]
        return np.concatenate(ray.get([self._resume(table, share) for share in shares]))

    def step(self, table: str, multiplier: np.ndarray) -> np.ndarray:
        shares = self._tables[table]
        t = len(shares[0].multipliers)
        for share in shares:
            share.multipliers.append(multiplier[share.rows])
        answers = ray.get([share.actor.advance.remote(table, t, share.multipliers[-1]) for share in shares])
        for k, share in enumerate(shares):
            if answers[k] is None:
                answers[k] = ray.get(self._resume(table, share))
        if t + 1 == self.steps:
            del self._tables[table]
        return np.concatenate(answers)

    def close(self, table: str) -> None:
        for share in self._tables.pop(table, []):
            if ray.is_initialized():  # calling an actor would start a cluster
                share.actor.close.options(max_task_retries=0).remote(table)

    def _resume(self, table: str, share: _Share) -> Any:
        return share.actor.resume.remote(self._venue, table, share.deal, share.multipliers)


@contextlib.contextmanager
def simulator_pool(venue: Venue, actors: int = 1, cpus_each: float = 0.0) -> Iterator[SimulatorPool]:
    """The actors live as long as the block. It starts a private cluster if there is none."""
    with cluster.cluster():
        options = {"max_restarts": -1, "max_task_retries": _RETRIES, "scheduling_strategy": "SPREAD"}
        host, data = ray.remote(num_cpus=cpus_each, **options)(_Host), venue.dataset
        hosts = [host.remote() for _ in range(actors)]
        pool = SimulatorPool(hosts, [ray.put(venue)], data.manifest.steps, data.constraint.slack)
        try:
            yield pool
        finally:
            for actor in pool.actors:
                ray.kill(actor)
