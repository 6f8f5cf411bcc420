"""The methods that learn by play, with RLlib's runner and learner in this process. No cluster starts."""

import contextlib
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID

from probid_ray.bidders.registry import method_named
from probid_ray.bidders.runs import Run
from probid_ray.errors import DivergedError, InputError
from probid_ray.evaluation.validation import Validation
from probid_ray.jobs.rl.algorithm import _batches
from probid_ray.jobs.rl.train import Staffing, train
from probid_ray.jobs.rl.trainer import OnlineTrainer, in_process, train_locally
from probid_ray.report.curves_report import curves_of
from probid_ray.training.space import Space
from probid_ray.training.task import Task, configure
from tests.helpers import ingested, step_table
from tests.language_models import TINY_BERT, TINY_PLAY, playing_task, saved_model

METHODS = ("bert-bidrl", "reinforce")


@pytest.mark.parametrize("method", METHODS)
def test_a_resumed_run_equals_an_unbroken_one_and_bids_as_it_was_validated(method, market, tmp_path):
    task = playing_task(method, market)
    whole = OnlineTrainer(task, str(tmp_path / "unbroken"))
    list(whole.train())
    for stop in (2, 4, 6):  # the supervised start, the middle of PPO and the end
        resumed = OnlineTrainer(task, str(tmp_path / "broken"))
        assert [validated.step for validated in resumed.train(stop)] == [stop]
    run = Run.open(str(tmp_path / "broken"))
    assert run.manifest == Run.open(str(tmp_path / "unbroken")).manifest
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), rtol=0, atol=0)
    assert method == "reinforce" or resumed.model.constraint_scale != 1
    assert Validation(market, 16).score(run.bidder()) == run.manifest.chosen.merit
    assert [step for step, _ in curves_of(run)["train/reward"]] == [4, 6]


@pytest.mark.parametrize(("method", "steps", "rollouts"), [("bert-bidrl", 8, 64), ("reinforce", 20, 256)])
def test_play_corrects_a_policy_that_bids_too_little(method, steps, rollouts, market, tmp_path):
    changes = {"steps": steps, "rollouts": rollouts, "supervised_share": 0, "validations": 1}
    changes |= {"policy_rate": 0.03, "critic_rate": 0.1}
    trainer, validation = OnlineTrainer(playing_task(method, market, **changes), str(tmp_path)), Validation(market, 96)
    trainer.model.decoder.bias.data -= 2.5
    start = validation.score(trainer.model.bidder({}))
    list(trainer.train())
    assert validation.score(trainer.model.bidder({})) > 1.2 * start


def test_the_learner_finds_the_policy_that_played(market, tmp_path):
    """The runner's cached steps and the learner's whole days are one network."""
    task = playing_task("bert-bidrl", market, minibatches=1, epochs=1, learning_rate=0.1)
    trainer, steps = OnlineTrainer(task, str(tmp_path)), []
    trainer.after_step = lambda _, terms: steps.append(terms)
    list(trainer.train())
    assert max(terms["kl"] for terms in steps[2:]) < 1e-8
    assert min(terms["supervised"] for terms in steps[2:]) > 0


def test_each_learners_minibatch_has_its_share_of_played_and_logged_days():
    played = {"day": np.arange(8), "loss_mask": np.ones(8, bool)}
    first, second = _batches(played, {"day": -1 - np.arange(4), "logged": np.ones(4, bool)}, 2, 2)
    assert first[DEFAULT_MODULE_ID]["day"].tolist() == [0, 1, -1, 4, 5, -3]
    assert second[DEFAULT_MODULE_ID]["day"].tolist() == [2, 3, -2, 6, 7, -4]
    assert (first[DEFAULT_MODULE_ID]["loss_mask"] != first[DEFAULT_MODULE_ID]["logged"]).all()


@pytest.mark.parametrize(
    "changes",
    [
        method_named("bert-bidrl").presets["paper"] | TINY_BERT,
        {"auction": "live", "rollouts": 2, "minibatches": 1, "steps": 2, "validations": 1},
        {"constraint": False, "supervised_weight": 0, "supervised_share": 0},
    ],
    ids=["paper", "live", "ppo alone"],
)
def test_other_settings_train(changes, market, tmp_path):
    assert "train/rl" in curves_of(train_locally(playing_task("bert-bidrl", market, **changes), str(tmp_path)))


def test_without_rl_nothing_is_played(market, tmp_path):
    assert "train/reward" not in curves_of(train_locally(playing_task("bert-bidrl", market, rl=False), str(tmp_path)))


def test_a_run_opens_and_trains_on_without_its_model_and_bids_without_rllib(market, tmp_path):
    saved_model("gpt2", tmp_path / "gpt")
    task = playing_task("bert-bidrl", market, encoder=str(tmp_path / "gpt"), shape=None, pretrained=True)
    run = train_locally(task, str(tmp_path / "run"))
    shutil.rmtree(tmp_path / "gpt")
    script = (
        "import sys; from probid_ray.bidders.runs import Run; from tests.helpers import campaigns, play\n"
        "assert (play(Run.open(sys.argv[1]).bidder(), campaigns([100], [8]), [1] * 48) > 0).all()\n"
        "assert not {'ray', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, run.location], check=True, cwd=Path(__file__).parents[2])

    config = configure("bert-bidrl", changes=run.manifest.config | method_named("bert-bidrl").when_warm)
    warm = train_locally(replace(task, config=config, start_from=run), str(tmp_path / "warm"))
    assert warm.manifest.history[0].merit == pytest.approx(run.manifest.chosen.merit)
    assert "train/imitation" not in curves_of(warm)


def test_a_lost_learner_sends_the_run_back_to_its_last_checkpoint(market, tmp_path, monkeypatch):
    lessons = []

    @contextlib.contextmanager
    def unreliable(self, trainer):
        def iterate(lesson):
            lessons.append(lesson.seed)
            if len(lessons) == 4:
                raise ray.exceptions.RayActorError
            return crew.iterate(lesson)

        with in_process(trainer) as crew:
            yield crew._replace(iterate=iterate)

    monkeypatch.setattr(Staffing, "__call__", unreliable)
    task = playing_task("reinforce", market)
    assert train(task, str(tmp_path / "lost")).manifest == train_locally(task, str(tmp_path / "plain")).manifest
    assert lessons[4:] == lessons[2:4]


def test_divergence_stops_the_run(market, tmp_path):
    with pytest.raises(DivergedError):
        train_locally(playing_task("bert-bidrl", market, policy_rate=1e30), str(tmp_path))


def test_wrong_settings_and_logs_without_a_replay_are_refused(tmp_path):
    with pytest.raises(InputError, match="multiple of copies"):
        configure("bert-bidrl", changes={"rollouts": 30})
    with pytest.raises(InputError, match="epochs"):
        configure("reinforce", changes={"epochs": 2})
    with pytest.raises(InputError, match="trains on the replay"):
        Task("reinforce", configure("reinforce", changes=TINY_PLAY), 0, ingested(tmp_path, step_table()))


@pytest.mark.parametrize("method", METHODS)
def test_the_search_space_holds_the_preset(method):
    assert Space.read(str(Path(__file__).parents[2] / f"tune_spaces/{method}.yaml")).starting_point()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_run_from_a_gpu_bids_the_same_on_a_cpu(market, tmp_path):
    run = train_locally(playing_task("bert-bidrl", market), str(tmp_path), device="cuda")
    assert Validation(market, 16).score(run.bidder()) == pytest.approx(run.manifest.chosen.merit, rel=0.02)
