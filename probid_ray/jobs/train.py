"""`probid train`: the common loop on Ray Train workers, among which Ray Data shards the logs."""

import contextlib
import pickle
import threading
import uuid
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device
from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

from probid_ray import outputs, storage
from probid_ray.bidders.runs import Run
from probid_ray.data.episodes import Episodes
from probid_ray.errors import InputError, ProbidError
from probid_ray.jobs import cluster, nodes
from probid_ray.jobs.private_trainer import FileRendezvous, PrivateTrainer
from probid_ray.jobs.shards import shard_name, shards_of
from probid_ray.report.progress import Bar, progress, say
from probid_ray.training.batches import Shard
from probid_ray.training.checkpoint import history_of
from probid_ray.training.loop import Trainer, is_finished
from probid_ray.training.monitor import PROGRESS
from probid_ray.training.task import Task

ATTEMPTS = 3  # at passing one checkpoint. A lost worker costs one


def train(task: Task, out: str, workers: int | None = None) -> Run:
    """By default it takes every GPU, or else one worker."""
    return train_side_by_side({storage.absolute(out): task}, workers)[0]


def train_side_by_side(tasks: Mapping[str, Task], workers: int | None = None) -> list[Run]:
    """`tasks` maps each output folder to its task. They all train on one data set."""
    for out, task in tasks.items():
        outputs.check(out, task.request)
    waiting = {out: task for out, task in tasks.items() if not is_finished(out)}
    if waiting:
        data = next(iter(waiting.values())).data
        with contextlib.ExitStack() as stack:
            for out, task in waiting.items():
                stack.enter_context(outputs.claim(out, task.request))
            stack.enter_context(cluster.cluster())
            scaling = scaling_for(workers, len(waiting), len(data.select("train")))
            shards, running = shards_of(data, scaling.num_workers), {}
            for out, task in waiting.items():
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
    share = cluster.cpu_share(runs * workers)  # so that the runs start together
    return ray.train.ScalingConfig(num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": share})


def _on_what_is_left(scaling: ray.train.ScalingConfig) -> ray.train.ScalingConfig:
    """After a node is lost for good, workers share the CPUs that are left, or there are as many as GPUs."""
    nodes.settle()
    workers = min(scaling.num_workers, (scaling.use_gpu and cluster.gpus()) or scaling.num_workers)
    share = min(scaling.resources_per_worker["CPU"], cluster.cpu_share(workers))
    return replace(scaling, num_workers=workers, resources_per_worker={"CPU": share})


def _my_shard(length: int) -> Shard | None:
    if (context := ray.train.get_context()).get_world_size() == 1:
        return None
    dataset = ray.train.get_dataset_shard(shard_name(context.get_world_rank()))
    table = pa.concat_tables(dataset.iter_batches(batch_size=None, batch_format="pyarrow"))
    return Shard(table["position"].to_numpy()[::length], Episodes.from_table(table, length))


def _work(config: dict[str, Any]) -> None:
    task = pickle.loads(config["task"])
    shard = _my_shard(task.data.manifest.steps)
    if (device := get_device()).type == "cuda":
        torch.cuda.set_device(device)
    with storage.writing_under(config["tickets"]):
        if not is_finished(config["out"]):  # a worker may have been lost just as the run ended
            list(Trainer(task, config["out"], shard, device).train(config["until"]))


def fit(
    task: Task,
    out: str,
    scaling: ray.train.ScalingConfig,
    shards: dict[str, Any],
    folder: str | None,  # `cluster.private_folder()`
    until: int | None = None,  # a step at which to pause
) -> None:
    """Goes on from the last checkpoint whenever a worker or a node is lost."""
    cluster.quieten("ray.train")
    # The task is pickled so that the controller need not import torch.
    config = {"task": pickle.dumps(task), "out": out, "until": until, "tickets": storage.tickets()}
    failures: Counter[int] = Counter()
    while True:
        try:
            return _attempt(config, scaling, shards, folder)
        except ray.train.TrainingFailedError as error:
            causes = _causes(error)
            if ours := [cause for cause in causes if isinstance(cause, ProbidError)]:
                raise ours[0] from None
            if isinstance(causes[0], WorkerGroupStartupTimeoutError):
                say(f"Waiting for room for {scaling.num_workers} training workers.")
            else:
                failures[checkpoints := len(history_of(out))] += 1
                if failures[checkpoints] == ATTEMPTS:
                    raise
                say(f"A training worker failed, so the run goes on from checkpoint {checkpoints}.")
        scaling = _on_what_is_left(scaling)
        shards = shards_of(task.data, scaling.num_workers)  # a lost node takes its blocks along


def _attempt(
    config: dict[str, Any], scaling: ray.train.ScalingConfig, shards: dict[str, Any], folder: str | None
) -> None:
    name, scratch = uuid.uuid4().hex, storage.join(config["out"], "_ray")
    make = partial(PrivateTrainer, backend_config=FileRendezvous(f"{folder}/{name}")) if folder else TorchTrainer
    no_retries = ray.train.FailureConfig(controller_failure_limit=0, max_preemption_failures=0)
    try:
        make(
            _work,
            train_loop_config=config,
            scaling_config=scaling,
            datasets=shards,
            dataset_config=ray.train.DataConfig(datasets_to_split=[]),
            run_config=ray.train.RunConfig(name=name, storage_path=scratch, failure_config=no_retries),
        ).fit()
    finally:
        storage.remove(scratch)


def _causes(error: ray.train.TrainingFailedError) -> list[BaseException]:
    if isinstance(error, ray.train.ControllerError):
        return [error.controller_failure]
    return list(getattr(error, "worker_failures", {}).values()) or [error]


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
            with contextlib.suppress(OSError):  # not there yet, or being replaced
                told = storage.read_json(storage.join(out, PROGRESS))
                shown = (name for name in told if name == "train/loss" or name.startswith("validation/"))
                bar.update(told["step"], ", ".join(f"{name.replace('/', ' ')} {told[name]:.4g}" for name in shown))
