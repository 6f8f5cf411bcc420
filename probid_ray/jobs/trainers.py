"""Training inside a Tune trial or a study's task, for any method."""

from collections.abc import Iterator

import ray

from probid_ray.bidders.nn.method import OnlineConfig
from probid_ray.bidders.runs import Validated
from probid_ray.training.loop import Trainer
from probid_ray.training.task import Task


def train_here(task: Task, out: str) -> Iterator[Validated]:
    """Resumes the run in this process. It yields each new validation, and writes the run after the last."""
    device = "cuda" if ray.is_initialized() and ray.get_gpu_ids() else "cpu"
    if isinstance(task.config, OnlineConfig):
        from probid_ray.jobs.rl.trainer import OnlineTrainer  # other methods need not import RLlib

        return OnlineTrainer(task, out, device).train()
    return Trainer(task, out, device=device).train()
