"""`probid train`: the common loop on Ray Train workers, each fed its shard by Ray Data."""

import contextlib
import logging
import pickle
import threading
import uuid
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from probid_ray import storage
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import Episodes
from probid_ray.errors import DivergedError, InputError
from probid_ray.jobs import cluster
from probid_ray.jobs.workers import ray_data
from probid_ray.report.progress import Bar, progress
from probid_ray.training.batches import Shard
from probid_ray.training.loop import Trainer, is_finished
from probid_ray.training.monitor import PROGRESS
from probid_ray.training.task import Task

ATTEMPTS = 3  # a lost worker costs one, and the run goes on from its last checkpoint


def train(task: Task, out: str, workers: int | None = None) -> Run:
    """By default it takes every GPU, or else one worker."""
    return train_side_by_side({storage.absolute(out): task}, workers)[0]


def train_side_by_side(tasks: Mapping[str, Task], workers: int | None = None) -> list[Run]:
    """`tasks` maps each output folder to its task. They all train on one data set."""
    for out, task in tasks.items():
        storage.check_output(out, task.request)
    waiting = {out: task for out, task in tasks.items() if not is_finished(out)}
    if waiting:
        data = next(iter(waiting.values())).data
        with cluster.cluster(), contextlib.ExitStack() as stack:
            scaling = scaling_for(workers, len(waiting), len(data.select("train")))
            shards = shards_of(data, scaling.num_workers)
            running = {}
            for out, task in waiting.items():
                stack.enter_context(storage.claim(out, task.request))
                bar = stack.enter_context(progress(f"Training {task.method}", task.config.steps))
                running[_in_background(task, out, scaling, shards)] = (out, bar)
            _watch(running)
    return [Run.open(out) for out in tasks]


def scaling_for(workers: int | None, runs: int, episodes: int) -> ray.train.ScalingConfig:
    gpus = cluster.gpus()
    workers = workers or max(gpus // runs, 1)
    cluster.require(workers, gpus or cluster.cpus(), "GPUs" if gpus else "CPUs")
    if workers > episodes:
        raise InputError(f"--workers {workers} is more than the {episodes} training campaigns. Ask for fewer.")
    return ray.train.ScalingConfig(num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": 1})


def shards_of(dataset: Dataset, workers: int) -> dict[str, Any]:
    """Equal shares of whole campaigns. Ray Train's own split would drop the remainder."""
    chosen = dataset.select("train")
    runs = [{"positions": run.tolist()} for run in dataset.by_part(chosen)]
    steps = ray_data().from_items(runs, override_num_blocks=min(len(runs), 2 * cluster.cpus()))
    steps = steps.map_batches(_read_steps, fn_args=(ray.put(dataset),), batch_size=None, batch_format="pyarrow")
    steps.context.target_max_block_size = None  # so that no block is cut inside a campaign
    cuts = [len(chosen) * k // workers * dataset.manifest.steps for k in range(1, workers)]
    shards = steps.materialize().split_at_indices(cuts) if cuts else [steps.materialize()]
    return {f"shard-{rank}": shard for rank, shard in enumerate(shards)}


def _read_steps(runs: pa.Table, reference: Any) -> pa.Table:
    dataset, chosen = ray.get(reference), runs["positions"].combine_chunks().flatten().to_numpy()
    table = dataset.episodes(chosen).to_table(frozenset())
    return table.append_column("position", pa.array(chosen.repeat(dataset.manifest.steps)))


def _work(config: dict[str, Any]) -> None:
    task, rank = pickle.loads(config["task"]), ray.train.get_context().get_world_rank()
    blocks = ray.train.get_dataset_shard(f"shard-{rank}").iter_batches(batch_size=None, batch_format="pyarrow")
    table, length = pa.concat_tables(blocks), task.data.manifest.steps
    shard = Shard(table["position"].to_numpy()[::length], Episodes.from_table(table, length))
    list(Trainer(task, config["out"], shard, get_device()).train())


@dataclass
class _PrivateTorch(TorchConfig):
    """torch's own rendezvous listens on every interface. On one machine, a private file does its work."""

    file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: _PrivateTorch) -> None:
        if len(worker_group) > 1:
            worker_group.execute(_join_group, backend_config.file)


def _join_group(file: str) -> None:
    context, backend = ray.train.get_context(), "nccl" if get_device().type == "cuda" else "gloo"
    torch.distributed.init_process_group(
        backend, f"file://{file}", rank=context.get_world_rank(), world_size=context.get_world_size()
    )


def fit(task: Task, out: str, scaling: ray.train.ScalingConfig, shards: dict[str, Any]) -> None:
    if not cluster.is_verbose():
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    for attempt in range(1, ATTEMPTS + 1):
        name, folder = uuid.uuid4().hex, cluster.private_folder()
        trainer = TorchTrainer(
            _work,
            train_loop_config={"task": pickle.dumps(task), "out": out},
            torch_config=_PrivateTorch(file=f"{folder}/{name}") if folder else TorchConfig(),
            scaling_config=scaling,
            datasets=shards,
            dataset_config=ray.train.DataConfig(datasets_to_split=[]),
            run_config=ray.train.RunConfig(name=name, storage_path=storage.join(out, "_ray")),
        )
        try:
            trainer.fit()
            return
        except ray.train.WorkerGroupError as error:
            for failure in error.worker_failures.values():
                if isinstance(failure, InputError | DivergedError):
                    raise failure from None
            if attempt == ATTEMPTS:
                raise
        finally:
            storage.remove(storage.join(out, "_ray"))


def _in_background(*arguments: Any) -> Future[None]:
    """On a daemon thread, so that Ctrl-C does not wait for the run."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            future.set_result(fit(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _watch(running: Mapping[Future[None], tuple[str, Bar]]) -> None:
    pending = set(running)
    while pending:
        done, pending = wait(pending, timeout=0.5)
        for future in done:
            future.result()
            running[future][1].finish()
        for out, bar in (running[future] for future in pending):
            with contextlib.suppress(FileNotFoundError):
                told = storage.read_json(storage.join(out, PROGRESS))
                shown = (name for name in told if name == "train/loss" or name.startswith("validation/"))
                bar.update(told["step"], ", ".join(f"{name.replace('/', ' ')} {told[name]:.4g}" for name in shown))
