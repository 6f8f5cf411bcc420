"""The shuffle: each piece is sorted by campaign and set aside, with an index of the campaigns in it."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from probid_ray import storage
from probid_ray.data.logs.kinds import LogLayout
from probid_ray.data.logs.parse import Parsed, parse
from probid_ray.data.logs.sources import Piece
from probid_ray.errors import InputError
from probid_ray.market.draws import key_of

Columns = dict[str, np.ndarray]
TERMS = ("budget", "target", "conversion_value")  # a campaign has one of each
SAME = 1e-6  # terms that differ by less than this share are one
_LABELS = ("period", "advertiser", "category")
_PER_IMPRESSION = {"pvIndex": np.int64, "pValue": np.float32, "leastWinningCost": np.float32, "pValueSigma": np.float32}
_SMALL_INDEX = 256  # campaigns


@dataclass(frozen=True)
class Spilled:
    """A piece's files. `steps` has a record for each campaign step, and `impressions` one for each row."""

    stem: str
    source: int
    small_index: pa.Table | None  # larger ones stay on disk, so that memory does not grow with the logs

    @property
    def index(self) -> pa.Table:
        """One row for each campaign, in the order of their labels, which is also the order of the records."""
        return self.small_index or storage.read_table(f"{self.stem}.index")

    def read(self, what: str, first: int, end: int) -> np.ndarray:
        with storage.open_file(f"{self.stem}.{what}") as file:
            np.lib.format.read_magic(file)
            _, _, dtype = np.lib.format.read_array_header_1_0(file)
            file.seek(file.tell() + first * dtype.itemsize)
            return np.frombuffer(file.read_buffer((end - first) * dtype.itemsize), dtype)


def spill(piece: Piece, scratch: str) -> Spilled | None:
    """The index is written last, so an interrupted ingestion parses no piece twice."""
    stem = storage.join(scratch, f"{piece.source.number}-{piece.start}")
    if storage.exists(f"{stem}.index"):
        return Spilled(stem, piece.source.number, None)
    if (parsed := parse(piece)) is None:
        return None
    columns, layout = parsed.columns, piece.source.layout
    assert isinstance(layout, LogLayout)
    campaign = _ranks(columns["period"] * np.int64(len(parsed.names["advertiser"])) + columns["advertiser"])
    cell = _ranks(campaign * (columns["step"].max() + 1) + columns["step"])
    order = cell.astype(np.min_scalar_type(cell.max())).argsort(kind="stable")  # a radix sort if it is narrow
    volume = np.bincount(cell)

    if layout.kind == "impressions":
        first = order[volume.cumsum() - volume]  # one row of each record in `steps`
        steps = {"step": columns["step"][first], "volume": volume, **_sum_steps(columns, cell)}
        kept = {
            name: columns[name].astype(kind, copy=False) for name, kind in _PER_IMPRESSION.items() if name in columns
        }
        _write(f"{stem}.impressions", kept, order)
    else:
        fill_idle_steps(parsed)
        first = order
        steps = {name: values[order] for name, values in columns.items() if name not in (*_LABELS, *TERMS)}

    records = np.bincount(campaign[first])
    start = records.cumsum() - records
    index = _campaigns(parsed, campaign, first[start])
    index |= {"records": records, "first_step": steps["step"][start], "last_step": steps["step"][start + records - 1]}
    index["rows"] = np.add.reduceat(steps["volume"], start) if "volume" in steps else records
    if layout.kind == "impressions":
        index |= {name: np.add.reduceat(steps[name], start) for name in ("p", "price")}
        index["reserve"] = np.full(len(start), columns["leastWinningCost"].min())
    _write(f"{stem}.steps", steps | {"key": index["key"].repeat(records)})
    storage.write_table(f"{stem}.index", table := pa.table(index))
    return Spilled(stem, piece.source.number, table if len(table) <= _SMALL_INDEX else None)


def two_terms(where: str, layout: LogLayout, name: str, period: str, advertiser: str, *terms: float) -> InputError:
    name = f"{layout.constraint.kind}_target" if name == "target" else name
    return InputError(
        f"{where}: advertiser {advertiser} has {name} {terms[0]:.8g} and {terms[1]:.8g} in period {period}. "
        f"A campaign has one {name} for its whole period; give campaigns that differ their own advertiser ids."
    )


def _ranks(values: np.ndarray) -> np.ndarray:
    """Each value's place among the distinct ones."""
    if values.max() > 8 * len(values):
        return np.unique(values, return_inverse=True)[1]
    present = np.zeros(values.max() + 1, bool)
    present[values] = True
    return values if present.all() else (present.cumsum() - 1).take(values)


def _campaigns(parsed: Parsed, campaign: np.ndarray, first: np.ndarray) -> Columns:
    """The labels, the key and the terms of each campaign. `first` is one of its rows."""
    columns, names, layout = parsed.columns, parsed.names, parsed.piece.source.layout
    assert isinstance(layout, LogLayout)
    found = {"category": np.full(len(first), "0", dtype=object)}
    found |= {name: np.array(names[name], dtype=object)[columns[name][first]] for name in names}
    period, advertiser = (np.array(list(map(key_of, names[name])))[columns[name][first]] for name in _LABELS[:2])
    found["key"] = period * np.uint64(0x9E3779B97F4A7C15) + advertiser
    for name in filter(columns.__contains__, TERMS):
        found[name], values = columns[name][first], columns[name]
        stated = found[name].take(campaign)
        if (stated != values).any() and (differs := np.abs(stated - values) > SAME * values).any():
            row = differs.argmax()
            who = (found["period"][campaign[row]], found["advertiser"][campaign[row]])
            raise two_terms(parsed.place(row), layout, name, *who, stated[row], values[row])
    return found


def _sum_steps(columns: Columns, cell: np.ndarray) -> Columns:
    def total(values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(cell[rows], values[rows], count).astype(float)

    count = cell.max() + 1
    sums = {"p": total(columns["pValue"]), "price": total(columns["leastWinningCost"])}
    if "bid" in columns:
        won, shown = np.flatnonzero(columns["xi"]), np.flatnonzero(columns["isExposed"])
        sums |= {"bid": total(columns["bid"]), "wins": total(columns["xi"], won)}
        paid = {"cost": "cost", "value": "value", "expected": "pValue"}
        sums |= {name: total(columns[column], shown) for name, column in paid.items()}
    if "isEnd" in columns:
        sums["done"] = total(columns["isEnd"], np.flatnonzero(columns["isEnd"]))
    return sums


def fill_idle_steps(parsed: Parsed) -> None:
    """A step with no traffic has no multiplier and no means, and may leave them empty."""
    columns = parsed.columns
    for name, column in parsed.piece.source.layout.columns.items():
        if column.may_be_empty and column.type != "label" and (empty := np.isnan(columns[name])).any():
            if (bad := empty & (columns.get("impressions", 1) > 0)).any():
                parsed.refuse(name, bad, "a number, unless the row's impressions are 0")
            columns[name] = np.where(empty, 0, columns[name])


def _write(location: str, columns: Columns, order: np.ndarray | None = None) -> None:
    """As a .npy file of records, so that any run of rows can be read alone."""
    records = np.empty(len(next(iter(columns.values()))), [(k, v.dtype, v.shape[1:]) for k, v in columns.items()])
    for key, values in columns.items():
        records[key] = values if order is None else values.take(order)
    with storage.writing(location) as stream:
        np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(records))
        stream.write(records.view(np.uint8))
