import numpy as np
import pytest

from probid_ray.bidders.nn.method import PracticeConfig
from probid_ray.bidders.pro_bid.replay import action_gradient, reward
from probid_ray.errors import InputError
from probid_ray.evaluation.validation import Validation
from probid_ray.simulation.practice import Practice
from probid_ray.training.loop import train
from tests.helpers import ingested, step_table, tiny_task


class Linear:
    """log(λ / cap) = push_t + a linear answer to its spend and to its last step."""

    def __init__(self, push):
        self.push = push

    def start(self, campaigns):
        self.who = campaigns

    def bid(self, seen):
        t, budget, cap = seen.step[0], self.who.budget, self.who.cap
        answer = t / 48 - (1.5 * seen.spent + 2 * seen.last_cost - 0.5 * seen.expected * cap) / budget
        return cap * np.exp(self.push[t] + answer + 0.1 * seen.last_action / cap)


@pytest.mark.parametrize("steps", [slice(0, 16), slice(16, 32), slice(32, 48)])
def test_the_gradient_through_the_day_equals_a_finite_difference(market, steps):
    practice = Practice(market, PracticeConfig(live_share=0.5))
    practice._stop_level = 0.0  # stopping short of the budget is a jump, which has no slope

    def rehearse(amount):
        push = np.full(48, 0.3)
        push[steps] += amount
        return practice(Linear(push), np.random.default_rng(0), 400, np.arange(400))

    def profit(day):
        who = day.episodes.campaigns
        return ((day.episodes.expected.sum(axis=1) * who.cap - 0.4 * day.episodes.cost.sum(axis=1)) / who.budget).mean()

    day = rehearse(0)
    budget, cap = day.episodes.campaigns.budget, day.episodes.campaigns.cap
    slopes = np.stack([-1.5 / budget, 0 * cap, 0.5 * cap / budget, 0.1 / cap, -2 / budget, 0 * cap])
    gradient = action_gradient(day, np.stack([-0.4 / budget, cap / budget]), slopes[..., None].repeat(48, axis=2))
    assert 0.1 < day.episodes.done[:, -2].mean() < 0.9  # both kinds of ending are covered
    assert gradient[:, steps].sum(axis=1).mean() == pytest.approx(
        (profit(rehearse(0.03)) - profit(rehearse(-0.03))) / 0.06, abs=0.004
    )


def test_the_exceed_penalty_falls_only_on_days_that_break_the_cap():
    found = reward(np.full(2, 100.0), np.array([500.0, 2000]), np.full(2, 10.0), np.full(2, 80.0), exceed_penalty=0.25)
    assert found == pytest.approx([100, 25 - 20], abs=0.01)


def test_practice_improves_on_imitation_and_the_penalty_lowers_the_exceed_rate(market, tmp_path):
    validation, schedule = (
        Validation(market, 960),
        {"regret_after": 100, "steps": 300, "batch_size": 8, "validations": 1, "imitation_share": 0.3},
    )

    def trained(name, **changes):
        ledger, cap = validation.play(
            train(tiny_task("pro-bid-replay", market, **schedule | changes), str(tmp_path / name)).bidder()
        )
        return reward(ledger.conversions, ledger.spent, cap, cap, 0).mean(), (
            ledger.spent > cap * ledger.conversions
        ).mean()

    imitating, practised, careful = (
        trained("a", imitation_share=1, steps=90),
        trained("b"),
        trained("c", exceed_penalty=1),
    )
    assert practised[0] > imitating[0]
    assert careful[1] < practised[1] - 0.05


def test_it_needs_impression_logs(tmp_path):
    with pytest.raises(InputError, match="trains on the replay"):
        tiny_task("pro-bid-replay", ingested(tmp_path, step_table()))
