from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from probid_ray.bidders.rules import Flat
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.errors import InputError
from probid_ray.evaluation import episodes as playing
from probid_ray.evaluation.baselines import Baselines
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation, in_process
from probid_ray.evaluation.validation import Validation
from probid_ray.market.draws import key_of
from probid_ray.market.state import PRICE
from probid_ray.report import tables
from probid_ray.simulation.live import LiveMarket
from probid_ray.simulation.rollout import Plays
from probid_ray.simulation.simulate import opponents_of
from tests.helpers import campaigns, ingested, play, step_table

SMALL = {"budgets": (1.0,), "seeds": 2}


def evaluate(bidders, dataset, out, **protocol):
    results = Evaluation.prepare(bidders, dataset, Protocol(**SMALL | protocol)).run(str(out))
    return results, pl.read_parquet(out / "episodes.parquet")


def test_baselines_rank_as_expected_and_none_overspends(market, tmp_path):
    names = ["oracle", "lp", "online-lp", "pid", "pacing-rule", "logged", "logging-policy", "constant:0"]
    results, episodes = evaluate(names, market, tmp_path, budgets=(0.5, 1.5), seeds=10)
    score = {row.bidder: row.score for row in results.at(1.5)}
    assert score["oracle"] > score["lp"] > score["pid"] > score["logging-policy"] > score["constant:0"] == 0
    assert len(episodes) == 8 * 48 * 2 * 10
    assert (episodes["cost"] <= episodes["budget"]).all()
    assert 0.9 < results.at(0.5)[0].oracle_share < 1.03
    assert results.simulated
    assert not results.warnings


def test_an_episode_does_not_depend_on_its_unit_batch_or_companions(market, tmp_path, monkeypatch):
    _, together = evaluate(["lp", "logging-policy"], market, tmp_path / "a", budgets=(0.5, 1.0), seeds=3)
    monkeypatch.setattr(playing, "_UNIT_CAMPAIGNS", 7)
    monkeypatch.setitem(playing._BATCH, "replay", 5)
    _, alone = evaluate(["logging-policy"], market, tmp_path / "b")
    assert_frame_equal(
        together.filter(pl.col("seed") < 2, bidder="logging-policy", budget_ratio=1.0), alone, check_exact=True
    )


@pytest.mark.parametrize("auction", ["replay", "live"])
def test_a_strategy_class_equals_the_same_rule_as_a_multiplier(market, tmp_path, auction):
    _, episodes = evaluate(["constant:1", "tests.strategies:AtCap"], market, tmp_path, auction=auction, seeds=1)
    ours, theirs = (episodes[k * 48 : (k + 1) * 48].drop("bidder") for k in range(2))
    assert_frame_equal(ours, theirs, rel_tol=1e-5)
    assert ours["score"].sum() > 0


def test_a_random_strategy_is_seeded(raw_market, tmp_path):
    first, second = (evaluate(["tests.strategies:Random"], raw_market, tmp_path / name)[1] for name in "ab")
    assert_frame_equal(first, second, check_exact=True)


def test_opponents_react_to_the_guest_in_the_live_auction(market):
    everyone, traffic = market.traffic("7")
    who = market.campaigns[everyone]
    live = LiveMarket(who, traffic, market.rules, opponents_of(market.manifest.simulation), key_of(0))
    plays = Plays.of(who, np.array([0, 0]), np.array([1e-9, 1000]), np.array([0, 0]))
    absent, rich = live.seat(opponents_of(market.manifest.simulation), plays).steps[..., PRICE].mean(axis=1)
    assert rich > absent


def test_the_live_auction_runs_on_logs_and_is_labelled_simulated(raw_market, tmp_path):
    dataset = ingest(open_logs([str(Path(raw_market.location, "raw"))]), str(tmp_path / "data"))
    assert not evaluate(["logged"], dataset, tmp_path / "replay")[0].simulated
    results, episodes = evaluate(["constant:1"], dataset, tmp_path / "live", auction="live", seeds=1)
    assert results.simulated
    assert 0 < episodes["cost"].sum() <= episodes["budget"].sum()


def test_higher_prices_lower_the_oracles_score(market, tmp_path):
    usual, dear = (evaluate(["oracle"], market, tmp_path / str(x), price_scale=x)[1]["oracle_score"] for x in (1, 1.3))
    assert (dear < usual).all()


def test_a_looser_cap_is_played_and_scored_as_such(market, tmp_path):
    usual = evaluate(["constant:2"], market, tmp_path / "a")[1]
    results, loose = evaluate(["constant:1"], market, tmp_path / "b", cap_scale=2)
    assert "at 2 times the logged caps" in results.about
    assert_frame_equal(usual.select("cost", "conversions"), loose.select("cost", "conversions"))
    assert (loose["cpa_target"] == 2 * usual["cpa_target"]).all()
    assert (loose["score"] >= usual["score"]).all()
    assert loose["oracle_score"].sum() > usual["oracle_score"].sum()


def test_the_tuned_constant_beats_the_constants_around_it(market, tmp_path):
    names = ["constant:0.7", "constant", "constant:2"]
    assert evaluate(names, market, tmp_path, budgets=(0.5, 1, 1.5))[0].at(1)[0].bidder == "constant"


def test_with_a_budget_alone_the_score_is_the_value_and_no_cap_is_broken(raw_market, tmp_path):
    dataset = ingest(open_logs([str(Path(raw_market.location, "raw"))], constraint="budget"), str(tmp_path / "data"))
    results, episodes = evaluate(["constant:50", "lp", "oracle"], dataset, tmp_path / "out")
    assert (episodes["score"] == episodes["conversions"]).all()
    assert {row.er for row in results.summary} == {0}
    assert min(row.budget_spent for row in results.summary) > 0.6
    assert "ER" not in tables.metrics(results, 1).header


def test_an_interrupted_evaluation_plays_only_what_is_left(market, tmp_path):
    evaluation, played = Evaluation.prepare(["constant:1"], market, Protocol(split="all", **SMALL)), []

    def pool(player, units):
        for number, table in in_process(player, units):
            played.append(number)
            yield number, table
            if len(played) == 3:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluation.run(str(tmp_path / "broken"), pool)
    assert evaluation.run(str(tmp_path / "broken"), pool) == evaluation.run(str(tmp_path / "unbroken"))
    assert played == list(range(8))


@pytest.mark.parametrize(
    ("bidder", "cause"),
    [
        ("absent_module:Class", "failed to import: ModuleNotFoundError"),
        ("tests.strategies:Absent", "failed to import: AttributeError"),
        ("builtins:object", "has no method bidding"),
        ("tests.strategies:Nan", "returned a NaN"),
        ("tests.strategies:Crashes", "failed at step 0: KeyError"),
        ("constant:-1", "must be a number"),
        ("pdi", "There is no bidder pdi"),
        (str(Path(__file__).parent), "has no run.json"),
    ],
)
def test_a_bad_bidder_is_an_error_and_never_a_fallback(market, tmp_path, bidder, cause):
    with pytest.raises(InputError, match=cause):
        evaluate([bidder], market, tmp_path)


def test_a_step_table_cannot_be_scored(tmp_path):
    with pytest.raises(InputError, match="A Score needs impression logs"):
        evaluate(["lp"], ingested(tmp_path, step_table()), tmp_path / "out")


def test_flat_is_one_tuned_multiplier_for_all_campaigns(market):
    bidder, validation = Baselines(market).tuned("flat"), Validation(market, 768)
    assert (play(bidder, campaigns([100, 900], [6, 12]), [1, 1]) == bidder.multiplier).all()
    for factor in (0.8, 1.25):
        assert validation.score(bidder) > validation.score(Flat(factor * bidder.multiplier))
