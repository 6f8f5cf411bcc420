"""The training campaigns as Ray Data shards, one for each worker. Its tasks do not import torch."""

from typing import Any

import pyarrow as pa
import ray

from probid_ray.data.dataset import Dataset
from probid_ray.jobs import cluster
from probid_ray.jobs.workers import ray_dataset


def shard_name(rank: int) -> str:
    return f"shard-{rank}"


def shards_of(dataset: Dataset, workers: int) -> dict[str, Any]:
    """Equal shares of whole campaigns. Ray Train's own split would drop the remainder.

    A lone worker gets none: it reads the files itself, sooner than Ray Data's actors could start.
    """
    if workers == 1:
        return {}
    chosen = dataset.select("train")
    runs = [{"positions": run.tolist()} for run in dataset.by_part(chosen)]
    steps = ray_dataset(runs, max(len(runs) // 64, min(len(runs), cluster.cpus())))
    steps.context.target_max_block_size = None  # so that no block is cut inside a campaign
    steps = steps.map_batches(_read_steps, fn_args=(ray.put(dataset),), batch_size=None, batch_format="pyarrow")
    steps = steps.materialize()  # now, while the CPUs that training will hold are free
    cuts = [len(chosen) * k // workers * dataset.manifest.steps for k in range(1, workers)]
    return {shard_name(rank): shard for rank, shard in enumerate(steps.split_at_indices(cuts))}


def _read_steps(runs: pa.Table, reference: Any) -> pa.Table:
    dataset, chosen = ray.get(reference), runs["positions"].combine_chunks().flatten().to_numpy()
    table = dataset.episodes(chosen).to_table(frozenset())
    return table.append_column("position", pa.array(chosen.repeat(dataset.manifest.steps)))
