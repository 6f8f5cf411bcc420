"""A job's output folder: it holds one request's work, and has one writer."""

import contextlib
import errno
import json
import posixpath
import threading
from collections.abc import Iterator
from typing import Any

from probid_ray import locks, storage
from probid_ray.errors import InputError

REQUEST = "request.json"

folders: set[str] = set()  # before a job hands out work, it checks that every node sees these
_holders: set[tuple[int, str]] = set()  # (thread, folder)


def check(out: str, request: dict[str, Any]) -> None:
    """Refuse a folder that holds anything but this same request's work."""
    storage.check_lasting(out)
    folders.add(out)
    if storage.exists(storage.join(out, REQUEST)):
        earlier, now = storage.read_json(storage.join(out, REQUEST)), json.loads(json.dumps(request))
        changed = sorted(key for key in earlier | now if earlier.get(key) != now.get(key))
        if changed:
            raise InputError(
                f"{out} holds work with other settings ({', '.join(changed)}). "
                "Repeat the first command to resume it, or choose another --out."
            )
    elif storage.info(out).is_file or storage.files_under(out):
        raise InputError(f"{out} already holds other files. Choose a new or empty folder for --out.")


@contextlib.contextmanager
def claim(out: str, request: dict[str, Any]) -> Iterator[None]:
    """Own an output folder. Repeating a request resumes it; bad input in a new folder leaves nothing."""
    check(out, request)
    had_folder = storage.exists(out)
    with locked(out):
        check(out, request)  # another job may have come first
        if is_new := not storage.exists(storage.join(out, REQUEST)):
            storage.write_json(storage.join(out, REQUEST), request)
        try:
            yield
        except InputError:
            if is_new:
                storage.check_tickets(out)
                store, path = storage.locate(out)
                with contextlib.suppress(OSError):
                    (store.delete_dir_contents if had_folder else store.delete_dir)(path)
            raise


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keeps other jobs out of a folder of ours. A thread may lock the same folder again."""
    folder = storage.absolute(folder)
    if (holder := (threading.get_ident(), storage.join(folder, ""))) in _holders:
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            ticket = stack.enter_context(locks.lock(*storage.locate(folder), folder))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise storage.not_written(folder, error) from None
            raise InputError(f"{folder} cannot be written: {error}") from None
        stack.enter_context(storage.writing_under({folder: storage.join(folder, ticket)}))
        _holders.add(holder)
        stack.callback(_holders.discard, holder)
        folders.add(folder)
        _remove_drafts(folder)
        yield
        _remove_drafts(folder)  # of workers that were killed


def _remove_drafts(folder: str) -> None:
    """Inner folders that have locks of their own are left to their holders."""
    found = [posixpath.split(path) for path in storage.everything_under(folder)]
    others = tuple(f"{inner}/" for inner, name in found if inner and locks.NAME.fullmatch(name))
    for inner, name in found:
        if storage.DRAFT.fullmatch(name) and not f"{inner}/".startswith(others):
            with contextlib.suppress(FileNotFoundError):
                storage.remove(storage.join(folder, inner, name))
