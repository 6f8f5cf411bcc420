"""Ingestion from end to end. It runs in one process, or on any `StreamingWorkers`."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from probid_ray import storage
from probid_ray.data import labels, writer
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import MAX_STEPS
from probid_ray.data.logs.assemble import Assembler, Part
from probid_ray.data.logs.columns import DESCRIPTIONS, parse_renames
from probid_ray.data.logs.files import find_files
from probid_ray.data.logs.parse import parse
from probid_ray.data.logs.sources import Source, Span, open_source, spans_of
from probid_ray.data.logs.spill import Shares, check_constant, spill
from probid_ray.data.manifest import Contents, ReplayRules
from probid_ray.data.splits import split_campaigns
from probid_ray.data.workers import InProcess, StreamingWorkers
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns
from probid_ray.market.state import FEATURES

PART_ROWS = {"impressions": 3_000_000, "trajectories": 200_000, "steps": 200_000}
PART_CAMPAIGNS = {"impressions": 256, "trajectories": 4096, "steps": 4096}
_FIRST_LOOK_BYTES = 8 << 20
_FIELD_COLUMNS = {
    "impressions": {"bid": "bid", "wins": "xi"},
    "steps": {"volume": "impressions", "wins": "wins", "price": "mean_price", "p": "mean_p", "bid": "mean_p"},
}


@dataclass(frozen=True)
class Logs:
    """Files whose headers and first rows have been checked."""

    sources: list[Source]
    spans: list[Span]
    test_periods: Sequence[str]

    @property
    def request(self) -> dict[str, Any]:
        def identity(source: Source) -> list[Any]:
            changed = storage.info(source.file.location).mtime_ns
            return [source.file.name, source.file.size, changed, source.layout.position, source.decimal]

        return {
            "command": "ingest",
            "logs": list(map(identity, self.sources)),
            "test_periods": self.test_periods,
        }


def open_logs(
    paths: Sequence[str],
    test_periods: Sequence[str] = (),
    columns: Sequence[str] = (),
    decimal_comma: bool = False,
) -> Logs:
    """Check all that can be checked in a moment."""
    renames = parse_renames(columns)
    sources = [open_source(k, file, renames, "," if decimal_comma else ".") for k, file in enumerate(find_files(paths))]
    if not sources:
        raise InputError("Name at least one log file or folder.")
    first = sources[0]
    spans: list[Span] = []
    beginnings: dict[bytes, Source] = {}
    for source in sources:
        if differing := sorted(source.layout.position.keys() ^ first.layout.position.keys()):
            raise InputError(
                f"{first.file.name} is {DESCRIPTIONS[first.layout.kind]} and {source.file.name} is "
                f"{DESCRIPTIONS[source.layout.kind]}, and only one has {', '.join(differing)}. "
                "A data set needs the same columns in every file."
            )
        mine = spans_of(source)
        piece = next(mine[0].pieces(_FIRST_LOOK_BYTES // len(sources) + (1 << 16)), None) if mine else None
        if piece is None or (parsed := parse(piece)) is None:
            raise InputError(f"{source.file.name} has a header but no rows. Export it again, or leave it out.")
        rows = repr(
            [
                np.array(parsed.names[k])[v[:200]].tolist() if k in parsed.names else v[:200].tolist()
                for k, v in parsed.columns.items()
            ]
        )
        twin = beginnings.setdefault(hashlib.blake2b(rows.encode()).digest(), source)
        if twin is not source:
            raise InputError(
                f"{twin.file.name} and {source.file.name} begin with the same rows, "
                "which would double their counts. Give one of them."
            )
        spans += mine
    return Logs(sources, spans, list(test_periods))


def ingest(logs: Logs, out: str, workers: StreamingWorkers | None = None) -> Dataset:
    out, workers = storage.absolute(out), workers or InProcess()
    scratch = storage.join(out, "_scratch")
    with storage.claim(out, logs.request):
        if not storage.exists(storage.join(out, "dataset.json")):
            _ingest(logs, out, scratch, workers)
        storage.remove(scratch)
    return Dataset(out)


def _ingest(logs: Logs, out: str, scratch: str, workers: StreamingWorkers) -> None:
    short, long = ([span for span in logs.spans if span.is_long == flag] for flag in (False, True))
    spilled = workers.map(partial(_spill_span, scratch=scratch), short, "Reading")
    streamed = workers.map_expanded(Span.pieces, partial(spill, scratch=scratch), long, "Unpacking")
    shares = Shares.concatenate([found for found in [*(x for span in spilled for x in span), *streamed] if found])

    parts = _partition(logs, shares)
    campaigns = Campaigns.concatenate([part.campaigns for part in parts])
    split_campaigns(campaigns, logs.test_periods)  # refuses unknown periods before the longer work
    first_step = int(shares.steps.min() == 1)  # steps may be counted from 1
    contents = _describe(logs, shares, int(shares.steps.max()) + 1 - first_step)
    assembler = Assembler(out, scratch, contents, first_step, labels.whole_columns(campaigns))
    assembled = workers.map(assembler, parts, "Assembling")

    if contents.replay:
        most, least = (
            max(x.most_left_when_done for x in assembled),
            min(x.least_left_when_bidding for x in assembled),
        )
        contents.replay.stop_level = float(most if most < least else 0)
    writer.finish(out, contents, [x.written for x in assembled], logs.test_periods)


def _spill_span(span: Span, scratch: str) -> list[Shares | None]:
    return [spill(piece, scratch) for piece in span.pieces()]


def _partition(logs: Logs, shares: Shares) -> list[Part]:
    """Consecutive campaigns, in the order in which every piece holds them, of bounded size."""
    keys = list(
        zip(
            map(labels.natural, shares.campaigns.period),
            map(labels.natural, shares.campaigns.advertiser),
            strict=True,
        )
    )
    number = {key: k for k, key in enumerate(sorted(set(keys)))}
    owner = np.array([number[key] for key in keys])
    order = np.lexsort((shares.piece, shares.source, owner))
    shares, owner = shares[order], owner[order]
    first = np.searchsorted(owner, np.arange(len(number) + 1))
    campaigns = shares.campaigns[first[:-1]]
    where = logs.sources[0].file.name + (" and the other logs" if len(logs.sources) > 1 else "")
    check_constant(where, campaigns, owner, shares.campaigns.budget, shares.campaigns.cap)
    labels.refuse_near_twins(where, campaigns)

    kind = logs.sources[0].layout.kind
    rows_before = np.concatenate([[0], np.diff(shares.rows).cumsum()])[first]
    parts: list[Part] = []
    start = 0
    while start < len(campaigns):
        end = int(np.searchsorted(rows_before, rows_before[start] + PART_ROWS[kind], side="right")) - 1
        end = min(max(end, start + 1), start + PART_CAMPAIGNS[kind])
        mine = slice(first[start], first[end])
        parts.append(Part(len(parts), campaigns[start:end], shares[mine], owner[mine] - start))
        start = end
    return parts


def _describe(logs: Logs, shares: Shares, steps: int) -> Contents:
    layout = logs.sources[0].layout
    if steps > MAX_STEPS:
        raise InputError(f"The logs have {steps} steps a period, but the limit is {MAX_STEPS}. Use longer steps.")
    columns: Mapping[str, str] = _FIELD_COLUMNS.get(layout.kind, {})
    absent = {field for field, column in columns.items() if column not in layout.position}
    contents = Contents(
        kind=layout.kind,
        sources=[source.file.name for source in logs.sources],
        steps=steps,
        rows_read=int(np.diff(shares.rows).sum()),
        missing_features=[name for name, needs in FEATURES.items() if absent.intersection(needs)],
        has_actions=bool({"bid", "action"} & layout.position.keys()),
        has_expected_conversions=bool({"bid", "reward_continuous", "expected_conversions"} & layout.position.keys()),
    )
    if layout.kind == "impressions":
        p, price = shares.market[:, 0].sum(), shares.market[:, 1].sum()
        if not (p > 0 and price > 0):
            column = "leastWinningCost" if p > 0 else "pValue"
            raise InputError(f"{contents.sources[0]}: {column} is 0 in every row, so no bid can be replayed.")
        contents.replay = ReplayRules(reserve=shares.market[:, 2].min(), stop_level=0, centre=price / p)
    return contents
