"""`probid tune`: Ray Tune, with Optuna proposing the trials and ASHA stopping the poor ones.

A Tune iteration trains up to the next validation. Trials keep their own checkpoints and records in the
search's folder, so resuming needs none of Tune's pickled state.
"""

import contextlib
import itertools
import math
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import optuna
from ray import tune as ray_tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from probid_ray import outputs, storage
from probid_ray.bidders.runs import Validated, best_of
from probid_ray.errors import DivergedError, InputError
from probid_ray.jobs import cluster
from probid_ray.jobs.shards import shards_of
from probid_ray.jobs.trainers import train_here
from probid_ray.report.progress import Bar, progress
from probid_ray.rlbp.search import BanditSearch
from probid_ray.training.checkpoint import history_of
from probid_ray.training.loop import is_finished, validation_steps
from probid_ray.training.search import MANIFEST, BidderSearch, Outcome, Progress, Search, Trial
from probid_ray.training.task import Task

NUMBER = "trial"  # rides along in each trial's Tune config


class Distributed(NamedTuple):
    """What a trial with several workers needs to run Ray Train."""

    scaling: Any
    shards: dict[str, Any]
    private_folder: str | None


class TrialRunner(ray_tune.Trainable):
    def setup(
        self, config: dict[str, Any], search: BidderSearch | BanditSearch, distributed: Distributed | None
    ) -> None:
        self._search, self._distributed = search, distributed
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        """The actor, its imports and the loaded data serve the next trial too."""
        self._results = self._train(dict(config))
        return True

    def step(self) -> dict[str, Any]:
        try:
            return next(self._results)
        except (DivergedError, InputError) as error:
            status = "diverged" if isinstance(error, DivergedError) else "invalid"
            return {"score": math.nan, "status": status, "message": str(error), "done": True}

    def _train(self, parameters: dict[str, Any]) -> Iterator[dict[str, Any]]:
        search, out = self._search, self._search.folder(parameters.pop(NUMBER))
        if isinstance(search, BidderSearch):
            validations = _train_bidder(search.task(parameters), out, self._distributed)
        else:
            validations = search.train(parameters, out)
        for steps, score, last in validations:
            yield {"score": score, "steps": steps, "status": "finished" if last else "running", "done": last}


def _train_bidder(task: Task, out: str, distributed: Distributed | None) -> Iterator[Progress]:
    history: list[Validated] = history_of(out)  # of a trial that was interrupted
    local = None if distributed or is_finished(out) else train_here(task, out)
    for k, stop in enumerate(stops := validation_steps(task.config)):
        last = stop == stops[-1]
        if local and last:
            history += local
        elif local and k == len(history):
            history.append(next(local))
        elif distributed and (k == len(history) or (last and not is_finished(out))):
            from probid_ray.jobs.train import fit  # one-worker trials need not import Ray Train

            fit(task, out, *distributed, stop)
            history = history_of(out)
        yield Progress(stop, best_of(history[: k + 1]).merit, last)


class _Proposer(OptunaSearch):
    """Knows the trials of an earlier attempt, runs the interrupted ones first, and numbers the new ones."""

    def __init__(self, search: Search, earlier: list[Trial]) -> None:
        again = [trial for trial in earlier if trial.status == "running"]
        start = [] if earlier or not (point := search.space.starting_point()) else [point]
        sampler = optuna.samplers.TPESampler(
            seed=search.seed + len(earlier), n_startup_trials=max(search.trials // 3, 2), constant_liar=True
        )
        super().__init__(search.space.distributions(), "score", "max", [t.parameters for t in again] or start, sampler)
        for trial in earlier:
            if trial.status != "running" and trial.score is not None:
                self.add_evaluated_point(trial.parameters, trial.score)
        taken = {trial.number for trial in earlier}
        self._numbers = [trial.number for trial in again] + list(
            itertools.islice((n for n in itertools.count() if n not in taken), search.trials)
        )

    def suggest(self, trial_id: str) -> dict[str, Any]:
        return super().suggest(trial_id) | {NUMBER: self._numbers.pop(0)}


class _Recorder(ray_tune.Callback):
    def __init__(self, search: Search, bar: Bar, earlier: list[Trial]) -> None:
        self._search, self._bar, self._started = search, bar, dict[int, float]()
        self._trials = {trial.number: trial for trial in earlier}

    def on_trial_start(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        parameters = dict(trial.config)
        number = parameters.pop(NUMBER)
        self._started[number] = time.monotonic()
        self._keep(Trial(number=number, parameters=parameters))

    def on_trial_complete(self, iteration: int, trials: list, trial: Any, **info: Any) -> None:
        result, number = trial.last_result, trial.config[NUMBER]
        ended = {
            "status": "stopped" if result["status"] == "running" else result["status"],
            "score": None if math.isnan(result["score"]) else result["score"],
            "steps_trained": result.get("steps", 0),
            "seconds": time.monotonic() - self._started[number],
            "message": result.get("message", ""),
        }
        self._keep(self._trials[number].model_copy(update=ended))

    def _keep(self, trial: Trial) -> None:
        self._trials[trial.number] = trial
        self._search.record(trial)
        ended = [one for one in self._trials.values() if one.status != "running"]
        scores = [one.score for one in ended if one.status == "finished" and one.score is not None]
        self._bar.update(len(ended), f"best {max(scores):.4g}" if scores else "")

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune snapshots its callbacks, and this one's state is already in the folder


def tune(search: Search, workers: int = 1, gpus_per_trial: float = 1.0) -> Outcome:
    with outputs.claim(search.out, search.request):
        if not storage.exists(storage.join(search.out, MANIFEST)):
            earlier = search.recorded()
            if left := search.trials - sum(trial.status != "running" for trial in earlier):
                with cluster.cluster(), progress("Trials", search.trials) as bar:
                    _run(search, earlier, left, workers, gpus_per_trial, _Recorder(search, bar, earlier))
            from probid_ray.report import search_report  # trials need not import matplotlib

            search_report.write(search.out, search.conclude())
    return storage.read_manifest(search.out, MANIFEST, Outcome, "`probid tune`")


def _run(
    search: Search, earlier: list[Trial], count: int, workers: int, gpus_per_trial: float, recorder: _Recorder
) -> None:
    if workers == 1 or not isinstance(search, BidderSearch):
        shared, distributed = search.loaded(), None
        gpus = cluster.gpus() if isinstance(search, BidderSearch) else 0  # the bandit is too small to gain by one
        resources = {"CPU": 1.0, "GPU": gpus_per_trial if gpus else 0}
        at_once = min(cluster.cpus(), int(gpus / gpus_per_trial) or cluster.cpus())
    else:
        from probid_ray.jobs.train import scaling_for

        scaling = scaling_for(workers, 1, len(search.base.data.select("train")))
        shared, distributed = (
            search,
            Distributed(scaling, shards_of(search.base.data, workers), cluster.private_folder()),
        )
        resources = {"memory": 1 << 20}  # the trial only waits; a CPU of its own would starve its workers
        at_once = (cluster.gpus() or cluster.cpus()) // workers

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    validations, scratch = search.space.config({}).validations, storage.join(search.out, "_ray")
    runner = ray_tune.with_parameters(TrialRunner, search=shared, distributed=distributed)
    tuner = ray_tune.Tuner(
        ray_tune.with_resources(runner, ray_tune.PlacementGroupFactory([resources])),
        tune_config=ray_tune.TuneConfig(
            metric="score",
            mode="max",
            search_alg=_Proposer(search, earlier),
            scheduler=ASHAScheduler(
                max_t=validations, grace_period=min(search.space.grace, validations), reduction_factor=2
            ),
            num_samples=count,
            max_concurrent_trials=max(at_once, 1),
            reuse_actors=True,
        ),
        run_config=ray_tune.RunConfig(
            storage_path=scratch,
            verbose=int(cluster.is_verbose()),
            callbacks=[recorder],
            checkpoint_config=ray_tune.CheckpointConfig(checkpoint_at_end=False),
            failure_config=ray_tune.FailureConfig(max_failures=2),
        ),
    )
    with contextlib.redirect_stdout(sys.stderr if cluster.is_verbose() else None):
        errors = tuner.fit().errors
    storage.remove(scratch)
    if errors:
        raise errors[0]
    if sum(trial.status != "running" for trial in search.recorded()) < search.trials:
        raise KeyboardInterrupt  # Tune took the Ctrl-C, to end its actors first
