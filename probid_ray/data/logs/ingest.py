"""Ingestion from end to end. It runs in one process, or on any `StreamingWorkers`."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from probid_ray import outputs, storage
from probid_ray.data import labels, writer
from probid_ray.data.constraint import ConstraintKind
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import MAX_STEPS
from probid_ray.data.logs.assemble import Assembled, Assembler
from probid_ray.data.logs.census import PART_STEPS, campaigns_of, count_campaigns, partition
from probid_ray.data.logs.kinds import LogLayout, LogSchema
from probid_ray.data.logs.parse import Parsed, parse
from probid_ray.data.logs.sources import Source, Span, no_rows, open_sources, spans_of
from probid_ray.data.logs.spill import Spilled, fill_idle_steps, spill
from probid_ray.data.manifest import Contents, ReplayRules
from probid_ray.data.splits import split_campaigns
from probid_ray.data.workers import InProcess, StreamingWorkers
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns

SCRATCH = "_scratch"
_FIRST_LOOK_BYTES = 8 << 20
_OVERSPENT = 1.2  # times the budget


@dataclass(frozen=True)
class Logs:
    """Files whose headers and first rows have been checked."""

    sources: list[Source]
    spans: list[Span]
    test_periods: Sequence[str]
    first_periods: frozenset[str]  # those that the first rows name

    @property
    def layout(self) -> LogLayout:
        layout = self.sources[0].layout
        assert isinstance(layout, LogLayout)
        return layout

    @property
    def files(self) -> list[str]:
        return [source.file.name for source in self.sources]

    @property
    def name(self) -> str:
        return self.sources[0].file.name + " and the other logs" * (len(self.sources) > 1)

    @property
    def request(self) -> dict[str, Any]:
        return {
            "command": "ingest",
            "logs": [source.identity for source in self.sources],
            "test_periods": self.test_periods,
            "constraint": self.layout.constraint.kind,
        }


def open_logs(
    paths: Sequence[str],
    test_periods: Sequence[str] = (),
    columns: Sequence[str] = (),
    decimal_comma: bool = False,
    constraint: ConstraintKind | None = None,
) -> Logs:
    """Check all that can be checked in a moment."""
    sources = open_sources(paths, LogSchema.of(columns, constraint), decimal_comma)
    spans: list[Span] = []
    periods: set[str] = set()
    beginnings: dict[bytes, Source] = {}
    for source in sources:
        spans += (mine := spans_of(source))
        parsed = _first_rows(source, mine, _FIRST_LOOK_BYTES // len(sources) + (1 << 16))
        fill_idle_steps(parsed)
        rows = [
            np.array(parsed.names[name])[values[:200]] if name in parsed.names else values[:200]
            for name, values in parsed.columns.items()
        ]
        twin = beginnings.setdefault(hashlib.blake2b(repr([x.tolist() for x in rows]).encode()).digest(), source)
        if twin is not source:
            raise InputError(
                f"{twin.file.name} and {source.file.name} begin with the same rows, "
                "which would double their counts. Give one of them."
            )
        periods.update(parsed.names["period"])
    return Logs(sources, spans, list(test_periods), frozenset(periods))


def _first_rows(source: Source, spans: list[Span], size: int) -> Parsed:
    for span in spans:
        for piece in span.pieces(size):
            if isinstance(piece.content, bytes) and piece.content.count(b'"') % 2:  # it may end within a field
                piece = next(span.pieces())
            if parsed := parse(piece):
                return parsed
    raise no_rows(source)


def ingest(logs: Logs, out: str, workers: StreamingWorkers | None = None) -> Dataset:
    out = storage.absolute(out)
    scratch = storage.join(out, SCRATCH)
    with outputs.claim(out, logs.request):
        if not storage.exists(storage.join(out, "dataset.json")):
            contents, campaigns, assembled = write_parts(logs, out, scratch, workers)
            contents = _with_constants(contents, campaigns, assembled, logs.test_periods)
            writer.finish(out, contents, [part.written for part in assembled], logs.test_periods)
        storage.remove(scratch)
    return Dataset(out)


def write_parts(
    logs: Logs,
    out: str,
    scratch: str,
    workers: StreamingWorkers | None,
    earlier: Dataset | None = None,
    fit: Callable[[Contents, Campaigns], Contents] = lambda contents, _: contents,
) -> tuple[Contents, Campaigns, list[Assembled]]:
    """The parts are numbered after those of an `earlier` data set, into which `fit` fits the logs' contents."""
    workers = workers or InProcess()
    short, long = ([span for span in logs.spans if span.is_long == flag] for flag in (False, True))
    spilled = [piece for span in workers.map(partial(_spill_span, scratch=scratch), short, "Reading") for piece in span]
    spilled += workers.map_expanded(Span.pieces, partial(spill, scratch=scratch), long, "Unpacking")
    pieces = sorted(filter(None, spilled), key=lambda piece: piece.stem)  # so that sums round the same on any workers

    census = count_campaigns(pieces)
    campaigns = campaigns_of(census, logs.layout, logs.name)
    contents = fit(_describe(logs, census), campaigns)
    everyone = Campaigns.concatenate([earlier.campaigns, campaigns]) if earlier else campaigns
    try:
        split_campaigns(everyone, logs.test_periods)  # before the longer work
    except InputError as error:
        raise InputError(f"{logs.name}: {error}") from None

    most, first = max(PART_STEPS[logs.layout.kind] // contents.steps, 1), int(earlier.part.max()) + 1 if earlier else 0
    assembler = Assembler(out, logs.files, contents, labels.whole_columns(everyone))
    assembled = workers.map(assembler, partition(pieces, census, campaigns, most, first), "Assembling")
    return contents.model_copy(update={"notes": _notes(campaigns, assembled)}), campaigns, assembled


def _spill_span(span: Span, scratch: str) -> list[Spilled | None]:
    return [spill(piece, scratch) for piece in span.pieces()]


def _describe(logs: Logs, census: pl.DataFrame) -> Contents:
    first_step = int(census["first_step"].to_numpy().min() == 1)
    if (steps := int(census["last_step"].to_numpy().max()) + 1 - first_step) > MAX_STEPS:
        raise InputError(f"{logs.name}: a period has {steps} steps, but the limit is {MAX_STEPS}. Use longer steps.")
    replay = None
    if logs.layout.kind == "impressions":
        p, price = float(census["p"].sum()), float(census["price"].sum())
        if not (p > 0 and price > 0):
            column = "leastWinningCost" if p > 0 else "pValue"
            raise InputError(f"{logs.name}: {column} is 0 in every row, so no bid can be replayed.")
        replay = ReplayRules(reserve=census["reserve"].to_numpy().min(), stop_level=0, centre=price / p)
    counts = {"steps": steps, "first_step": first_step, "rows_read": census["rows"].sum()}
    return Contents(**logs.layout.contents, **counts, sources=logs.files, replay=replay)


def _with_constants(
    contents: Contents, campaigns: Campaigns, assembled: list[Assembled], test_periods: Sequence[str]
) -> Contents:
    """The money constants that only whole days show."""
    contents = contents.model_copy(deep=True)
    if contents.replay and contents.has_actions:
        most = max(part.most_left_when_done for part in assembled)
        contents.replay.stop_level = float(most) * all(most < part.least_left_when_bidding for part in assembled)
    if not contents.constraint.has_cap:
        known = split_campaigns(campaigns, test_periods)[0] != "test"
        cost, value = (
            np.concatenate([getattr(x, name) for x in assembled])[known].sum() for name in ("cost", "expected")
        )
        stand_in = cost / value if cost > 0 and value > 0 else campaigns.budget.mean()
        contents.constraint = contents.constraint.model_copy(update={"stand_in": float(stand_in)})
    return contents


def _notes(campaigns: Campaigns, assembled: list[Assembled]) -> list[str]:
    """What was read, but may not be what the user meant."""
    notes = []
    if unchecked := sum(part.unchecked for part in assembled):
        notes.append(
            f"{unchecked:,} campaign {'step has' if unchecked == 1 else 'steps have'} rows in more than one file. "
            "They were added up: without pvIndex, a row that is in two files counts twice."
        )
    if (over := np.concatenate([part.cost for part in assembled]) > _OVERSPENT * campaigns.budget).any():
        notes.append(
            f"{over.sum():,} of {len(over):,} campaigns spent over {_OVERSPENT:g} times their budget, such as "
            f"{campaigns.advertiser[over][0]} in period {campaigns.period[over][0]}. "
            "Is cost a running total, or in other units than the budget?"
        )
    return notes
