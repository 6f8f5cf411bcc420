"""Files on any store that `pyarrow.fs` knows. A location is an absolute path or a URI."""

import contextlib
import json
import os
import posixpath
import uuid
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from pydantic import BaseModel, ValidationError

from probid_ray.errors import InputError

REQUEST = "request.json"
Manifest = TypeVar("Manifest", bound=BaseModel)


def absolute(location: str | os.PathLike[str]) -> str:
    """The location as every worker can find it, whatever its working directory."""
    text = os.fspath(location).removeprefix("file://")
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def join(location: str, *names: str) -> str:
    base, mark, query = location.partition("?") if "://" in location else (location, "", "")
    return posixpath.join(base, *names) + mark + query


@cache
def _locate(location: str) -> tuple[fs.FileSystem, str]:
    if "://" not in location:
        return fs.LocalFileSystem(), absolute(location)
    try:
        return fs.FileSystem.from_uri(location)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{location} cannot be opened: {error}") from None


def info(location: str) -> fs.FileInfo:
    store, path = _locate(location)
    return store.get_file_info(path)


def exists(location: str) -> bool:
    return info(location).type != fs.FileType.NotFound


def files_under(location: str) -> list[str]:
    """The relative path of every file below a folder, sorted."""
    store, path = _locate(location)
    found = store.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
    return sorted(posixpath.relpath(entry.path, path) for entry in found if entry.is_file)


def open_file(location: str) -> pa.NativeFile:
    store, path = _locate(location)
    return store.open_input_file(path)


def read_bytes(location: str) -> bytes:
    with open_file(location) as file:
        return file.read()


@contextlib.contextmanager
def writing(location: str) -> Iterator[pa.NativeFile]:
    """A stream whose file appears whole, or not at all."""
    store, path = _locate(location)
    folder, name = posixpath.split(path)
    store.create_dir(folder)
    draft = f"{folder}/.{name}.{uuid.uuid4().hex}"
    try:
        with store.open_output_stream(draft, compression=None) as stream:
            yield stream
        store.move(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            store.delete_file(draft)
        raise


def write_bytes(location: str, content: bytes | memoryview) -> None:
    with writing(location) as stream:
        stream.write(content)


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))


def write_json(location: str, content: Any) -> None:
    write_bytes(location, json.dumps(content, indent=2, allow_nan=False).encode())


def read_table(location: str) -> pa.Table:
    with open_file(location) as file:
        return pq.ParquetFile(file).read(use_threads=False)


def write_table(location: str, table: pa.Table) -> None:
    with writing(location) as stream:
        pq.write_table(table, stream)


def remove(location: str) -> None:
    store, path = _locate(location)
    if exists(location):
        (store.delete_file if info(location).is_file else store.delete_dir)(path)


def read_manifest(folder: str, name: str, model: type[Manifest], maker: str) -> Manifest:
    """The manifest of a stored thing, which the command `maker` writes last."""
    location = join(folder, name)
    if not exists(location):
        raise InputError(f"{folder} has no {name}. Give the --out folder of a finished {maker}.")
    try:
        return model.model_validate_json(read_bytes(location))
    except ValidationError as error:
        raise InputError(f"{location} is damaged, or from a newer release: {describe(error)}") from None


def describe(error: ValidationError) -> str:
    return "; ".join(": ".join([*map(str, found["loc"]), found["msg"]]) for found in error.errors())


def check_output(out: str, request: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this same request's work."""
    if exists(join(out, REQUEST)):
        earlier, now = read_json(join(out, REQUEST)), json.loads(json.dumps(request))
        changed = sorted(key for key in earlier | now if earlier.get(key) != now.get(key))
        if changed:
            raise InputError(
                f"{out} holds work with other settings ({', '.join(changed)}). "
                "Repeat the first command to resume it, or choose another --out."
            )
    elif info(out).is_file or any(not name.startswith(f".{REQUEST}") for name in files_under(out)):
        raise InputError(f"{out} already holds other files. Choose a new or empty folder for --out.")


@contextlib.contextmanager
def claim(out: str, request: dict[str, Any]) -> Iterator[None]:
    """Own an output folder. Repeating a request resumes it; bad input in a new folder leaves nothing."""
    check_output(out, request)
    had_folder, is_new = exists(out), not exists(join(out, REQUEST))
    try:
        write_json(join(out, REQUEST), request)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error}") from None
    try:
        yield
    except InputError:
        if is_new:
            store, path = _locate(out)
            (store.delete_dir_contents if had_folder else store.delete_dir)(path)
        raise
