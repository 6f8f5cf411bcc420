"""Files on any store that `pyarrow.fs` knows. A location is an absolute path or a URI."""

import contextlib
import errno
import json
import os
import posixpath
import re
import threading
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

REQUEST = "request.json"
Manifest = TypeVar("Manifest", bound=BaseModel)

_URI = re.compile(r"(?P<root>[^/]*//[^/?]*)/*(?P<path>[^?]*?)/*(?P<options>\?.*)?", re.DOTALL)
_DRAFT = re.compile(r"\..+\.[0-9a-f]{32}")
_JOB_FOLDER = "/runtime_resources/working_dir_files/"  # where Ray unpacks a submitted job

_tickets: dict[str, str] = {}  # each folder that this process writes under a lock, and that lock's file
_holders: set[tuple[int, str]] = set()  # (thread, folder)

# What this process has opened or is about to write. Before a job hands out work, it checks that every node sees them.
opened_files: set[str] = set()
output_folders: set[str] = set()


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


def _locate(location: str) -> tuple[fs.FileSystem, str]:
    location = absolute(location)
    if not ("://" in location and (uri := _URI.fullmatch(location))):
        return fs.LocalFileSystem(), location
    store, base = _store(f"{uri['root']}/{uri['options'] or ''}")
    return store, posixpath.join(base, uri["path"]).rstrip("/")


def info(location: str) -> fs.FileInfo:
    store, path = _locate(location)
    try:
        return store.get_file_info(path)
    except OSError as error:
        raise StorageError(f"{location} cannot be reached: {error}. Check the address and your access.") from None


def exists(location: str) -> bool:
    return info(location).type != fs.FileType.NotFound


def files_under(location: str) -> list[str]:
    """The relative path of every file below a folder, sorted. Drafts and locks are left out."""
    names = {path: posixpath.basename(path) for path in _everything_under(location)}
    return sorted(path for path, name in names.items() if not (_DRAFT.fullmatch(name) or locks.NAME.fullmatch(name)))


def _everything_under(location: str) -> list[str]:
    store, path = _locate(location)
    found = store.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
    return [posixpath.relpath(entry.path, path) for entry in found if entry.is_file]


def open_file(location: str) -> pa.NativeFile:
    """For large files, which workers read in pieces."""
    opened_files.add(location)
    return _open(location)


def _open(location: str) -> pa.NativeFile:
    store, path = _locate(location)
    return store.open_input_file(path)


def read_bytes(location: str) -> bytes:
    with _open(location) as file:
        return file.read()


def draft_name(name: str) -> str:
    return f".{name}.{uuid.uuid4().hex}"


@contextlib.contextmanager
def writing(location: str) -> Iterator[pa.NativeFile]:
    """A stream whose file appears whole, or not at all."""
    _check_lasting(location)
    store, path = _locate(location)
    folder, name = posixpath.split(path)
    draft = f"{folder}/{draft_name(name)}"
    try:
        store.create_dir(folder)
        with store.open_output_stream(draft, compression=None) as stream:
            yield stream
        _check_tickets(location)  # a job that takes over after this line removes the draft first
        store.move(draft, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            store.delete_file(draft)
        if isinstance(error, OSError):
            raise _not_written(location, error) from None
        raise


def _not_written(location: str, error: OSError) -> StorageError:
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
    store, path = _locate(location)
    if exists(location):
        _check_tickets(location)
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


def check_output(out: str, request: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this same request's work."""
    _check_lasting(out)
    output_folders.add(out)
    if exists(join(out, REQUEST)):
        earlier, now = read_json(join(out, REQUEST)), json.loads(json.dumps(request))
        changed = sorted(key for key in earlier | now if earlier.get(key) != now.get(key))
        if changed:
            raise InputError(
                f"{out} holds work with other settings ({', '.join(changed)}). "
                "Repeat the first command to resume it, or choose another --out."
            )
    elif info(out).is_file or files_under(out):
        raise InputError(f"{out} already holds other files. Choose a new or empty folder for --out.")


def _check_lasting(location: str) -> None:
    if _JOB_FOLDER in absolute(location):
        raise InputError(
            f"{absolute(location)} is in this job's temporary folder, which Ray deletes. "
            "Give --out as a URI, or as an absolute path on storage that every node shares."
        )


@contextlib.contextmanager
def claim(out: str, request: dict[str, Any]) -> Iterator[None]:
    """Own an output folder. Repeating a request resumes it; bad input in a new folder leaves nothing."""
    check_output(out, request)
    had_folder = exists(out)
    with locked(out):
        check_output(out, request)  # another job may have come first
        if is_new := not exists(join(out, REQUEST)):
            write_json(join(out, REQUEST), request)
        try:
            yield
        except InputError:
            if is_new:
                _check_tickets(out)
                store, path = _locate(out)
                with contextlib.suppress(OSError):
                    (store.delete_dir_contents if had_folder else store.delete_dir)(path)
            raise


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keeps other jobs out of a folder of ours. A thread may lock the same folder again."""
    folder = absolute(folder)
    if (holder := (threading.get_ident(), join(folder, ""))) in _holders:
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            ticket = stack.enter_context(locks.lock(*_locate(folder), folder))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _not_written(folder, error) from None
            raise InputError(f"{folder} cannot be written: {error}") from None
        stack.enter_context(writing_under({folder: join(folder, ticket)}))
        _holders.add(holder)
        stack.callback(_holders.discard, holder)
        output_folders.add(folder)
        _remove_drafts(folder)
        yield
        _remove_drafts(folder)  # of workers that were killed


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


def _check_tickets(location: str) -> None:
    for folder, ticket in tickets().items():
        if f"{_locate(location)[1]}/".startswith(f"{_locate(folder)[1]}/") and not exists(ticket):
            raise StorageError(f"This job has lost its lock on {folder}, and stops. Another job may have taken over.")


def _remove_drafts(folder: str) -> None:
    """Inner folders that have locks of their own are left to their holders."""
    found = [posixpath.split(path) for path in _everything_under(folder)]
    others = tuple(f"{inner}/" for inner, name in found if inner and locks.NAME.fullmatch(name))
    for inner, name in found:
        if _DRAFT.fullmatch(name) and not f"{inner}/".startswith(others):
            with contextlib.suppress(FileNotFoundError):
                remove(join(folder, inner, name))
