import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probid_ray.bidders.rules import Constant, Schedule
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.market.curves import POINTS, CurveReplay, Curves, curves_of, multiplier_at
from probid_ray.market.impressions import replay_step
from probid_ray.market.oracle import hindsight
from probid_ray.market.replay import ReplayIndex
from probid_ray.market.score import score
from probid_ray.market.state import WINS
from probid_ray.simulation.rollout import Plays, replay
from tests.helpers import campaigns, impressions


def one_step(market, t, multiplier, remaining, campaign=0, seed=0):
    return market.step(t, *(np.array([x]) for x in (campaign, seed, float(multiplier), float(remaining))))[0]


@pytest.mark.parametrize(
    ("value", "cost", "expected"), [(10, 50, 10), (10, 100, 10), (10, 200, 2.5), (0, 30, 0), (0, 0, 0), (3, 0, 3)]
)
def test_score_follows_equation_24(value, cost, expected):
    assert score(float(value), float(cost), 10.0) == pytest.approx(expected)


@given(st.integers(0, 99), st.lists(st.integers(0, 60), min_size=1, max_size=4), st.floats(0, 40), st.floats(0.01, 40))
def test_the_index_equals_the_plain_replay(seed, volume, multiplier, remaining):
    markets = [impressions(seed, volume), impressions(seed + 100, volume[::-1])]
    index = ReplayIndex(markets, seeds=3)
    for campaign, market in enumerate(markets):
        for t in range(len(volume)):
            bids = multiplier * market.p[market.at(t)].astype(float)
            plain = replay_step(market, market.luck(3), 2, t, bids, remaining)[2]
            np.testing.assert_allclose(one_step(index, t, multiplier, remaining, campaign, 2), plain, rtol=1e-5)
            assert plain[1] <= remaining


@given(
    seed=st.integers(0, 999),
    volume=st.lists(st.integers(0, 40), min_size=1, max_size=6),
    budget=st.floats(0.01, 60),
    stop_level=st.sampled_from([0.0, 0.7]),
)
def test_a_whole_day_equals_the_plain_replay_and_never_overspends(seed, volume, budget, stop_level):
    market, schedule = impressions(seed, volume), np.random.default_rng(seed).uniform(0, 30, (1, len(volume)))
    plays = Plays.grid(campaigns([budget], [10]), (1.0,), 1)
    ledger = replay(Schedule(schedule), ReplayIndex([market], 1), plays, stop_level)
    plain = np.zeros((len(volume), 4))
    for t, multiplier in enumerate(schedule[0]):
        if (left := budget - plain[:, 1].sum()) > stop_level + 1e-9:
            bids = multiplier * market.p[market.at(t)].astype(float)
            plain[t] = replay_step(market, market.luck(1), 0, t, bids, left)[2]
    np.testing.assert_allclose(ledger.steps[0, :, WINS:], plain, rtol=1e-4, atol=1e-4)
    assert ledger.spent[0] <= budget


@given(st.integers(0, 999), st.floats(0, 30), st.floats(0, 30))
def test_a_higher_multiplier_wins_no_less_and_pays_no_more_than_it_bids(seed, multiplier, more):
    index = ReplayIndex([impressions(seed, [60])], 1)
    low, high = (one_step(index, 0, x, np.inf) for x in (multiplier, multiplier + more))
    assert (high >= low).all()
    assert low[1] <= multiplier * low[3] * (1 + 1e-6)


def test_each_impression_converts_with_its_own_probability():
    market = impressions(0, [8, 4], p_scale=1.0)
    rate = np.bincount(market.luck(20_000).impression, minlength=12) / 20_000
    np.testing.assert_allclose(rate, market.p, atol=0.012)


def test_a_seeds_luck_does_not_depend_on_how_many_seeds_there_are():
    market = impressions(0, [500, 500])
    few, many = market.luck(2), market.luck(5)
    np.testing.assert_array_equal(few.impression, many.impression[: many.start[4]])


def test_overspending_keeps_the_affordable_share_on_average():
    market, seeds = impressions(1, [400]), 3000
    plenty = one_step(ReplayIndex([market], 1), 0, 20, np.inf)
    everyone = np.ones(seeds)
    cut = ReplayIndex([market], seeds).step(
        0, np.zeros(seeds, int), np.arange(seeds), 20 * everyone, plenty[1] / 4 * everyone
    )
    np.testing.assert_allclose(cut.mean(axis=0), plenty[[0, 1, 3, 3]] / 4, rtol=0.02)


def test_curves_equal_the_index_at_grid_points_and_are_close_between():
    market = impressions(2, [20_000, 0, 9_000])
    curves = CurveReplay(Curves(np.array([market.key]), market.traffic[None], curves_of(market, 10.0)[None]), 10.0)
    index = ReplayIndex([market], 1)
    for position, tolerance in [(0, 1e-4), (90, 1e-3), (POINTS - 1, 1e-4), (95.5, 0.01)]:
        for t in range(3):
            exact, smooth = (one_step(m, t, multiplier_at(position, 10.0), np.inf)[[0, 1, 3]] for m in (index, curves))
            np.testing.assert_allclose(smooth, exact, rtol=tolerance)


@given(st.integers(0, 999), st.floats(0.1, 30), st.floats(3, 20))
def test_the_oracle_equals_a_search_over_all_thresholds(seed, budget, cap):
    market = impressions(seed, [15, 15])
    outcomes = [
        (market.p[won].sum(dtype=float), market.price[won].sum(dtype=float))
        for won in market.ratio <= market.ratio[:, None]
    ]
    best = max([0, *(score(value, cost, cap) for value, cost in outcomes if cost <= budget)])
    (multiplier,), (found,) = hindsight(market, np.array([budget]), cap)
    assert found == pytest.approx(best)
    assert market.price[market.ratio <= multiplier].sum(dtype=float) <= budget


def test_replay_gives_auctionnets_results_and_never_overspends(shared, tmp_path):
    dataset = ingest(open_logs([str(shared / "golden/period-3.csv.gz")]), str(tmp_path))
    index, plays = ReplayIndex(list(dataset.impressions(np.arange(48))), 1), Plays.grid(dataset.campaigns, (1.0,), 1)
    bound = 0
    for (times,), rows in pl.read_csv(shared / "golden/period-3-replay.csv").group_by("multiplier_over_cpa"):
        ledger = replay(Constant(times), index, plays, dataset.rules.stop_level)[rows["advertiser"].to_numpy()]
        free = (rows["cost"] < rows["budget"]).to_numpy()
        ours = np.stack([ledger.steps[..., WINS].sum(axis=1), ledger.spent, ledger.expected], axis=1)
        np.testing.assert_allclose(ours[free], rows["wins", "cost", "expected_value"].to_numpy()[free], rtol=1e-6)
        assert (ledger.spent <= ledger.budget).all()
        assert (ledger.remaining[~free] <= dataset.rules.stop_level).all()
        bound += (~free).sum()
    assert 0 < bound < 144
