"""One piece of a log as checked arrays. A bad value is reported with its file, line and column."""

import re
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from probid_ray.data import labels
from probid_ray.data.episodes import MAX_STEPS
from probid_ray.data.logs.columns import TYPES, Type
from probid_ray.data.logs.sources import PIECE_BYTES, Piece
from probid_ray.errors import InputError
from probid_ray.market.state import FEATURES

_LARGEST = 1e30  # sums of such values still fit a float32
_ARROW = {"label": pa.dictionary(pa.int32(), pa.string()), "flag": pa.bool_(), "state": pa.string()}
_RANGES: dict[Type, tuple[float, float, str]] = {
    "step": (0, MAX_STEPS, f"a whole number from 0 to {MAX_STEPS}"),
    "positive": (1 / _LARGEST, _LARGEST, "a number above 0"),
    "amount": (0, _LARGEST, "a number of at least 0"),
    "probability": (0, 1, "a probability from 0 to 1"),
}


@dataclass(frozen=True)
class Parsed:
    """Columns under our names. A label column holds codes, and `names` gives the text of each code."""

    columns: dict[str, np.ndarray]
    names: dict[str, list[str]]


def parse(piece: Piece) -> Parsed | None:
    """None if the piece has only empty rows."""
    layout = piece.source.layout
    table = _from_parquet(piece) if isinstance(piece.content, pa.Table) else _from_text(piece)
    rows = np.arange(len(table))
    if all(column.null_count for column in table.columns):
        rows = np.flatnonzero(np.any([column.is_valid().to_numpy() for column in table.columns], axis=0))
        table = table.take(rows)
    if not len(table):
        return None

    parsed = Parsed({}, {})
    for name, position in layout.position.items():
        cells = _Cells(piece, layout.header[position], rows)
        column, kind = table[str(position)].combine_chunks(), TYPES[layout.kind][name]
        if column.null_count:
            cells.refuse(column.is_null(), "is empty or NaN", "Fill it in, or remove the row.")
        if kind == "label":
            parsed.columns[name], parsed.names[name] = cells.labels(column)
        elif kind == "state":
            parsed.columns[name] = cells.states(column)
        elif kind == "flag":
            parsed.columns[name] = column.to_numpy(zero_copy_only=False)
        else:
            parsed.columns[name] = cells.numbers(column.to_numpy(), kind)
    return parsed


@dataclass(frozen=True)
class _Cells:
    """Checks one column."""

    piece: Piece
    header: str
    rows: np.ndarray  # each value's row in the piece

    def refuse(self, bad: np.ndarray | pa.Array, cause: str, fix: str) -> NoReturn:
        raise InputError(f"{_place(self.piece, self.rows[np.argmax(bad)])}: {self.header} {cause}. {fix}")

    def labels(self, column: pa.DictionaryArray) -> tuple[np.ndarray, list[str]]:
        spelled = [labels.clean(text) for text in column.dictionary.to_pylist()]
        names = sorted(set(spelled), key=labels.natural)
        code = {name: k for k, name in enumerate(names)}
        return np.array([code[text] for text in spelled])[column.indices.to_numpy()], names

    def numbers(self, values: np.ndarray, kind: Type) -> np.ndarray:
        low, high, wanted = _RANGES[kind]
        good = (values >= low) & (values <= high)  # false for NaN
        if kind == "step":
            good &= values == np.floor(values)
        if not good.all():
            value = f"{values[good.argmin()]:g}".replace("nan", "NaN")
            self.refuse(~good, f"is {value}, but must be {wanted}", "Correct it, or remove the row.")
        return values.astype(np.int64) if kind == "step" else values

    def states(self, column: pa.Array) -> np.ndarray:
        """The text is a tuple of numbers, some of which NumPy 2 writes as `np.float64(0.5)`."""
        cause, fix = (
            f"must hold {len(FEATURES)} finite numbers, none below 0",
            "Export the trajectories again.",
        )
        entries = pc.split_pattern(column, ",")
        if (wrong := pc.list_value_length(entries).to_numpy() != len(FEATURES)).any():
            self.refuse(wrong, cause, fix)
        text = pc.ascii_trim(pc.replace_substring(entries.flatten(), "np.float64", ""), "()[] ")
        try:
            values = text.cast(pa.float64()).to_numpy().reshape(-1, len(FEATURES))
        except pa.ArrowInvalid:
            numeric = pc.match_substring_regex(text, r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
            self.refuse(~np.array(numeric).reshape(-1, len(FEATURES)).all(axis=1), cause, fix)
        if (wrong := ~((values > -1e-6) & (values <= _LARGEST)).all(axis=1)).any():
            self.refuse(wrong, cause, fix)
        return values.clip(min=0)


def _arrow_types(piece: Piece) -> dict[str, pa.DataType]:
    layout = piece.source.layout
    types = TYPES[layout.kind]
    return {str(position): _ARROW.get(types[name], pa.float64()) for name, position in layout.position.items()}


def _from_text(piece: Piece) -> pa.Table:
    source, types = piece.source, _arrow_types(piece)
    try:
        return csv.read_csv(
            pa.BufferReader(piece.content),
            csv.ReadOptions(column_names=[str(k) for k in range(len(source.layout.header))], use_threads=False),
            csv.ParseOptions(
                delimiter=source.delimiter,
                ignore_empty_lines=False,  # they become empty rows, so that a row's number gives its line
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[""],
                strings_can_be_null=True,
                true_values=["1.0", "1", "1,0", "true", "True", "TRUE"],
                false_values=["0.0", "0", "0,0", "false", "False", "FALSE"],
                decimal_point=source.decimal,
            ),
        )
    except pa.ArrowInvalid as error:
        raise _explain(piece, str(error)) from None


def _explain(piece: Piece, message: str) -> InputError:
    row = re.search(r"Row #(\d+)", message)
    place = _place(piece, int(row[1]) - 1) if row else piece.source.file.name
    if counts := re.search(r"Expected (\d+) columns, got (\d+)", message):
        return InputError(
            f"{place}: it has {counts[2]} fields, but the header has {counts[1]}. "
            "If the file was cut off, copy it again; otherwise mend or remove the line."
        )
    if found := re.search(r"column #(\d+).*(invalid value '.*'|invalid UTF8)", message, re.DOTALL):
        comma = re.search(r"\d,\d", found[2]) and piece.source.decimal == "."
        fix = "If the comma is a decimal mark, pass --decimal-comma." if comma else "Correct it, or remove the row."
        fix = "Save the file in UTF-8." if found[2] == "invalid UTF8" else fix
        return InputError(f"{place}: {piece.source.layout.header[int(found[1])]} has {found[2][:80]}. {fix}")
    return InputError(f"{place} cannot be parsed: {message[:200]}")


def _from_parquet(piece: Piece) -> pa.Table:
    columns = {}
    for position, wanted in _arrow_types(piece).items():
        header = piece.source.layout.header[int(position)]
        column = piece.content[header].combine_chunks()
        try:
            if pa.types.is_dictionary(wanted):
                codes = column.dictionary_encode()
                text = pa.array(map(str, codes.dictionary.to_pylist()), pa.string())
                column = pa.DictionaryArray.from_arrays(codes.indices, text)
            elif wanted == pa.string() and pa.types.is_nested(column.type):
                column = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            columns[position] = column.cast(wanted, safe=False)
        except pa.ArrowException as error:
            cause = "is nested" if pa.types.is_nested(column.type) else f"cannot be read ({error})"
            raise InputError(
                f"{piece.source.file.name}: the column {header}, of type {column.type}, {cause}. "
                "Store one plain value in each row."
            ) from None
    return pa.table(columns)


def _place(piece: Piece, row: int) -> str:
    """Lines are counted only here, when something has gone wrong."""
    file = piece.source.file
    if file.packing == "parquet":
        return f"{file.name}, row {piece.start + row + 1}"
    with file.open() as stream:
        sizes = (min(PIECE_BYTES, piece.start - done) for done in range(0, piece.start, PIECE_BYTES))
        above = sum(stream.read(size).count(b"\n") for size in sizes)
    return f"{file.name}, line {above + row + 1}"
