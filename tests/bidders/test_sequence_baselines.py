"""What makes `cdt`, `diffbid`, `gas` and `gave` the algorithms that they are."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from probid_ray.bidders.diffbid import cosine_schedule, posterior_step
from probid_ray.bidders.gas import vote
from probid_ray.bidders.gave import action_error
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Totals
from probid_ray.bidders.nn.relabel import thinned, unreached_targets
from probid_ray.bidders.nn.view import View
from probid_ray.market.score import score
from tests.helpers import campaigns, drawn, gradient, ingested, play, step_table, trained


def held_all_day(steps, **columns):
    """Each day keeps one multiplier from 5 to 15, which is also each step's cost."""
    table = step_table(periods=4, advertisers=21, steps=steps)
    table = table.with_columns(action=5 + pl.col("advertiser") / 2, budget=16.0 * steps, cpa_target=10.0)
    return table.with_columns(cost="action", **columns)


def along_the_logs(model, episodes, setting):
    """[E, T] what the method would bid at each step of logged days."""
    view, cache = model.eval().view(episodes.campaigns, episodes.observed()), Cache(model.scales.steps)
    with torch.no_grad():
        steps = [model.act(View(*(x[:, t] for x in view)), t, cache, setting) for t in torch.arange(model.scales.steps)]
    return torch.stack(steps, dim=1)


def test_thinning_keeps_three_to_ten_episodes_of_a_cell():
    points = np.repeat([[0.1, 0.1], [0.5, 0.5], [1.0, 1.0]], [2, 3, 15], axis=0)
    assert np.unique(points[thinned(points), 0], return_counts=True)[1].tolist() == [3, 10]


def test_cdts_targets_lie_beyond_the_front_and_copy_an_episode_that_cost_no_more():
    cost = np.repeat(np.linspace(1000, 5000, 40), 6)
    value = cost / 100 * np.tile([1, 1, 1, 0.5, 0.5, 0.5], 40)
    source, target_cost, target_value = unreached_targets(cost, value, 0.2)
    assert len(source) == 48
    assert (cost[source] <= target_cost + 0.01).all()
    assert (target_value > target_cost / 100).all()
    assert (value[source] == cost[source] / 100).all()  # the nearest is on the front


def test_a_relabelled_copy_keeps_its_steps_and_starts_at_its_target(market, tmp_path):
    trainer = trained("cdt", market, tmp_path, relabel_share=1)
    model, batch = trainer.model, drawn(trainer, 200)
    first, count = batch.examples["copies"].T
    logged = model.relabelled(replace(batch, examples=batch.examples | {"copies": 0 * batch.examples["copies"]}))
    shown = model.relabelled(batch)
    copied = (shown["return_to_go"] != logged["return_to_go"]).any(dim=1)[:, 0]
    assert copied.float().mean() == pytest.approx(
        (len(model._targets) - 1) / model.sampling_weights(trainer.sampler.totals).sum(), abs=0.1
    )
    for name in ("state", "last_action"):
        assert torch.equal(shown[name], logged[name])
    torch.testing.assert_close(shown["cost_to_go"].diff(dim=1), logged["cost_to_go"].diff(dim=1), atol=1e-5, rtol=0)
    for row in copied.nonzero()[:, 0]:
        start = [
            shown["return_to_go"][row, 0] * model.scales.largest_return / 4,
            shown["cost_to_go"][row, 0] * model._usual_budget,
        ]
        assert torch.isclose(model._targets[first[row] :][: count[row]], torch.cat(start)).all(dim=1).any()


def test_cdt_bids_less_for_a_lower_cost_target(tmp_path):
    data = ingested(tmp_path, held_all_day(2, conversions=1.0))
    model = trained("cdt", data, tmp_path, steps=150, batch_size=32, learning_rate=0.01, relabel_share=0).model
    bids = play(model.bidder({"target_scale": 1}), campaigns([14, 26], [7, 13]), [1, 1])  # both ask for 2 conversions
    assert bids[:, 0] == pytest.approx([7, 13], abs=1.5)


@pytest.mark.parametrize(("target_entropy", "sign"), [(10, 1), (-10, -1)])
def test_cdts_temperature_rises_while_the_entropy_is_too_low(target_entropy, sign, market, tmp_path):
    model = trained("cdt", market, tmp_path, target_entropy=target_entropy, first_temperature=1).model
    assert model.log_temperature.sign() == sign


@pytest.mark.parametrize("predicts", ["noise", "plan"])
@pytest.mark.parametrize(("window", "t", "first"), [(48, 0, 0), (48, 20, 0), (6, 1, 0), (6, 20, 18), (5, 46, 43)])
def test_a_plan_starts_with_the_history_and_follows_y_only_under_guidance(predicts, window, t, first, market, tmp_path):
    model = trained("diffbid", market, tmp_path, steps=2, window=window, predicts=predicts).model
    history, y = torch.rand(1, t + 1, 16).expand(2, -1, -1), torch.tensor([0.0, 1.0])
    plans = model.plan(history, torch.tensor(t), y)
    assert torch.equal(plans[:, : t + 1 - first], history[:, first:])
    assert plans.abs().max() <= 1
    assert (plans[0] - plans[1]).abs().max() > 1e-5
    model.config = model.config.model_copy(update={"guidance": 0})
    torch.testing.assert_close(*model.plan(history, torch.tensor(t), y), atol=1e-6, rtol=0)


def test_a_posterior_step_lands_on_the_forward_process():
    schedule, (first, second) = cosine_schedule(10), torch.randn(2, 100_000, generator=torch.Generator().manual_seed(0))
    x = schedule[6] ** 0.5 * 0.5 + (1 - schedule[6]) ** 0.5 * first
    x = posterior_step(x, torch.tensor(0.5), second, schedule[6], schedule[5])
    assert [x.mean(), x.var()] == pytest.approx([schedule[5] ** 0.5 * 0.5, 1 - schedule[5]], abs=0.01)


def test_diffbid_bids_more_for_a_higher_score_and_repeats_its_last_action(tmp_path):
    data = ingested(tmp_path, held_all_day(2, conversions=pl.col("action")))
    changes = {"steps": 120, "learning_rate": 0.01, "window": 2, "inverse_noise": 0.1, "guidance": 1, "target_scale": 1}
    model = trained("diffbid", data, tmp_path, batch_size=32, diffusion_steps=3, **changes).model
    bids = play(model.bidder({}), campaigns([140, 260], [10, 10]), [1, 1])
    assert bids[1, 0] > bids[0, 0] + 1.5
    assert bids[:, 1] == pytest.approx(bids[:, 0])


@pytest.mark.parametrize(("candidates", "radius"), [(1, 0), (5, 0.1)])
def test_gas_searches_within_a_tenth_of_its_transformers_action(candidates, radius, market, tmp_path):
    changes = {"candidates": candidates, "search_radius": 0.1, "preference": "value", "value": "realised"}
    model, episodes = trained("gas", market, tmp_path, **changes).model, market.episodes(np.arange(8))
    searched, plain = (along_the_logs(method, episodes, {"target_scale": 1}) for method in (model, model.policy))
    assert (searched / plain.clamp(*model.multiplier_range) - 1).abs().max() == pytest.approx(0.95 * radius, abs=0.0051)


def test_the_vote_ignores_a_critics_scale_and_keeps_the_first_on_a_tie():
    scores = torch.randn(3, 200, 5, generator=torch.Generator().manual_seed(0))
    assert torch.equal(vote(torch.cat([1000 * scores[:1] - 7, scores[1:]])), vote(scores))
    assert not vote(torch.ones(3, 4, 5)).any()
    assert not vote(torch.stack([scores[0], 1 - 0.3 * scores[0]])).any()
    assert vote(torch.tensor([[[3.0, 3, 3]], [[0, 100, 90]], [[0.1, 0, 0.2]]])).item() == 2


@pytest.mark.parametrize(
    ("preference", "rewards"), [("value", [2, 1, 0]), ("product", [2, 0.25, 0]), ("sum", [2.2, 1.05, 0])]
)
def test_gas_rewards_a_step_by_its_own_cpa(preference, rewards, market, tmp_path):
    model, value = trained("gas", market, tmp_path, steps=1, preference=preference).model, torch.tensor([2.0, 1, 0])
    assert model.reward(value, value, torch.full((3,), 20.0), torch.tensor(10.0)).tolist() == pytest.approx(rewards)


def test_gass_critics_learn_the_last_step_and_vote_for_the_action_that_pays(tmp_path):
    data = ingested(tmp_path, held_all_day(1, conversions=pl.col("action")))
    model = trained("gas", data, tmp_path, steps=60, batch_size=32, learning_rate=0.02, target_rate=0.5).model
    searched, plain = (
        along_the_logs(m, data.episodes(np.arange(5, 15)), {"target_scale": 6}) for m in (model, model.policy)
    )
    assert model.factors.max() > 1
    torch.testing.assert_close(searched, plain * model.factors.max())


@pytest.mark.parametrize("method", ["gas", "gave"])
def test_bidding_rebuilds_the_tokens_of_training(method, market, tmp_path):
    model = trained(method, market, tmp_path, **({"candidates": 1} if method == "gas" else {})).model
    policy, episode = getattr(model, "policy", model), market.episodes(np.arange(1))
    examples, who = model.examples(episode), episode.campaigns
    target = examples["return_to_go"][0, 0].item() * model.scales.largest_return / 4
    whole = policy.head(policy.backbone({name: examples[name] for name in policy.backbone.embed}))[..., 0]
    stepped = along_the_logs(model, episode, {"target_scale": target * (who.cap / who.budget).item()})
    expected = policy.decode(whole, None).clamp(*model.multiplier_range)
    torch.testing.assert_close(stepped.clamp(*model.multiplier_range), expected, rtol=1e-3, atol=1e-4)


def test_gaves_first_token_is_the_days_score_even_above_the_cap(market, tmp_path):
    model, episodes = trained("gave", market, tmp_path).model, market.episodes(np.arange(48))
    examples, totals, largest = model.examples(episodes), Totals.of(episodes), model.scales.largest_return
    assert (totals.cost > totals.cap * totals.conversions).any()
    to_go = examples["return_to_go"][..., 0] * largest / 4
    np.testing.assert_allclose(to_go[:, 0], score(totals.conversions, totals.cost, totals.cap), rtol=1e-5)
    following = examples["next_to_go"] * model.config.score_unit * largest
    torch.testing.assert_close(following, torch.nn.functional.pad(to_go[:, 1:], (0, 1)))


def test_gave_explores_within_half_of_the_logged_action(market, tmp_path):
    model = trained("gave", market, tmp_path, exploration_radius=0.5).model
    model.factor[-1].bias.data.fill_(-100)
    assert model.explore(torch.zeros(16), torch.tensor(2.0)) == 1
    model.factor[-1].bias.data.fill_(100)
    assert model.explore(torch.zeros(16), torch.tensor(2.0)) == 3


def test_gaves_action_term_is_dts_at_weight_zero_and_pulls_to_the_explored_action_at_one():
    weight, explored = torch.tensor([0, 0.25, 1], requires_grad=True), torch.tensor(5.0, requires_grad=True)
    error = action_error(torch.tensor(1.0), torch.tensor(3.0), explored, weight)
    assert error.tolist() == [4, 7, 16]
    assert not error.requires_grad


@pytest.mark.parametrize("form", ["full", "stable"])
def test_only_gaves_exploration_term_trains_the_factor(form, market, tmp_path):
    trainer = trained("gave", market, tmp_path, form=form)
    terms = trainer.model.losses(drawn(trainer))
    assert ("value" in terms) == (form == "full")
    assert {name for name, term in terms.items() if gradient(term, trainer.model.factor).any()} == {
        "exploration",
        "loss",
    }
