"""One piece of a table as columns of floats or of text, whose lines all have the right number of fields."""

import warnings
from collections.abc import Collection

import numpy as np
import polars as pl
import pyarrow as pa

from probid_ray.data.logs import lines
from probid_ray.data.logs.columns import Layout, Type
from probid_ray.data.logs.sources import Piece
from probid_ray.errors import InputError

_SURPLUS = "surplus"  # whatever stands beyond the header's last column
EXACT = 2.0**53  # a float64 holds every whole number below it


def cells_of(piece: Piece) -> tuple[dict[int, pl.Series], np.ndarray, int]:
    """The columns that we use, without empty rows; the places of their rows among all; and the number of all."""
    source, layout = piece.source, piece.source.layout
    wanted, as_text = set(layout.position.values()), _typed(layout, "label") | _typed(layout, "state")
    if isinstance(piece.content, bytes):
        as_text |= wanted & (wanted if source.decimal == "," else source.worded)
        frame, rows, count = _checked_text(piece, wanted, wanted - as_text)
    else:
        frame, rows, count = _without_empty_rows(_from_parquet(piece, wanted, as_text))
    return {k: frame[str(k)] for k in wanted}, rows, count


def _typed(layout: Layout, kind: Type) -> set[int]:
    return {layout.position[name] for name, column in layout.columns.items() if column.type == kind}


def _checked_text(piece: Piece, wanted: set[int], as_floats: set[int]) -> tuple[pl.DataFrame, np.ndarray, int]:
    """Most numbers are parsed at once. A column that has any other cell is read again as text."""
    frame, ids = _from_text(piece, wanted, as_floats), _typed(piece.source.layout, "id")
    unsure = {
        k
        for k in as_floats
        if frame[str(k)].null_count() or (k in ids and not is_exact_id(frame[str(k)].to_numpy()).all())
    }
    if unsure:
        frame = _from_text(piece, wanted, as_floats - unsure)
    frame, rows, count = _without_empty_rows(frame)
    _check_quotes(piece, count)
    _check_lengths(piece, frame, count)
    return frame, rows, count


def check_fields(piece: Piece, line: int, fields: list[str]) -> None:
    width = len(piece.source.layout.header)
    if (len(fields) < width or "".join(fields[width:]).strip()) and "".join(fields).strip():
        found = f"{len(fields)} field{'s' * (len(fields) > 1)}"
        raise InputError(
            f"{lines.place(piece, line)}: it has {found}, but the header has {width}. "
            "If the file was cut off, copy it again; otherwise mend or remove the line."
        )


def is_exact_id(values: np.ndarray) -> np.ndarray:
    return (values >= 0) & (values < EXACT) & (values == np.floor(values))


def _check_quotes(piece: Piece, count: int) -> None:
    """A stray quote can join lines, as a quoted line break does. So two parsers must then agree on the rows."""
    if lines.are_joined(piece, count):
        found = 0
        for line, fields in lines.records(piece):
            check_fields(piece, line, fields)
            found += 1
        if found != count:
            raise _stray_quote(piece)


def _stray_quote(piece: Piece, cause: str = "") -> InputError:
    assert isinstance(piece.content, bytes)
    odd = (k for k, text in enumerate(piece.content.split(piece.source.newline), 1) if text.count(b'"') % 2)
    if line := next(odd, None):
        return InputError(f'{lines.place(piece, line)}: a quote is not closed. Quote the whole field, with "" for ".')
    return InputError(f"{piece.source.file.name} cannot be parsed. {cause[:200]}")


def _check_lengths(piece: Piece, frame: pl.DataFrame, count: int) -> None:
    """A line with a field too few or too many has its values in the wrong columns, where they may look right."""
    assert isinstance(piece.content, bytes)
    last = len(piece.source.layout.header) - 1
    if not frame[_SURPLUS].count():
        if not frame[str(last)].null_count():
            return
        if b'"' not in piece.content and piece.content.count(piece.source.delimiter.encode()) == last * count:
            return  # the last column has empty cells, but no line lacks it
    for line, fields in lines.records(piece):
        check_fields(piece, line, fields)


def _without_empty_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, np.ndarray, int]:
    rows = np.arange(len(frame))
    if all(column.null_count() or column.dtype == pl.String for column in frame.iter_columns()):
        texts = pl.col(pl.String).str.strip_chars().replace("", None)
        rows = np.flatnonzero(~frame.with_columns(texts).select(pl.all_horizontal(pl.all().is_null())).to_series())
    return (frame[rows] if len(rows) < len(frame) else frame), rows, len(frame)


def _from_text(piece: Piece, wanted: Collection[int], as_floats: Collection[int]) -> pl.DataFrame:
    """Polars parses this a third faster than PyArrow."""
    source, width = piece.source, len(piece.source.layout.header)
    try:
        rows = pl.scan_csv(
            piece.content,
            has_header=False,
            schema={str(k): pl.Float64 if k in as_floats else pl.String for k in range(width)} | {_SURPLUS: pl.String},
            separator=source.delimiter,
            quote_char='"' if b'"' in piece.content else None,  # splitting is faster without
            eol_char=source.newline.decode(),
            encoding="utf8-lossy",
            ignore_errors=True,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
        )
        with warnings.catch_warnings(action="ignore"):  # of stray quotes, which `_check_quotes` judges
            return rows.select(*map(str, {*wanted, width - 1}), _SURPLUS).collect()
    except pl.exceptions.PolarsError as error:
        raise _stray_quote(piece, str(error)) from None


def _from_parquet(piece: Piece, wanted: Collection[int], as_text: Collection[int]) -> pl.DataFrame:
    assert isinstance(piece.content, pa.Table)
    layout, columns = piece.source.layout, {}
    for position in wanted:
        header = layout.header[position]
        column = pl.Series(piece.content[header])
        is_list = isinstance(dtype := column.dtype, pl.List | pl.Array) and dtype.inner.is_numeric()
        if is_list and position in _typed(layout, "state"):
            column = column.cast(pl.List(pl.Float64)).cast(pl.List(pl.String)).list.join(",")
        if column.dtype.is_nested():
            raise InputError(
                f"{piece.source.file.name}: the column {header} is nested ({column.dtype}). "
                "Store one plain value in each row."
            )
        is_number = column.dtype.is_numeric() or column.dtype == pl.Boolean
        columns[str(position)] = column if is_number and position not in as_text else _spelled(piece, header, column)
    return pl.DataFrame(columns)


def _spelled(piece: Piece, header: str, column: pl.Series) -> pl.Series:
    """Each distinct value is spelled once."""
    try:
        if not (column.dtype.is_float() or column.dtype.is_temporal()):
            return column.cast(pl.String)
        coded = column.rechunk().to_arrow().dictionary_encode()
        return pl.Series(coded.dictionary).cast(pl.String).gather(pl.Series(coded.indices))
    except pl.exceptions.PolarsError:
        raise InputError(
            f"{piece.source.file.name}: the column {header} holds {column.dtype}. Store it as text or as numbers."
        ) from None
