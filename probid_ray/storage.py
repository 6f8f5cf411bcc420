"""Files on any store that `pyarrow.fs` knows. A location is an absolute path or a URI."""

import contextlib
import errno
import json
import os
import posixpath
import re
import uuid
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from pydantic import BaseModel, ValidationError

from probid_ray import locks
from probid_ray.errors import InputError, StorageError

Manifest = TypeVar("Manifest", bound=BaseModel)

_URI = re.compile(r"(?P<root>[^/]*//[^/?]*)/*(?P<path>[^?]*?)/*(?P<options>\?.*)?", re.DOTALL)
DRAFT = re.compile(r"\..+\.[0-9a-f]{32}")
_JOB_FOLDER = "/runtime_resources/working_dir_files/"  # where Ray unpacks a submitted job

_tickets: dict[str, str] = {}  # each folder that this process writes under a lock, and that lock's file

opened_files: set[str] = set()  # before a job hands out work, it checks that every node sees these


def absolute(location: str | os.PathLike[str]) -> str:
    """The location as every worker can find it, whatever its working directory."""
    text = os.fspath(location).removeprefix("file://")
    if re.match(r"s3://[^/]*:.*@", text):
        raise InputError("Keys in a URI would be stored with the results. Set AWS_ACCESS_KEY_ID and the like instead.")
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def join(location: str, *names: str) -> str:
    base, mark, query = location.partition("?") if "://" in location else (location, "", "")
    return posixpath.join(base, *names) + mark + query


@cache
def _store(root: str) -> tuple[fs.FileSystem, str]:
    """One client for each bucket, since opening one may cost a request for its region."""
    try:
        return fs.FileSystem.from_uri(root)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{root} cannot be opened: {error}") from None


def locate(location: str) -> tuple[fs.FileSystem, str]:
    location = absolute(location)
    if not ("://" in location and (uri := _URI.fullmatch(location))):
        return fs.LocalFileSystem(), location
    store, base = _store(f"{uri['root']}/{uri['options'] or ''}")
    return store, posixpath.join(base, uri["path"]).rstrip("/")


def info(location: str) -> fs.FileInfo:
    store, path = locate(location)
    try:
        return store.get_file_info(path)
    except OSError as error:
        raise StorageError(f"{location} cannot be reached: {error}. Check the address and your access.") from None


def exists(location: str) -> bool:
    return info(location).type != fs.FileType.NotFound


def files_under(location: str) -> list[str]:
    """The relative path of every file below a folder, sorted. Drafts and locks are left out."""
    names = {path: posixpath.basename(path) for path in everything_under(location)}
    return sorted(path for path, name in names.items() if not (DRAFT.fullmatch(name) or locks.NAME.fullmatch(name)))


def everything_under(location: str) -> list[str]:
    store, path = locate(location)
    found = store.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
    return [posixpath.relpath(entry.path, path) for entry in found if entry.is_file]


def open_file(location: str) -> pa.NativeFile:
    """For large files, which workers read in pieces."""
    opened_files.add(location)
    return _open(location)


def _open(location: str) -> pa.NativeFile:
    store, path = locate(location)
    return store.open_input_file(path)


def read_bytes(location: str) -> bytes:
    with _open(location) as file:
        return file.read()


def draft_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex}"


@contextlib.contextmanager
def writing(location: str) -> Iterator[pa.NativeFile]:
    """A stream whose file appears whole, or not at all."""
    check_lasting(location)
    store, path = locate(location)
    folder, name = posixpath.split(path)
    draft = f"{folder}/{draft_name(name)}"
    try:
        store.create_dir(folder)
        with store.open_output_stream(draft, compression=None) as stream:
            yield stream
        check_tickets(location)  # a job that takes over after this line removes the draft first
        store.move(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            store.delete_file(draft)
        if isinstance(error, OSError):
            raise not_written(location, error) from None
        raise


def not_written(location: str, error: OSError) -> StorageError:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    cause = "the disk is full. Free some space" if full else f"{error}. Mend that"
    return StorageError(f"{location} cannot be written: {cause} and repeat the command. Finished work is kept.")


def write_bytes(location: str, content: bytes | memoryview) -> None:
    with writing(location) as stream:
        stream.write(content)


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))


def write_json(location: str, content: Any) -> None:
    write_bytes(location, json.dumps(content, indent=2, allow_nan=False).encode())


def read_table(location: str) -> pa.Table:
    with _open(location) as file:
        return pq.ParquetFile(file, pre_buffer=True).read(use_threads=False)


def write_table(location: str, table: pa.Table) -> None:
    with writing(location) as stream:
        pq.write_table(table, stream)


def remove(location: str) -> None:
    store, path = locate(location)
    if exists(location):
        check_tickets(location)
        (store.delete_file if info(location).is_file else store.delete_dir)(path)


def read_manifest(folder: str, name: str, model: type[Manifest], maker: str) -> Manifest:
    """The manifest of a stored thing, which the command `maker` writes last."""
    location = join(folder, name)
    if not exists(location):
        raise InputError(f"{folder} has no {name}. Give the --out folder of a finished {maker}.")
    opened_files.add(location)
    try:
        return model.model_validate_json(read_bytes(location))
    except ValidationError as error:
        raise InputError(f"{location} is damaged, or from a newer release: {describe(error)}") from None


def describe(error: ValidationError) -> str:
    return "; ".join(": ".join([*map(str, found["loc"]), found["msg"]]) for found in error.errors())


def check_lasting(location: str) -> None:
    if _JOB_FOLDER in absolute(location):
        raise InputError(
            f"{absolute(location)} is in this job's temporary folder, which Ray deletes. "
            "Give --out as a URI, or as an absolute path on storage that every node shares."
        )


def tickets() -> dict[str, str]:
    """This process's locks, for its workers to write under."""
    return dict(_tickets)


@contextlib.contextmanager
def writing_under(held: Mapping[str, str]) -> Iterator[None]:
    """Writes to these folders fail once their lock is gone, so a worker that outlives its job does no harm."""
    _tickets.update(held)
    try:
        yield
    finally:
        for folder in held:
            _tickets.pop(folder, None)


def check_tickets(location: str) -> None:
    for folder, ticket in tickets().items():
        if f"{locate(location)[1]}/".startswith(f"{locate(folder)[1]}/") and not exists(ticket):
            raise StorageError(f"This job has lost its lock on {folder}, and stops. Another job may have taken over.")
