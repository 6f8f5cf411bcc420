"""Finding log files, and reading their bytes out of folders and archives."""

import contextlib
import posixpath
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Literal

import pyarrow as pa

from probid_ray import storage
from probid_ray.errors import InputError

MAX_EXPANSION = 200  # real logs unpack to between 3 and 30 times their size
HARMLESS_BYTES = 192 << 20  # any archive may unpack to this
_TEXT = (".csv", ".tsv")
_PACKED: dict[str, Literal["gzip", "zip", "parquet"]] = {".gz": "gzip", ".zip": "zip", ".parquet": "parquet"}


@dataclass(frozen=True)
class LogFile:
    location: str
    size: int  # as stored
    packing: Literal["plain", "gzip", "zip", "parquet"]
    member: str = ""  # of a zip archive

    @property
    def name(self) -> str:
        return f"{self.location}:{self.member}" if self.member else self.location

    def place(self, line: int) -> str:
        return f"{self.name}, {'row' if self.packing == 'parquet' else 'line'} {line}"

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes."""
        with readable(self.name), storage.open_file(self.location) as file:
            if self.packing == "zip":
                with zipfile.ZipFile(file) as archive, archive.open(self.member) as member:
                    yield member
            else:
                yield pa.CompressedInputStream(file, "gzip") if self.packing == "gzip" else file


@contextlib.contextmanager
def readable(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pa.ArrowInvalid) as error:
        raise InputError(
            f"{name} cannot be read: {error}. If it is truncated or damaged, copy or export it again."
        ) from None


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_EXPANSION * packed, HARMLESS_BYTES):
        raise InputError(f"{name} unpacks to over {MAX_EXPANSION} times its size. Unpack it first.")


def find_files(paths: Sequence[str]) -> list[LogFile]:
    files = [file for path in paths for location in _expand(storage.absolute(path)) for file in _unpack(location)]
    seen: set[str] = set()
    for file in files:
        if file.name in seen:
            raise InputError(f"{file.name} is given twice, which would double its counts. Give it once.")
        seen.add(file.name)
    return sorted(files, key=lambda file: file.name)


def _is_log(name: str, suffixes: tuple[str, ...]) -> bool:
    return name.lower().endswith(suffixes) and not any(part.startswith((".", "_")) for part in name.split("/"))


def _expand(location: str) -> list[str]:
    if not storage.exists(location):
        raise InputError(f"{location} does not exist.")
    if storage.info(location).is_file:
        return [location]
    names = [name for name in storage.files_under(location) if _is_log(name, (*_TEXT, *_PACKED))]
    if not names:
        raise InputError(f"{location} holds no logs: no file ends in {', '.join((*_TEXT, *_PACKED))}.")
    return [storage.join(location, name) for name in names]


def _unpack(location: str) -> list[LogFile]:
    info = storage.info(location)
    if not info.size:
        raise InputError(f"{location} is empty. Export it again, or leave it out.")
    packing = _PACKED.get(posixpath.splitext(info.path)[1].lower())
    if packing != "zip":
        return [LogFile(location, info.size, packing or "plain")]
    with readable(location), storage.open_file(location) as file:
        members = [entry for entry in zipfile.ZipFile(file).infolist() if _is_log(entry.filename, _TEXT)]
    if not members:
        raise InputError(f"{location} holds no logs: no file in it ends in {' or '.join(_TEXT)}.")
    check_expansion(location, info.size, sum(entry.file_size for entry in members))
    return [LogFile(location, entry.compress_size, "zip", entry.filename) for entry in members]
