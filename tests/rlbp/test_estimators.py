import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from probid_ray.rlbp import choice
from probid_ray.rlbp.compare import Judge
from probid_ray.rlbp.estimators import Interval, Terms, sums, support
from probid_ray.rlbp.logs import read_log
from probid_ray.rlbp.simulate import simulate
from tests.rlbp.helpers import QUICK, SPEC, log_of, rlbp, toy


@pytest.fixture
def ips(capsys):
    def printed(file, reward, propensity, target, *more):
        rlbp("ips", file, "--reward", reward, "--propensity", propensity, "--target", target, *more)
        return json.loads(capsys.readouterr().out)

    return printed


@pytest.mark.parametrize("number", range(6))
def test_ips_gives_the_open_bandit_datasets_reference_values(number, shared, ips):
    reference = json.loads((shared / "obd/reference.json").read_text())
    case = reference["cases"][number]
    policy, items = case["target_policy"], reference["files"][case["file"]]["n_items"]
    targets = {"always": f"item_id={policy.get('item_id')}", "uniform": 1 / items, "logging": "propensity_score"}
    found = ips(shared / "obd" / case["file"], "click", "propensity_score", targets[policy["kind"]])
    for key in ("ips", "snips", "ess", "ips_standard_error", "mean_weight", "max_weight", "rows_with_weight"):
        assert found[key] == pytest.approx(case[key], rel=1e-9)
    assert found["rewards_with_weight"] == case["clicks_with_weight"]
    assert found["conclusive"] == (case["file"] != "bts_women.csv")
    assert found["conclusive"] or "effective sample of 2 (of 10,000 rows) supports no conclusion" in found["warning"]


def test_ips_by_hand(tmp_path, ips):
    (file := tmp_path / "t.csv").write_text("r,p,new,q,v\n1,0.5,1,1,1\n3,0.25,1,2,2\n5,0.5,0,0,3\n7,0.5,0,0,2\n")
    found = ips(file, "r", "p", "new", "--q-logged", "q", "--q-target", "v")
    assert [found[key] for key in ("ips", "snips", "dr", "ess")] == pytest.approx([14 / 4, 14 / 6, 3, 36 / 20])
    assert not found["conclusive"]
    assert ips(file, "r", "p", 0)["snips"] is None


def test_ips_refuses_a_zero_propensity(tmp_path, ips, capsys):
    (file := tmp_path / "t.csv").write_text("r,p\n1,0.5\n1,0\n")
    with pytest.raises(SystemExit, match="2"):
        ips(file, "r", "p", 0.5)
    assert "t.csv, line 3: the propensity is 0" in capsys.readouterr().err


def test_snips_has_its_own_normaliser_in_each_resample():
    weight = np.random.default_rng(0).exponential(size=200)
    found = Terms(*sums(np.stack(Terms.of(weight, np.full(200, 3.0))), np.arange(200))).estimates()
    assert found["snips"] == pytest.approx(3.0)
    assert found["ips"].std() > 0.1


@pytest.mark.parametrize("campaigns", [300, 10_000])
def test_copies_of_a_campaigns_day_do_not_narrow_the_interval(campaigns):
    value = np.random.default_rng(0).normal(size=campaigns).repeat(9)
    total, rows = sums(np.stack([value, np.ones(len(value))]), np.arange(campaigns).repeat(9))
    found = Interval.of(total / rows)
    assert found.high - found.low == pytest.approx(2 * 1.96 / campaigns**0.5, rel=0.1)


def test_weights_that_do_not_average_one_are_not_valid():
    unit = np.arange(2000)
    assert support(2.0 * (unit % 2), unit).problem is None
    assert "needs actions that the logging policy does not take" in support(1.0 * (unit % 2), unit).problem
    assert "So the propensities are wrong" in support(4.0 * (unit % 2), unit).problem


@pytest.mark.parametrize("told", [True, False])
def test_a_policy_outside_a_top_k_logs_support_is_not_valid(told, tmp_path):
    frame = toy(200).with_columns(action=pl.col("action") % 3, propensity=1 / 3)
    frame = frame.with_columns(**{f"propensity_{k}": (k < 3) / 3 for k in range(9) if told})
    judge = Judge(log_of(frame, tmp_path).decisions, QUICK, np.zeros((len(frame), 9, 2)))
    assert judge.compare(choice.always(1, len(frame))).support.problem is None
    held = judge.compare((choice.always(1, len(frame)) + choice.always(7, len(frame))) / 2).support
    assert "not valid" in held.problem
    assert held.unsupported == (0.5 if told else None)


def test_a_trend_in_derived_baselines_is_not_taken_for_a_gain(tmp_path):
    frame = toy(400, 12).drop("default_cpc", "default_utilization").with_columns(cpc=2 * 0.95 ** pl.col("day"))
    rows = log_of(frame, tmp_path).decisions
    found = Judge(rows, QUICK, np.zeros((len(rows), 9, 2))).compare(choice.always(0, len(rows)))
    assert rows.reward[:, choice.CPC].mean() < -0.1
    assert all(changes.cpc_change.covers(0) for changes in found.estimates.values())


def test_with_a_perfect_model_doubly_robust_is_the_truth(log, run):
    rows = log.decisions[:2000]
    found = Judge(rows, QUICK, rows.replayed).compare(run.bandit().policy(rows.states)).estimates
    for name, truth in found["true"]:
        assert getattr(found["dr"], name).value == pytest.approx(truth.value)


def test_the_intervals_cover_the_true_value_in_about_95_percent_of_200_logs(run, days, tmp_path, monkeypatch):
    monkeypatch.setattr("probid_ray.evaluation.metrics.RESAMPLES", 400)
    monkeypatch.setattr("probid_ray.rlbp.simulate.market_of", lambda *_: days)
    monkeypatch.setattr("probid_ray.rlbp.simulate._PART", 5000)
    simulate(SPEC.model_copy(update={"campaigns": 10_000, "days": 7, "seed": 1}), str(tmp_path))
    rows, bandit = read_log([str(tmp_path)]).decisions, run.bandit()
    judge = Judge(rows, QUICK, bandit.q(rows.states))
    policy = replace(bandit, config=QUICK.model_copy(update={"temperature": 1.0})).policy(rows.states)
    found = [judge[mine].compare(policy[mine]).estimates for mine in (rows.unit % 200 == k for k in range(200))]
    for name in ("ips", "snips", "dr"):
        hits = [[one.covers(getattr(log["true"], what).value) for what, one in log[name]] for log in found]
        assert 0.9 < np.mean(hits) < 0.98
