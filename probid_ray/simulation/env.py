"""The market as Gymnasium environments, on a `Simulator` in this process or on a pool of actors.

An episode is one campaign's day of T steps. A campaign that has spent its budget waits for the end.

| | Shape | Meaning |
| --- | --- | --- |
| Observation | [27] | `COLUMNS`, in the data set's own units, none below 0. `Seen.of` names them |
| Action | [1] | -1 to 1, which spans `bounds` of log(λ / cap). The bid on an impression is λ times its p |
| Reward | | See `Reward` |
"""

import uuid
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from probid_ray.simulation.rewards import Reward
from probid_ray.simulation.simulator import COLUMNS, Deal, Seen, Tables

BOUNDS = (-3.0, 3.0)
Info = dict[str, Any]


class AuctionVectorEnv(VectorEnv):
    """`num_envs` campaigns, stepped by one call to each simulator. They all end together."""

    metadata: ClassVar[Info] = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # type: ignore[misc]

    def __init__(
        self, tables: Tables, num_envs: int, reward: Reward | None = None, bounds: tuple[float, float] = BOUNDS
    ) -> None:
        self.num_envs, self._tables, self._reward, self._bounds = num_envs, tables, reward or Reward(), bounds
        self.single_observation_space = Box(0, np.finfo(np.float32).max, (len(COLUMNS),))
        self.single_action_space = Box(-1, 1, (1,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._table = uuid.uuid4().hex
        self._seen: Seen | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """The options `among` and `days` are a `Deal`'s. By default, each campaign has a day of its own."""
        super().reset(seed=seed)
        dealt: Info = {"among": self.num_envs, "days": np.arange(self.num_envs)} | (options or {})
        deal = Deal(int(self.np_random.integers(1 << 62)), dealt["among"], dealt["days"])
        observation = self._tables.open(self._table, deal)
        self._seen = Seen.of(observation)
        return observation.copy(), {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        before, never = self._seen, np.zeros(self.num_envs, bool)
        if before is None:
            raise gymnasium.error.ResetNeeded("Call reset before step.")
        if before.step[0] == self._tables.steps:
            return self.reset()[0], np.zeros(self.num_envs), never, never.copy(), {}
        actions = np.asarray(actions, float).reshape(self.num_envs)
        if np.isnan(actions).any():
            raise ValueError(f"Action {np.isnan(actions).argmax()} is NaN, but must be a number from -1 to 1.")
        multiplier = before.cap * np.exp(np.interp(actions, (-1, 1), self._bounds))
        observation = self._tables.step(self._table, multiplier)
        self._seen = after = Seen.of(observation)
        reward = self._reward(before, after, self._tables.slack)
        return observation.copy(), reward, after.step == self._tables.steps, never, {}

    def close_extras(self, **options: Any) -> None:
        if self._seen is not None and self._seen.step[0] < self._tables.steps:
            self._tables.close(self._table)
        self._seen = None


class AuctionEnv(gymnasium.Env):
    """One campaign."""

    def __init__(self, tables: Tables, reward: Reward | None = None, bounds: tuple[float, float] = BOUNDS) -> None:
        self._vector = AuctionVectorEnv(tables, 1, reward, bounds)
        self.observation_space = self._vector.single_observation_space
        self.action_space = self._vector.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        self._vector.np_random = self.np_random
        return self._vector.reset()[0][0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        observation, reward, terminated, _, info = self._vector.step(action)
        return observation[0], float(reward[0]), bool(terminated[0]), False, info

    def close(self) -> None:
        self._vector.close_extras()
