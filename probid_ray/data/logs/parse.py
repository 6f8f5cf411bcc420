"""One piece of a log as checked arrays. A bad value is reported with its file, line and column."""

import csv
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import polars as pl
import pyarrow as pa

from probid_ray.data import labels
from probid_ray.data.episodes import MAX_STEPS
from probid_ray.data.logs.columns import TYPES, Type
from probid_ray.data.logs.sources import PIECE_BYTES, Piece
from probid_ray.errors import InputError
from probid_ray.market.state import FEATURES

_LARGEST = 1e30  # sums of such values still fit a float32
_RANGES: dict[Type, tuple[float, float, str]] = {
    "step": (0, MAX_STEPS, f"a whole number from 0 to {MAX_STEPS}"),
    "positive": (1 / _LARGEST, _LARGEST, "a number above 0"),
    "amount": (0, _LARGEST, "a number of at least 0"),
    "probability": (0, 1, "a probability from 0 to 1"),
}
_FLAGS = {"0": False, "false": False, "1": True, "true": True}
_SURPLUS = "surplus"  # whatever stands beyond the header's last column


@dataclass(frozen=True)
class Parsed:
    """Columns under our names. A label column holds codes, and `names` gives the text of each code."""

    columns: dict[str, np.ndarray]
    names: dict[str, list[str]]


def parse(piece: Piece) -> Parsed | None:
    """None if the piece has only empty rows."""
    layout = piece.source.layout
    types = {str(position): _type_of(TYPES[layout.kind][name]) for name, position in layout.position.items()}
    frame = _from_text(piece, types) if isinstance(piece.content, bytes) else _from_parquet(piece, types)
    rows = np.arange(len(frame))
    if frame[str(layout.position["step"])].null_count():
        blank = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None)).select(pl.all().is_null())
        rows = np.flatnonzero(~blank.to_numpy().all(axis=1))
        frame = frame[rows]
    if not len(frame):
        return None
    if _SURPLUS in frame and frame[_SURPLUS].count():
        _Cells(piece, 0, rows).refuse(frame[_SURPLUS].is_not_null().to_numpy(), "followed by no more fields")

    parsed = Parsed({}, {})
    for name, position in layout.position.items():
        cells, column, kind = _Cells(piece, position, rows), frame[str(position)], TYPES[layout.kind][name]
        if kind == "label":
            parsed.columns[name], parsed.names[name] = cells.labels(column)
        elif kind == "flag":
            parsed.columns[name] = cells.flags(column)
        elif kind == "state":
            parsed.columns[name] = cells.states(column)
        else:
            parsed.columns[name] = cells.numbers(column.to_numpy(), kind)
    return parsed


@dataclass(frozen=True)
class _Cells:
    """Checks one column. A value that could not be read is a null."""

    piece: Piece
    position: int
    rows: np.ndarray  # each value's row in the piece

    def labels(self, column: pl.Series, wanted: str = "a number or a name in UTF-8") -> tuple[np.ndarray, list[str]]:
        coded = column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode("encode")
        spelled = [labels.clean(text or "") for text in coded.dictionary.to_pylist()]
        unusable = np.array([text in ("", "NaN", "nan", "inf") or "\ufffd" in text for text in spelled])
        if unusable.any():
            self.refuse(unusable[coded.indices.to_numpy()], wanted)
        names = sorted(set(spelled), key=labels.natural)
        code = {name: k for k, name in enumerate(names)}
        return np.array([code[text] for text in spelled]).take(coded.indices.to_numpy()), names

    def flags(self, column: pl.Series) -> np.ndarray:
        codes, names = self.labels(column, "0 or 1")
        if (unknown := np.array([name.lower() not in _FLAGS for name in names])).any():
            self.refuse(unknown[codes], "0 or 1")
        return np.array([_FLAGS[name.lower()] for name in names]).take(codes)

    def numbers(self, values: np.ndarray, kind: Type) -> np.ndarray:
        low, high, wanted = _RANGES[kind]
        good = (values >= low) & (values <= high)  # false for NaN
        if kind == "step":
            good &= values == np.floor(values)
        if not good.all():
            self.refuse(~good, wanted)
        return values.astype(np.int64) if kind == "step" else values

    def states(self, column: pl.Series) -> np.ndarray:
        """The text is a tuple of numbers, some of which NumPy 2 writes as `np.float64(0.5)`."""
        wanted = f"a tuple of {len(FEATURES)} numbers, none below 0"
        entries = column.fill_null("").str.replace_all("np.float64", "", literal=True).str.split(",")
        if (wrong := entries.list.len().to_numpy() != len(FEATURES)).any():
            self.refuse(wrong, wanted)
        flat = entries.explode().str.strip_chars("()[] ").cast(pl.Float64, strict=False)
        values = flat.to_numpy().reshape(-1, len(FEATURES))
        if not (good := (values > -1e-6) & (values <= _LARGEST)).all():
            self.refuse(good.sum(axis=1) < len(FEATURES), wanted)
        return values.clip(min=0)

    def refuse(self, bad: np.ndarray, wanted: str) -> NoReturn:
        piece, source, row = self.piece, self.piece.source, int(self.rows[bad.argmax()])
        header, fix = source.layout.header, "Correct it, or remove the row."
        if isinstance(piece.content, bytes):
            line, fields = _record(piece, row)
            place = f"{source.file.name}, line {line}"
            if len(fields) != len(header):
                raise InputError(
                    f"{place}: it has {len(fields)} fields, but the header has {len(header)}. "
                    "If the file was cut off, copy it again; otherwise mend or remove the line."
                )
            value = fields[self.position]
            if source.decimal == "." and value.replace(",", "", 1).isdecimal() and "," in value:
                fix = "If the comma is a decimal mark, pass --decimal-comma."
        else:
            place = f"{source.file.name}, row {piece.start + row + 1}"
            stored = piece.content[header[self.position]][row].as_py()
            value = "" if stored is None else str(stored)
        shown = "NaN" if value.lower() == "nan" else value[:60].strip() or "empty"
        raise InputError(f"{place}: {header[self.position]} is {shown}, but must be {wanted}. {fix}")


def _type_of(kind: Type) -> type[pl.DataType]:
    return pl.Float64 if kind in _RANGES else pl.String


def _from_text(piece: Piece, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    """Polars parses this a third faster than PyArrow."""
    source = piece.source
    names = [*map(str, range(len(source.layout.header))), _SURPLUS]
    try:
        rows = pl.scan_csv(
            piece.content,
            has_header=False,
            schema={name: types.get(name, pl.String) for name in names},
            separator=source.delimiter,
            eol_char=source.newline.decode(),
            decimal_comma=source.decimal == ",",
            encoding="utf8-lossy",
            ignore_errors=True,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
        return rows.select(*types, _SURPLUS).collect()
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{source.file.name} cannot be parsed. Are its quotes balanced? {str(error)[:200]}") from None


def _from_parquet(piece: Piece, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    assert isinstance(piece.content, pa.Table)
    layout, columns = piece.source.layout, {}
    for position, wanted in types.items():
        header = layout.header[int(position)]
        column = pl.Series(piece.content[header])
        if int(position) == layout.position.get("state") and column.dtype in (pl.List, pl.Array):
            column = column.cast(pl.List(pl.String)).list.join(",")
        if column.dtype.is_nested():
            raise InputError(
                f"{piece.source.file.name}: the column {header} is nested ({column.dtype}). "
                "Store one plain value in each row."
            )
        columns[position] = _as_text(column) if wanted == pl.String else column.cast(wanted, strict=False)
    return pl.DataFrame(columns)


def _as_text(column: pl.Series) -> pl.Series:
    """Each distinct value is spelled once."""
    coded = column.rechunk().to_arrow().dictionary_encode()
    return pl.Series(coded.dictionary).cast(pl.String).gather(pl.Series(coded.indices))


def _record(piece: Piece, row: int) -> tuple[int, list[str]]:
    """A row's line in its file, and its fields. Lines are counted only here, when something has gone wrong."""
    assert isinstance(piece.content, bytes)
    with piece.source.file.open() as stream:
        sizes = (min(PIECE_BYTES, piece.start - done) for done in range(0, piece.start, PIECE_BYTES))
        above = sum(stream.read(size).count(piece.source.newline) for size in sizes)
    lines = (line[: csv.field_size_limit()].decode(errors="replace") for line in piece.content.splitlines())
    reader = csv.reader(lines, delimiter=piece.source.delimiter)
    fields = next((fields for k, fields in enumerate(reader) if k == row), [])
    return above + reader.line_num, fields
