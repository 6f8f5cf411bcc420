"""One small market as each kind of log."""

from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from tests.helpers import all_episodes, assert_same_steps

KINDS = ("impressions", "trajectories", "steps")
_OUR_NAMES = {
    "deliveryPeriodIndex": "period",
    "advertiserNumber": "advertiser",
    "CPAConstraint": "cpa_target",
    "timeStepIndex": "step",
}


@cache
def impression_log(market, periods=3, advertisers=5):
    """With AuctionNet's names."""
    log = pl.read_csv(Path(market.location, "raw/*.csv"))
    return log.filter(pl.col("deliveryPeriodIndex") < periods, pl.col("advertiserNumber") < advertisers)


def _steps(market, advertisers):
    return pl.read_parquet(Path(market.location, "steps")).filter(pl.col("advertiser") < advertisers)


def as_trajectories(market, advertisers=48):
    steps = _steps(market, advertisers).rename({"conversions": "reward", "expected_conversions": "reward_continuous"})
    return steps.with_columns(
        realAllCost=pl.col("cost").sum().over("period", "advertiser"),
        state=pl.Series([str(tuple(np.float64(x) for x in row)) for row in steps["state"].to_numpy()]),
    ).drop("cost")


@cache
def log_of(kind, market):
    """Three periods of two advertisers, under our names, and with whole numbers as labels and steps."""
    if kind == "impressions":
        log = impression_log(market, advertisers=2).rename(_OUR_NAMES)
        return log.with_columns(pl.col("period", "advertiser", "step", "pvIndex").cast(int))
    if kind == "trajectories":
        return as_trajectories(market, 2)
    traffic = {"mean_p": pl.col("state").arr.get(12).cast(float), "impressions": pl.col("state").arr.get(13)}
    return _steps(market, 2).with_columns(**traffic).drop("state", "done")


def random_impressions(random, count, periods, advertisers, steps):
    advertiser, p = random.integers(advertisers, size=count), random.uniform(0.01, 0.3, count)
    price, bid = random.uniform(0.5, 1.5, count), p * random.uniform(5, 15, count)
    shown = (bid > price) & (random.random(count) < 0.8)
    columns = {"period": random.integers(periods, size=count), "advertiser": advertiser}
    columns |= {"step": random.integers(steps, size=count), "pvIndex": random.permutation(count)}
    columns |= {"budget": 500.0 + advertiser, "cpa_target": 8.0, "pValue": p, "leastWinningCost": price, "bid": bid}
    columns |= {"xi": bid > price, "cost": price * (bid > price), "isExposed": shown}
    return pl.DataFrame(columns | {"conversionAction": 1 * (random.random(count) < p)})


def assert_same_data(first, second):
    assert_same_steps(all_episodes(first), all_episodes(second))
    np.testing.assert_allclose(first.campaigns.budget, second.campaigns.budget)
    np.testing.assert_allclose(first.campaigns.cap, second.campaigns.cap)
    assert (first.manifest.replay is None) == (second.manifest.replay is None)
    if first.manifest.replay:
        for ours, theirs in zip(*(data.impressions(data.select("all")) for data in (first, second)), strict=True):
            np.testing.assert_array_equal([ours.p, ours.price], [theirs.p, theirs.price])
