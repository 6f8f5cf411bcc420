"""`probid train`: the common loop on Ray Train workers, each fed its shard by Ray Data."""

import contextlib
import logging
import pickle
import threading
import uuid
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

import pyarrow as pa
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device

from probid_ray import storage
from probid_ray.bidders.runs import Run
from probid_ray.data.episodes import Episodes
from probid_ray.errors import DivergedError, InputError
from probid_ray.jobs import cluster
from probid_ray.jobs.private_trainer import FileRendezvous, PrivateTrainer
from probid_ray.jobs.shards import shard_name, shards_of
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
                running[_in_background(task, out, scaling, shards, cluster.private_folder())] = (out, bar)
            _watch(running)
    return [Run.open(out) for out in tasks]


def scaling_for(workers: int | None, runs: int, episodes: int) -> ray.train.ScalingConfig:
    gpus = cluster.gpus()
    workers = workers or max(gpus // runs, 1)
    cluster.require(workers, gpus or cluster.cpus(), "GPUs" if gpus else "CPUs")
    if workers > episodes:
        raise InputError(f"--workers {workers} is more than the {episodes} training campaigns. Ask for fewer.")
    share = min(1, int(100 * max(cluster.cpus(), 1) / (runs * workers)) / 100)  # so that the runs start together
    return ray.train.ScalingConfig(num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": share})


def _work(config: dict[str, Any]) -> None:
    task, rank = pickle.loads(config["task"]), ray.train.get_context().get_world_rank()
    blocks = ray.train.get_dataset_shard(shard_name(rank)).iter_batches(batch_size=None, batch_format="pyarrow")
    table, length = pa.concat_tables(blocks), task.data.manifest.steps
    shard = Shard(table["position"].to_numpy()[::length], Episodes.from_table(table, length))
    if (device := get_device()).type == "cuda":
        torch.cuda.set_device(device)
    list(Trainer(task, config["out"], shard, device).train(config["until"]))


def fit(
    task: Task,
    out: str,
    scaling: ray.train.ScalingConfig,
    shards: dict[str, Any],
    folder: str | None,  # the private cluster's
    until: int | None = None,  # a step at which to pause
) -> None:
    if not cluster.is_verbose():
        logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    for attempt in range(1, ATTEMPTS + 1):
        name = uuid.uuid4().hex
        make = partial(PrivateTrainer, backend_config=FileRendezvous(f"{folder}/{name}")) if folder else TorchTrainer
        trainer = make(
            _work,
            train_loop_config={
                "task": pickle.dumps(task),
                "out": out,
                "until": until,
            },  # so the controller need not import torch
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
            fit(*arguments)
            future.set_result(None)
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
