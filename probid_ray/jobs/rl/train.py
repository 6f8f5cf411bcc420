"""`probid train` for the methods that learn by play: RLlib's env runners and learners, and simulator actors."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import ray
import torch
from ray.rllib.core.learner import learner_group
from ray.train.backend import Backend, BackendConfig

from probid_ray import outputs, storage
from probid_ray.bidders.bert_bidrl.config import AgentConfig
from probid_ray.bidders.runs import Run
from probid_ray.errors import InputError
from probid_ray.jobs import cluster
from probid_ray.jobs.rl.algorithm import Lesson, config_for
from probid_ray.jobs.rl.learner import TERMS
from probid_ray.jobs.rl.simulators import simulator_pool
from probid_ray.jobs.rl.trainer import Crew, OnlineTrainer
from probid_ray.report import curves_report
from probid_ray.report.progress import Bar, progress
from probid_ray.training.loop import is_finished
from probid_ray.training.task import Task

ATTEMPTS = 3  # a lost learner costs one, and the run goes on from its last checkpoint


@dataclass(frozen=True)
class Staffing:
    """None is the default: a learner for each GPU, or else one; the driver as the env runner; one simulator each."""

    learners: int | None = None
    env_runners: int | None = None
    simulators: int | None = None

    @contextlib.contextmanager
    def __call__(self, trainer: OnlineTrainer) -> Iterator[Crew]:
        with cluster.cluster():
            gpus, runners = cluster.gpus(), self.env_runners or 0
            learners = self.learners or _most_learners(trainer.model.config, gpus)
            cluster.require(learners, gpus or cluster.cpus(), "GPUs" if gpus else "CPUs")
            remote = learners if gpus or learners > 1 else 0
            simulators = self.simulators or max(runners, 1)
            # The three take turns, so they may share cores. Ray would wait for ever for whole ones.
            share = min(1, int(100 * max(cluster.cpus(), 1) / (remote + runners + simulators)) / 100)
            spare = min(1.0, 1 / -(-runners // (gpus - learners))) if runners and gpus > learners else 0
            with simulator_pool(trainer.venue, simulators, share) as pool:
                config = config_for(trainer.task.method, trainer.model, lambda: pool)
                config.learners(num_learners=remote, num_cpus_per_learner=share, num_gpus_per_learner=int(gpus > 0))
                config.env_runners(
                    num_env_runners=runners,
                    num_cpus_per_env_runner=share,
                    num_gpus_per_env_runner=int(100 * spare) / 100,
                )
                with _private_rendezvous():
                    algorithm = config.build_algo()

                def iterate(lesson: Lesson) -> dict[str, float]:
                    algorithm.lesson = lesson
                    return algorithm.train()[TERMS]

                try:
                    yield Crew(algorithm.learner_group, iterate, pool, algorithm)
                finally:
                    algorithm.stop()


def train(
    task: Task, out: str, learners: int | None = None, env_runners: int | None = None, simulators: int | None = None
) -> Run:
    """The supervised steps run in the driver, so bad input is found before a cluster starts."""
    out, config = storage.absolute(out), task.config
    assert isinstance(config, AgentConfig)
    if learners and (days := config.rollouts // config.minibatches) % learners:
        raise InputError(
            f"--workers {learners} cannot share a minibatch of {days} days evenly. "
            "Ask for a number that divides it, or change `rollouts` in the config."
        )
    with outputs.claim(out, task.request):
        if not is_finished(out):
            with progress(f"Training {task.method}", config.steps) as bar:
                _fit(task, out, Staffing(learners, env_runners, simulators), bar)
        curves_report.write(run := Run.open(out), config.supervised_steps)
    return run


def _fit(task: Task, out: str, staffing: Staffing, bar: Bar) -> None:
    judged = task.eval_data or task.data
    is_scored = bool(judged.manifest.replay and len(judged.select("validation")))
    for attempt in range(1, ATTEMPTS + 1):
        trainer, note = OnlineTrainer(task, out, "cuda" if torch.cuda.is_available() else "cpu", staffing), ""
        trainer.after_step = lambda step, _: bar.update(step, note)  # noqa: B023  it reads the latest note
        try:
            for validated in trainer.train():
                note = f"validation score {validated.merit:.4g}" * is_scored
            return
        except ray.exceptions.RayError:
            if attempt == ATTEMPTS:
                raise


def _most_learners(config: AgentConfig, gpus: int) -> int:
    return max(n for n in range(1, max(gpus, 1) + 1) if config.rollouts // config.minibatches % n == 0)


def _private_rendezvous() -> contextlib.AbstractContextManager:
    """torch's own listens on every interface, and RLlib has no option for another."""
    if folder := cluster.private_folder():
        meeting = _FileRendezvous(f"{folder}/{uuid.uuid4().hex}")
        return mock.patch.object(learner_group, "_get_backend_config", return_value=meeting)
    return contextlib.nullcontext()


@dataclass
class _FileRendezvous(BackendConfig):
    file: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    def on_start(self, worker_group: Any, backend_config: _FileRendezvous) -> None:
        size, file = len(worker_group), backend_config.file
        ray.get([worker_group.execute_single_async(rank, _join_group, file, rank, size) for rank in range(size)])


def _join_group(file: str, rank: int, size: int) -> None:
    backend = "nccl" if ray.get_gpu_ids() else "gloo"
    torch.distributed.init_process_group(backend, f"file://{file}", rank=rank, world_size=size)
