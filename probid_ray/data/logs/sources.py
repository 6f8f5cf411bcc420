"""A log file with its header understood, cut into pieces that can be parsed side by side."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from probid_ray import storage
from probid_ray.data.logs.columns import Layout, Schema
from probid_ray.data.logs.files import LogFile, check_expansion, find_files
from probid_ray.errors import InputError

PIECE_BYTES = 24 << 20  # small enough that the allocator reuses one piece's memory for the next
SPAN_BYTES = 4 * PIECE_BYTES
PIECE_ROWS = 1 << 19
MAX_LINE_BYTES = 1 << 20
_DELIMITERS, _SNIFFED = ",;\t|", 2000
_STRAY_NULS = 8  # more than this at the start are no padding
_HEADER_LINES = 50  # how far down the header may stand

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))


@dataclass(frozen=True)
class Source:
    number: int
    file: LogFile
    layout: Layout
    delimiter: str = ","
    decimal: str = "."
    body: int = 0  # the byte at which the rows begin
    newline: bytes = b"\n"
    worded: frozenset[int] = frozenset()  # the columns that hold no plain number in the first row

    @property
    def identity(self) -> list:
        changed = storage.info(self.file.location).mtime_ns
        return [self.file.name, self.file.size, changed, self.layout.position, self.decimal]


@dataclass(frozen=True)
class Piece:
    source: Source
    start: int  # a byte of the unpacked text, or a row of a Parquet file
    content: bytes | pa.Table


@dataclass(frozen=True)
class Span:
    """What one task reads: a byte range of plain text, some Parquet row groups, or a whole packed stream."""

    source: Source
    start: int
    end: int | None = None  # None for a stream, which only one task can unpack
    groups: tuple[int, ...] = ()

    @property
    def is_long(self) -> bool:
        """Whether it yields so many pieces that other tasks should parse them."""
        if self.end is None:
            return self.source.file.size > PIECE_BYTES // 2
        return bool(self.groups) and self.end - self.start > 4 * PIECE_ROWS

    def pieces(self, size: int = PIECE_BYTES) -> Iterator[Piece]:
        if self.groups:
            return self._row_groups()
        return self._stream(size) if self.end is None else self._range(self.end, size)

    def _row_groups(self) -> Iterator[Piece]:
        layout, row = self.source.layout, self.start
        names = list({layout.header[position] for position in layout.position.values()})
        with self.source.file.open() as file:
            reader = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer="://" in self.source.file.location)
            for batch in reader.iter_batches(PIECE_ROWS, self.groups, names, use_threads=False):
                yield Piece(self.source, row, pa.Table.from_batches([batch]))
                row += len(batch)

    def _range(self, end: int, size: int) -> Iterator[Piece]:
        """A line belongs to the range in which it begins."""
        with self.source.file.open() as file:
            start = self.start if self.start == self.source.body else self._next_line(file, self.start)
            while start < end:
                cut = self._next_line(file, min(start + size, end))
                file.seek(start)
                yield Piece(self.source, start, file.read(cut - start))
                start = cut

    def _next_line(self, file: pa.NativeFile, at: int) -> int:
        for reach in (1 << 12, MAX_LINE_BYTES):
            if self.source.newline in (ahead := file.read_at(reach, at - 1)):
                return at + ahead.find(self.source.newline)
        _check_line(self.source.file, len(ahead))
        return at - 1 + len(ahead)

    def _stream(self, size: int) -> Iterator[Piece]:
        log, start, rest = self.source.file, self.start, b""
        with log.open() as file:
            file.read(start)
            while block := file.read(size):
                text = rest + block
                whole = text.rfind(self.source.newline) + 1
                rest = text[whole:]
                _check_line(log, len(rest))
                check_expansion(log.name, log.size, start + whole)
                if whole:
                    yield Piece(self.source, start, text[:whole])
                start += whole
        if rest:
            yield Piece(self.source, start, rest)


def open_sources(paths: Sequence[str], schema: Schema, decimal_comma: bool = False) -> list[Source]:
    """Every file under `paths`. They all have the same columns of ours."""
    sources = [_open(k, file, schema, "," if decimal_comma else ".") for k, file in enumerate(find_files(paths))]
    if not sources:
        raise InputError("Name at least one file or folder.")
    for source in sources:
        schema.check_alike(sources[0].file.name, sources[0].layout, source.file.name, source.layout)
    return sources


def _open(number: int, file: LogFile, schema: Schema, decimal: str) -> Source:
    with file.open() as stream:
        if file.packing == "parquet":
            return Source(number, file, schema.layout(file.name, pq.ParquetFile(stream).schema_arrow.names))
        head = stream.read(2 * MAX_LINE_BYTES)
    if head[:_SNIFFED].count(0) > _STRAY_NULS:
        raise InputError(f"{file.name} is not UTF-8 text (UTF-16, or a workbook?). Save it as CSV in UTF-8.")
    if not head.removeprefix(codecs.BOM_UTF8).strip():
        raise InputError(f"{file.name} is empty. Export it again, or leave it out.")
    lines = head.splitlines(keepends=True)[:_HEADER_LINES]
    _check_line(file, max(map(len, lines)))
    text = [line.decode("utf-8-sig", errors="replace").rstrip("\r\n") for line in lines]
    # The header is the line that names the most of our columns; there may be a title above it.
    words = [set(re.split(f"[{_DELIMITERS}]", line)) for line in text]
    at = max(range(len(text)), key=lambda k: len(schema.recognise(list(words[k]))))
    try:
        delimiter = csv.Sniffer().sniff(text[at][:_SNIFFED], _DELIMITERS).delimiter
    except csv.Error:
        if len(schema.recognise([text[at]])) != 1:
            raise InputError(
                f"{file.name} has no header of columns set apart by commas, semicolons, tabs or bars."
            ) from None
        delimiter = ","  # it has one column
    header, *first = (next(csv.reader([line], delimiter=delimiter)) for line in text[at : at + 2])
    while header and not header[-1].strip() and len(header) > len(first[0] if first else header):
        header.pop()  # only the header ends in a separator
    worded = frozenset(
        k for row in first for k, cell in enumerate(row) if cell and not re.fullmatch(r" ?[-+.\deE]+", cell)
    )
    body, newline = sum(map(len, lines[: at + 1])), b"\r" if lines[at].endswith(b"\r") else b"\n"
    return Source(number, file, schema.layout(file.name, header), delimiter, decimal, body, newline, worded)


def spans_of(source: Source) -> list[Span]:
    file = source.file
    if file.packing == "plain":
        starts = range(source.body, file.size, SPAN_BYTES)
        return [Span(source, start, min(start + SPAN_BYTES, file.size)) for start in starts]
    if file.packing != "parquet":
        return [Span(source, source.body)]
    with file.open() as stream:
        metadata = pq.ParquetFile(stream).metadata
    spans, groups, start, end = [], [], 0, 0
    for group in range(metadata.num_row_groups):
        groups.append(group)
        end += metadata.row_group(group).num_rows
        if end - start >= 2 * PIECE_ROWS or group == metadata.num_row_groups - 1:
            spans.append(Span(source, start, end, tuple(groups)))
            groups, start = [], end
    return spans


def _check_line(file: LogFile, length: int) -> None:
    if length >= MAX_LINE_BYTES:
        raise InputError(f"{file.name} has a line of {MAX_LINE_BYTES >> 20} MiB or more. Is it a CSV file?")


def no_rows(source: Source) -> InputError:
    return InputError(f"{source.file.name} has a header but no rows. Export it again, or leave it out.")
