"""One piece of a table as checked arrays. A bad value is reported with its file, line and column."""

import itertools
import re
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
import polars as pl

from probid_ray.data import labels
from probid_ray.data.episodes import MAX_STEPS
from probid_ray.data.logs import lines
from probid_ray.data.logs.columns import Column, Type
from probid_ray.data.logs.frames import EXACT, cells_of, check_fields, is_exact_id
from probid_ray.data.logs.sources import Piece
from probid_ray.errors import InputError
from probid_ray.market.state import FEATURES

_LARGEST = 1e30  # sums of such values still fit a float32
_RANGES: dict[Type, tuple[float, float, str]] = {
    "step": (0, MAX_STEPS, f"a whole number from 0 to {MAX_STEPS}"),
    "count": (0, EXACT, "a whole number of at least 0"),
    "number": (-_LARGEST, _LARGEST, "a finite number"),
    "amount": (0, _LARGEST, "a number of at least 0"),
    "positive": (1 / _LARGEST, _LARGEST, "a number above 0"),
    "probability": (0, 1, "a probability from 0 to 1"),
    "propensity": (1 / _LARGEST, 1, "a probability above 0 and at most 1, without rounding"),
    "flag": (0, 1, "0 or 1"),
}
_WHOLE = {"step": np.int64, "count": np.int64, "flag": np.bool_}
_FLAG_WORDS = {"false": "0", "true": "1", "no": "0", "yes": "1"}
_GROUPED = {".": re.compile(r"\d{1,3}(\.\d{3},|[,'\s]\d{3})"), ",": re.compile(r"\d{1,3}[.'\s]\d{3}")}
_MISSING = ("", "NaN", "nan", "NULL", "null", "None", "N/A", "n/a", "#N/A", "\\N")


@dataclass(frozen=True)
class Parsed:
    """Columns under our names. A label column holds codes, and `names` gives the text of each code."""

    piece: Piece
    count: int  # the piece's rows, with the empty ones
    rows: np.ndarray  # each value's row in the piece
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    names: dict[str, list[str]] = field(default_factory=dict)

    def place(self, row: int) -> str:
        return lines.place(self.piece, lines.line_numbers(self.piece, self.count)[self.rows[row]])

    def refuse(self, name: str, bad: np.ndarray, wanted: str) -> NoReturn:
        """Name the first value of a column that is `bad`."""
        piece, source, row = self.piece, self.piece.source, int(self.rows[bad.argmax()])
        position, fix = source.layout.position[name], "Correct it, or remove the row."
        header = source.layout.header[position]
        if isinstance(piece.content, bytes):
            line, fields = next(itertools.islice(lines.records(piece), row, None), (row + 1, []))
            check_fields(piece, line, fields)
            value = fields[position].strip() if fields else ""
            if source.decimal == "." and value.replace(",", "", 1).isdecimal() and "," in value:
                fix = "If the comma is a decimal mark, pass --decimal-comma."
            elif _GROUPED[source.decimal].match(value):
                fix = "Write numbers without marks between thousands."
        else:
            line, stored = row + 1, piece.content[header][row].as_py()
            value = "" if stored is None else str(stored)
        shown = "NaN" if value.lower() == "nan" else value[:60] or "empty"
        raise InputError(f"{lines.place(piece, line)}: {header.strip()} is {shown}, but must be {wanted}. {fix}")


def parse(piece: Piece) -> Parsed | None:
    """None if the piece has only empty rows."""
    layout = piece.source.layout
    found, rows, count = cells_of(piece)
    if not len(rows):
        return None
    parsed = Parsed(piece, count, rows)
    for name, column in layout.columns.items():
        cells = found[layout.position[name]]
        if column.type == "label":
            parsed.columns[name], parsed.names[name] = _labels(parsed, name, cells, column)
        else:
            read = {"state": _states, "id": _ids}.get(column.type, _numbers)
            parsed.columns[name] = read(parsed, name, cells, column)
    return parsed


def _labels(parsed: Parsed, name: str, cells: pl.Series, column: Column) -> tuple[np.ndarray, list[str]]:
    if cells[0] == cells[-1] and cells.eq_missing(cells[0]).all():  # as a period mostly is
        texts, codes = [cells[0]], np.zeros(len(cells), np.int32)
    else:
        coded = cells.rechunk().to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode("encode")
        texts, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    spelled = ["" if text in _MISSING else text for text in (labels.clean(text or "") for text in texts)]
    unusable = np.array([text == "inf" or "\ufffd" in text or not (text or column.may_be_empty) for text in spelled])
    if unusable.any():
        parsed.refuse(name, unusable[codes], "a number or a name in UTF-8")
    names = sorted(set(spelled), key=labels.natural)
    code = {text: k for k, text in enumerate(names)}
    return (np.array([code[text] for text in spelled], np.int32).take(codes) if len(names) > 1 else 0 * codes), names


def _numbers(parsed: Parsed, name: str, cells: pl.Series, column: Column) -> np.ndarray:
    low, high, wanted = _RANGES[column.type]
    values = _as_floats(parsed, cells, column)
    whole = _WHOLE.get(column.type)
    if values.min() >= low and values.max() <= high:  # false if there is a NaN
        result = values.astype(whole) if whole else values
        if not whole or (result == values).all():
            return values if column.may_be_empty else result
    bad = ~((values >= low) & (values <= high) & ((values == np.floor(values)) | (not whole)))
    if column.may_be_empty:
        bad &= ~cells.cast(pl.String).fill_null("").str.strip_chars().is_in((*_MISSING, "NA")).to_numpy()
    if bad.any():
        parsed.refuse(name, bad, wanted)
    return values


def _as_floats(parsed: Parsed, cells: pl.Series, column: Column) -> np.ndarray:
    """NaN where a cell is no number."""
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars()
        if column.type == "flag":
            cells = cells.str.to_lowercase().replace(_FLAG_WORDS)
        if parsed.piece.source.decimal == ",":  # a point would then set thousands apart, or be a mistake
            cells = cells.str.replace_many([",", "."], [".", "?"])
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _ids(parsed: Parsed, name: str, cells: pl.Series, column: Column) -> np.ndarray:
    """A whole number that a float holds exactly is itself. Any other text is a hash above all of those."""
    values = _as_floats(parsed, cells, column)
    plain = is_exact_id(values)
    if plain.all():
        return values.astype(np.int64)
    text = cells.cast(pl.String).fill_null("").str.strip_chars()
    if (missing := text.is_in(_MISSING).to_numpy()).any():
        parsed.refuse(name, missing, "a number or a name")
    hashed = (text.hash(seed=0).to_numpy() >> np.uint64(2)).astype(np.int64) + (1 << 62)
    return np.where(plain, np.where(plain, values, 0).astype(np.int64), hashed)


def _states(parsed: Parsed, name: str, cells: pl.Series, column: Column) -> np.ndarray:
    """The text is a tuple of numbers, some of which NumPy 2 writes as `np.float64(0.5)`."""
    wanted = f"a tuple of {len(FEATURES)} numbers, none below 0"
    entries = cells.fill_null("").str.replace_many(["np.float64", "np.float32", "np.int64"], [""]).str.split(",")
    if (wrong := entries.list.len().to_numpy() != len(FEATURES)).any():
        parsed.refuse(name, wrong, wanted)
    flat = entries.explode().str.strip_chars("()[] ").cast(pl.Float64, strict=False)
    values = flat.to_numpy().reshape(-1, len(FEATURES))
    if not (good := (values > -1e-6) & (values <= _LARGEST)).all():
        parsed.refuse(name, good.sum(axis=1) < len(FEATURES), wanted)
    return values.clip(min=0)
