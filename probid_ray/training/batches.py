"""Global batches over sharded episodes.

Every worker draws the same batch from the seed and the step, and computes on the episodes of it that lie
in its own shard. So neither the number of workers nor the sharding changes a step.
"""

from dataclasses import dataclass

import numpy as np
import torch

from probid_ray.bidders.nn.method import Batch, Method, Totals, sent
from probid_ray.bidders.nn.scales import Scales
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import Episodes
from probid_ray.errors import InputError
from probid_ray.evaluation.validation import spread_over
from probid_ray.market.campaigns import Rows
from probid_ray.training.team import Team

_SCALE_EPISODES = 4096


@dataclass(frozen=True)
class Shard(Rows):
    position: np.ndarray  # [E]  in the data set
    episodes: Episodes

    @classmethod
    def read(cls, dataset: Dataset, chosen: np.ndarray) -> "Shard":
        return cls(chosen, dataset.episodes(chosen))


class Sampler:
    def __init__(self, shard: Shard, team: Team) -> None:
        self._shard, self._team = shard, team
        positions, totals = zip(*team.gather((shard.position, Totals.of(shard.episodes))), strict=True)
        order = np.concatenate(positions).argsort()
        self.position, self.totals = np.concatenate(positions)[order], Totals.concatenate(totals)[order]
        self._local = np.full(len(order), -1)
        self._local[self.position.searchsorted(shard.position)] = np.arange(len(shard))

    def scales(self, dataset: Dataset) -> Scales:
        if not self.totals.length.any():
            raise InputError(f"{dataset.location} has no training step with a multiplier above 0 to learn from.")
        sample = spread_over(self.position[self.totals.length > 0], _SCALE_EPISODES)
        gathered = Shard.concatenate(self._team.gather(self._shard[np.isin(self._shard.position, sample)]))
        episodes = gathered[gathered.position.argsort()].episodes
        return Scales.fit(episodes, dataset.manifest.has_expected_conversions, dataset.constraint)

    def serve(self, method: Method) -> None:
        weights = method.sampling_weights(self.totals)
        self.effective_episodes = float(weights.sum() ** 2 / np.square(weights).sum())
        self._cumulative = weights.cumsum()
        self._examples = method.examples(self._shard.episodes)
        self._valid = torch.from_numpy(self._shard.episodes.valid).to(next(method.parameters()).device)

    def draw(self, size: int, seed: int, step: int, progress: float) -> Batch:
        random = np.random.default_rng([seed, step])
        drawn = self._cumulative.searchsorted(random.random(size) * self._cumulative[-1], side="right")
        return self.batch(drawn, progress, random)

    def batch(self, drawn: np.ndarray, progress: float, random: np.random.Generator) -> Batch:
        rows = np.flatnonzero(self._local[drawn] >= 0)
        idle = len(rows) == 0  # it then masks a stand-in episode, and still takes part in the gradient sum
        rows = np.zeros(1, int) if idle else rows
        local = sent(self._local[drawn[rows]].clip(min=0), self._valid.device)
        examples = {name: values[local] for name, values in self._examples.items()}
        return Batch(examples, self._valid[local] & (not idle), rows, self.totals.length[drawn], progress, random)
