"""Impression logs that hold only the market."""

import numpy as np
import polars as pl
import pytest

from probid_ray.bidders.rules import Schedule
from probid_ray.data.logs import census
from probid_ray.errors import InputError
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.market.curves import CurveReplay
from probid_ray.market.state import COST
from probid_ray.report.summary import describe_data
from probid_ray.simulation.rollout import Plays, replay
from probid_ray.training.loop import train
from tests.data.logs import assert_same_data, log_of
from tests.helpers import all_episodes, ingested, tiny_task

LEAST = ["period", "advertiser", "budget", "cpa_target", "step", "pValue", "leastWinningCost"]


@pytest.fixture(scope="module")
def log(raw_market):
    return log_of("impressions", raw_market)


@pytest.fixture(scope="module")
def bare(log, tmp_path_factory):
    return ingested(tmp_path_factory.mktemp("bare"), log.select(LEAST))


def test_they_have_the_same_replay_and_steps_that_the_replay_confirms(log, bare, tmp_path):
    everyone, episodes = bare.select("all"), all_episodes(bare)
    np.testing.assert_allclose(bare.curves(everyone).won, ingested(tmp_path, log).curves(everyone).won, rtol=1e-6)
    market, plays = CurveReplay(bare.curves(everyone), bare.rules.centre), Plays.grid(bare.campaigns, (1.0,), 1)
    np.testing.assert_allclose(replay(Schedule(episodes.action), market, plays, 0).steps[..., COST], episodes.cost)
    assert (episodes.cost.sum(axis=1) > 0).all()
    assert np.log(episodes.action[:, :10]).std(axis=1).min() > 0.01


def test_the_played_steps_depend_on_neither_order_nor_parts(log, bare, tmp_path, monkeypatch):
    monkeypatch.setattr(census, "PART_ROWS", 1)
    assert_same_data(ingested(tmp_path, log.select(LEAST).reverse()), bare)


@pytest.mark.parametrize("method", ["pro-bid", "pro-bid-replay"])
def test_they_train_and_say_so_but_have_no_logged_policy(method, bare, tmp_path):
    assert np.isfinite(train(tiny_task(method, bare), str(tmp_path)).manifest.chosen.merit)
    assert "These logs hold no bids" in describe_data(bare)
    with pytest.raises(InputError, match="no logged bids"):
        Evaluation.prepare(["logged"], bare, Protocol())


def test_with_a_budget_alone_the_planner_spends_most_of_it(log, tmp_path):
    episodes = all_episodes(ingested(tmp_path, log.select(pl.col(LEAST).exclude("cpa_target")), constraint="budget"))
    assert (episodes.cost.sum(axis=1) / episodes.campaigns.budget).min() > 0.6
