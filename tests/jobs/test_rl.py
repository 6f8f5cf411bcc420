"""Simulator actors, env runners and learners, on one shared Ray cluster."""

import json
import warnings

import numpy as np
import pytest
import ray
import torch
import yaml
from gymnasium.utils.env_checker import check_env

from probid_ray.cli.main import main
from probid_ray.jobs.rl.simulators import SimulatorPool, simulator_pool
from probid_ray.jobs.rl.train import Staffing
from probid_ray.jobs.rl.trainer import OnlineTrainer, train_locally
from probid_ray.simulation.env import AuctionEnv, AuctionVectorEnv
from probid_ray.simulation.simulator import Simulator, Venue
from tests.language_models import TINY_BERT, playing_task

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("two_cpus")]


def probid(*arguments):
    main([str(argument) for argument in arguments])


def test_a_pool_plays_the_plain_simulators_live_day_though_an_actor_dies(market):
    venue = Venue(market, "live")
    with simulator_pool(venue, 2) as pool:
        with warnings.catch_warnings(action="error"):
            check_env(AuctionEnv(pool), skip_render_check=True)
        envs = [AuctionVectorEnv(tables, 5) for tables in (pool, Simulator(venue))]
        np.testing.assert_array_equal(*(env.reset(seed=1)[0] for env in envs))
        for t, action in enumerate(np.random.default_rng(0).uniform(-0.2, 0.2, (50, 5, 1))):
            if t == 20:
                ray.kill(pool.actors[0], no_restart=False)
            for remote, plain in zip(*(env.step(action)[:3] for env in envs), strict=True):
                np.testing.assert_array_equal(remote, plain)


def test_env_runners_change_no_weight_though_one_of_them_and_a_simulator_die(market, tmp_path):
    task = playing_task("bert-bidrl", market)
    plain = OnlineTrainer(task, str(tmp_path / "plain"))
    list(plain.train())
    trainer = OnlineTrainer(task, str(tmp_path / "actors"), hire=Staffing(env_runners=2, simulators=1))

    def kill(step, _):
        if step == 3:
            ray.kill(trainer.crew.algorithm.env_runner_group._worker_manager.actors()[1], no_restart=False)
        if step == 4:
            ray.kill(trainer.crew.tables.actors[0], no_restart=False)

    trainer.after_step = kill
    list(trainer.train())
    torch.testing.assert_close(trainer.model.state_dict(), plain.model.state_dict(), atol=2e-4, rtol=0)


def test_two_learners_resume_a_run_that_one_began(market, tmp_path, monkeypatch):
    task, out = playing_task("bert-bidrl", market), tmp_path / "run"
    plain = train_locally(task, str(tmp_path / "plain"))
    list(OnlineTrainer(task, str(out)).train(4))
    (out / "request.json").write_text(json.dumps(task.request))
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_BERT))
    days, deal = [], SimulatorPool.open
    monkeypatch.setattr(SimulatorPool, "open", lambda *arguments: days.append(1) or deal(*arguments))

    settings = ["--preset", "quick", "--config", tmp_path / "tiny.yaml"]
    probid("train", "bert-bidrl", "--data", market.location, *settings, "--workers", 2, "--out", out)
    assert len(days) == 2
    merits = [validated["merit"] for validated in json.loads((out / "run.json").read_text())["history"]]
    assert merits == pytest.approx([validated.merit for validated in plain.manifest.history], rel=0.05)
    assert "Constraint loss" in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "flags", "message"),
    [
        ({"encoder": "/no/such/model", "shape": None}, [], "/no/such/model cannot be loaded"),
        ({}, ["--workers", 3], "cannot share a minibatch of 4 days"),
        ({}, ["--workers", 4], "needs 4 CPUs"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(changes, flags, message, market, tmp_path, capsys):
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_BERT | changes))
    settings = ["--config", tmp_path / "tiny.yaml", *flags]
    with pytest.raises(SystemExit, match="2"):
        probid("train", "bert-bidrl", "--data", market.location, *settings, "--out", tmp_path / "run")
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
