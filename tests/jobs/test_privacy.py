"""Our clusters, started as a user's shell would start them, in a network namespace with nothing to reach."""

import os
import re
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.ray
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
INTRUDER = """
import os, subprocess, sys
import probid_ray.jobs.cluster as jobs
import ray

with jobs.cluster(cpus=1):
    print("home", ray.get(ray.remote(lambda: os.environ["HOME"]).remote()))
    address = ray.get_runtime_context().gcs_address
    join = f"from ray._raylet import GcsClient; GcsClient(address={address!r}).get_all_node_info(timeout=5)"
    for name, token in [("owner", os.environ["RAY_AUTH_TOKEN"]), ("stranger", "guess")]:
        environment = os.environ | {"RAY_AUTH_TOKEN": token, "RAY_py_gcs_connect_timeout_s": "3"}
        print(name, subprocess.run([sys.executable, "-c", join], env=environment, capture_output=True).returncode == 0)
"""


@pytest.fixture
def isolated():
    if not all(map(shutil.which, ("unshare", "ip", "strace"))) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("it needs strace, iproute2 and network namespaces")
    plain = {name: value for name, value in os.environ.items() if not re.match("RAY_|GLOO_|NCCL_|.*_proxy", name, re.I)}

    def run(*command):
        return subprocess.run(
            [*ISOLATED, *map(str, command)], env=plain, capture_output=True, text=True, timeout=400, check=True
        )

    return run


def test_training_on_two_workers_listens_and_connects_only_on_loopback(isolated, market, tmp_path):
    script = "import probid_ray.jobs.cluster as jobs, probid_ray.cli.main as cli\nwith jobs.cluster(2): cli.main()"
    train = ["train", "dt", "--data", market.location, "--steps", 1, "--workers", 2, "--out", tmp_path / "run"]
    assert_only_loopback(isolated, tmp_path, sys.executable, "-c", script, *train)


def test_so_does_a_job_on_the_local_cluster_of_two_nodes(isolated, tmp_path, pytestconfig):
    script = """
        cd "$0"; PATH=$1:$PATH; state=$2
        python cluster/local.py start --state "$state" || exit
        (. "$state/env" && ray job submit -- true); status=$?
        python cluster/local.py stop --state "$state" && exit $status
    """
    places = (pytestconfig.rootpath, os.path.dirname(sys.executable), tmp_path)
    assert_only_loopback(isolated, tmp_path, "sh", "-c", script, *places)  # strace ends only if every process has


def assert_only_loopback(isolated, folder, *command):
    trace = ["strace", "-f", "--seccomp-bpf", "-yy", "-e", "trace=connect,listen,sendto", "-s", "0"]
    isolated(*trace, "-o", folder / "calls", *command)

    calls = (folder / "calls").read_text()
    listening = set(re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.*?)\]?:\d+\]>", calls))
    reached = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', calls))
    loopback = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert listening
    assert reached
    assert listening <= loopback
    assert reached <= loopback
    assert "htons(53)" not in calls  # no name was looked up, even on a resolver of this machine


def test_only_the_owners_token_opens_the_cluster_and_tasks_keep_their_home(isolated):
    lines = isolated(sys.executable, "-c", INTRUDER).stdout.splitlines()
    assert lines == [f"home {os.environ['HOME']}", "owner True", "stranger False"]
