"""Asking the other nodes of a cluster whether they are there, and what they can see."""

import contextlib
import posixpath
from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from probid_ray import storage
from probid_ray.errors import InputError, ProbidError
from probid_ray.report.progress import say


def settle() -> None:
    """Returns once Ray has noticed every node that is lost, which takes it some seconds."""
    _ask(_other_nodes(), int)


def check_shared(outputs: set[str], inputs: set[str]) -> None:
    """Refuse a location that a worker would not find, or would find on a disk of its own."""
    nodes = _other_nodes()
    if not (outputs or inputs) or (not nodes and ray.cluster_resources().get("CPU")):
        return
    if not nodes:
        say("Waiting for the cluster's first worker node.")
        nodes = {"a worker node": {"num_cpus": 1}}
    with contextlib.ExitStack() as stack:
        one_of_each_folder = {posixpath.dirname(file): file for file in sorted(inputs)}.values()
        shown = {file: file for file in one_of_each_folder if storage.exists(file)}
        for out in sorted(outputs):
            marker = storage.join(_nearest(out), storage.draft_name("probe"))
            stack.callback(storage.remove, marker)
            storage.write_bytes(marker, b"")
            shown[marker] = out
        sizes = {file: storage.info(file).size for file in shown}
        for node, unseen in _ask(nodes, _unseen, sizes).items():
            for file, cause in unseen.items():
                raise InputError(
                    f"{shown[file]} is not seen by {node}: {cause} Use an s3:// URI whose keys every node has, "
                    "or a folder that is mounted at the same path on every node."
                )


def _nearest(folder: str) -> str:
    """A new folder's marker goes in its parent, so that a refusal leaves nothing behind."""
    while "://" not in folder and not storage.exists(folder):
        folder = posixpath.dirname(folder)
    return folder


def _unseen(sizes: dict[str, int]) -> dict[str, str]:
    causes = {}
    for file, size in sizes.items():
        try:
            if storage.info(file).size != size:
                causes[file] = "the files there are not those of this machine."
        except ProbidError as error:
            causes[file] = str(error)
    return causes


def _other_nodes() -> dict[str, dict[str, Any]]:
    """The options that put a task on each node that takes work."""
    here = ray.get_runtime_context().get_node_id()
    return {
        f"node {node['NodeID'][:8]} ({node['NodeManagerHostname']})": {
            "num_cpus": 0,
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        }
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here and node["Resources"].keys() & {"CPU", "GPU"}
    }


def _ask(nodes: dict[str, dict[str, Any]], question: Callable, *arguments: Any) -> dict[str, Any]:
    """A node that is lost meanwhile gives no answer."""
    task, answers = ray.remote(_call), {}
    asked = {name: task.options(**options).remote(question, *arguments) for name, options in nodes.items()}
    for name, answer in asked.items():
        with contextlib.suppress(
            ray.exceptions.TaskUnschedulableError, ray.exceptions.NodeDiedError, ray.exceptions.WorkerCrashedError
        ):
            answers[name] = ray.get(answer)
    return answers


def _call(question: Callable, *arguments: Any) -> Any:
    return question(*arguments)
