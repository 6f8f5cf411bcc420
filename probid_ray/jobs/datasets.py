"""`probid simulate` and `probid ingest`."""

from probid_ray import outputs, storage
from probid_ray.data.dataset import Dataset
from probid_ray.data.logs import append as appending
from probid_ray.data.logs import ingest as ingestion
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.jobs.cluster import cluster
from probid_ray.jobs.workers import RayData, RayTasks
from probid_ray.simulation import simulate as simulation


def simulate(spec: SimulatedMarket, out: str, raw: simulation.RawFormat | None = None) -> Dataset:
    outputs.check(storage.absolute(out), simulation.request_of(spec, raw))
    with cluster():
        return simulation.simulate(spec, out, raw, RayTasks())


def ingest(logs: ingestion.Logs, out: str) -> Dataset:
    outputs.check(storage.absolute(out), logs.request)
    with cluster():
        return ingestion.ingest(logs, out, RayData())


def append(logs: ingestion.Logs, out: str) -> Dataset:
    with outputs.locked((old := Dataset(out)).location):
        if not appending.is_due(logs, old):
            return appending.append(logs, out)  # which only tidies up
        with cluster():
            return appending.append(logs, out, RayData())
