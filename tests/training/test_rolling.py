"""Daily retraining: the rolling window and the warm start."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from probid_ray.errors import InputError
from probid_ray.training import warm_start
from probid_ray.training.loop import Trainer, train
from probid_ray.training.window import latest
from tests.helpers import campaigns, ingested, play, step_table, tiny_task


@pytest.fixture(scope="module")
def earlier(market, tmp_path_factory):
    return train(tiny_task("pro-bid-replay", market), str(tmp_path_factory.mktemp("earlier")))


def test_a_window_trains_and_validates_on_the_latest_periods_alone(market, tmp_path):
    run = train(tiny_task("dt", latest(market, 3)), str(tmp_path))
    assert run.manifest.episodes == 2 * 48
    assert set(market.campaigns.period[run.has_seen(market.digest)]) == {"5", "6", "7"}
    assert len(market.select("test")) == 48  # the data set itself is as it was
    with pytest.raises(InputError, match=r"other settings \(data\)"):
        train(tiny_task("dt", latest(market, 4)), str(tmp_path))


def test_a_window_needs_two_periods(market):
    with pytest.raises(InputError, match="at least 2 periods"):
        latest(market, 1)


def test_a_warm_start_begins_with_the_earlier_weights_and_scales(earlier, market, tmp_path):
    task = replace(tiny_task("pro-bid-replay", latest(market, 2), seed=1), start_from=earlier)
    model = Trainer(task, str(tmp_path)).model
    torch.testing.assert_close(model.state_dict(), earlier.model().state_dict())
    assert model.scales.state_mean == earlier.manifest.scales.state_mean
    assert warm_start.inherited(earlier, "pro-bid-replay", {"steps": 9}) == earlier.manifest.config | {
        "steps": 9,
        "imitation_share": 0.0,
    }


def test_a_warm_start_keeps_the_earlier_weights_if_training_does_not_beat_them(earlier, market, tmp_path, monkeypatch):
    scores = iter([3.0, 1.0, 2.0])
    monkeypatch.setattr("probid_ray.training.judge.Validation.score", lambda *_: next(scores))
    task = replace(tiny_task("pro-bid-replay", latest(market, 2)), start_from=earlier)
    next(Trainer(task, str(tmp_path)).train())
    list(Trainer(task, str(tmp_path)).train())  # resumed
    run = type(earlier).open(str(tmp_path))
    assert (run.manifest.chosen.step, run.fingerprint) == (0, earlier.fingerprint)
    assert run.has_seen(earlier.seen()).all()


def test_the_range_of_bids_follows_the_new_logs(tmp_path):
    old, new = (ingested(tmp_path / str(k), step_table().with_columns(pl.col("action") * k)) for k in (1, 10))
    first = train(tiny_task("pro-bid", old), str(tmp_path / "first"))
    second = train(replace(tiny_task("pro-bid", new), start_from=first), str(tmp_path / "second"))
    assert np.min(play(second.bidder(), campaigns([100], [8]), [5] * 6)) >= 50


def test_a_run_that_does_not_fit_is_refused(earlier, market, tmp_path):
    with pytest.raises(InputError, match="is a run of pro-bid-replay, not of dt"):
        warm_start.inherited(earlier, "dt", {})
    with pytest.raises(InputError, match="another size"):
        replace(tiny_task("pro-bid-replay", market, width=8), start_from=earlier)
    logs_only = train(tiny_task("dt", market), str(tmp_path / "dt"))
    with pytest.raises(InputError, match="has 48 steps a period"):
        replace(tiny_task("dt", ingested(tmp_path / "short", step_table())), start_from=logs_only)
    with pytest.raises(InputError, match=r"reads bid_mean_all, .* lacks"):
        replace(tiny_task("dt", ingested(tmp_path / "bare", step_table(steps=48))), start_from=logs_only)
