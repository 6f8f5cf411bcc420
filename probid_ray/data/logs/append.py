"""Adding new periods to a data set. Of the old one, only `dataset.json` and `campaigns.parquet` are read.

New parts get new numbers, and nothing refers to them until the manifest is replaced.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from functools import partial

from probid_ray import outputs, storage
from probid_ray.data import labels, writer
from probid_ray.data.dataset import Dataset
from probid_ray.data.logs.ingest import SCRATCH, Logs, write_parts
from probid_ray.data.logs.kinds import describe
from probid_ray.data.manifest import Contents
from probid_ray.data.workers import StreamingWorkers
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns

_OTHER_SCALE = 8  # the curves' grid reaches 16 times above its centre
_INSTEAD = "Ingest these logs into a new --out instead."


def is_due(logs: Logs, old: Dataset) -> bool:
    """False if this very command has been carried out. It refuses what the logs' first rows show cannot be added."""
    if _hash(logs) in old.manifest.appended:
        return False
    manifest, new = old.manifest, logs.layout.contents
    if (held := describe(manifest.kind, manifest.constraint)) != logs.layout.description:
        raise InputError(f"{logs.name} is {logs.layout.description}, but {old.location} is from {held}. {_INSTEAD}")
    for name, what in {
        "has_actions": "bids",
        "played_bids": "bids",
        "has_expected_conversions": f"expected {manifest.constraint.value}",
        "missing_features": "some of the columns impressions, wins, mean_price and mean_p",
    }.items():
        if getattr(manifest, name) != new[name]:
            raise InputError(f"Of {logs.name} and the logs of {old.location}, only one has {what}. {_INSTEAD}")
    _refuse_held(logs, old, logs.first_periods)
    return True


def append(logs: Logs, out: str, workers: StreamingWorkers | None = None) -> Dataset:
    out = Dataset(out).location
    with outputs.locked(out):
        if is_due(logs, old := Dataset(out)):
            _tidy(old, keep=_hash(logs))
            try:
                _extend(logs, old, workers)
            except InputError:
                _tidy(old)
                raise
        _tidy(dataset := Dataset(out))
    return dataset


def _extend(logs: Logs, old: Dataset, workers: StreamingWorkers | None) -> None:
    scratch = storage.join(old.location, SCRATCH, _hash(logs))
    contents, _, assembled = write_parts(logs, old.location, scratch, workers, old, partial(_fit, logs, old))
    stored = old.constraint.stated(old.campaigns)
    parts = [writer.Written(stored, old.part, old.row, old.digest), *(part.written for part in assembled)]
    writer.finish(old.location, contents, parts, logs.test_periods, old.split)


def _fit(logs: Logs, old: Dataset, new: Contents, campaigns: Campaigns) -> Contents:
    """The data set keeps its steps and its money constants, on which its curves and its trained bidders rest."""
    _refuse_held(logs, old, campaigns.period)
    manifest, new_first = old.manifest, new.first_step or 0
    first = new_first if manifest.first_step is None else manifest.first_step
    last, new_last = first + manifest.steps - 1, new_first + new.steps - 1
    if new_first < first or new_last > last or 2 * new.steps <= manifest.steps:
        raise InputError(
            f"{logs.name} has the steps {new_first} to {new_last}, but {old.location} has {first} to {last}. "
            "Append whole periods, with their steps counted in the same way."
        )
    shift = new.replay.centre / manifest.replay.centre if new.replay and manifest.replay else 1
    if not 1 / _OTHER_SCALE < shift < _OTHER_SCALE:
        raise InputError(
            f"{logs.name}: prices over pValue are {shift:.2g} times those of {old.location}. "
            f"Is the currency another? {_INSTEAD}"
        )
    kept = {name: getattr(manifest, name) for name in Contents.model_fields}
    grown = {name: kept[name] + getattr(new, name) for name in ("sources", "rows_read")}
    return Contents(**kept | grown | {"first_step": first, "appended": [*manifest.appended, _hash(logs)]})


def _refuse_held(logs: Logs, old: Dataset, periods: Iterable[str]) -> None:
    if held := sorted(set(periods) & set(old.campaigns.period), key=labels.natural):
        raise InputError(
            f"{logs.name}: period {', '.join(held[:5])}{', ...' * (len(held) > 5)} is already in {old.location}. "
            "Append only the files of new periods."
        )


def _tidy(dataset: Dataset, keep: str | None = None) -> None:
    """Remove what unfinished appends have left, but for the pieces that the one named `keep` has parsed."""
    for name in storage.files_under(dataset.location):
        part = re.fullmatch(r"(?:steps|curves|impressions)/part-(\d+)\.\w+", name)
        stale = keep and name.startswith(f"{SCRATCH}/") and not name.startswith(f"{SCRATCH}/{keep}/")
        if stale or (part and int(part[1]) > dataset.part.max()):
            storage.remove(storage.join(dataset.location, name))
    if not keep:
        storage.remove(storage.join(dataset.location, SCRATCH))


def _hash(logs: Logs) -> str:
    return hashlib.blake2b(json.dumps(logs.request).encode(), digest_size=8).hexdigest()
