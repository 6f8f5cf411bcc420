"""RLBP's jobs, on one shared Ray cluster."""

import json

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from probid_ray.cli.main import main
from probid_ray.jobs import rlbp as jobs
from probid_ray.rlbp.backtest import Plan, backtest
from probid_ray.rlbp.bandit import BanditRun
from probid_ray.rlbp.logs import read_log
from probid_ray.rlbp.simulate import simulate
from tests.rlbp.helpers import SPEC, rlbp

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("two_cpus")]
SMALL = SPEC.model_copy(update={"campaigns": 1300, "days": 4})  # two parts


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    simulate(SMALL, str(folder := tmp_path_factory.mktemp("logs")))
    return folder


def test_two_actors_simulate_what_one_process_does(logs, tmp_path):
    jobs.simulate(SMALL, str(tmp_path), workers=2)
    for name in ("logs", "campaigns.parquet"):
        assert_frame_equal(pl.read_parquet(tmp_path / name), pl.read_parquet(logs / name), check_exact=True)


def test_two_actors_backtest_what_one_process_does(logs, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("probid_ray.evaluation.metrics.RESAMPLES", 100)
    monkeypatch.setattr("probid_ray.rlbp.backtest._MOST_AB_CAMPAIGNS", 50)
    rlbp("train", "--logs", logs, "--steps", 20, "--out", tmp_path / "run")
    rlbp("backtest", tmp_path / "run", "--logs", logs, "--seeds", 2, "--workers", 2, "--out", tmp_path / "out")
    alone = backtest(Plan(BanditRun.open(str(tmp_path / "run")), read_log([str(logs)]), seeds=2))
    assert json.loads((tmp_path / "out/results.json").read_text()) == json.loads(alone.model_dump_json())
    assert "A/B test over whole lifetimes" in capsys.readouterr().out


def test_a_search_gives_a_config_that_train_takes(logs, tmp_path):
    space = {"method": "rlbp", "fixed": {"steps": 8, "validations": 2}, "parameters": {"top_k": {"low": 2, "high": 5}}}
    (file := tmp_path / "space.yaml").write_text(yaml.safe_dump(space))
    main(["tune", str(file), "--data", str(logs), "--trials", "1", "--out", str(tmp_path / "out")])
    assert pl.read_parquet(tmp_path / "out/trials.parquet")["status"].to_list() == ["finished"]
    rlbp("train", "--logs", logs, "--config", tmp_path / "out/best.yaml", "--out", tmp_path / "run")
    trained, best = (BanditRun.open(str(tmp_path / name)).manifest for name in ("run", "out/best"))
    assert trained.config == best.config
    assert trained.config.steps == 8
