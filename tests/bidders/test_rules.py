import numpy as np
import pytest

from probid_ray.bidders.outlook import Outlook
from probid_ray.bidders.pid import Gains, Pid, PidPacer
from probid_ray.bidders.planners import Lp, OnlineLp
from probid_ray.bidders.rules import PacingRule
from probid_ray.market.curves import Curves, curves_of
from probid_ray.market.oracle import hindsight
from probid_ray.market.replay import ReplayIndex
from probid_ray.market.score import score
from probid_ray.simulation.rollout import Plays, replay
from tests.helpers import campaigns, impressions, play


@pytest.fixture(scope="module")
def day():
    return impressions(0, [3000, 9000, 1000, 5000])


@pytest.fixture(scope="module")
def outlook(day):
    past = Curves(np.array([day.key]), day.traffic[None], curves_of(day, 10.0)[None])
    return Outlook.fit([(campaigns([1], [1]), past)], 10.0)[0]


def test_the_pacing_rule_raises_until_it_spends_and_ignores_the_cap():
    played = play(PacingRule(5), campaigns([100, 100], [5, 500]), [0, 0, 30, 90, 0])
    np.testing.assert_allclose(played, [[15, 18, 21.6, 21.6, 15.12]] * 2)


@pytest.mark.parametrize(
    ("name", "clicks", "cost", "measured"), [("test", 16, 684_411, 40_259.4706), ("train", 29, 1_170_024, 39_000.8)]
)
def test_the_pid_core_gives_the_published_ipinyou_results(shared, name, clicks, cost, measured):
    mean_ctr = np.loadtxt(shared / "ipinyou/1458_train.txt")[:, 2].mean()
    controller, u, total = Pid(Gains(5e-4, 1e-6, 1e-4), reference=40_000), None, np.zeros(2)
    for rows in np.split(np.loadtxt(shared / f"ipinyou/1458_{name}.txt"), 40):
        bids = 1000 if u is None else np.maximum(5, np.floor(69 * rows[:, 2] / mean_ctr) * np.exp(u))
        total += rows[bids > rows[:, 1], :2].sum(axis=0)
        u = controller.update(per_click := total[1] / (total[0] + 1))
    assert (*total, per_click) == (clicks, cost, pytest.approx(measured, abs=1e-4))


def test_a_clipped_pid_does_not_wind_up():
    controller = Pid(Gains(0.0, 1.0), reference=0.0, high=1.5)
    for _ in range(50):
        controller.update(np.array(-1.0))
        controller.prevent_windup()
    assert controller.update(np.array(1.0)) == 0


def test_the_pid_pacer_bids_less_when_it_is_ahead_of_the_plan(outlook):
    pacer = PidPacer(outlook, Gains(2.0, 0.0), Gains(0.0, 0.0))
    played = play(pacer, campaigns([100], [10]), [50, 0, 0, 0])
    assert played[0, :2] == pytest.approx([10, 10 * np.exp(2 * (3000 / 18_000 - 0.5))])


def test_online_lp_rises_with_the_budget_and_spends_it(day, outlook):
    budgets = np.array([100.0, 1000, 5000, 12_000])
    first = play(OnlineLp(outlook, clip=99), campaigns(budgets, [10] * 4), [0] * 4)[:, 0]
    assert (np.diff(first) > 0).all()
    assert [day.price[day.ratio <= multiplier].sum() for multiplier in first] == pytest.approx(budgets, rel=0.06)
    assert play(OnlineLp(outlook), campaigns([12_000], [2]), [0] * 4)[0, 0] == 3


@pytest.mark.parametrize(("budget", "cap"), [(2000, 20), (15_000, 6), (9000, 7)])
def test_lp_nearly_equals_the_oracle_when_it_knows_the_day(day, outlook, budget, cap):
    plays = Plays.grid(campaigns([budget], [cap]), (1.0,), seeds=20)
    ledger = replay(Lp(outlook), ReplayIndex([day], 20), plays, 0.0)
    best = hindsight(day, np.array([budget]), cap)[1][0]
    assert score(ledger.expected, ledger.spent, float(cap)).mean() == pytest.approx(best, rel=0.02)
