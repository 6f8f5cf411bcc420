"""Where a row of a piece stands in its file. Lines are counted only when somebody asks."""

import csv
from collections.abc import Iterator

import numpy as np

from probid_ray.data.logs.sources import PIECE_BYTES, Piece
from probid_ray.errors import InputError


def records(piece: Piece) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line within the piece, counted from 1, and its fields."""
    assert isinstance(piece.content, bytes)
    lines = piece.content.removesuffix(piece.source.newline).split(piece.source.newline)
    texts = (line.replace(b"\r", b"").decode(errors="replace") + "\n" for line in lines)
    reader, first = csv.reader(texts, delimiter=piece.source.delimiter), 1
    try:
        for fields in reader:
            yield first, fields
            first = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{place(piece, first)}: a quote opens here and is not closed. Mend the line.") from None


def are_joined(piece: Piece, count: int) -> bool:
    """Whether the piece's `count` rows take more lines than that, as they do if a quoted field holds a line break."""
    text, newline = piece.content, piece.source.newline
    return isinstance(text, bytes) and b'"' in text and text.count(newline) + (not text.endswith(newline)) != count


def line_numbers(piece: Piece, count: int) -> np.ndarray:
    """[count] the line of each of the piece's rows within it."""
    return np.array([line for line, _ in records(piece)]) if are_joined(piece, count) else np.arange(1, count + 1)


def lines_above(piece: Piece) -> int:
    if not isinstance(piece.content, bytes):
        return piece.start
    with piece.source.file.open() as stream:
        sizes = (min(PIECE_BYTES, piece.start - done) for done in range(0, piece.start, PIECE_BYTES))
        return sum(stream.read(size).count(piece.source.newline) for size in sizes)


def place(piece: Piece, line: int) -> str:
    """`line` is counted within the piece."""
    return piece.source.file.place(lines_above(piece) + line)
