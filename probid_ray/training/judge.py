"""How checkpoints are compared: by Score where there is a replay, or else by the held-out loss."""

from typing import Literal

import numpy as np
import torch

from probid_ray.bidders.nn.method import Method
from probid_ray.bidders.runs import Validated
from probid_ray.evaluation.validation import Validation, spread_over
from probid_ray.training.batches import Sampler, Shard
from probid_ray.training.task import Task
from probid_ray.training.team import Team


class Judge:
    by: Literal["score", "loss", "last"]

    def __init__(self, task: Task, method: Method) -> None:
        self._method, self.data = method, task.eval_data or task.data
        self.chosen = self.data.select("validation")
        count = task.config.validation_episodes
        if len(self.chosen) and self.data.manifest.replay:
            self.by, self._validation = "score", Validation(self.data, count)
            return
        self.by = "last"
        if len(self.chosen):
            self._held_out = Sampler(Shard.read(self.data, spread_over(self.chosen, count)), Team(alone=True))
            if self._held_out.totals.length.any():
                self.by = "loss"
                self._held_out.serve(method)

    def __call__(self, step: int) -> Validated:
        self._method.eval()
        validated = self._validated(step)
        self._method.train()
        return validated

    @torch.no_grad()
    def _validated(self, step: int) -> Validated:
        settings = self._method.settings()
        if self.by == "score":
            scores = [self._validation.score(self._method.bidder(setting)) for setting in settings]
            return Validated(step=step, merit=max(scores), setting=settings[int(np.argmax(scores))])
        merit = -self._loss() if self.by == "loss" else step
        eligible = step >= self._method.settled_after * self._method.config.steps
        return Validated(step=step, merit=merit, setting=settings[0], eligible=eligible)

    def why(self, chosen: Validated) -> str:
        if self.by == "last":
            return f"Step {chosen.step:,} is the last; the data has no validation campaigns to choose by."
        if self.by == "loss":
            return f"Step {chosen.step:,} had the lowest held-out loss, {-chosen.merit:.4g}. No replay, so no Score."
        market = "a simulated market" if self.data.manifest.simulation else "the logs' replay"
        return f"Step {chosen.step:,} had the best validation Score, {chosen.merit:.4g}, on {market}."

    def _loss(self) -> float:
        lengths, size = self._held_out.totals.length, self._method.config.batch_size
        everyone, total = np.flatnonzero(lengths), 0.0
        for start in range(0, len(everyone), size):
            batch = self._held_out.batch(everyone[start : start + size], 0.0, np.random.default_rng(0))
            total += self._method.losses(batch)["imitation"].item() * batch.lengths.sum()
        return total / lengths.sum()
