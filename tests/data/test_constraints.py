"""A CPC cap, a ROAS floor and a budget alone, from the logs' columns to the Score."""

import numpy as np
import polars as pl
import pytest

from probid_ray.bidders.nn.method import Totals
from probid_ray.data.constraint import Constraint
from probid_ray.errors import InputError
from probid_ray.evaluation.baselines import Baselines
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.report.summary import describe_data
from probid_ray.training.loop import train
from tests.data.logs import KINDS, assert_same_data, impression_log, log_of
from tests.helpers import all_episodes, ingested, play, step_table, tiny_task

CPC = {"cpa_target": "cpc_target", "conversions": "clicks", "conversionAction": "clicks"}
CPC |= {"expected_conversions": "expected_clicks"}


def evaluate(bidders, dataset, out):
    results = Evaluation.prepare(bidders, dataset, Protocol(budgets=(0.5, 1.0), seeds=3)).run(str(out))
    return results, pl.read_parquet(out / "episodes.parquet")


@pytest.mark.parametrize("kind", KINDS)
def test_a_cpc_cap_is_a_cap_on_clicks(kind, raw_market, tmp_path):
    log = log_of(kind, raw_market)
    cpa, cpc = ingested(tmp_path / "cpa", log), ingested(tmp_path / "cpc", log.rename(CPC, strict=False))
    assert (cpa.constraint, cpc.constraint) == (Constraint(), Constraint(kind="cpc", value="clicks"))
    assert cpc.manifest.fingerprint != cpa.manifest.fingerprint
    assert "maximise clicks under a budget and a CPC cap" in describe_data(cpc)
    assert_same_data(cpc, cpa)


def test_a_roas_floor_caps_the_cost_of_revenue(tmp_path):
    table = (
        step_table().drop("cpa_target").with_columns(revenue=pl.col("conversions") * 37.5, roas_target=4, mean_p=2.5)
    )
    dataset = ingested(tmp_path, table)
    assert dataset.constraint == Constraint(kind="roas", value="revenue")
    np.testing.assert_array_equal(dataset.campaigns.cap, 0.25)
    np.testing.assert_array_equal(all_episodes(dataset).conversions.ravel(), table["revenue"])
    assert train(tiny_task("pro-bid", dataset), str(tmp_path / "run")).manifest.scales.constraint.cap_of(4) == 0.25


def test_a_replayed_campaign_exceeds_its_limit_exactly_when_its_roas_is_under_the_floor(raw_market, tmp_path):
    log = log_of("impressions", raw_market).drop("cpa_target").with_columns(roas_target=2.5)
    with pytest.raises(InputError, match="missing the column conversion_value, which an impression log with a ROAS"):
        ingested(tmp_path / "without", log)
    dataset = ingested(tmp_path, log.with_columns(conversion_value=20 + 10 * pl.col("advertiser")))
    results, episodes = evaluate(["constant:1.3"], dataset, tmp_path / "out")
    roas = pl.col("conversions") * (20 + 10 * pl.col("advertiser")) / pl.col("cost")
    under = episodes.filter(budget_ratio=1.0).select(roas < 2.5).to_series()
    assert 0 < results.at(1.0)[0].er == pytest.approx(under.mean())
    assert results.constraint == Constraint(kind="roas", value="conversions")


def test_the_flag_settles_what_the_columns_leave_open(tmp_path):
    both = step_table().with_columns(cpc_target=0.5, clicks=7)
    with pytest.raises(InputError, match="--constraint cpa or --constraint cpc"):
        ingested(tmp_path / "both", both)
    assert (all_episodes(ingested(tmp_path / "cpc", both, constraint="cpc")).conversions == 7).all()
    with pytest.raises(InputError, match=r"missing the column cpa_target .* pass --constraint budget"):
        ingested(tmp_path / "none", step_table().rename({"cpa_target": "tCPA"}))
    with pytest.raises(InputError, match="missing the column cpc_target, clicks"):
        ingested(tmp_path / "unnamed", step_table(), constraint="cpc")
    named = ingested(tmp_path / "named", step_table(), columns=["cpc_target=cpa_target", "clicks=conversions"])
    assert named.constraint.kind == "cpc"
    alone = ingested(tmp_path / "alone", both.drop("conversions"), constraint="budget")
    assert (alone.constraint.kind, alone.constraint.value) == ("budget", "clicks")


def test_the_stand_in_is_the_cost_per_value_outside_the_test_split(tmp_path):
    table = step_table().drop("cpa_target")
    known, dataset = table.filter(pl.col("period") < 3).sum(), ingested(tmp_path, table, constraint="budget")
    assert dataset.constraint.stand_in == pytest.approx(known["cost"][0] / known["conversions"][0])
    np.testing.assert_array_equal(all_episodes(dataset).campaigns.cap, dataset.constraint.cap_of(None))
    assert pl.read_parquet(tmp_path / "data/steps")["cpa_target"].is_infinite().all()
    barren = ingested(tmp_path / "barren", table.with_columns(conversions=0), constraint="budget")
    assert 0 < barren.constraint.stand_in < np.inf


@pytest.fixture(scope="module")
def alone(raw_market, tmp_path_factory):
    log = impression_log(raw_market, advertisers=12).drop("CPAConstraint")
    return ingested(tmp_path_factory.mktemp("alone"), log, constraint="budget")


def test_with_a_budget_alone_nothing_is_penalised_and_planners_spend_it(alone, tmp_path, monkeypatch):
    monkeypatch.setattr("probid_ray.evaluation.baselines._EPISODES", 12)
    results, episodes = evaluate(["oracle", "lp", "online-lp", "constant:100"], alone, tmp_path)
    assert (episodes["score"] == episodes["conversions"]).all()
    assert len(episodes.filter(pl.col("cost") > 0, conversions=0)) > 0  # which would break any cap
    assert all(row.er == 0 for row in results.summary)
    assert all(row.budget_spent > 0.8 for row in results.summary)


def test_with_a_budget_alone_no_baseline_is_held_back_by_the_stand_in(alone):
    """It pays far more than the stand-in for each conversion, and its budget would pay for everything."""
    baselines, rich = Baselines(alone), alone.campaigns[:1].with_budget_ratio(1e6)
    for name in ("lp", "online-lp", "pid"):
        assert play(baselines._candidates(name)[0], rich, [1] * 48)[0, -1] > 2 * alone.constraint.stand_in, name


def test_with_a_budget_alone_pro_bid_counts_no_day_as_too_dear(alone, tmp_path):
    totals = Totals.of(all_episodes(alone))
    runs = [
        train(tiny_task("pro-bid", alone, compliance_exponent=k, penalty_exponent=k), str(tmp_path / str(k)))
        for k in (1, 9)
    ]
    np.testing.assert_array_equal(*(run.model().sampling_weights(totals) for run in runs))
    assert (tmp_path / "1/weights.safetensors").read_bytes() == (tmp_path / "9/weights.safetensors").read_bytes()
