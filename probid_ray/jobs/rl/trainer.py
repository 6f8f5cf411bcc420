"""The common loop, with RLlib's iterations as its steps once the supervised ones are done."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_OPTIMIZER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from torch import Tensor

from probid_ray import outputs, storage
from probid_ray.bidders.bert_bidrl.agent import Agent
from probid_ray.bidders.runs import Run, Validated
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import rivals_in
from probid_ray.jobs.rl.algorithm import DayPPO, Lesson, config_for, iterate
from probid_ray.jobs.rl.learner import LOGGED
from probid_ray.jobs.rl.runner import DayRunner
from probid_ray.market.draws import key_of
from probid_ray.simulation.simulator import Simulator, Tables, Venue
from probid_ray.training.loop import Trainer, is_finished, learning_rate, validation_steps
from probid_ray.training.task import Task


class Crew(NamedTuple):
    """Whoever plays and learns."""

    learners: LearnerGroup
    iterate: Callable[[Lesson], dict[str, float]]
    tables: Tables
    algorithm: DayPPO | None = None


Hire = Callable[["OnlineTrainer"], AbstractContextManager[Crew]]


@contextmanager
def in_process(trainer: "OnlineTrainer") -> Iterator[Crew]:
    """RLlib's env runner and learner, and the simulator, all here. Its `Algorithm` would need a cluster."""
    simulator = Simulator(trainer.venue)
    config = config_for(trainer.task.method, trainer.model, lambda: simulator)
    config.learners(num_gpus_per_learner=int(trainer.device.type == "cuda"))
    runner = DayRunner(config=config)
    learners = config.build_learner_group(spaces=runner.get_spaces())
    step = partial(iterate, trainer.model.config, play=lambda *asked: [runner.play(*asked)], learners=learners)
    yield Crew(learners, step, simulator)


class OnlineTrainer(Trainer):
    """The learners hand their state back before each validation, so checkpoints and runs are the usual ones."""

    model: Agent

    def __init__(self, task: Task, out: str, device: torch.device | str = "cpu", hire: Hire = in_process) -> None:
        super().__init__(task, out, device=device)
        config, data = self.model.config, task.data
        self.task = replace(task, config=config)  # with the encoder's shape filled in
        rivals = rivals_in(data, Protocol(), data.select("train")) if config.auction == "live" else None
        self.venue, self.model.practice = Venue(data, config.auction, config, rivals), None
        self._hire, self._hired = hire, ExitStack()
        self.crew: Crew | None = None
        self.after_step: Callable[[int, dict[str, Tensor]], None] = lambda step, terms: None

    def train(self, until: int | None = None) -> Iterator[Validated]:
        with self._hired:
            self.crew = None
            yield from super().train(until)

    def update(self, step: int) -> dict[str, Tensor]:
        terms = super().update(step) if step <= self.model.config.supervised_steps else self._reinforce(step)
        self.after_step(step, terms)
        return terms

    def _reinforce(self, step: int) -> dict[str, Tensor]:
        if self.crew is None:
            self.crew = self._hired.enter_context(self._hire(self))
            self._hand_over(self.crew.learners)
        terms = self.crew.iterate(self._lesson(step, max(self.crew.learners.config.num_learners, 1)))
        if step in validation_steps(self.model.config):
            self._take_back(self.crew.learners)
        return {name: torch.tensor(value) for name, value in terms.items()}

    def _lesson(self, step: int, learners: int) -> Lesson:
        config, seed = self.model.config, self.task.seed
        done, length = step - config.supervised_steps, config.steps - config.supervised_steps
        rate = learning_rate(config.model_copy(update={"steps": length, "learning_rate": 1.0}), done)
        sigmas = math.log(config.exploration), math.log(config.final_exploration)
        count = config.minibatches * learners * math.ceil(config.logged_episodes / learners)
        batch = self.sampler.draw(max(count, 1), seed, step, (step - 1) / config.steps)
        return Lesson(
            seed=int(key_of(seed, step, "rollouts")),
            log_sigma=float(np.interp(done, (0, length), sigmas)),
            rates=(rate * config.policy_rate, rate * config.critic_rate),
            logged={name: x[:count].cpu().numpy() for name, x in (batch.examples | {LOGGED: batch.valid}).items()},
        )

    def _hand_over(self, learners: LearnerGroup) -> None:
        state = learners.get_state(components=f"{COMPONENT_LEARNER}/{COMPONENT_OPTIMIZER}")[COMPONENT_LEARNER]
        _optimizer_in(state)["state"] = convert_to_numpy(self.optimizer.state_dict()["state"])
        weights = {f"agent.{name}": x.cpu().numpy() for name, x in self.model.state_dict().items()}
        learners.set_state({COMPONENT_LEARNER: state | {COMPONENT_RL_MODULE: {DEFAULT_MODULE_ID: weights}}})

    def _take_back(self, learners: LearnerGroup) -> None:
        parts = [f"{COMPONENT_LEARNER}/{name}" for name in (COMPONENT_RL_MODULE, COMPONENT_OPTIMIZER)]
        state = learners.get_state(components=parts)[COMPONENT_LEARNER]
        weights = convert_to_torch_tensor(state[COMPONENT_RL_MODULE][DEFAULT_MODULE_ID])
        self.model.load_state_dict({name.removeprefix("agent."): x for name, x in weights.items()})
        moments = convert_to_torch_tensor(_optimizer_in(state)["state"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


def _optimizer_in(learner_state: dict[str, Any]) -> dict[str, Any]:
    (only,) = learner_state[COMPONENT_OPTIMIZER].values()
    return only["state"]


def train_locally(task: Task, out: str, device: torch.device | str = "cpu") -> Run:
    """Train in this process, without a cluster. Repeating the call resumes it."""
    out = storage.absolute(out)
    with outputs.claim(out, task.request):
        if not is_finished(out):
            list(OnlineTrainer(task, out, device).train())
    return Run.open(out)
