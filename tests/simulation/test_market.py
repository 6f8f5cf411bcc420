"""The simulated market against AuctionNet's. docs/market.md states these tolerances."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from probid_ray.data.episodes import Episodes
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.market.state import PRICE, VOLUME, WINS, P
from probid_ray.simulation.simulate import campaigns_of, simulate, simulate_period
from tests.helpers import all_episodes, assert_same_steps

QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]


@pytest.fixture(scope="module")
def periods():
    """Twelve full periods of each market: episodes, steps [E, T, 9] and each step's prices."""

    def simulated(name):
        spec = SimulatedMarket(market=name)
        days = [simulate_period(spec, period) for period in range(12)]
        episodes = [Episodes.from_steps(campaigns_of(spec, k), day[2].steps, 0.1) for k, day in enumerate(days)]
        prices = [step for traffic, price, _ in days for step in np.split(price, traffic.volume.cumsum()[:-1])]
        return Episodes.concatenate(episodes), np.concatenate([day[2].steps for day in days]), prices

    return {name: simulated(name) for name in ("sparse", "dense")}


def test_the_sparse_market_matches_auctionnets_profile(periods, shared):
    theirs, (episodes, steps, prices) = (
        json.loads((shared / "golden/market-profile.json").read_text()),
        periods["sparse"],
    )
    multiplier = (episodes.action / episodes.campaigns.cap[:, None])[episodes.valid]
    ours = {
        "p_mean": (np.average(steps[..., P], weights=steps[..., VOLUME]), 0.05),
        "win_rate": (steps[..., WINS].sum() / steps[..., VOLUME].sum(), 0.02),
        "price_mean": (np.concatenate(prices).mean(), 0.1),
        "price_quantiles_5_25_50_75_95": (np.quantile(np.concatenate(prices), QUANTILES), 0.15),
        "price_cv_within_step": (np.mean([step.std() / step.mean() for step in prices]), 0.2),
        "conversions_per_advertiser": (episodes.conversions.sum(axis=1).mean(), 0.1),
        "share_of_budget_spent": ((episodes.cost.sum(axis=1) / episodes.campaigns.budget).mean(), 0.05),
    }
    for name, (value, tolerance) in ours.items():
        np.testing.assert_allclose(value, theirs[name], rtol=tolerance, err_msg=name)
    np.testing.assert_allclose(
        np.quantile(multiplier, QUANTILES), theirs["multiplier_over_cpa_quantiles_5_25_50_75_95"], atol=0.15
    )
    np.testing.assert_allclose(steps[..., VOLUME].mean(axis=0) / 500_000, theirs["traffic_share_by_step"], rtol=0.2)
    assert np.abs(steps[..., PRICE].mean(axis=0) / theirs["price_mean_by_step"] - 1).mean() < 0.2


@pytest.mark.parametrize("name", ["sparse", "dense"])
def test_states_and_advertisers_match_the_published_sets(periods, shared, name):
    theirs, episodes = json.loads((shared / "auctionnet/state_stats.json").read_text())[name], periods[name][0]
    np.testing.assert_allclose(episodes.state.mean(axis=(0, 1)), theirs["mean"], rtol=0.2)
    np.testing.assert_allclose(episodes.state.std(axis=(0, 1)), theirs["std"], rtol=0.4)
    table = pl.read_csv(shared / f"auctionnet/{name}_advertisers.csv")
    np.testing.assert_array_equal(
        [episodes.campaigns.budget[:48], episodes.campaigns.cap[:48]], table["budget", "CPAConstraint"].to_numpy().T
    )


@pytest.mark.parametrize("name", ["sparse", "dense"])
def test_the_loggers_are_imperfect_but_never_overspend(periods, name):
    episodes, steps, _ = periods[name]
    cost, who = episodes.cost.sum(axis=1), episodes.campaigns
    assert (cost <= who.budget * (1 + 1e-12)).all()
    assert 0.2 < (cost > who.cap * episodes.conversions.sum(axis=1)).mean() < 0.8
    assert 0.09 < np.average(steps[..., PRICE], weights=steps[..., VOLUME]) < 0.11


def test_a_period_depends_only_on_the_seed_and_its_number(market, tmp_path):
    spec = market.manifest.simulation.model_copy(update={"periods": 1})
    assert_same_steps(all_episodes(simulate(spec, str(tmp_path / "same"))), market.episodes(np.arange(48)), rtol=0)
    other = simulate(spec.model_copy(update={"seed": 1}), str(tmp_path / "other"))
    assert not np.isin(other.digest, market.digest).any()


def test_raw_logs_have_auctionnets_columns_and_spelling(raw_market):
    header, first = Path(raw_market.location, "raw/period-1.csv").read_text().splitlines()[:2]
    assert header.startswith("deliveryPeriodIndex,advertiserNumber,advertiserCategoryIndex,budget,CPAConstraint,")
    assert (header.count(","), first.startswith("1.0,0.0,0.0,2.25,8.0,0.0,2.25,0.0,")) == (17, True)
