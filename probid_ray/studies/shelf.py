"""The folder that studies share. Each run, and each bidder's episodes at each budget, is made once and then found."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from probid_ray import __version__, outputs, storage
from probid_ray.bidders.nn.method import OnlineConfig
from probid_ray.bidders.runs import Run
from probid_ray.bidders.strategy import Strategy
from probid_ray.data.dataset import Dataset
from probid_ray.data.workers import InProcess, Workers
from probid_ray.errors import InputError, ProbidError
from probid_ray.evaluation import baselines
from probid_ray.evaluation.contenders import find_contenders
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation, Pool, in_process
from probid_ray.evaluation.exposure import Cautions
from probid_ray.training.loop import Trainer, is_finished
from probid_ray.training.task import Task

MANIFEST, EPISODES = "played.json", "episodes.parquet"
Train = Callable[[Task, str], Iterable[object]]  # resumes a run in a folder, as far as it is iterated


def train_offline(task: Task, out: str) -> Iterable[object]:
    if isinstance(task.config, OnlineConfig):
        raise InputError(f"{task.method} needs RLlib. Give `Means(train=probid_ray.jobs.trainers.train_here)`.")
    return Trainer(task, out).train()


class Means(NamedTuple):
    """Where the work is done. By default, in this process and without Ray."""

    workers: Workers = InProcess()
    train: Train = train_offline
    pool: Pool = in_process


class Record(BaseModel):
    format: Literal[1] = 1
    request: dict[str, Any]
    about: str
    cautions: Cautions


class Played(NamedTuple):
    record: Record
    episodes: pa.Table


def key_of(request: object) -> str:
    return hashlib.blake2b(json.dumps(request, sort_keys=True).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Shelf:
    """Whoever writes to it holds `outputs.locked(location)`."""

    location: str

    def folder(self, task: Task) -> str:
        """A setting that is None is left out of the name, so that a new optional one hides no finished run."""
        request = {name: value for name, value in task.request.items() if value is not None}
        return storage.join(self.location, "trained", f"{task.method}-{task.seed}-{key_of(request)}")

    def train(self, tasks: Iterable[Task], means: Means) -> None:
        """One run's failure does not cost the others: it is raised once they have all ended."""
        waiting = {folder: task for task in tasks if not is_finished(folder := self.folder(task))}
        for folder, task in waiting.items():
            outputs.check(folder, task.request)
        if not waiting:
            return
        ended = means.workers.map(partial(_train, means.train), list(waiting.items()), "Training")
        if failed := [(task, error) for task, error in zip(waiting.values(), ended, strict=True) if error]:
            causes = "".join(f"\n{task.method}, training seed {task.seed}: {error}" for task, error in failed)
            raise type(failed[0][1])(
                f"{len(failed)} of {len(waiting)} runs failed. The others are kept, and a study with "
                f"--runs {self.location} will find them.{causes}"
            )

    def play(
        self, bidders: Sequence[str], dataset: Dataset, protocol: Protocol, out: str, means: Means
    ) -> dict[tuple[str, float], Played]:
        """By bidder and budget. All that are not yet here play together, since indexing a campaign costs the most."""
        identities, scratch = _identities(bidders, dataset, protocol, out), storage.join(out, "_units")
        shared = {"version": __version__, "data": dataset.manifest.fingerprint, **protocol.model_dump()}
        requests = {
            (name, ratio): shared | {"bidder": identities[name], "budgets": [ratio]}
            for name in bidders
            for ratio in protocol.budgets
        }
        folders = {at: storage.join(self.location, "played", key_of(request)) for at, request in requests.items()}
        if absent := [at for at, folder in folders.items() if not storage.exists(storage.join(folder, MANIFEST))]:
            names, ratios = (tuple(dict.fromkeys(column)) for column in zip(*absent, strict=True))
            evaluation = Evaluation.prepare(names, dataset, protocol.model_copy(update={"budgets": ratios}))
            evaluation = replace(evaluation, player=replace(evaluation.player, every_day=True))
            tables = evaluation.play(storage.join(scratch, key_of(evaluation.request)), means.pool)
            for one, table in zip(evaluation.player.contenders, tables, strict=True):
                for at in (at for at in absent if at[0] == one.label):
                    record = Record(request=requests[at], about=one.about, cautions=one.cautions)
                    episodes = table.filter(pc.field("budget_ratio") == at[1])
                    storage.write_table(storage.join(folders[at], EPISODES), episodes)
                    storage.write_json(storage.join(folders[at], MANIFEST), record.model_dump())
            storage.remove(scratch)
        return {at: _read(folder) for at, folder in folders.items()}


def _train(train: Train, run: tuple[str, Task]) -> ProbidError | None:
    folder, task = run
    try:
        if not is_finished(folder):  # a task that Ray repeats may have ended already
            storage.write_json(storage.join(folder, outputs.REQUEST), task.request)
            list(train(task, folder))
    except ProbidError as error:
        return error
    return None


def _identities(bidders: Sequence[str], dataset: Dataset, protocol: Protocol, out: str) -> dict[str, object]:
    """What decides each bidder's bids. A baseline's follow from the data, so none is tuned to find that out."""
    found: dict[str, object] = {name: name for name in bidders}
    others = {name: name for name in bidders if name not in baselines.NAMES}
    for one in find_contenders(others, dataset, dataset.select(protocol.split)):
        if isinstance(one.source, Run):
            found[one.label] = [one.source.manifest.method, one.source.fingerprint, one.identity]
        elif isinstance(one.source, Strategy):  # its code may have changed, so each study plays it anew
            found[one.label] = [one.label, storage.info(storage.join(out, outputs.REQUEST)).mtime_ns, key_of(out)]
    return found


def _read(folder: str) -> Played:
    record = storage.read_manifest(folder, MANIFEST, Record, "`probid study`")
    return Played(record, storage.read_table(storage.join(folder, EPISODES)))
