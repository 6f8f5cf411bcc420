"""The campaigns of all spilled pieces, and their division into parts. It holds one row for each campaign."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from probid_ray.data import labels
from probid_ray.data.logs.kinds import LogLayout
from probid_ray.data.logs.spill import SAME, TERMS, Spilled, two_terms
from probid_ray.market.campaigns import Campaigns

PART_ROWS = 3_000_000
PART_STEPS = {"impressions": 256 * 48, "trajectories": 4096 * 48, "steps": 4096 * 48}
_MERGE_AT = 200_000  # rows of indexes
_MERGED = {
    "first": ("period", "advertiser"),
    "max": ("category", "last_step", *TERMS),
    "min": ("first_step", "reserve", *(f"least_{name}" for name in TERMS)),
    "sum": ("rows", "p", "price"),
}


class Extent(NamedTuple):
    """Where a part's campaigns lie in one piece."""

    piece: Spilled
    steps: tuple[int, int]
    impressions: tuple[int, int]


@dataclass(frozen=True)
class Part:
    number: int
    campaigns: Campaigns
    keys: np.ndarray
    extents: list[Extent]


def count_campaigns(pieces: Sequence[Spilled]) -> pl.DataFrame:
    """The pieces' indexes merged, in the same order of labels."""
    frames: list[pl.DataFrame] = []
    waiting = 0
    for piece in pieces:
        index = pl.DataFrame(piece.index)
        frames.append(index.with_columns(index[name].alias(f"least_{name}") for name in TERMS if name in index))
        if (waiting := waiting + len(index)) > max(len(frames[0]), _MERGE_AT):
            frames, waiting = [_merge(frames)], 0
    period, advertiser = pl.col("period"), pl.col("advertiser")
    return _merge(frames).sort(period.str.len_chars(), period, advertiser.str.len_chars(), advertiser)


def _merge(frames: list[pl.DataFrame]) -> pl.DataFrame:
    how = {name: way for way, names in _MERGED.items() for name in names if name in frames[0]}
    together = pl.concat(frame.select("key", *how) for frame in frames)
    return together.group_by("key").agg(getattr(pl.col(name), way)() for name, way in how.items())


def campaigns_of(census: pl.DataFrame, layout: LogLayout, where: str) -> Campaigns:
    """With a budget alone, the cap is infinite."""
    for name in filter(census.__contains__, TERMS):
        least, most = pl.col(f"least_{name}"), pl.col(name)
        if len(twice := census.filter(most - least > SAME * most).select("period", "advertiser", least, most)):
            raise two_terms(where, layout, name, *twice.row(0))
    terms = {name: census[name].to_numpy() for name in TERMS if name in census}
    cap = np.full(len(census), np.inf)
    if layout.constraint.has_cap:
        cap = layout.constraint.cap_of(terms["target"], terms.get("conversion_value", 1.0))
    period, advertiser, category = (census[name].to_numpy() for name in labels.NAMES)
    campaigns = Campaigns(period, advertiser, category, terms["budget"], cap)
    labels.refuse_near_twins(where, campaigns)
    return campaigns


def partition(
    pieces: Sequence[Spilled], census: pl.DataFrame, campaigns: Campaigns, most: int, first_number: int
) -> list[Part]:
    """Runs of at most `most` consecutive campaigns, with a bounded number of rows."""
    keys, rows_before = census["key"].to_numpy(), np.concatenate([[0], census["rows"].to_numpy().cumsum()])
    parts: list[Part] = []
    ends = [0]
    while (start := ends[-1]) < len(campaigns):
        end = int(np.searchsorted(rows_before, rows_before[start] + PART_ROWS, side="right")) - 1
        ends.append(end := min(max(end, start + 1), start + most))
        parts.append(Part(first_number + len(parts), campaigns[start:end], keys[start:end], []))

    sorter = keys.argsort()
    for piece in pieces:
        index, light = piece.index, replace(piece, small_index=None)
        part_of = np.searchsorted(ends, sorter[keys.searchsorted(index["key"].to_numpy(), sorter=sorter)], "right") - 1
        present, first = np.unique(part_of, return_index=True)
        steps, rows = (
            np.concatenate([[0], index[name].to_numpy().cumsum()])[[*first, len(index)]].tolist()
            for name in ("records", "rows")
        )
        for k, number in enumerate(present):
            parts[number].extents.append(Extent(light, (steps[k], steps[k + 1]), (rows[k], rows[k + 1])))
    return parts
