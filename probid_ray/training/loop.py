"""The training loop that every method shares. It runs alone, or as one of Ray Train's workers."""

import math
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from probid_ray import __version__, outputs, storage
from probid_ray.bidders import runs
from probid_ray.bidders.nn.method import Config, PracticeConfig
from probid_ray.bidders.nn.transformer import StepTransformer
from probid_ray.bidders.registry import method_named
from probid_ray.bidders.runs import Run, RunManifest, Validated
from probid_ray.market.draws import key_of
from probid_ray.simulation.practice import Practice
from probid_ray.training import checkpoint, warm_start
from probid_ray.training.batches import Sampler, Shard
from probid_ray.training.checkpoint import Checkpoint
from probid_ray.training.judge import Judge
from probid_ray.training.monitor import PROGRESS, Monitor
from probid_ray.training.task import Task
from probid_ray.training.team import Team


def learning_rate(config: Config, step: int) -> float:
    """A linear rise, then cosine decay. Steps count from 1."""
    rise = min(1.0, step / max(config.warmup * config.steps, 1))
    decay = 0.5 * (1 + math.cos(math.pi * (step - 1) / config.steps))
    return config.learning_rate * rise * (config.final_rate + (1 - config.final_rate) * decay)


def validation_steps(config: Config) -> list[int]:
    return sorted({math.ceil(config.steps * (k + 1) / config.validations) for k in range(config.validations)})


class Trainer:
    """Every worker of a team builds one, on its own shard. The first validates and writes."""

    def __init__(self, task: Task, out: str, shard: Shard | None = None, device: torch.device | str = "cpu") -> None:
        self.task, self.out, self.team = task, out, Team()
        self.sampler = Sampler(shard or Shard.read(task.data, task.data.select("train")), self.team)
        torch.manual_seed(task.seed)
        scales, earlier = self.sampler.scales(task.data), task.start_from
        scales = warm_start.carried_over(earlier, scales) if earlier else scales
        self.model, self.device = method_named(task.method)(task.config, scales).to(device), torch.device(device)
        for module in self.model.modules():
            if isinstance(module, StepTransformer) and getattr(task.config, "compile", False):
                module.compile()
        self.sampler.serve(self.model)
        if isinstance(task.config, PracticeConfig):
            self.model.practice = Practice(task.data, task.config)
        groups = [{"params": group.parameters, "rate": group.rate} for group in self.model.groups()]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=task.config.weight_decay, fused=True)
        self.checkpoint = Checkpoint(self.model, self.optimizer)
        self.checkpoint.restore(out)
        if earlier and not self.checkpoint.step:
            self.model.load_state_dict(earlier.model().state_dict())
        elif not self.checkpoint.step:
            self.model.load_pretrained()

    def update(self, step: int) -> dict[str, Tensor]:
        config, seed = self.task.config, self.task.seed
        generator = torch.cuda if self.device.type == "cuda" else torch.default_generator
        generator.manual_seed(int(key_of(seed, step, self.team.rank)))  # for dropout
        terms = self.model.losses(self.sampler.draw(config.batch_size, seed, step, (step - 1) / config.steps))
        self.optimizer.zero_grad()
        terms["loss"].backward()
        groups = self.optimizer.param_groups
        learning = [[parameter for parameter in group["params"] if parameter.grad is not None] for group in groups]
        self.team.add_up([parameter.grad for parameters in learning for parameter in parameters])
        norms = [
            clip_grad_norm_(parameters, config.gradient_norm, foreach=True) for parameters in learning if parameters
        ]
        for group in groups:
            group["lr"] = group["rate"] * learning_rate(config, step)
        self.optimizer.step()
        self.model.after_update(step)
        return terms | {"gradient_norm": torch.stack(norms).norm() / self.team.size}

    def train(self, until: int | None = None) -> Iterator[Validated]:
        """The first worker yields each validation as it is made, and writes the run at the end.

        `until` is one of the validation steps, after which it pauses.
        """
        config, monitor = self.task.config, Monitor(self.out, self.team)
        judge = None if self.team.rank else Judge(self.task, self.model)
        stops, until = validation_steps(config), until or config.steps
        if judge and self.task.start_from and not self.checkpoint.history:
            self.checkpoint.add(judge(0))  # the earlier run's weights are kept unless training beats them
        for step in range(self.checkpoint.step + 1, until + 1):
            monitor.record(step, self.update(step), flush=step in stops)
            if judge and step in stops:
                self.checkpoint.add(validated := judge(step))
                if judge.by != "last":
                    monitor.note(step, {f"validation/{judge.by}": validated.merit * (1 if judge.by == "score" else -1)})
                monitor.save_curves(step)
                self.checkpoint.save(self.out)
                yield validated
        if judge and until == config.steps:
            self._finish(judge)

    def _finish(self, judge: Judge) -> None:
        task, data, best = self.task, self.task.data, self.checkpoint.best
        seen = np.concatenate([data.digest[self.sampler.position], judge.data.digest[judge.chosen]])
        seen = np.union1d(seen, task.start_from.seen()) if task.start_from else seen
        storage.write_table(storage.join(self.out, runs.TRAINED_ON), pa.table({"digest": seen}))
        storage.write_bytes(storage.join(self.out, runs.WEIGHTS), safetensors.torch.save(self.checkpoint.best_weights))
        manifest = RunManifest(
            method=task.method,
            config=task.config.model_dump(),
            seed=task.seed,
            versions={"probid-ray": __version__} | {name: version(name) for name in ("torch", "numpy")},
            data=data.location,
            data_fingerprint=data.manifest.fingerprint,
            data_is_simulated=data.manifest.simulation is not None,
            missing_features=data.manifest.missing_features,
            started_from=task.start_from and task.start_from.location,
            scales=self.model.scales,
            episodes=len(self.sampler.position),
            effective_episodes=self.sampler.effective_episodes,
            chosen=best,
            chosen_by=judge.by,
            why=judge.why(best),
            history=self.checkpoint.history,
        )
        storage.write_json(storage.join(self.out, runs.MANIFEST), manifest.model_dump())
        for name in (checkpoint.FILE, PROGRESS):
            storage.remove(storage.join(self.out, name))


def is_finished(out: str) -> bool:
    return storage.exists(storage.join(out, runs.MANIFEST))


def train(task: Task, out: str, device: torch.device | str = "cpu") -> Run:
    """Train in this process, without Ray. Repeating the call resumes it."""
    out = storage.absolute(out)
    with outputs.claim(out, task.request):
        if not is_finished(out):
            list(Trainer(task, out, device=device).train())
    return Run.open(out)
