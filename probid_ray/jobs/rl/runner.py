"""The env runner. It plays whole days in step, with the encoder's cache, and keeps them as arrays.

RLlib's own runner builds an episode object for each campaign, in Python, and cannot hold a cache.
"""

import time
from typing import Any, NamedTuple

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from torch import Tensor

from probid_ray.bidders.bert_bidrl import features
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.view import View, scaled
from probid_ray.market.score import score
from probid_ray.simulation.env import AuctionVectorEnv
from probid_ray.simulation.rewards import Reward
from probid_ray.simulation.simulator import Seen


class Rollouts(NamedTuple):
    columns: dict[str, np.ndarray]  # [E, T, ...], for the learner
    totals: np.ndarray  # [E, 4]  each day's reward, Score, conversions, and cost in caps
    network_seconds: float


class DayRunner(SingleAgentEnvRunner):
    """`env_config["connect"]` gives the `Tables` to play at."""

    def make_env(self) -> None:
        self._tables = self.config.env_config["connect"]()
        self.env, self.num_envs = AuctionVectorEnv(self._tables, 1), 1  # RLlib reads its spaces

    @torch.no_grad()
    def play(self, weights: dict[str, Any], seed: int, log_sigma: float, days: np.ndarray) -> Rollouts:
        """The numbered `days` of those that the seed draws. Who plays a day changes nothing about it."""
        self.module.set_state(weights)
        agent, config, length = self.module.agent, self.module.agent.config, self._tables.steps
        rows = (days[:, None] * config.copies + np.arange(config.copies)).ravel()
        noise = np.random.default_rng([seed, 1]).standard_normal((config.rollouts, length), np.float32)[rows]
        noise = self._tensor(noise * np.float32(np.exp(log_sigma)))
        reward = Reward(config.reward, config.expected_reward, config.conversion_weight, config.overshoot_weight)
        env, cache = AuctionVectorEnv(self._tables, len(rows), reward, agent.bounds), Cache(length)
        dealt = {"among": config.rollouts // config.copies, "days": rows // config.copies}

        observations, inputs, rewards, seconds = [env.reset(seed=seed, options=dealt)[0]], [], [], 0.0
        for t in torch.arange(length, device=self._device):
            x = features.of_step(self._view(observations[-1]), t, cache, agent.scales)
            started = time.perf_counter()
            chosen = self.module.forward_exploration({"features": x}, t=t, cache=cache, log_sigma=log_sigma)
            inputs.append(chosen[Columns.ACTION_DIST_INPUTS])
            # A diverged policy plays on, until the trainer finds its loss.
            action = (inputs[-1][:, 0] + noise[:, t]).nan_to_num().cpu().numpy()
            seconds += time.perf_counter() - started
            observation, earned, *_ = env.step(np.interp(action, agent.bounds, (-1, 1)))
            observations.append(observation)
            rewards.append(earned)

        seen, earned, end = np.stack(observations, axis=1), np.stack(rewards, axis=1), Seen.of(observations[-1])
        columns = self._columns(seen, torch.stack(inputs, dim=1), noise, self._tensor(earned))
        limit = self._tables.slack * end.cap.astype(float)
        totals = [earned.sum(axis=1), score(end.conversions, end.spent, limit), end.conversions, end.spent / limit]
        return Rollouts({name: x.cpu().numpy() for name, x in columns.items()}, np.stack(totals, axis=1), seconds)

    def _columns(self, seen: np.ndarray, inputs: Tensor, noise: Tensor, reward: Tensor) -> dict[str, Tensor]:
        agent, after, actions = self.module.agent, Seen.of(seen[:, 1:]), inputs[..., :1] + noise[..., None]
        outcome = np.stack([after.last_conversions, after.last_cost, after.last_expected], axis=-1)
        days = agent.days(self._view(seen[:, :-1]), actions[..., 0], self._tensor(outcome))
        active = self._tensor(Seen.of(seen[:, :-1]).active) > 0
        return {
            **days,
            **agent.targets(days, reward, active),
            Columns.ACTIONS: actions,
            Columns.ACTION_DIST_INPUTS: inputs,
            Columns.ACTION_LOGP: self.module.action_dist_cls.from_logits(inputs).logp(actions),
            Columns.LOSS_MASK: active,
        }

    def _view(self, observation: np.ndarray) -> View:
        seen = Seen.of(observation)
        return scaled(View(*(self._tensor(getattr(seen, name)) for name in View._fields)), self.module.agent.scales)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self._device)
