import math

import numpy as np
import polars as pl
import pytest
import torch

from probid_ray.errors import DivergedError, InputError
from probid_ray.rlbp import choice
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.decisions import States
from probid_ray.rlbp.learn import fit, train
from probid_ray.rlbp.network import backups
from tests.rlbp.helpers import QUICK, changed, log_of, toy

ACTION = pl.col("action")


def quick(**changes):
    return QUICK.model_copy(update=changes)


def test_the_backups_take_the_most_utilisation_and_the_least_cpc_until_the_end():
    next_q = torch.tensor([[[1.0, 5.0], [3.0, 7.0], [2.0, -4.0]]] * 2)
    assert backups(torch.ones(2, 2), next_q, torch.tensor([True, False]), 0.5).tolist() == [[2.5, -1], [1, 1]]


def test_cost_matters_early_and_delivery_late():
    config = BanditConfig(beta_last=0.5, beta_early=2, horizon=4, top_k=1)
    assert choice.beta(np.array([1, 2, 4, 90]), config).tolist() == [0.5, 1, 2, 2]
    q = np.zeros((2, 9, 2))
    q[:, 0], q[:, 8] = -0.01, 0.01  # a cheaper day that spends less, and a dearer one that spends more
    assert choice.policy(q, np.array([4, 1]), config, 1.0).argmax(axis=1).tolist() == [0, 8]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-6, 0), (1e6, 1e9)])
def test_the_softmax_is_over_the_top_k_standardised_scores(scale, shift):
    scores = np.arange(9.0)[None]
    config = BanditConfig(top_k=2, temperature=1 / scores.std() / math.log(3))
    assert choice.probabilities(scale * scores + shift, config)[0] == pytest.approx([0] * 7 + [0.25, 0.75])


def test_exploration_supports_every_action_and_equal_scores_are_no_error():
    found = choice.probabilities(np.zeros((1, 9)), BanditConfig(top_k=2, exploration=0.9))
    assert found[0] == pytest.approx([0.15] * 2 + [0.1] * 7)


def test_each_head_learns_its_own_reward_from_a_feature_in_any_unit(tmp_path):
    side = pl.col("feature_x").sign()
    frame = toy(300).with_columns(
        utilization=0.5 + 0.05 * side * (ACTION == 0), cpc=2 - 0.1 * (ACTION == 8), feature_x=pl.col("feature_x") * 1e9
    )
    bandit = fit(log_of(frame, tmp_path), quick(steps=300), 0).best
    features = np.array([[3, 1e9], [3, -1e9], [3, np.nan]], np.float32)
    states = States(np.array(["never", "seen", "before"]), np.full(3, 3), features)
    q = bandit.q(states)
    assert q[:2, 0, choice.UTILIZATION] == pytest.approx([0.1, -0.1], abs=0.03)
    assert q[:2, 8, choice.CPC] == pytest.approx([-0.05, -0.05], abs=0.01)
    assert bandit.policy(states)[:2].argmax(axis=1).tolist() == [0, 8]
    assert np.isfinite(q).all()


def test_the_encoding_learns_what_no_feature_tells(tmp_path):
    liked = 8 * (pl.col("campaign") % 2)
    frame = toy(40, 60).with_columns(cpc=2 - 0.2 * liked.eq(ACTION))
    log = log_of(frame, tmp_path)
    picked = (
        fit(log, BanditConfig(batch=128, steps=300, encoding_rate=1), 0)
        .best.policy(log.decisions.states)
        .argmax(axis=1)
    )
    assert (picked == 8 * (log.decisions.unit % 2)).mean() > 0.95


def test_a_discount_adds_the_best_of_the_next_day_and_stops_at_the_last(tmp_path):
    frame = toy(900, 2).with_columns(
        utilization=0.5 + 0.05 * (ACTION == 8), cpc=2 + 0.2 * (ACTION == 8) - 0.1 * (ACTION == 0)
    )
    log = log_of(frame, tmp_path)
    q = fit(log, quick(steps=300, discount=0.5, target_every=30), 0).best.q(log.decisions.states)
    assert q[1::2, 4].mean(axis=0) == pytest.approx([0, 0], abs=0.005)
    assert q[::2, 4].mean(axis=0) == pytest.approx([0.05, -0.025], abs=0.008)


def test_the_goal_trades_utilisation_for_cpc(run, log):
    bandit, rows = run.bandit(), log.decisions
    q = bandit.q(rows.states)
    plain, thrifty = (
        (choice.policy(q, rows.states.days_left, QUICK, factor)[..., None] * rows.replayed).sum(axis=1).mean(axis=0)
        for factor in (1.0, bandit.beta_factor)
    )
    assert thrifty[choice.CPC] < plain[choice.CPC] - 0.005
    assert abs(thrifty[choice.UTILIZATION]) < 0.005 < plain[choice.UTILIZATION]


def test_a_run_is_repeatable_opens_again_and_is_never_overwritten(run, log):
    again = fit(log, QUICK, 0).finished()
    np.testing.assert_array_equal(again.policy(log.decisions.states), run.bandit().policy(log.decisions.states))
    assert train(log, QUICK, 0, run.location) == run
    with pytest.raises(InputError, match=r"other settings \(seed\)"):
        train(log, QUICK, 1, run.location)


def test_training_refuses_an_untried_action_and_reports_divergence(tmp_path):
    with pytest.raises(InputError, match="takes action 7, 8"):
        fit(log_of(toy().filter(ACTION < 7), tmp_path), QUICK, 0)
    with pytest.raises(DivergedError):
        fit(log_of(changed(toy(), [0], cpc=3), tmp_path), quick(learning_rate=1e30, steps=4), 0)
