"""Any table of named, typed columns, read into memory in every form that the logs may have."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from probid_ray.data.logs import lines
from probid_ray.data.logs.columns import Column, Schema, parse_renames
from probid_ray.data.logs.parse import Parsed, parse
from probid_ray.data.logs.sources import Source, no_rows, open_sources, spans_of
from probid_ray.errors import InputError

__all__ = ["Column", "Table", "read_table"]


@dataclass(frozen=True)
class Table:
    """The rows of all files, in the order of the files' names. Labels are text, in arrays of objects."""

    columns: dict[str, np.ndarray]  # an optional column that the files lack is absent
    sources: list[Source]
    source: np.ndarray  # [n]  each row's file
    line: np.ndarray  # [n]  and its line there

    def __len__(self) -> int:
        return len(self.line)

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    @property
    def files(self) -> list[str]:
        return [source.file.name for source in self.sources]

    @property
    def identity(self) -> list:
        """For `outputs.claim`. It changes when a file does, or the way in which it is read."""
        return [source.identity for source in self.sources]

    def where(self, row: int) -> str:
        return self.sources[self.source[row]].file.place(self.line[row])

    def refuse(self, bad: np.ndarray, problem: str) -> NoReturn:
        """Name the first row that is `bad`, and count the others. `problem` gives the cause and the fix."""
        others = int(bad.sum()) - 1
        raise InputError(f"{self.where(int(bad.argmax()))}{f' and {others:,} more' * (others > 0)}: {problem}")

    def refuse_repeats(self, *names: str) -> None:
        """No two rows may agree in all of these columns."""
        seen: dict[tuple, int] = {}
        for row, key in enumerate(zip(*(self[name].tolist() for name in names), strict=True)):
            if (first := seen.setdefault(key, row)) != row:
                what = ", ".join(f"{name} {value}" for name, value in zip(names, key, strict=True))
                raise InputError(
                    f"{self.where(first)} and {self.where(row)}: {what} is given more than once, "
                    "which would double its counts. Remove the repeated rows or file."
                )


def read_table(
    paths: Sequence[str],
    columns: Mapping[str, Column],
    description: str = "this table",
    renames: Sequence[str] = (),
    decimal_comma: bool = False,
) -> Table:
    """`paths` are files or folders, and `renames` are OURS=THEIRS."""
    sources = open_sources(paths, Schema(description, columns, parse_renames(renames, columns)), decimal_comma)
    blocks = [block for source in sources for block in _read(source)]
    named, source, line = zip(*blocks, strict=True)
    joined = {name: np.concatenate([block[name] for block in named]) for name in named[0]}
    return Table(joined, sources, np.concatenate(source), np.concatenate(line))


def _read(source: Source) -> list[tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]]:
    blocks, above = [], None
    for piece in (piece for span in spans_of(source) for piece in span.pieces()):
        above = lines.lines_above(piece) if above is None else above
        if parsed := parse(piece):
            line = above + lines.line_numbers(piece, parsed.count)[parsed.rows]
            blocks.append((_spelled_out(parsed), np.full(len(line), source.number, np.int32), line))
        above += piece.content.count(source.newline) if isinstance(piece.content, bytes) else len(piece.content)
    if not blocks:
        raise no_rows(source)
    return blocks


def _spelled_out(parsed: Parsed) -> dict[str, np.ndarray]:
    names = parsed.names
    return parsed.columns | {name: np.array(names[name], dtype=object)[parsed.columns[name]] for name in names}
