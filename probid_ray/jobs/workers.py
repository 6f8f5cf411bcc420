"""`Workers` on Ray: plain tasks for computing, and Ray Data for streaming logs in bounded memory."""

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import ray

from probid_ray import storage
from probid_ray.data.workers import Item, Piece, Result
from probid_ray.errors import ProbidError
from probid_ray.jobs import cluster
from probid_ray.report.progress import progress

_ITEMS_A_TASK = 20


def guarded(work: Callable[..., Result], *arguments: Any) -> Result | ProbidError:
    """Our own errors come back as values. Ray would wrap them, and retry work that cannot succeed."""
    try:
        return work(*arguments)
    except ProbidError as error:
        return error


def unguarded(result: Result | ProbidError) -> Result:
    if isinstance(result, ProbidError):
        raise result
    return result


def ray_dataset(rows: list[dict[str, Any]], blocks: int) -> Any:
    """A quiet Ray Data set with settings of its own. `ray.data` takes a second to import, so few jobs do."""
    import ray.data

    cluster.quieten("ray.data")
    dataset = ray.data.from_items(rows, override_num_blocks=blocks)
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = cluster.is_verbose()
    dataset.context.target_max_block_size = 16 << 20  # a piece is handed on as soon as it is cut
    return dataset


class RayTasks:
    """Each item is a task, which writes under this process's locks. Ray repeats a task whose worker is lost."""

    def __init__(self, gpus_each: float = 0) -> None:
        self._task = ray.remote(num_cpus=1, num_gpus=gpus_each)(_under_locks)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        shared = ray.put(work)
        waiting = results = [self._task.remote(storage.tickets(), shared, item) for item in items]
        with progress(label, len(items)) as bar:
            try:
                while waiting:
                    done, waiting = ray.wait(waiting)
                    ray.get(done[0])
                    bar.advance()
            finally:
                for reference in waiting:
                    ray.cancel(reference, force=True)
        return ray.get(results)


def _under_locks(tickets: Mapping[str, str], work: Callable[[Item], Result], item: Item) -> Result:
    with storage.writing_under(tickets):
        return work(item)


class RayData:
    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
        if not items:
            return []
        # A CPU idles for 0.2 s between two of Ray Data's tasks, so each CPU gets a few long ones.
        cpus = max(cluster.cpus(), 1)
        blocks = min(len(items), cpus * math.ceil(len(items) / cpus / _ITEMS_A_TASK))
        numbered = _collect(_applied(_dataset(items, blocks), work), label, len(items))
        return [result for _, result in sorted(numbered, key=lambda pair: pair[0])]

    def map_expanded(
        self,
        expand: Callable[[Item], Iterable[Piece]],
        work: Callable[[Piece], Result],
        items: Sequence[Item],
        label: str,
    ) -> list[Result]:
        if not items:
            return []
        # Asking for other resources keeps Ray Data from fusing the two stages onto one core.
        pieces = _dataset(items, len(items)).flat_map(
            _expand, fn_args=(expand,), num_cpus=0.01, concurrency=max(cluster.cpus() // 2, 1)
        )
        # Unpacking waits while this much is unparsed. By default, it could fill the object store.
        limits = ray.data.ExecutionResources.for_limits(object_store_memory=cluster.cpus() * (192 << 20))
        pieces.context.execution_options.resource_limits = limits
        return [result for _, result in _collect(_applied(pieces, work, num_cpus=0.99), label, None)]


def _dataset(items: Sequence[Any], blocks: int) -> Any:
    """The rows carry our own objects between our own workers."""
    return ray_dataset([{"number": number, "item": pickle.dumps(item)} for number, item in enumerate(items)], blocks)


def _applied(dataset: Any, work: Callable, num_cpus: float = 1) -> Any:
    return dataset.map_batches(_apply, fn_args=(work,), batch_size=None, batch_format="pyarrow", num_cpus=num_cpus)


def _apply(block: pa.Table, work: Callable) -> pa.Table:
    """It stops at the first error, so that the user hears of it soon."""
    results = []
    for item in block["item"]:
        results.append(result := guarded(lambda pickled: work(unguarded(pickle.loads(pickled))), item.as_buffer()))
        if isinstance(result, ProbidError):
            break
    return pa.table({"number": block["number"][: len(results)], "item": list(map(pickle.dumps, results))})


def _expand(row: dict[str, Any], expand: Callable) -> Iterator[dict[str, Any]]:
    try:
        for piece in expand(pickle.loads(row["item"])):
            yield row | {"item": pickle.dumps(piece, protocol=5)}
    except ProbidError as error:
        yield row | {"item": pickle.dumps(error)}


def _collect(dataset: Any, label: str, total: int | None) -> list[tuple[int, Any]]:
    results = []
    with progress(label, total) as bar:
        for batch in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            for row in batch.to_pylist():
                results.append((row["number"], unguarded(pickle.loads(row["item"]))))
                bar.advance()
    return results
