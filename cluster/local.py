"""A Ray cluster of several nodes on this machine. Like the private cluster, it stays on loopback and needs a token.

python cluster/local.py start --nodes 2
source out/cluster/env
python cluster/local.py stop
"""

import contextlib
import os
import shlex
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Literal
from unittest import mock

import psutil
import tyro
from pydantic import BaseModel

from probid_ray import storage
from probid_ray.errors import InputError, ProbidError
from probid_ray.jobs import PRIVATE_FOLDER, private_settings

STATE = Path("out/cluster")
START_SECONDS = 180


class Node(BaseModel):
    """The process that holds a node. Its start time tells it from a later process with the same id."""

    pid: int
    started: float

    def processes(self) -> list[psutil.Process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            holder = psutil.Process(self.pid)
            if abs(holder.create_time() - self.started) < 2 and holder.status() != psutil.STATUS_ZOMBIE:
                return [holder, *holder.children(recursive=True)]
        return []


class Cluster(BaseModel):
    format: Literal[1] = 1
    scratch: Path  # Ray's sockets need a short path
    settings: dict[str, str]
    nodes: list[Node] = []  # the head first

    @classmethod
    def read(cls, state: Path) -> "Cluster":
        if not (state / "cluster.json").exists():
            raise InputError(f"No cluster is recorded in {state}. Start one, or give the --state that it was given.")
        return cls.model_validate_json((state / "cluster.json").read_text())

    def write(self, state: Path) -> None:
        exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in self.settings.items())
        for name, text in {"env": exports, "cluster.json": self.model_dump_json(indent=2)}.items():
            (state / name).touch(mode=0o600)  # they hold the token
            (state / name).write_text(text)


def start(nodes: int = 2, cpus: int = 1, port: int = 8265, state: Path = STATE) -> None:
    """Start a cluster. Its jobs inherit this shell's environment, and so its storage keys.

    Args:
        nodes: The head counts as one, and gets this machine's GPUs.
        cpus: On each node.
        port: Of the jobs API and the dashboard. With 0, a free one is taken.
        state: The folder that records the cluster.
    """
    if nodes < 1 or cpus < 0:
        raise InputError("--nodes must be at least 1, and --cpus at least 0.")
    if (state / "cluster.json").exists():
        if any(node.processes() for node in Cluster.read(state).nodes):
            raise InputError(f"The cluster of {state} is running. Stop it, or give another --state.")
        stop(state)
    state.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix="probid-", dir="/tmp"))
    direct = ",".join(filter(None, [os.environ.get("no_proxy"), "127.0.0.1"]))  # the token never meets a proxy
    settings = private_settings() | {PRIVATE_FOLDER: str(scratch), "no_proxy": direct}
    Cluster(scratch=scratch, settings=settings).write(state)
    try:
        for _ in range(nodes):
            _launch(state, cpus, port)
    except BaseException:
        stop(state)
        raise
    address = Cluster.read(state).settings["RAY_API_SERVER_ADDRESS"]
    print(f"Ray is up at {address}, with its logs in {scratch}. To use it: source {shlex.quote(str(state / 'env'))}")


def add(cpus: int = 1, state: Path = STATE) -> None:
    """Add a worker node."""
    if not any(head.processes() for head in Cluster.read(state).nodes[:1]):
        raise InputError(f"The head node of {state} is gone. Start the cluster again.")
    _launch(state, cpus, port=0)


def stop(state: Path = STATE) -> None:
    """End this cluster's processes and no others, and remove its logs."""
    cluster = Cluster.read(state)
    processes = [process for node in cluster.nodes for process in node.processes()]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()  # jobs survive that by design, and Ray's graceful exit takes half a minute
    while any(map(_is_alive, processes)):
        time.sleep(0.05)
    shutil.rmtree(cluster.scratch, ignore_errors=True)
    for name in ("env", "cluster.json"):
        (state / name).unlink(missing_ok=True)


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _launch(state: Path, cpus: int, port: int) -> None:
    cluster = Cluster.read(state)
    # Nodes that shared a folder would unpack a job's files over each other.
    (folder := cluster.scratch / str(len(cluster.nodes))).mkdir()
    environment = os.environ | {"RAY_ADDRESS": "new"} | cluster.settings  # with none, the node would draw a new token
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])  # a job's `python`
    with (folder / "log").open("w") as log:
        holder = subprocess.Popen(
            [sys.executable, __file__, "hold", str(folder), str(cpus), str(port)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    cluster.nodes.append(Node(pid=holder.pid, started=psutil.Process(holder.pid).create_time()))
    cluster.write(state)
    deadline = time.monotonic() + START_SECONDS
    while not (folder / "up.json").exists():
        if holder.poll() is not None or time.monotonic() > deadline:
            cause = "\n".join((folder / "log").read_text().splitlines()[-8:])
            raise InputError(f"A node did not start. If port {port} is taken, give another --port.\n{cause}")
        time.sleep(0.1)
    cluster.settings |= storage.read_json(str(folder / "up.json"))
    cluster.write(state)


def _hold(folder: str, cpus: str, port: str) -> None:
    """One node, until it is killed. `ray start` adds no node to a cluster that is held to loopback."""
    head_address = os.environ.pop("RAY_ADDRESS").removeprefix("new")
    os.environ.pop("RAY_API_SERVER_ADDRESS", None)  # Ray tells its own processes both

    from ray._private import node, parameter, utils

    class QuietNode(node.Node):
        def start_api_server(self, **options: Any) -> None:
            """Unless its home holds this file, the server asks the cloud metadata addresses where it runs."""
            Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
            with mock.patch.dict(os.environ, HOME=folder, PYTHONUSERBASE=site.getuserbase()):
                super().start_api_server(**options)

    worker = {"gcs_address": head_address, "num_gpus": 0, "node_manager_port": 0, "include_log_monitor": True}
    head = {"include_dashboard": True, "dashboard_host": "127.0.0.1", "dashboard_port": int(port), "no_monitor": True}
    ports = {"dashboard_agent_listen_port": 0, "min_worker_port": 0, "max_worker_port": 0}
    params = parameter.RayParams(num_cpus=int(cpus), temp_dir=folder, **ports, **(worker if head_address else head))
    held = QuietNode(params, head=not head_address)
    utils.write_ray_address(held.gcs_address, folder)
    addresses = {"RAY_ADDRESS": held.gcs_address, "RAY_API_SERVER_ADDRESS": f"http://{held.webui_url}"}
    storage.write_json(f"{folder}/up.json", {} if head_address else addresses)
    signal.pause()


def main() -> None:
    if sys.argv[1:2] == ["hold"]:
        return _hold(*sys.argv[2:])
    try:
        return tyro.extras.subcommand_cli_from_dict({"start": start, "add": add, "stop": stop}, description=__doc__)
    except ProbidError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
