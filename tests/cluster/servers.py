"""Starting real servers on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(ROOT / ".venv/servers/bin"), os.environ["PATH"]]))
    return found or pytest.skip(f"{name} is not installed: `make servers` installs it")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_for(condition, what, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return found


@contextlib.contextmanager
def serving(command, folder, is_ready, **environment):
    """The server sees none of the user's settings, and must listen on 127.0.0.1 alone."""
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=folder, env={"HOME": str(folder), **environment}, stdout=output, stderr=output
        )
    try:
        wait_for(lambda: server.poll() is not None or is_ready(), log.name)
        assert server.poll() is None, log.read_text()[-3000:]
        assert listening([psutil.Process(server.pid)]) == {"127.0.0.1"}
        yield
    finally:
        server.kill()
        server.wait()


def listening(processes):
    pids = {process.pid for process in processes}
    sockets = (one for one in psutil.net_connections("tcp") if one.pid in pids and one.status == psutil.CONN_LISTEN)
    return {one.laddr.ip.removeprefix("::ffff:") for one in sockets}


def is_open(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
