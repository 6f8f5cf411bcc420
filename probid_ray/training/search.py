"""A search's folder: its trials, its winner and the files that it leaves."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import optuna
import pyarrow as pa
import yaml
from pydantic import BaseModel

from probid_ray import storage
from probid_ray.bidders.nn.method import PracticeConfig
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset, LoadedDataset
from probid_ray.errors import DivergedError, InputError
from probid_ray.evaluation.validation import validation_campaigns
from probid_ray.training.space import Space, Value
from probid_ray.training.task import Task

MANIFEST = "search.json"
RULE = "Of the trials that trained to the end, the winner has the best checkpoint on validation."


class Trial(BaseModel):
    number: int
    parameters: dict[str, Value]
    status: Literal["running", "finished", "stopped", "diverged", "invalid"] = "running"
    score: float | None = None  # of its best checkpoint; the held-out loss negated, where there is no replay
    steps_trained: int = 0
    seconds: float = 0.0
    message: str = ""


class Outcome(BaseModel):
    format: Literal[1] = 1
    space: Space
    seed: int
    measure: str
    rule: str = RULE
    winner: Trial
    best_run: str
    importance: dict[str, float]
    trials: list[Trial]


class Progress(NamedTuple):
    """A trial after one of its validations."""

    steps: int
    score: float
    is_last: bool


@dataclass(frozen=True)
class Search(ABC):
    """What every search does. A subclass supplies the data, and says what its trials leave."""

    space: Space
    seed: int
    trials: int
    out: str

    @property
    @abstractmethod
    def inputs(self) -> dict[str, Any]:
        """What a repeated command must share with the first, besides the space and the number of trials."""

    @property
    @abstractmethod
    def measure(self) -> str:
        """What a trial's score is."""

    @property
    @abstractmethod
    def train_command(self) -> str:
        """The command that takes `best.yaml`."""

    @abstractmethod
    def chosen(self, run: str) -> tuple[dict[str, Any], str]:
        """A finished trial's whole config, and why its checkpoint was chosen."""

    def loaded(self) -> Self:
        """With all that a trial reads held in memory."""
        return self

    @property
    def request(self) -> dict[str, Any]:
        return self.inputs | {"command": "tune", "space": self.space.model_dump(), "trials": self.trials}

    def folder(self, number: int) -> str:
        return storage.join(self.out, "trials", f"{number:04d}")

    def record(self, trial: Trial) -> None:
        storage.write_json(storage.join(self.out, "trials", f"{trial.number:04d}.json"), trial.model_dump())

    def recorded(self) -> list[Trial]:
        folder = storage.join(self.out, "trials")
        names = [name for name in storage.files_under(folder) if name.removesuffix(".json").isdecimal()]
        return [Trial(**storage.read_json(storage.join(folder, name))) for name in names]

    def conclude(self) -> Outcome:
        """Writes `trials.parquet`, `best.yaml`, and the winner's run as `best/`."""
        trials = self.recorded()
        rows = [trial.model_dump(exclude={"parameters"}) | trial.parameters for trial in trials]
        storage.write_table(storage.join(self.out, "trials.parquet"), pa.Table.from_pylist(rows))
        if not (finished := [trial for trial in trials if trial.status == "finished"]):
            raise DivergedError(f"No trial trained to the end. The first said: {trials[0].message}")
        winner = max(finished, key=lambda trial: trial.score or 0.0)
        run, best = self.folder(winner.number), storage.join(self.out, "best")
        for name in storage.files_under(run):
            storage.write_bytes(storage.join(best, name), storage.read_bytes(storage.join(run, name)))
        config, why = self.chosen(run)
        text = f"# Trial {winner.number}, for `{self.train_command} --config`. {why}\n"
        storage.write_bytes(
            storage.join(self.out, "best.yaml"), (text + yaml.safe_dump(config, sort_keys=False)).encode()
        )

        importance = self._importance([trial for trial in trials if trial.score is not None])
        return Outcome(
            space=self.space,
            seed=self.seed,
            measure=self.measure,
            winner=winner,
            best_run=best,
            importance=importance,
            trials=trials,
        )

    def _importance(self, trials: list[Trial]) -> dict[str, float]:
        """PED-ANOVA: how differently each parameter is spread among the best trials. Stopped trials count too."""
        if len(trials) < 4:
            return {}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study, distributions = optuna.create_study(direction="maximize"), self.space.distributions()
        for trial in trials:
            study.add_trial(
                optuna.trial.create_trial(params=trial.parameters, distributions=distributions, value=trial.score)
            )
        with warnings.catch_warnings(action="ignore"):
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
            return optuna.importance.get_param_importances(study, evaluator=evaluator)


@dataclass(frozen=True)
class BidderSearch(Search):
    base: Task  # with the preset's own values

    @classmethod
    def of(cls, space: Space, data: Dataset, eval_data: Dataset | None, seed: int, trials: int, out: str) -> Self:
        if not len((eval_data or data).select("validation")):
            raise InputError(f"{data.location} has no validation campaigns, so trials cannot be compared.")
        base = Task(space.method, space.config({}), seed, data, eval_data)
        return cls(space, seed, trials, storage.absolute(out), base)

    @property
    def inputs(self) -> dict[str, Any]:
        return self.base.request

    @property
    def measure(self) -> str:
        judged = (self.base.eval_data or self.base.data).manifest
        if not judged.replay:
            return "held-out loss, negated"
        return "validation Score" + " (simulated)" * bool(judged.simulation)

    @property
    def train_command(self) -> str:
        return f"probid train {self.space.method}"

    def chosen(self, run: str) -> tuple[dict[str, Any], str]:
        manifest = Run.open(run).manifest
        return manifest.config, manifest.why

    def loaded(self) -> Self:
        data, judged, config = self.base.data, self.base.eval_data or self.base.data, self.base.config
        train = data.select("train")
        practice = train[-config.practice_campaigns :] if isinstance(config, PracticeConfig) else train[:0]
        held_out = validation_campaigns(judged, config.validation_episodes)
        if self.base.eval_data:
            both = LoadedDataset(data.location, train, practice), LoadedDataset(judged.location, train[:0], held_out)
            return replace(self, base=replace(self.base, data=both[0], eval_data=both[1]))
        curves = np.union1d(practice, held_out) if data.manifest.replay else train[:0]
        return replace(self, base=replace(self.base, data=LoadedDataset(data.location, train, curves)))

    def task(self, parameters: dict[str, Any]) -> Task:
        return replace(self.base, config=self.space.config(parameters))
