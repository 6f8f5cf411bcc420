import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from probid_ray.data.workers import InProcess
from probid_ray.errors import InputError
from probid_ray.report import rlbp_report
from probid_ray.rlbp import choice
from probid_ray.rlbp.backtest import Plan, backtest
from probid_ray.rlbp.learn import train
from probid_ray.rlbp.lifetimes import ab_test
from probid_ray.rlbp.search import BanditSearch, BanditSpace
from tests.rlbp.helpers import QUICK, SPEC, log_of, toy

ACTION = pl.col("action")


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("probid_ray.evaluation.metrics.RESAMPLES", 200)


def judged(frame, folder):
    log = log_of(frame, folder)
    return backtest(Plan(train(log, QUICK, 0, str(folder / "run")), log, seeds=1))


def test_on_simulated_logs_the_bandit_lies_between_the_best_fixed_action_and_hindsight(run, log, tmp_path, monkeypatch):
    monkeypatch.setattr("probid_ray.rlbp.backtest._MOST_AB_CAMPAIGNS", 100)
    config = QUICK.model_copy(update={"utilization_goal": None})
    run = replace(run, manifest=run.manifest.model_copy(update={"config": config}))
    rlbp_report.write(str(tmp_path), results := backtest(Plan(run, log, seeds=2)))

    summary = {row["policy"]: row for row in json.loads((tmp_path / "results.json").read_text())["summary"]}
    assert summary["hindsight"]["reward"] > summary["rlbp"]["reward"] > summary["best-fixed"]["reward"]
    assert summary["default"]["cpc_change_low"] == summary["default"]["utilization_change_high"] == 0
    assert results.over_best_fixed.best.reward.low > 0
    assert results.groups["all"].comparison.estimates["ips"].reward.covers(summary["rlbp"]["reward"])
    assert results.groups["ended"].comparison.support.rows == (log.split()[1].decisions.states.days_left == 1).sum()
    assert np.all(np.diff([point.changes.cpc_change.value for point in results.tradeoff]) < 0)
    assert [arm.policy for arm in results.ab_test] == ["rlbp", "best-fixed"]
    html = (tmp_path / "report.html").read_text()
    assert (html.count("<svg"), "Simulated" in html) == (4, True)
    assert not re.search(r'(src|href)="[^#]', html)


def test_a_users_logs_get_estimates_and_a_verdict(tmp_path):
    frame = toy(600).with_columns(cpc=2 - 0.2 * (ACTION == 2), day=pl.format("<b>{}", "day"))
    rlbp_report.write(str(tmp_path / "out"), results := judged(frame, tmp_path))
    assert (results.verdict, results.best_fixed_action, results.ab_test) == ("safe", 2, [])
    assert [(row.policy, row.source) for row in results.summary] == [
        ("rlbp", "dr"),
        ("default", "dr"),
        ("best-fixed", "dr"),
    ]
    assert results.row("rlbp").cpc_change == pytest.approx(-0.1, abs=0.005)
    html = (tmp_path / "out/report.html").read_text()
    assert "<b>" not in html
    assert "Simulated" not in html


def test_a_gain_that_turns_into_a_loss_on_the_held_out_days_is_not_safe(tmp_path):
    turn = pl.when(pl.col("day") < 6).then(0.05).otherwise(-0.05)
    assert judged(toy(600).with_columns(utilization=0.5 + turn * (ACTION == 2)), tmp_path).verdict == "costs-delivery"


def test_too_small_a_log_gives_no_verdict(tmp_path):
    results = judged(toy(30).with_columns(cpc=2 - 0.2 * (ACTION == 2)), tmp_path)
    assert results.verdict == "unknown"
    assert "supports no conclusion" in rlbp_report.answer(results)[1]


def test_a_runs_own_weights_are_judged_only_on_days_that_it_has_not_seen(tmp_path):
    frame = toy(600).with_columns(cpc=2 - 0.2 * (ACTION == 2))
    run = train(log_of(frame.filter(pl.col("day") < 6), tmp_path), QUICK, 0, str(tmp_path / "run"))
    with pytest.raises(InputError, match="was trained on day 5"):
        Plan(run, log_of(frame, tmp_path), held_out_days=3, retrain=False)
    assert backtest(Plan(run, log_of(frame, tmp_path), retrain=False)).row("rlbp").cpc_change_high < -0.09


def test_an_a_a_test_finds_exactly_nothing(days, monkeypatch):
    monkeypatch.setattr("probid_ray.rlbp.lifetimes.market_of", lambda *_: days)
    policies = dict.fromkeys(("default", "same"), lambda morning: choice.always(4, len(morning["day"])))
    (arm,) = ab_test(SPEC, policies, 5, InProcess())
    assert arm.cpc_change.low == arm.clicks_change.high == 0


def test_a_search_never_sees_the_days_that_a_backtest_holds_out(log, tmp_path):
    space = BanditSpace(method="rlbp", parameters={"width": {"choices": [8]}})
    search = BanditSearch.of(space, log, 0, 1, str(tmp_path))
    assert search.earlier.days + search.validation.days == log.split()[0].days
    (tmp_path / "space.yaml").write_text("method: rlbp\nparameters: {beta_last: {low: 0, high: 1}}")
    with pytest.raises(InputError, match="beta_last must be the same in every trial"):
        BanditSpace.read(str(tmp_path / "space.yaml"))
