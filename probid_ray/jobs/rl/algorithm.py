"""One PPO iteration, and the RLlib algorithm that runs it on a cluster's env runners and learners."""

import logging
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.core import COMPONENT_LEARNER, COMPONENT_RL_MODULE, DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner_group import LearnerGroup
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN, NUM_ENV_STEPS_SAMPLED_LIFETIME

from probid_ray.bidders.bert_bidrl.agent import Agent
from probid_ray.bidders.bert_bidrl.config import AgentConfig
from probid_ray.jobs import cluster
from probid_ray.jobs.rl.learner import LOGGED, TERMS, AgentLearner
from probid_ray.jobs.rl.module import AgentModule
from probid_ray.jobs.rl.runner import DayRunner, Rollouts
from probid_ray.simulation.simulator import Tables

Play = Callable[[dict[str, Any], int, float, np.ndarray], list[Rollouts]]  # `DayRunner.play`, on one or on many
_ATTEMPTS = 5  # to have a batch played while env runners die


class Lesson(NamedTuple):
    """What one iteration is given."""

    seed: int
    log_sigma: float
    rates: tuple[float, ...]  # of each parameter group
    logged: dict[str, np.ndarray]  # logged episodes' columns, with their valid steps as LOGGED


def config_for(method: str, agent: Agent, connect: Callable[[], Tables]) -> PPOConfig:
    """With the env runner and the learner in the driver."""
    logging.getLogger("ray._common.deprecation").setLevel(logging.ERROR)  # RLlib warns of its own RLModuleConfig
    for name in ("ray.rllib", "ray.train", "ray.tune"):
        cluster.quieten(name)
    module = {"method": method, "config": agent.config, "scales": agent.scales}
    config = (
        PPOConfig(algo_class=DayPPO)
        .environment(env_config={"connect": connect})
        .env_runners(env_runner_cls=DayRunner, num_env_runners=0)
        .rl_module(rl_module_spec=RLModuleSpec(AgentModule, model_config=module))
        .learners(learner_class=AgentLearner)
        .debugging(log_level=None, log_sys_usage=False)
        .training(clip_param=agent.config.clip, use_critic=False, use_kl_loss=False)
        .fault_tolerance(restart_failed_env_runners=True, delay_between_env_runner_restarts_s=0)
    )
    config._dont_auto_sync_env_runner_states = True  # the weights travel with each request for days
    return config


def iterate(config: AgentConfig, lesson: Lesson, play: Play, learners: LearnerGroup) -> dict[str, float]:
    started = time.perf_counter()
    state = learners.get_state(components=f"{COMPONENT_LEARNER}/{COMPONENT_RL_MODULE}")
    weights = state[COMPONENT_LEARNER][COMPONENT_RL_MODULE][DEFAULT_MODULE_ID]
    parts = play(weights, lesson.seed, lesson.log_sigma, np.arange(config.rollouts // config.copies))
    played = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
    reward, score, conversions, cost = np.concatenate([part.totals for part in parts]).mean(axis=0).tolist()
    advantages = played[Columns.ADVANTAGES][played[Columns.LOSS_MASK]]
    played[Columns.ADVANTAGES] = (played[Columns.ADVANTAGES] - advantages.mean()) / (advantages.std() + 1e-8)

    count, ratio = max(learners.config.num_learners, 1), cost / max(conversions, 1 / config.rollouts)
    batches = _batches(played, lesson.logged, config.minibatches, count)
    results = learners.update(
        **({"batches": batches} if learners.is_remote else {"batch": batches[0]}),
        timesteps={"rates": lesson.rates, "ratio": ratio},
        num_epochs=config.epochs,
        minibatch_size=len(batches[0]) // config.minibatches,
    )
    terms = {name: float(np.mean([result[TERMS][name] for result in results])) for name in results[0][TERMS]}
    seconds = time.perf_counter() - started
    network = terms.pop("network_seconds") + max(part.network_seconds for part in parts)
    speed = {"network_share": network / seconds, "steps_per_second": played[Columns.LOSS_MASK].size / seconds}
    return terms | {"reward": reward, "score": score, "cpa_deviation": ratio - 1} | speed


def _batches(
    played: dict[str, np.ndarray], logged: dict[str, np.ndarray], minibatches: int, learners: int
) -> list[MultiAgentBatch]:
    """One for each learner. In each of its minibatches, played days are followed by logged ones."""
    columns = {}
    for name, own in (played | {LOGGED: np.zeros_like(played[Columns.LOSS_MASK])}).items():
        other = logged.get(name, np.zeros((len(logged[LOGGED]), *own.shape[1:]), own.dtype))
        cut = [x.reshape(minibatches, learners, len(x) // minibatches // learners, *x.shape[1:]) for x in (own, other)]
        columns[name] = np.concatenate(cut, axis=2).swapaxes(0, 1).reshape(learners, -1, *own.shape[1:])
    shards = [SampleBatch({name: x[k] for name, x in columns.items()}) for k in range(learners)]
    return [MultiAgentBatch({DEFAULT_MODULE_ID: shard}, len(shard)) for shard in shards]


class DayPPO(PPO):
    """Set `lesson` before each `train()`. The result holds `iterate`'s figures under TERMS."""

    lesson: Lesson

    def training_step(self) -> None:
        model = self.config.rl_module_spec.model_config
        terms = iterate(model["config"], self.lesson, self._play, self.learner_group)
        self.metrics.log_dict(terms, key=TERMS, reduce="item")
        self.metrics.log_value((ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN), terms["reward"], window=1)
        steps = model["config"].rollouts * model["scales"].steps
        self.metrics.log_value((ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME), steps, reduce="lifetime_sum")

    def _play(self, weights: dict[str, Any], seed: int, log_sigma: float, days: np.ndarray) -> list[Rollouts]:
        group = self.env_runner_group
        if not group.num_remote_workers():
            return [self.env_runner.play(weights, seed, log_sigma, days)]
        for _ in range(_ATTEMPTS):
            if healthy := group.healthy_worker_ids()[: len(days)]:
                shared = {"weights": weights, "seed": seed, "log_sigma": log_sigma}
                asked = [shared | {"days": share} for share in np.array_split(days, len(healthy))]
                parts = group.foreach_env_runner(
                    "play", kwargs=asked, local_env_runner=False, remote_worker_ids=healthy
                )
                if len(parts) == len(healthy):
                    return parts
            self.restore_env_runners(group)
        raise RuntimeError(f"The env runners failed {_ATTEMPTS} times in a row. Set PROBID_RAY_LOGS=1 to see why.")

    def _setup_logdir(self) -> None:
        """Tune's own would leave an empty folder in ~/ray_results for every run."""
        self._scratch = tempfile.TemporaryDirectory(prefix="probid-")
        self._logdir = self._scratch.name

    def cleanup(self) -> None:
        super().cleanup()
        self._scratch.cleanup()
