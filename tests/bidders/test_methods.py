"""What every trainable method must do."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch

from probid_ray.bidders.registry import method_named
from probid_ray.bidders.runs import Run
from probid_ray.evaluation.validation import Validation
from probid_ray.training.loop import Trainer, train
from probid_ray.training.task import Task, configure
from tests.helpers import NARROW, OFFLINE, TINY, campaigns, ingested, known_to, play, step_table, tiny_task

FROM_LOGS = [name for name in OFFLINE if name != "pro-bid-replay"]
SHRUNK = NARROW | {"layers": 1, "critic_layers": 1, "critic_head_width": 2, "widths": (16, 16, 16), "blocks": 1}
SHRUNK |= {"validations": 1}


@pytest.mark.parametrize("method", OFFLINE)
def test_a_resumed_run_equals_an_unbroken_one_and_bids_as_it_was_validated(method, market, tmp_path):
    task = tiny_task(method, market, **known_to(method, {"dropout": 0.1}))
    unbroken = train(task, str(tmp_path / "unbroken"))
    next(Trainer(task, str(tmp_path / "broken")).train())
    resumed = Trainer(task, str(tmp_path / "broken"))
    assert [validated.step for validated in resumed.train()] == [6]
    assert Run.open(str(tmp_path / "broken")).manifest == unbroken.manifest
    assert (tmp_path / "broken/weights.safetensors").read_bytes() == (
        tmp_path / "unbroken/weights.safetensors"
    ).read_bytes()
    assert Validation(market, 16).score(unbroken.bidder()) == unbroken.manifest.chosen.merit


@pytest.mark.parametrize("method", OFFLINE)
def test_every_preset_trains(method, market, tmp_path):
    for preset in method_named(method).presets:
        task = Task(method, configure(method, preset, known_to(method, TINY | SHRUNK)), 0, market)
        assert np.isfinite(train(task, str(tmp_path / preset)).manifest.chosen.merit)


@pytest.mark.parametrize("method", OFFLINE)
def test_a_bid_does_not_depend_on_the_other_campaigns_in_its_batch(method, market, tmp_path):
    bidder, who = train(tiny_task(method, market), str(tmp_path)).bidder(), campaigns([100, 140, 60], [8, 12, 9])
    np.testing.assert_allclose(play(bidder, who[2:], [1] * 48), play(bidder, who, [1] * 48)[2:], rtol=1e-4)


@pytest.mark.parametrize("method", FROM_LOGS)
@pytest.mark.parametrize("multiplier", [80.0, 0.02])
def test_logs_with_one_multiplier_give_a_bidder_that_plays_it(method, multiplier, tmp_path):
    run = train(
        tiny_task(method, ingested(tmp_path, step_table().with_columns(action=multiplier))), str(tmp_path / "run")
    )
    np.testing.assert_allclose(play(run.bidder(), campaigns([100, 140], [8, 12]), [5] * 6), multiplier)


@pytest.fixture(scope="module")
def currencies(raw_market, tmp_path_factory):
    log = pl.read_csv(Path(raw_market.location, "raw/*.csv")).filter(pl.col("advertiserNumber") < 6)
    money = pl.col("budget", "CPAConstraint", "bid", "cost", "leastWinningCost")
    return [ingested(tmp_path_factory.mktemp("money"), log.with_columns(money * unit)) for unit in (1, 100, 0.01)]


@pytest.mark.parametrize("method", OFFLINE)
def test_the_currency_changes_no_score(method, currencies, tmp_path):
    runs = [train(tiny_task(method, data, validations=1), str(tmp_path / str(k))) for k, data in enumerate(currencies)]
    scores = [run.manifest.chosen.merit for run in runs]
    assert scores == pytest.approx([scores[0]] * 3, rel=2e-3)
    assert scores[0] > 0


@pytest.mark.parametrize("method", FROM_LOGS)
def test_a_bidder_ignores_the_features_that_its_logs_lacked(method, market, tmp_path):
    model = train(tiny_task(method, ingested(tmp_path, step_table(steps=48))), str(tmp_path / "run")).model()
    episodes = market.episodes(np.arange(4))
    view = model.view(episodes.campaigns, episodes.observed())
    assert not view.state[..., 2:].any()
    assert torch.equal(view.expected, view.conversions)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("method", OFFLINE)
def test_a_run_from_a_gpu_bids_the_same_on_a_cpu(method, market, tmp_path):
    run = train(tiny_task(method, market), str(tmp_path), device="cuda")
    assert Validation(market, 16).score(run.bidder()) == pytest.approx(run.manifest.chosen.merit, rel=0.02)
