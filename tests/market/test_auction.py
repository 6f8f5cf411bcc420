import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probid_ray.market.auction import run_auction
from probid_ray.market.draws import key_of
from tests import reference


def sell(bids, remaining=np.inf, p=0.1, reserve=1e-4):
    return run_auction(bids, np.full_like(bids, p), remaining * np.ones(len(bids)), reserve, key_of(0))


def test_each_slot_pays_the_next_bid():
    sales = sell(np.array([[2.0], [5.0], [1.0], [4.0], [3.0]]))
    assert sales.winner[:, 0].tolist() == [1, 3, 4]
    assert sales.price[:, 0].tolist() == [4, 3, 2]


def test_a_slot_priced_at_the_reserve_is_unsold():
    sales = sell(np.array([[2.0], [5.0], [0.0], [0.0]]), reserve=0.5)
    assert sales.winner[:, 0].tolist() == [1, -1, -1]
    assert sales.price[:, 0].tolist() == [2, 0.5, 0.5]


def test_others_move_up_when_the_highest_bidder_cannot_pay():
    bids = np.array([[5.0], [4.0], [3.0], [2.0], [1.0]])
    sales = sell(bids, remaining=np.array([3.9, 9, 9, 9, 9]))
    assert (sales.winner[:, 0].tolist(), sales.price[:, 0].tolist(), bids[0, 0]) == ([1, 2, 3], [3, 2, 1], 0)


@given(st.integers(0, 99), st.integers(4, 9), st.integers(0, 1300), st.sampled_from([np.float32, np.float64]))
def test_ranking_matches_a_plain_sort_even_with_ties(seed, advertisers, count, dtype):
    bids = np.random.default_rng(seed).integers(0, 6, (advertisers, count)).astype(dtype)
    winner, price = reference.auction(bids, 0.5)
    sales = sell(bids, reserve=0.5)
    np.testing.assert_array_equal(sales.winner, winner)
    np.testing.assert_array_equal(sales.price, price)


@given(st.integers(0, 999))
def test_nobody_overspends_or_pays_more_than_the_bid(seed):
    random = np.random.default_rng(seed)
    bids, remaining = random.random((6, 700), np.float32), random.uniform(0, 200, 6)
    sales = sell(bids, remaining)
    for a in range(6):
        mine = sales.of(a)
        assert (mine["cost"] <= bids[a]).all()
        assert sales.outcome[a, 1] == pytest.approx((mine["cost"] * mine["isExposed"]).sum(dtype=float))
        assert sales.outcome[a, 1] <= remaining[a]
    np.testing.assert_array_equal(sales.winner, reference.auction(bids, 1e-4)[0])  # on the bids that stand


def test_slots_are_exposed_in_order_and_convert_at_p():
    sales = sell(np.random.default_rng(0).random((5, 100_000)), p=0.3)
    assert sales.exposed.mean(axis=1) == pytest.approx([1, 0.8, 0.48], abs=0.005)
    assert not (sales.exposed[2] & ~sales.exposed[1]).any()
    assert not (sales.converted & ~sales.exposed).any()
    assert sales.converted[sales.exposed].mean() == pytest.approx(0.3, abs=0.005)


def test_auctionnets_bids_give_its_slots_and_prices(shared):
    log = pl.read_csv(shared / "golden/period-3.csv.gz").sort("advertiserNumber", "timeStepIndex", "pvIndex")
    logged = {name: log[name].to_numpy().reshape(48, -1).copy() for name in log.columns}
    sales = sell(logged["bid"])
    np.testing.assert_array_equal(sales.price[-1], logged["leastWinningCost"][0])
    for name in ("xi", "adSlot", "cost"):
        np.testing.assert_array_equal([sales.of(a)[name] for a in range(48)], logged[name])


@given(
    seed=st.integers(0, 999),
    advertisers=st.integers(1, 7),
    count=st.integers(0, 600),
    unit=st.sampled_from([0.01, 1.0, 100.0]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_the_rules_hold_with_ties_few_bidders_and_empty_purses(seed, advertisers, count, unit, dtype):
    random = np.random.default_rng(seed)
    offered = (unit * random.integers(0, 5, (advertisers, count))).astype(dtype)
    remaining, bids = unit * random.choice([0, 1, 2.5, 40, 1e9], advertisers), offered.copy()
    sales = sell(bids, remaining, reserve=unit / 2)
    assert ((bids == offered) | (bids == 0)).all()
    assert (np.diff(sales.price, axis=0) <= 0).all()
    for a in range(advertisers):
        mine = sales.of(a)
        assert ((sales.winner == a).sum(axis=0) <= 1).all()
        assert (mine["cost"] <= bids[a]).all()
        assert (mine["cost"][mine["xi"]] > unit / 2).all()
        assert sales.outcome[a, 1] <= remaining[a]
