"""The Gymnasium environments, on a simulator in this process."""

import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from probid_ray.bidders.nn.method import PracticeConfig
from probid_ray.bidders.rules import Constant
from probid_ray.errors import InputError
from probid_ray.market.curves import CurveReplay
from probid_ray.market.draws import key_of
from probid_ray.market.score import score
from probid_ray.simulation.env import AuctionEnv, AuctionVectorEnv
from probid_ray.simulation.live import LiveMarket
from probid_ray.simulation.rewards import Reward
from probid_ray.simulation.rollout import Plays, replay
from probid_ray.simulation.simulate import opponents_of
from probid_ray.simulation.simulator import COLUMNS, Seen, Simulator, Venue
from tests.helpers import ingested, step_table

AS_LOGGED = PracticeConfig(practice_budgets=1, practice_caps=1, practice_prices=1, spliced_share=0, live_share=0)


@pytest.fixture(scope="module")
def simulator(market):
    return Simulator(Venue(market))


def day(env, action, **reset):
    """The observations [B, T + 1] and the rewards [B, T] of holding one action."""
    seen, rewards, ended = [env.reset(**reset)[0]], [], [False]
    while not ended[0]:
        observation, reward, ended, truncated, _ = env.step(np.broadcast_to(action, (1, env.num_envs)).T)
        assert observation in env.observation_space
        assert not truncated.any()
        seen.append(observation)
        rewards.append(reward)
    return np.stack(seen, axis=1), np.stack(rewards, axis=1)


def seen(**columns):
    known = {"budget": 100.0, "cap": 10.0} | columns
    return Seen.of(np.array([[known.get(name, 0.0) for name in COLUMNS]]))


@pytest.mark.parametrize("auction", ["replay", "live"])
def test_gymnasiums_checker_passes_without_a_warning(market, auction):
    with warnings.catch_warnings(action="error"):
        check_env(AuctionEnv(Simulator(Venue(market, auction))), skip_render_check=True)


def test_the_replay_env_plays_the_evaluations_replay(market):
    observations, _ = day(AuctionVectorEnv(Simulator(Venue(market, practice=AS_LOGGED)), 40), 0.1, seed=3)
    end, train = Seen.of(observations[:, -1]), market.select("train")
    plays, curves = Plays.grid(market.campaigns[train], (1.0,), 1), market.curves(train)
    ledger = replay(Constant(np.exp(0.3)), CurveReplay(curves, market.rules.centre), plays, market.rules.stop_level)
    same = np.isclose(end.spent[:, None], ledger.spent) & np.isclose(end.expected[:, None], ledger.expected)
    assert same.any(axis=1).all()
    assert len(set(same.argmax(axis=1))) > 30


def test_a_stepped_live_day_is_the_evaluations_and_tables_do_not_share_rivals(market):
    everyone, traffic = market.traffic("0")
    who = market.campaigns[everyone]
    live = LiveMarket(who, traffic, market.rules, opponents_of(market.manifest.simulation), key_of("0"))
    plays = Plays.of(who, np.array([3, 20]), np.array([1.0, 0.5]), np.array([0, 1]))
    mine, other = live.day(plays), live.day(plays[:1])
    for t in range(48):
        for table, times_cap in ((mine, 1.5), (other, 3.0)):
            table.open(t)
            table.close(t, times_cap * table.campaigns.cap)
    np.testing.assert_array_equal(mine.ledger.steps, live.seat(Constant(1.5), plays).steps)
    assert mine.ledger.spent.all()


def test_in_the_live_auction_a_bid_moves_the_prices_and_in_the_replay_it_does_not(market, simulator):
    def prices(tables):
        observations, _ = day(AuctionVectorEnv(tables, 2), [-1, 0.5], seed=0, options={"days": np.zeros(2, int)})
        return observations[:, 2, COLUMNS.index("price_mean_all")]

    low, high = prices(Simulator(Venue(market, "live")))
    assert high > low
    assert len(set(prices(simulator))) == 1


def test_a_seed_and_a_number_name_a_day_whoever_else_plays(simulator):
    whole, _ = day(AuctionVectorEnv(simulator, 6), 0.0, seed=5)
    part, _ = day(AuctionVectorEnv(simulator, 3), 0.0, seed=5, options={"among": 6, "days": np.array([4, 4, 1])})
    np.testing.assert_array_equal(part, whole[[4, 4, 1]])
    assert not np.array_equal(whole, day(AuctionVectorEnv(simulator, 6), 0.0, seed=6)[0])


def test_the_step_after_the_last_begins_another_day(simulator):
    env = gymnasium.wrappers.vector.RecordEpisodeStatistics(AuctionVectorEnv(simulator, 3))
    first, _ = env.reset(seed=0)
    for _ in range(48):
        *_, ended, _, info = env.step(np.zeros((3, 1)))
    assert ended.all()
    assert (info["episode"]["l"] == 48).all()
    observation, reward, ended, *_ = env.step(np.zeros((3, 1)))
    assert not (Seen.of(observation).step.any() or reward.any() or ended.any())
    assert not np.array_equal(first, observation)


def test_score_rewards_add_up_to_the_score_and_their_expectation_keeps_the_mean(simulator):
    observations, real = day(AuctionVectorEnv(simulator, 2000, Reward(expected=False)), 0.05, seed=0)
    end = Seen.of(observations[:, -1])
    scores = score(end.conversions, end.spent, end.cap) * end.cap / end.budget
    np.testing.assert_allclose(real.sum(axis=1), scores, atol=1e-5)
    assert (end.spent <= end.budget).all()
    luck = scores - day(AuctionVectorEnv(simulator, 2000), 0.05, seed=0)[1].sum(axis=1)
    assert abs(luck.mean()) < 3 * luck.std() / np.sqrt(2000) < 0.03


@pytest.mark.parametrize(
    ("cost", "conversions", "reward"),
    [(0, 0, 0), (5, 0, 0), (30, 0, -3 * 2), (30, 2, 2 * 2 - 3 * 0.5), (30, 4, 2 * 4)],
)
def test_the_penalised_reward_is_eq_4_and_is_finite_without_conversions(cost, conversions, reward):
    after = seen(spent=cost, conversions=conversions, last_cost=cost, last_conversions=conversions)
    with np.errstate(all="raise"):
        assert Reward("penalised", False, 2, 3)(seen(), after) == pytest.approx(reward / 10)
        assert all(np.isfinite(Reward(kind)(seen(), after)) for kind in ("penalised", "score"))


def test_misuse_is_refused(simulator, tmp_path):
    env = AuctionVectorEnv(simulator, 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros((2, 1)))
    env.reset(seed=0)
    with pytest.raises(ValueError, match="Action 1 is NaN"):
        env.step(np.array([[0], [np.nan]]))
    with pytest.raises(InputError, match="cannot be replayed"):
        Venue(ingested(tmp_path, step_table()))
