"""The explanations' agreement, and the simulator's and RLlib's rates. `speed` starts a cluster."""

import probid_ray.jobs.cluster as jobs  # isort: skip  (before RLlib, so that the cluster stays on this machine)

import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
import tyro
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchDiagGaussian
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.tune import register_env

from probid_ray.bidders.bert_bidrl.config import Shape
from probid_ray.bidders.bert_bidrl.encoder import Encoder
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.jobs.rl.simulators import simulator_pool
from probid_ray.jobs.rl.train import Staffing
from probid_ray.jobs.rl.trainer import OnlineTrainer
from probid_ray.simulation.env import AuctionVectorEnv
from probid_ray.simulation.simulator import COLUMNS, Simulator, Tables, Venue
from probid_ray.training.explainer import ExplainerConfig, Explaining, Steps, agreement, fine_tune
from probid_ray.training.task import Task, configure


def explanations(run: str, data: str, sentences: int = 2000) -> None:
    """The decoder's own sentences, before any is withheld, on the test campaigns."""
    trained, dataset = Run.open(run), Dataset(data)
    fine_tune(trained, dataset, folder := f"{trained.location}/explainer", ExplainerConfig())
    explaining = Explaining.open(trained, folder)
    print(agreement(explaining.explainer, Steps.played(explaining.model, dataset, "test", 384), sentences))


class Windows(gymnasium.vector.VectorWrapper):
    """What a stock RLlib set-up needs: the last T observations, at every step."""

    def __init__(self, tables: Tables, count: int) -> None:
        super().__init__(AuctionVectorEnv(tables, count))
        self._window = deque([np.zeros((count, len(COLUMNS)), np.float32)] * tables.steps, tables.steps)
        self.single_observation_space = gymnasium.spaces.Box(0, 100, (tables.steps, len(COLUMNS)))
        self.observation_space = gymnasium.vector.utils.batch_space(self.single_observation_space, count)

    def reset(self, **options: Any) -> tuple:
        observation, info = self.env.reset(**options)
        return self._with(observation), info

    def step(self, actions: np.ndarray) -> tuple:
        observation, *rest = self.env.step(actions)
        return self._with(observation), *rest

    def _with(self, observation: np.ndarray) -> np.ndarray:
        self._window.append(np.log1p(observation))
        return np.stack(self._window, axis=1)


class WindowModule(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        shape, (length, size) = self.model_config["shape"], self.observation_space.shape
        self.encoder = torch.nn.Sequential(torch.nn.Linear(size, shape.width), Encoder(shape, length))
        self.policy, self.value = torch.nn.Linear(shape.width, 2), torch.nn.Linear(shape.width, 1)
        self.action_dist_cls = TorchDiagGaussian

    def _forward(self, batch: dict, **_: Any) -> dict:
        return {Columns.ACTION_DIST_INPUTS: self._forward_train(batch)[Columns.ACTION_DIST_INPUTS]}

    def _forward_train(self, batch: dict, **_: Any) -> dict:
        hidden = self.encoder(batch[Columns.OBS])[:, -1]
        return {Columns.ACTION_DIST_INPUTS: self.policy(hidden), Columns.EMBEDDINGS: hidden}

    def compute_values(self, batch: dict, embeddings: Any = None) -> torch.Tensor:
        return self.value(self.encoder(batch[Columns.OBS])[:, -1] if embeddings is None else embeddings)[:, 0]


def stock_rate(pool: Tables, shape: Shape, epochs: int) -> float:
    """RLlib's own env runner and PPO learner, on the same actor."""
    register_env("windows", lambda given: Windows(pool, given["num_envs"]))
    config = (
        PPOConfig()
        .environment("windows")
        .env_runners(num_env_runners=0, num_envs_per_env_runner=48, gym_env_vectorize_mode="vector_entry_point")
        .rl_module(rl_module_spec=RLModuleSpec(WindowModule, model_config={"shape": shape}))
        .training(train_batch_size_per_learner=48 * pool.steps, minibatch_size=128, num_epochs=epochs)
    )
    algorithm, start = config.build_algo(), time.perf_counter()
    steps = algorithm.train()["num_env_steps_sampled_lifetime"]
    seconds = time.perf_counter() - start
    algorithm.stop()
    return steps / seconds


def stepping_rate(tables: Tables, campaigns: int, days: int = 5) -> float:
    def once() -> float:
        start = time.perf_counter()
        env.reset()
        for _ in range(tables.steps):
            env.step(np.zeros((campaigns, 1)))
        return campaigns * tables.steps / (time.perf_counter() - start)

    env = AuctionVectorEnv(tables, campaigns)
    once()
    return float(np.median([once() for _ in range(days)]))


def rates(dataset: Dataset, scratch: Path) -> Iterator[tuple[str, float]]:
    yield "Replay in this process, 2,048 campaigns a call", stepping_rate(Simulator(Venue(dataset)), 2048)
    with simulator_pool(Venue(dataset, "live")) as pool:
        yield "Live auction on 1 actor, 8 campaigns a call", stepping_rate(pool, 8, days=1)

    config = configure("bert-bidrl", changes={"steps": 6, "supervised_share": 0, "validations": 1})
    trainer, steps = OnlineTrainer(Task("bert-bidrl", config, 0, dataset), str(scratch), hire=Staffing()), []
    trainer.after_step = lambda _, terms: steps.append(terms)
    list(trainer.train())
    share = np.median([terms["network_share"] for terms in steps[1:]])
    rate = np.median([terms["steps_per_second"] for terms in steps[1:]])
    yield f"Training `bert-bidrl`, {share:.0%} of it in the network", float(rate)

    with simulator_pool(Venue(dataset)) as pool:
        for campaigns in (256, 2048, 8192):
            yield f"Replay on 1 actor, {campaigns:,} campaigns a call", stepping_rate(pool, campaigns)
        same = trainer.model.config
        yield "Stock RLlib, the same encoder and epochs", stock_rate(pool, same.shape, same.epochs)
        small = Shape(family="gpt", width=64, heads=2, feed_forward=128, layers=2)
        yield "Stock RLlib, two layers of width 64 and one epoch", stock_rate(pool, small, 1)
    with simulator_pool(Venue(dataset), 2) as pool:
        yield "Replay on 2 actors, 2,048 campaigns a call", stepping_rate(pool, 2048)


def speed(data: str, scratch: Path) -> None:
    """Campaign steps a second, with one torch thread. `scratch` is a new folder."""
    torch.set_num_threads(1)
    with jobs.cluster():
        for name, rate in rates(Dataset(data), scratch):
            print(f"| {name} | {rate:,.0f} |", flush=True)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"explanations": explanations, "speed": speed})
