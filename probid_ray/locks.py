"""One writer for a folder, on any store that lists a file as soon as it is written.

A job writes a ticket, and has the folder if it then sees no other. Of two that try at once, at least one sees the
other and steps back. The holder keeps rewriting a pulse, and a ticket whose pulse has stopped is removed by the next
job. That judgement may be wrong, so writers check that their ticket is still there (`storage.writing`).
"""

import contextlib
import itertools
import json
import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator

from pyarrow import fs

from probid_ray.errors import InputError

PULSE_SECONDS = 2.0
SILENCE_SECONDS = 30.0  # timed by the job that waits, so no two clocks are compared
NAME = re.compile(r"\.lock-[0-9a-f]{32}(?P<pulse>\.pulse)?")


@contextlib.contextmanager
def lock(store: fs.FileSystem, folder: str, shown: str) -> Iterator[str]:
    """Yields the ticket's name. `shown` is the folder as the user knows it."""
    ticket, released = _acquire(store, folder, shown), threading.Event()

    def pulse() -> None:
        for count in itertools.count():
            if released.wait(PULSE_SECONDS):
                return
            with contextlib.suppress(OSError):  # the job's own writes report a full disk
                _write(store, f"{ticket}.pulse", count)

    (thread := threading.Thread(target=pulse, daemon=True)).start()
    try:
        yield ticket.rpartition("/")[2]
    finally:
        released.set()
        thread.join()
        _withdraw(store, ticket)


def _acquire(store: fs.FileSystem, folder: str, shown: str) -> str:
    while True:
        ticket = f"{folder}/.lock-{uuid.uuid4().hex}"
        try:
            store.create_dir(folder)
            _write(store, ticket, {"format": 1, "host": socket.gethostname(), "pid": os.getpid(), "pids": _pid_space()})
            listed = store.get_file_info(fs.FileSelector(folder))
        except BaseException:
            _withdraw(store, ticket)
            raise
        tickets = {f"{folder}/{name[0]}" for one in listed if (name := NAME.fullmatch(one.base_name)) and not name[1]}
        if tickets == {ticket}:
            return ticket
        _withdraw(store, ticket)
        for rival in tickets - {ticket}:
            _outlast(store, rival, shown)
        time.sleep(random.SystemRandom().uniform(0, 0.1))


def _outlast(store: fs.FileSystem, ticket: str, shown: str) -> None:
    """Returns once the ticket is gone, and raises if its holder is alive."""
    pulse, started, told = _read(store, f"{ticket}.pulse"), time.monotonic(), False
    while (text := _read(store, ticket)) is not None and (waited := time.monotonic() - started) < SILENCE_SECONDS:
        holder = json.loads(text or "{}")  # empty while it is being written
        if _has_ended(holder):
            break
        who = f"process {holder.get('pid')} on {holder.get('host')}"
        if _read(store, f"{ticket}.pulse") not in (pulse, None):
            raise InputError(f"Another job is writing to {shown} ({who}). Wait for it to end, or choose another --out.")
        if not told and (told := waited > 2 * PULSE_SECONDS):
            logging.getLogger(__name__).warning(
                f"{shown} is locked by {who}, which is silent. It is taken over after {SILENCE_SECONDS:g} s."
            )
        time.sleep(PULSE_SECONDS / 10)
    _withdraw(store, ticket)
    if _read(store, ticket) is not None:
        raise InputError(f"{shown} holds the lock of a job that has ended, and it cannot be removed. Delete {ticket}.")


def _has_ended(holder: dict) -> bool:
    """Known only for a process of this machine."""
    if os.name == "posix" and (holder.get("host"), holder.get("pids")) == (socket.gethostname(), _pid_space()):
        try:
            os.getpgid(holder["pid"])
        except ProcessLookupError:
            return True
    return False


def _pid_space() -> str | None:
    """Containers may share a host name, but not their process ids."""
    return os.readlink(link) if os.path.islink(link := "/proc/self/ns/pid") else None


def _write(store: fs.FileSystem, path: str, content: object) -> None:
    with store.open_output_stream(path, compression=None) as stream:
        stream.write(json.dumps(content).encode())


def _read(store: fs.FileSystem, path: str) -> bytes | None:
    try:
        with store.open_input_stream(path, compression=None) as stream:
            return stream.read()
    except FileNotFoundError:
        return None
    except OSError:  # it was replaced or removed between two requests
        return None if store.get_file_info(path).type == fs.FileType.NotFound else b""


def _withdraw(store: fs.FileSystem, ticket: str) -> None:
    for path in (f"{ticket}.pulse", ticket):
        with contextlib.suppress(OSError):
            store.delete_file(path)
