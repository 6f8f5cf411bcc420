"""The shuffle: each piece is sorted by campaign and set aside, with an index of where each campaign lies."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from probid_ray import storage
from probid_ray.data.episodes import campaigns_from_table, campaigns_to_table
from probid_ray.data.logs.parse import Parsed, parse
from probid_ray.data.logs.sources import Piece
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns, Rows

Columns = dict[str, np.ndarray]
_PER_CAMPAIGN = ("period", "advertiser", "category", "budget", "cpa_target")
_PER_IMPRESSION = {
    "pValue": np.float32,
    "leastWinningCost": np.float32,
    "pValueSigma": np.float32,
    "pvIndex": float,
}


@dataclass(frozen=True)
class Shares(Rows):
    """The index: one row for each campaign of each piece."""

    campaigns: Campaigns
    source: np.ndarray
    piece: np.ndarray  # its start within the source
    span: np.ndarray  # [n, 2]  of rows in the piece's steps
    rows: np.ndarray  # [n, 2]  of rows in the piece itself, once sorted
    steps: np.ndarray  # [n, 2]  the first and the last step
    market: np.ndarray  # [n, 3]  impression logs: the sum of p, the sum of prices, the least price


def spill(piece: Piece, scratch: str) -> Shares | None:
    """The index is written last, so an interrupted ingestion parses no piece twice."""
    name = storage.join(scratch, f"{piece.source.number}-{piece.start}")
    if storage.exists(f"{name}.index"):
        return _read_index(f"{name}.index")
    if (parsed := parse(piece)) is None:
        return None
    columns, kind = parsed.columns, piece.source.layout.kind
    owner = pa.array(columns["period"] * len(parsed.names["advertiser"]) + columns["advertiser"]).dictionary_encode()
    campaign = owner.dictionary.to_numpy().argsort().argsort()[owner.indices.to_numpy()]  # in label order
    cell = campaign * (columns["step"].max() + 1) + columns["step"]
    order = cell.astype(np.min_scalar_type(cell.max())).argsort(kind="stable")  # a radix sort if it is narrow
    rows = _runs(campaign[order])
    campaigns = _campaigns(piece, parsed, campaign, order[rows[:, 0]])

    market = np.zeros((len(campaigns), 3))
    if kind == "impressions":
        kept = {key: columns[key].astype(dtype)[order] for key, dtype in _PER_IMPRESSION.items() if key in columns}
        _write(f"{name}.impressions", kept)
        cells = _runs(cell[order])
        steps = _sum_steps(columns, cell, order, cells)
        span = _runs(campaign[order[cells[:, 0]]])
        market[:, 0], market[:, 1] = (np.add.reduceat(steps[key], span[:, 0]) for key in ("p", "price"))
        market[:, 2] = columns["leastWinningCost"].min()
    else:
        steps, span = (
            {key: values[order] for key, values in columns.items() if key not in _PER_CAMPAIGN},
            rows,
        )
    _write(f"{name}.steps", steps)

    source, start = (np.full(len(campaigns), value) for value in (piece.source.number, piece.start))
    shares = Shares(campaigns, source, start, span, rows, steps["step"][span - [0, 1]], market)
    _write_index(f"{name}.index", shares)
    return shares


def gather(shares: Shares, scratch: str, what: str) -> Iterator[tuple[int, Columns]]:
    """Each share's position and its `steps` or `impressions`. Neighbours in a piece are read in one go."""
    bounds = shares.span if what == "steps" else shares.rows
    pieces, piece_of = np.unique(np.stack([shares.source, shares.piece], axis=1), axis=0, return_inverse=True)
    for k, (source, start) in enumerate(pieces):
        mine = np.flatnonzero(piece_of.ravel() == k)
        first, end = bounds[mine].min(), bounds[mine].max()
        with storage.open_file(storage.join(scratch, f"{source}-{start}.{what}")) as file:
            block = _read(file, first, end)
        for share in mine.tolist():
            low, high = bounds[share] - first
            yield share, {key: values[low:high] for key, values in block.items()}


def _runs(values: np.ndarray) -> np.ndarray:
    """[n, 2] where each run of equal values starts and ends."""
    edges = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
    return np.stack([edges[:-1], edges[1:]], axis=1)


def _campaigns(piece: Piece, parsed: Parsed, campaign: np.ndarray, first: np.ndarray) -> Campaigns:
    def named(key: str) -> np.ndarray:
        if key not in parsed.names:
            return np.full(len(first), "0", dtype=object)
        return np.array(parsed.names[key], dtype=object)[parsed.columns[key][first]]

    budget, cap = parsed.columns["budget"], parsed.columns["cpa_target"]
    campaigns = Campaigns(named("period"), named("advertiser"), named("category"), budget[first], cap[first])
    check_constant(piece.source.file.name, campaigns, campaign, budget, cap)
    return campaigns


def check_constant(where: str, campaigns: Campaigns, owner: np.ndarray, budget: np.ndarray, cap: np.ndarray) -> None:
    for name, stated, values in (("budget", campaigns.budget, budget), ("cpa_target", campaigns.cap, cap)):
        if len(differs := np.flatnonzero(np.abs(stated[owner] - values) > 1e-6 * values)):
            k = owner[differs[0]]
            raise InputError(
                f"{where}: advertiser {campaigns.advertiser[k]} has {name} {stated[k]:g} and "
                f"{values[differs[0]]:g} in period {campaigns.period[k]}. A campaign has one {name} for its "
                "whole period; give campaigns that differ their own advertiser ids."
            )


def _sum_steps(columns: Columns, cell: np.ndarray, order: np.ndarray, cells: np.ndarray) -> Columns:
    terms = {"p": columns["pValue"], "price": columns["leastWinningCost"]}
    if "bid" in columns:
        exposed = columns["isExposed"]
        terms |= {"bid": columns["bid"], "wins": columns["xi"], "cost": columns["cost"] * exposed}
        terms |= {
            "conversions": columns["conversionAction"] * exposed,
            "expected": columns["pValue"] * exposed,
        }
    if "isEnd" in columns:
        terms["done"] = columns["isEnd"]
    first = order[cells[:, 0]]
    sums = {key: np.bincount(cell, weights=values)[cell[first]] for key, values in terms.items()}
    return {"step": columns["step"][first], "volume": cells[:, 1] - cells[:, 0], **sums}


def _write(location: str, columns: Columns) -> None:
    """As a .npy file of records, so that any run of rows can be read alone."""
    records = np.empty(len(next(iter(columns.values()))), [(k, v.dtype, v.shape[1:]) for k, v in columns.items()])
    for key, values in columns.items():
        records[key] = values
    with storage.writing(location) as stream:
        np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(records))
        stream.write(records.view(np.uint8))


def _read(file: pa.NativeFile, first: int, end: int) -> Columns:
    np.lib.format.read_magic(file)
    _, _, dtype = np.lib.format.read_array_header_1_0(file)
    content = file.read_at((end - first) * dtype.itemsize, file.tell() + first * dtype.itemsize)
    records = np.frombuffer(content, dtype)
    return {key: records[key] for key in dtype.names or ()}


def _write_index(location: str, shares: Shares) -> None:
    table = campaigns_to_table(shares.campaigns, frozenset())
    for name, values in list(vars(shares).items())[1:]:
        table = table.append_column(name, pa.array(values.tolist()))
    storage.write_table(location, table)


def _read_index(location: str) -> Shares:
    table = storage.read_table(location)
    return Shares(campaigns_from_table(table), *(np.array(column.to_pylist()) for column in table.columns[5:]))
