"""`probid tune` for the bandit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from probid_ray import storage
from probid_ray.rlbp.bandit import BanditRun, one_day
from probid_ray.rlbp.compare import Judge
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.decisions import Log
from probid_ray.rlbp.learn import Learner, check_learnable
from probid_ray.training.search import Progress, Search
from probid_ray.training.space import Space


class BanditSpace(Space):
    SHARED: ClassVar = {"validations", "alpha", "beta_last", "beta_early", "horizon", "utilization_goal"}

    def config(self, parameters: dict[str, Any]) -> BanditConfig:
        return BanditConfig.of(self.fixed | parameters)


@dataclass(frozen=True)
class BanditSearch(Search):
    """It never sees the days that a backtest holds out. The last of the others are its validation."""

    earlier: Log
    validation: Log

    @classmethod
    def of(cls, space: Space, log: Log, seed: int, trials: int, out: str) -> Self:
        earlier, validation = log.split()[0].split()
        check_learnable(earlier)
        return cls(space, seed, trials, storage.absolute(out), earlier, validation)

    @property
    def inputs(self) -> dict[str, Any]:
        return {"seed": self.seed, "logs": [self.earlier.fingerprint, self.validation.fingerprint]}

    @property
    def measure(self) -> str:
        return "doubly robust reward on validation" + " (simulated)" * bool(self.earlier.platform)

    @property
    def train_command(self) -> str:
        return "probid rlbp train"

    def chosen(self, run: str) -> tuple[dict[str, Any], str]:
        manifest = BanditRun.open(run).manifest
        return manifest.config.model_dump(), manifest.why

    def train(self, parameters: dict[str, Any], out: str) -> Iterator[Progress]:
        """It chooses with the same β that scores it. The winner's config keeps its own `utilization_goal`."""
        config, rows = self.space.config(parameters), self.validation.decisions
        learner = Learner(self.earlier, config, self.seed)
        for validation in learner.train():
            judge = Judge(rows, config, one_day(learner.best.q(rows.states), config))
            found = judge.compare(learner.best.policy(rows.states))
            if last := validation.step == config.steps:
                learner.write(out)
            yield Progress(validation.step, found.estimates["dr"].reward.value, last)
