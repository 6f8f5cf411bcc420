import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from probid_ray.bidders.pid import Gains
from probid_ray.rlbp.controller import PacingLoop, draw_actions, multipliers, scaled
from probid_ray.rlbp.platform import PLAN, WEEK, Platform
from probid_ray.rlbp.simulate import EXPLORING, explore, simulate
from tests.rlbp.helpers import SPEC


@pytest.fixture(scope="module")
def rows(simulated):
    return pl.read_parquet(simulated / "logs").sort("campaign", "day")


def test_the_nine_actions_scale_p_and_i_and_leave_d():
    gains = scaled(Gains(10.0, 1.0, 3.0), multipliers())
    assert gains.p == pytest.approx([8, 8, 8, 10, 10, 10, 12, 12, 12])
    assert gains.i == pytest.approx([0.8, 1, 1.2] * 3)
    assert gains.d == 3


def test_the_loop_raises_the_bid_when_behind_and_does_not_wind_up():
    assert PacingLoop(Gains(2.0, 1.0)).factor(0.3, np.array([0.2, 0.4])) == pytest.approx(np.exp([0.3, -0.3]))
    loop = PacingLoop(Gains(0.0, 1.0))
    assert [loop.factor(1.0, np.zeros(1))[0] for _ in range(50)][-1] == pytest.approx(math.exp(2))
    assert loop.factor(0.0, np.ones(1)) == pytest.approx(math.exp(1))


def test_an_action_without_probability_is_never_drawn():
    probabilities = np.tile([0, 0.1, 0, 0.2, 0.7 - 1e-12, 0, 0, 0, 0], (4, 1))
    assert draw_actions(probabilities, np.array([0, 0.09, 0.11, 1 - 2**-53])).tolist() == [1, 1, 3, 4]


def test_a_day_is_what_a_plain_loop_over_one_campaign_gives(days):
    platform = Platform(SPEC, days, range(7, 8))
    day = platform.calendar.start
    morning, played = platform.morning(day), platform.play(day, Gains(np.array([1.0, 3.0]), 0.1, 0.5))
    budget, reach = morning["budget"][0], platform._audience[0] * WEEK[day % 7] / SPEC.impressions
    spend = clicks = total = last = 0.0
    for t in range(48):
        error = PLAN[t] - spend / budget
        total, output, last = total + error, 3 * error + 0.1 * (total + error) + 0.5 * (error - last), error
        bid, left = morning["feature_bid"] * math.exp(output), np.array([budget - spend])
        won = days.step(t, platform._market_day[:, 0], np.array([7 * 28]), bid, left, reach)[0]
        spend, clicks = spend + won[1], clicks + won[2]
    assert (played.spend[0, 1], played.clicks[0, 1]) == pytest.approx((spend, clicks))


def test_campaigns_come_and_go_and_carry_their_budget_over(rows):
    lives = rows["days_left"] + rows["feature_age"]
    assert (rows["campaign"].n_unique(), lives.min(), lives.max()) == (SPEC.campaigns, 7, 28)
    assert rows.filter(feature_age=0)["day"].n_unique() == rows.filter(days_left=1)["day"].n_unique() == 28
    assert rows["utilization"].is_between(0, 1).all()
    first = rows.filter(feature_age=0)["budget"]
    assert first.max() / first.min() > 90
    left = pl.col("budget") * pl.col("days_left")
    lost = rows.select((left - pl.col("spend") - left.shift(-1)).over("campaign")).to_series()
    assert lost.abs().max() < 1e-6


def test_the_log_holds_its_true_propensities_and_the_replay_of_its_own_action(rows):
    action = rows["action"].to_numpy()
    assert np.bincount(action) / len(rows) == pytest.approx(EXPLORING, abs=0.01)
    assert (rows["propensity"].to_numpy() == EXPLORING[action]).all()
    for name in ("utilization", "cpc"):
        each = rows.select(f"{name}_{k}" for k in range(9)).to_numpy()
        np.testing.assert_array_equal(each[np.arange(len(rows)), action], rows[name])
        np.testing.assert_array_equal(each[:, 4], rows[f"default_{name}"])


def test_a_campaign_does_not_depend_on_those_beside_it(rows, days):
    alone = pl.from_arrow(explore(SPEC, days, range(1248, 1252))[0]).sort("campaign", "day")
    assert_frame_equal(alone, rows.filter(pl.col("campaign").is_between(1248, 1251)), check_exact=True)


def test_an_interrupted_simulation_resumes(tmp_path, days, monkeypatch):
    class Interrupted:
        def map(self, work, items, label):
            work(items[0])
            raise KeyboardInterrupt

    monkeypatch.setattr("probid_ray.rlbp.simulate.market_of", lambda *_: days)
    spec = SPEC.model_copy(update={"campaigns": 3, "days": 2})
    with pytest.raises(KeyboardInterrupt):
        simulate(spec, str(tmp_path), Interrupted())
    monkeypatch.setattr("probid_ray.rlbp.simulate.explore", None)
    assert simulate(spec, str(tmp_path)).rows == len(pl.read_parquet(tmp_path / "logs"))
