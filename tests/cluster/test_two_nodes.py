"""`ray job submit` on cluster/local.py's two nodes of one CPU each, with everything stored on S3."""

import contextlib
import os
import subprocess
import sys
import urllib.error
import urllib.request
from itertools import chain

import psutil
import pytest
import yaml

from cluster.local import Cluster
from probid_ray import storage
from probid_ray.bidders.runs import Run
from probid_ray.cli.main import main
from probid_ray.data.dataset import Dataset
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.rlbp import simulate as platform
from probid_ray.rlbp.platform import PlatformSpec
from probid_ray.simulation.simulate import simulate
from probid_ray.training.loop import train
from probid_ray.training.task import read_yaml
from tests.cluster.servers import ROOT, listening, wait_for
from tests.helpers import TINY, all_episodes, assert_same_steps, step_table, tiny_task

pytestmark = pytest.mark.ray
GATED = """
import os, pathlib, time

HERE = pathlib.Path(__file__).parent

class Strategy:
    def __init__(self, budget=100, name="gated", cpa=2, category=1):
        self.budget, self.remaining_budget, self.name, self.cpa, self.category = budget, budget, name, cpa, category

    def reset(self):
        self.remaining_budget = self.budget

    def bidding(self, step, p, *history):
        while not (HERE / "open").exists():
            (HERE / f"{os.getpid()}.waits").touch()
            time.sleep(0.1)
        return self.cpa * p
"""


class Job:
    def __init__(self, command, environment, log, cwd=ROOT):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(map(str, command), env=environment, cwd=cwd, stdout=output, stderr=output)

    def ends(self, well=True):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(600)
        assert self.process.returncode is not None and (self.process.returncode == 0) == well, self.log.read_text()
        return self.log.read_text()

    def reaches(self, condition, what):
        found = wait_for(lambda: condition() or self.process.poll() is not None, what)
        assert self.process.poll() is None, f"it ended before {what}:\n{self.log.read_text()}"
        return found


class TwoNodes:
    def __init__(self, state):
        self.state, self.jobs = state, []

    def manage(self, *arguments):
        quick = {"RAY_health_check_initial_delay_ms": "0", "RAY_health_check_period_ms": "500"}  # to notice a lost node
        environment = os.environ | quick | {"CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, ROOT / "cluster/local.py", *arguments, "--state", self.state]
        return subprocess.run(command, env=environment, cwd=self.state, capture_output=True, text=True)

    @property
    def settings(self):
        return Cluster.read(self.state).settings

    def processes(self, title=""):
        """A list for each live node, the head's first."""

        def matches(process):
            with contextlib.suppress(psutil.NoSuchProcess):
                return " ".join(process.cmdline()).startswith(title)

        nodes = (node.processes() for node in Cluster.read(self.state).nodes)
        return [list(filter(matches, processes)) for processes in nodes if processes]

    def kill_the_worker_node(self):
        for process in (process for node in self.processes()[1:] for process in node):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def run(self, *command, cwd=ROOT):
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        environment = os.environ | self.settings | {"PATH": path, "COLUMNS": "1000"}
        self.jobs.append(Job(command, environment, self.state / f"job-{len(self.jobs)}.log", cwd))
        return self.jobs[-1]

    def submit(self, *arguments, before=()):
        """With the installed package, as on Kubernetes."""
        return self.run("ray", "job", "submit", "--", *before, "python", "-m", "probid_ray", *arguments)


@pytest.fixture(scope="module")
def nodes(bucket, tmp_path_factory):
    nodes = TwoNodes(tmp_path_factory.mktemp("cluster"))
    started = nodes.manage("start", "--port", "0")
    assert started.returncode == 0, started.stderr
    try:
        yield nodes
    finally:
        processes, scratch = list(chain(*nodes.processes())), Cluster.read(nodes.state).scratch
        for job in nodes.jobs:
            job.process.kill()
            job.process.wait()
        assert nodes.manage("stop").returncode == 0
        assert not scratch.exists()
        assert not [
            one for one in psutil.process_iter(["status"]) if one in processes and one.info["status"] != "zombie"
        ]


@pytest.fixture
def both_up(nodes):
    assert len(nodes.processes()) == 2 or nodes.manage("add").returncode == 0


@pytest.fixture(scope="module")
def data(bucket):
    return simulate(SimulatedMarket(market="dense", periods=4, impressions=400), f"{bucket}/data", raw="csv")


def test_the_cluster_needs_its_token_and_is_not_started_twice(nodes):
    def status(token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        request = urllib.request.Request(f"{nodes.settings['RAY_API_SERVER_ADDRESS']}/api/jobs/", headers=headers)
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status
        except urllib.error.HTTPError as error:
            return error.code

    assert [status(token) for token in (None, "mistyped", nodes.settings["RAY_AUTH_TOKEN"])] == [401, 403, 200]
    assert (nodes.state / "env").stat().st_mode & 0o777 == 0o600
    assert "is running" in nodes.manage("start").stderr


def test_paths_that_would_lose_results_or_that_a_node_cannot_see_are_refused(nodes, both_up, market, s3, tmp_path):
    own_disk = "/proc/self/cwd"  # one path, and another folder on each node
    (tmp_path / "data").symlink_to(market.location)
    probid = (sys.executable, "-m", "probid_ray")
    relative = nodes.run("cluster/submit", "simulate", "--out", "results")
    output = nodes.run(*probid, "simulate", "--out", f"{own_disk}/out", cwd=tmp_path)
    input_ = nodes.run(*probid, "evaluate", "oracle", "--data", f"{own_disk}/data", "--out", s3, cwd=tmp_path)
    assert "results is in this job's temporary folder" in relative.ends(well=False)
    assert f"{own_disk}/out is not seen by node" in output.ends(well=False)
    assert f"{own_disk}/data/dataset.json is not seen by node" in input_.ends(well=False)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert not storage.files_under(s3)


def test_ingest_tune_and_a_backtest_run_side_by_side(nodes, both_up, data, s3):
    space = {"method": "dt", "fixed": TINY, "parameters": {"warmup": {"low": 0, "high": 0.5}}}
    storage.write_bytes(f"{s3}/space.yaml", yaml.safe_dump(space).encode())
    reading = nodes.submit("ingest", f"{data.location}/raw", "--out", f"{s3}/data")
    tune = nodes.submit("tune", f"{s3}/space.yaml", "--data", data.location, "--trials", 2, "--out", f"{s3}/search")
    platform.simulate(PlatformSpec(campaigns=60, days=12, periods=1, impressions=5000), logs := f"{s3}/platform")
    main(["rlbp", "train", "--logs", logs, "--steps", "20", "--out", f"{s3}/bandit"])
    backtest = nodes.submit("rlbp", "backtest", f"{s3}/bandit", "--logs", logs, "--seeds", 1, "--out", f"{s3}/backtest")

    reading.ends()
    assert_same_steps(all_episodes(Dataset(f"{s3}/data")), all_episodes(data))
    tune.ends()
    assert len(storage.read_table(f"{s3}/search/trials.parquet")) == 2
    alone = train(tiny_task("dt", data, **read_yaml(f"{s3}/search/best.yaml")), f"{s3}/alone")
    assert Run.open(f"{s3}/search/best").manifest.chosen == alone.manifest.chosen
    backtest.ends()
    policies = {row["policy"] for row in storage.read_json(f"{s3}/backtest/results.json")["summary"]}
    assert policies >= {"rlbp", "default", "best-fixed", "hindsight"}


def test_training_survives_a_rival_and_the_loss_of_a_worker_the_driver_and_a_node(nodes, both_up, s3, tmp_path):
    """With a step table, the manifest holds the exact held-out loss of every checkpoint."""
    step_table(periods=8).write_csv(tmp_path / "steps.csv")
    data = ingest(open_logs([str(tmp_path / "steps.csv")]), f"{s3}/data")
    storage.write_bytes(f"{s3}/config.yaml", yaml.safe_dump(TINY | {"steps": 160, "validations": 80}).encode())
    command = ("train", "dt", "--data", data.location, "--config", f"{s3}/config.yaml", "--workers", 2, "--out")

    def checkpoints(out):
        return len(storage.files_under(f"{out}/tensorboard"))

    def trains_on(job, out):
        """Curves are saved just before their checkpoint, so two more of them mean one more of it."""
        before = checkpoints(out)
        job.reaches(lambda: checkpoints(out) >= before + 2, "the next checkpoint")
        workers = nodes.processes("ray::RayTrainWorker")
        assert list(map(len, workers)) == [1, 1]
        return workers

    rivals = [nodes.submit(*command, unbroken := f"{s3}/unbroken") for _ in range(2)]
    refused = wait_for(lambda: next((job for job in rivals if job.process.poll() is not None), None), "a refusal")
    assert "Another job is writing" in refused.ends(well=False)
    rivals.remove(refused)
    trains_on(rivals[0], unbroken)
    assert listening(chain(*nodes.processes())) == {"127.0.0.1"}
    rivals[0].ends()

    job = nodes.submit(*command, broken := f"{s3}/broken")
    trains_on(job, broken)[0][0].kill()
    job.reaches(lambda: "A training worker failed" in job.log.read_text(), "the retry")
    trains_on(job, broken)
    (driver,), _ = nodes.processes("python -m probid_ray train")
    driver.kill()
    job.ends(well=False)

    trains_on(job := nodes.submit(*command, broken), broken)
    nodes.kill_the_worker_node()
    assert "A training worker failed" in job.ends()

    assert sorted(storage.everything_under(broken)) == storage.files_under(unbroken)
    assert len({one.merit for one in Run.open(broken).manifest.history}) > 50
    assert Run.open(broken).manifest == Run.open(unbroken).manifest
    assert storage.read_bytes(f"{broken}/weights.safetensors") == storage.read_bytes(f"{unbroken}/weights.safetensors")


def test_evaluation_takes_a_node_that_comes_late_and_survives_an_actor_and_a_node(
    nodes, data, s3, tmp_path, monkeypatch
):
    def waiting(job, count):
        job.reaches(lambda: len(list(tmp_path.glob("*.waits"))) == count, f"actor {count}")
        return {int(file.stem) for file in tmp_path.glob("*.waits")}

    (tmp_path / "gated.py").write_text(GATED)
    nodes.kill_the_worker_node()
    bidders, flags = ("gated:Strategy", "oracle"), ("--split", "all", "--budgets", 1, "--seeds", 1, "--workers", 2)
    autoscaling = ("env", "-C", tmp_path, "PROBID_MAX_CPUS=2")
    job = nodes.submit("evaluate", *bidders, "--data", data.location, *flags, "--out", s3, before=autoscaling)
    (first,) = waiting(job, 1)
    assert nodes.manage("add").returncode == 0
    (second,) = waiting(job, 2) - {first}
    assert [{first, second} & {one.pid for one in node} for node in nodes.processes()] == [{first}, {second}]

    psutil.Process(first).kill()
    waiting(job, 3)
    nodes.kill_the_worker_node()
    (tmp_path / "open").touch()
    job.ends()

    monkeypatch.chdir(tmp_path)
    Evaluation.prepare(bidders, data, Protocol(split="all", budgets=(1,), seeds=1)).run(str(tmp_path / "unbroken"))
    assert storage.read_table(f"{s3}/episodes.parquet") == storage.read_table(f"{tmp_path}/unbroken/episodes.parquet")
    assert b"gated:Strategy" in storage.read_bytes(f"{s3}/report.html")
