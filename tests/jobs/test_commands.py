"""The commands, on one shared Ray cluster."""

import gzip
import json
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import ray.data
import safetensors.numpy
import yaml
from polars.testing import assert_frame_equal

from probid_ray import outputs
from probid_ray.bidders.runs import Run
from probid_ray.cli.main import main
from probid_ray.data.dataset import Dataset
from probid_ray.data.logs import sources
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.errors import InputError
from probid_ray.jobs.train import scaling_for
from probid_ray.simulation.simulate import request_of
from probid_ray.training.loop import train
from probid_ray.training.search import Search
from probid_ray.training.task import read_yaml
from tests.helpers import TINY, all_episodes, assert_same_steps, step_table, tiny_task

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("two_cpus")]


def probid(*arguments):
    main([str(argument) for argument in arguments])


def test_simulating_and_ingesting_on_ray_give_the_plain_result(raw_market, tmp_path, monkeypatch):
    probid(
        "simulate",
        "--market",
        "dense",
        "--periods",
        3,
        "--impressions",
        1500,
        "--raw",
        "parquet",
        "--out",
        tmp_path / "sim",
    )
    assert Dataset(str(tmp_path / "sim")).manifest.fingerprint == raw_market.manifest.fingerprint

    settings = repr(ray.data.DataContext.get_current())
    monkeypatch.setattr(sources, "SPAN_BYTES", 3 << 20)  # several tasks for one file
    monkeypatch.setattr(sources, "PIECE_BYTES", 1)  # and the archive counts as long
    raw = Path(raw_market.location, "raw")
    (tmp_path / "period-1.csv.gz").write_bytes(gzip.compress((raw / "period-1.csv").read_bytes(), 1))
    probid(
        "ingest",
        raw / "period-0.csv",
        tmp_path / "period-1.csv.gz",
        tmp_path / "sim/raw/period-2.parquet",
        "--out",
        tmp_path / "data",
    )
    assert_same_steps(all_episodes(Dataset(str(tmp_path / "data"))), all_episodes(raw_market))
    assert not (tmp_path / "data/_scratch").exists()
    assert repr(ray.data.DataContext.get_current()) == settings


def test_a_write_that_fails_on_a_worker_exits_with_4_and_the_repeat_finishes(tmp_path, capsys):
    command = ("simulate", "--periods", 1, "--impressions", 200, "--out", tmp_path)
    with outputs.claim(str(tmp_path), request_of(SimulatedMarket(periods=1, impressions=200), None)):
        (tmp_path / "curves").touch()  # where a folder must go
    with pytest.raises(SystemExit, match="4"):
        probid(*command)
    assert "part-00000.safetensors cannot be written" in capsys.readouterr().err
    assert (tmp_path / "drawn/part-00000.safetensors").exists()
    (tmp_path / "curves").unlink()
    probid(*command)
    assert Dataset(str(tmp_path)).manifest.periods == 1


def test_a_cluster_that_can_grow_is_planned_for_at_its_largest(monkeypatch):
    monkeypatch.setenv("PROBID_MAX_CPUS", "64")
    monkeypatch.setenv("PROBID_MAX_GPUS", "64")
    scaling = scaling_for(8, runs=1, episodes=100)
    assert (scaling.num_workers, scaling.use_gpu, scaling.resources_per_worker) == (8, True, {"CPU": 1})
    with pytest.raises(InputError, match="needs 65 GPUs, but the cluster has 64"):
        scaling_for(65, runs=1, episodes=100)


def test_a_nan_that_only_a_worker_meets_exits_with_2(raw_market, tmp_path, capsys):
    text = Path(raw_market.location, "raw/period-0.csv").read_text()
    (tmp_path / "log.csv").write_text(text + "0,0,0,2.25,8,47,1,9999,nan,0,0,0,0,0,0,0,0.1,1\n")
    with pytest.raises(SystemExit, match="2"):
        probid("ingest", tmp_path / "log.csv", "--out", tmp_path / "data")
    assert "line 72002: pValue is NaN" in capsys.readouterr().err
    assert not (tmp_path / "data").exists()


def test_two_training_workers_take_the_same_steps_as_one(market, tmp_path):
    changes = {"steps": 4, "validations": 1, "regret_after": 0}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(TINY | changes))
    probid(
        "train",
        "pro-bid",
        "--data",
        market.location,
        "--config",
        tmp_path / "config.yaml",
        "--workers",
        2,
        "--out",
        tmp_path / "two",
    )
    train(tiny_task("pro-bid", market, **changes), str(tmp_path / "one"))
    one, two = (safetensors.numpy.load_file(tmp_path / name / "weights.safetensors") for name in ("one", "two"))
    for name in one:
        if not name.endswith("qkv.bias"):  # the keys' bias has no gradient, and Adam magnifies its rounding
            np.testing.assert_allclose(two[name], one[name], atol=2e-5, err_msg=name)
    assert np.abs(one["policy_head.weight"]).max() > 1e-3
    assert sorted(path.name for path in (tmp_path / "two").iterdir()) == sorted(
        path.name for path in (tmp_path / "one").iterdir()
    )


def test_evaluation_gives_identical_episodes_on_one_and_two_workers(market, tmp_path):
    run = train(tiny_task("pro-bid", market), str(tmp_path / "run")).location
    for workers in (1, 2):
        options = ("--split", "all", "--seeds", 2, "--workers", workers, "--out", tmp_path / str(workers))
        probid("evaluate", run, "lp", "oracle", "--data", market.location, *options)
    one, two = (pl.read_parquet(tmp_path / name / "episodes.parquet") for name in "12")
    assert_frame_equal(one, two, check_exact=True)
    assert one["bidder"].unique(maintain_order=True).to_list() == [run, "lp", "oracle"]


@pytest.mark.parametrize("command", [("train", "dt"), ("evaluate", "oracle")])
def test_more_workers_than_the_cluster_has_is_refused(command, market, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        probid(*command, "--data", market.location, "--workers", 3, "--out", tmp_path / "out")
    assert "--workers 3 needs 3" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_strategy_that_fails_on_an_actor_exits_with_2(market, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        probid("evaluate", "tests.strategies:Crashes", "--data", market.location, "--out", tmp_path / "out")
    assert "failed at step 0: KeyError" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_run_goes_from_impression_logs_to_a_report_and_repeats_at_no_cost(raw_market, tmp_path, capsys, monkeypatch):
    command = ("run", "--logs", Path(raw_market.location, "raw"), "--steps", 4, "--out", tmp_path)
    probid(*command)
    first, results = capsys.readouterr(), json.loads((tmp_path / "results.json").read_text())
    assert {"pro-bid-replay", "pro-bid", "dt", "logged", "lp", "oracle"} == {
        row["bidder"] for row in results["summary"]
    }
    assert "Your impression logs" in first.out
    assert "quick preset" in first.err
    assert "Score against budget" in (tmp_path / "report.html").read_text()

    for needless in ("ray.is_initialized", "probid_ray.evaluation.baselines.Baselines.tuned"):
        monkeypatch.setattr(needless, None)
    probid(*command)
    again = capsys.readouterr()
    assert again.out == first.out
    assert "done in" not in again.err


def test_run_on_a_step_table_trains_and_says_what_a_score_needs(tmp_path, capsys):
    step_table().write_csv(tmp_path / "steps.csv")
    probid("run", "--logs", tmp_path / "steps.csv", "--steps", 4, "--out", tmp_path / "out")
    assert "A Score needs impression logs" in capsys.readouterr().out
    assert (tmp_path / "out/models/pro-bid/weights.safetensors").exists()
    assert "without a Score" in (tmp_path / "out/report.html").read_text()
    assert not (tmp_path / "out/results.json").exists()


def space_file(folder, **parameters):
    space = {"method": "dt", "fixed": TINY | {"validations": 3}, "grace": 1, "parameters": parameters}
    (folder / "space.yaml").write_text(yaml.safe_dump(space))
    return folder / "space.yaml"


def test_a_search_survives_divergence_and_interruption_and_its_winner_agrees(market, tmp_path, capsys, monkeypatch):
    space = space_file(tmp_path, learning_rate={"choices": [0.001, 0.01, 1e30]}, warmup={"low": 0, "high": 0.5})
    command, out = (
        ("tune", space, "--data", market.location, "--trials", 10, "--out", tmp_path / "out"),
        tmp_path / "out",
    )
    record = Search.record

    def interrupted(search, trial):
        record(search, trial)
        if (trial.number, trial.status) == (4, "running"):
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(Search, "record", interrupted)
        probid(*command)
    before = [json.loads(file.read_text()) for file in sorted((out / "trials").glob("*.json"))]
    probid(*command)

    trials = pl.read_parquet(out / "trials.parquet")
    assert trials["number"].to_list() == list(range(10))
    for earlier in before:
        assert trials["warmup"][earlier["number"]] == earlier["parameters"]["warmup"]
        assert earlier["status"] == "running" or trials["seconds"][earlier["number"]] == earlier["seconds"]
    assert set(trials.filter(learning_rate=1e30)["status"]) == {"diverged"}
    assert set(trials["status"]) == {"finished", "stopped", "diverged"}

    winner = trials.filter(status="finished").sort("score")[-1].to_dicts()[0]
    assert f"Trial {winner['number']} wins" in capsys.readouterr().out
    config = read_yaml(str(out / "best.yaml"))
    assert config["warmup"] == winner["warmup"]
    again = train(tiny_task("dt", market, **config), str(tmp_path / "again")).manifest
    assert again.chosen == Run.open(str(out / "best")).manifest.chosen
    assert again.chosen.merit == winner["score"]
    assert "Importance" in (out / "report.html").read_text()


def test_a_trial_can_take_several_train_workers(market, tmp_path):
    space = {"method": "dt", "fixed": TINY, "parameters": {"warmup": {"low": 0, "high": 0.5}}}
    (tmp_path / "space.yaml").write_text(yaml.safe_dump(space))
    probid(
        "tune",
        tmp_path / "space.yaml",
        "--data",
        market.location,
        "--trials",
        1,
        "--workers",
        2,
        "--out",
        tmp_path / "out",
    )
    alone = train(
        tiny_task("dt", market, **read_yaml(str(tmp_path / "out/best.yaml"))), str(tmp_path / "alone")
    ).manifest
    history = Run.open(str(tmp_path / "out/best")).manifest.history
    assert [one.merit for one in history] == pytest.approx([one.merit for one in alone.history], rel=1e-3)
