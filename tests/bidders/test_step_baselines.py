"""What makes `bc`, `bcq`, `cql`, `iql` and `td3-bc` the algorithms that they are."""

import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from probid_ray.bidders.iql import advantage_weight
from probid_ray.bidders.nn.transitions import draw_steps
from probid_ray.training.loop import Trainer
from tests.helpers import campaigns, drawn, gradient, ingested, known_to, play, step_table, tiny_task, trained

CRITICS = ["bcq", "cql", "iql", "td3-bc"]


def one_state(action, conversions=1.0):
    """Days of one step that all start alike. Half of the advertisers log each of two values."""
    table = step_table(periods=2, advertisers=20, steps=1)
    columns = {"action": action, "conversions": conversions}
    return table.with_columns(pl.Series(name, np.resize(x, 40)) for name, x in columns.items())


def test_every_valid_step_is_drawn_alike_and_no_other(market, tmp_path):
    batch = drawn(Trainer(tiny_task("bc", market), str(tmp_path)), 2)
    valid = torch.tensor([[False, True, False, True, True, False], [True, False, False, False, False, False]])
    steps, chosen = draw_steps(replace(batch, valid=valid), 6000)
    assert torch.bincount(steps[0]) / 6000 == pytest.approx([0, 1 / 3, 0, 1 / 3, 1 / 3], abs=0.02)
    assert not steps[1].any()
    assert chosen.mean(torch.ones(2, 6000)) == 1


@pytest.mark.parametrize(("log_actions", "mean"), [(False, 4), (True, math.sqrt(12))])
def test_bc_predicts_the_mean_action(log_actions, mean, tmp_path):
    data = ingested(tmp_path, one_state([2.0, 6.0]))
    model = trained(
        "bc", data, tmp_path, steps=100, batch_size=256, learning_rate=0.01, weight_decay=0, log_actions=log_actions
    ).model
    assert play(model.bidder({}), campaigns([100], [8]), [1]).item() == pytest.approx(mean, abs=0.1)


def test_bc_ignores_rewards(tmp_path):
    tables = {"logged": step_table(), "shuffled": step_table().with_columns(pl.col("conversions").shuffle(seed=1))}
    models = [trained("bc", ingested(tmp_path / name, table), tmp_path).model for name, table in tables.items()]
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("method", CRITICS)
def test_a_critic_learns_the_discounted_return_and_stops_at_the_days_end(method, tmp_path):
    table = step_table(steps=3).with_columns(conversions=1.0)
    changes = {
        "discount": 0.5,
        "reward_scale": 3,
        "per_budget": False,
        "target_rate": 0.5,
        "learning_rate": 0.02,
        "batch_size": 16,
    }
    changes |= {"penalty_weight": 0} if method == "cql" else {}
    trainer = trained(method, ingested(tmp_path, table), tmp_path, steps=150, **changes)
    examples = drawn(trainer).examples
    q = trainer.model.critics(examples["state"], examples["action"][..., None])
    assert q.mean(dim=(0, 1, 3)).tolist() == pytest.approx([1.75, 1.5, 1], abs=0.06)


@pytest.mark.parametrize("method", CRITICS)
def test_the_policy_moves_to_the_action_that_pays(method, tmp_path):
    def bid(conversions):
        data = ingested(tmp_path / str(conversions), one_state([2.0, 6.0], conversions))
        model = trained(method, data, tmp_path, steps=80, batch_size=32, learning_rate=0.01, **changes).model
        return play(model.bidder({}), campaigns([100], [8]), [1]).item()

    bolder = {"perturbation": 0.5, "kl_weight": 0.5, "value_weight": 10, "inverse_temperature": 30}
    changes = known_to(method, bolder | {"target_rate": 0.1, "per_budget": False})
    assert bid([1.0, 0.0]) < 3 < 4 < bid([0.0, 1.0])


@pytest.mark.parametrize("method", CRITICS)
def test_only_the_critics_own_terms_train_it(method, market, tmp_path):
    trainer = trained(method, market, tmp_path)
    model, terms = trainer.model, trainer.model.losses(drawn(trainer))
    own = terms["critic"] + (model.config.penalty_weight * terms["penalty"] if method == "cql" else 0)
    torch.testing.assert_close(gradient(terms["loss"], model.critics), gradient(own, model.critics))
    assert gradient(own, model).count_nonzero() == gradient(own, model.critics).count_nonzero()


def test_rewards_per_budget_change_only_the_weight_of_each_day(tmp_path):
    data = ingested(tmp_path, step_table().with_columns(conversions=pl.col("budget") * (1 + pl.col("step"))))
    reward = drawn(trained("bcq", data, tmp_path, per_budget=True), 32).examples["reward"]
    torch.testing.assert_close(reward, reward[0, 0] * torch.arange(1.0, 7).expand(32, -1))


def test_bcq_stays_near_a_decoded_action_under_a_critic_without_bound(market, tmp_path, monkeypatch):
    trainer = trained("bcq", market, tmp_path, perturbation=0.05)
    model, state = trainer.model, drawn(trainer).examples["state"]
    monkeypatch.setattr(model.critics, "first", lambda _, actions: 1e6 * actions)
    model.perturber[-1].bias.data.fill_(100)  # where such a critic drives it
    samples = model.decoded(state, model.bid_noise.clamp(-0.5, 0.5).expand(*state.shape[:2], -1, -1))
    torch.testing.assert_close(model.choose(state)[..., 0], samples.amax(dim=-1) + 0.05)


def test_cql_values_unlogged_actions_below_logged_ones(tmp_path):
    data = ingested(tmp_path, one_state([1.0, 100.0, *np.linspace(9, 11, 38)]))  # two outliers set the range

    def gap(weight):
        trainer = trained("cql", data, tmp_path, steps=80, batch_size=32, learning_rate=0.01, penalty_weight=weight)
        q = trainer.model.critics(drawn(trainer).examples["state"][0, 0], torch.tensor([0, -0.5, 0.5]))
        return (q[:, 0] - q[:, 1:].mean(dim=1)).mean()

    assert gap(5) > max(gap(0), 0) + 0.3


def test_cqls_penalty_scores_the_policys_actions_but_does_not_train_it(market, tmp_path):
    trainer = trained("cql", market, tmp_path)
    before = trainer.model.losses(drawn(trainer))["penalty"]
    assert not gradient(before, trainer.model.policy).any()
    trainer.model.policy[-1].bias.data += 1
    assert abs(trainer.model.losses(drawn(trainer))["penalty"] - before) > 0.01


def test_cqls_density_is_that_of_a_squashed_gaussian(market, tmp_path):
    model, state = trained("cql", market, tmp_path).model, torch.zeros(16)
    mean, log_std = model.policy(state)
    squashed = torch.distributions.TransformedDistribution(
        torch.distributions.Normal(mean, log_std.exp()), torch.distributions.TanhTransform()
    )
    actions, log_density = model.sample(state, torch.linspace(-2, 2, 5))
    torch.testing.assert_close(log_density, squashed.log_prob(actions), atol=1e-4, rtol=1e-4)


def test_iqls_weight_has_beta_in_the_exponent_and_a_ceiling():
    assert advantage_weight(torch.tensor([0.0, 1, 1000]), 3).tolist() == pytest.approx([1, math.exp(3), 100])


def test_iqls_value_is_the_expectile_of_q_at_logged_actions_only(tmp_path, monkeypatch):
    data = ingested(tmp_path, one_state([2.0, 6.0], [0.0, 1.0]))
    changes = {"reward_scale": 1, "expectile": 0.7, "target_rate": 0.5, "learning_rate": 0.02, "batch_size": 128}
    trainer, asked = trained("iql", data, tmp_path, steps=120, per_budget=False, **changes), []
    model = trainer.model
    assert model.value(drawn(trainer).examples["state"][0, 0]).item() == pytest.approx(0.7, abs=0.03)
    for critics in (model.critics, model.target_critics):
        critics.register_forward_pre_hook(lambda _, inputs: asked.append(inputs[1]))
    trainer.update(1)
    assert torch.cat(asked).unique().tolist() == pytest.approx([-1, 1])


def test_td3_bcs_actor_only_clones_at_alpha_zero(market, tmp_path):
    trainer = trained("td3-bc", market, tmp_path, value_weight=0)
    terms, actor = trainer.model.losses(drawn(trainer)), trainer.model.actor
    torch.testing.assert_close(gradient(terms["loss"], actor), gradient(terms["imitation"], actor))


def test_td3_bcs_actor_ignores_the_scale_of_q(market, tmp_path):
    def actor_gradient(scale):
        trainer = trained("td3-bc", market, tmp_path, value_weight=2.5)
        model = trainer.model
        for parameter in model.critics.q1[-1].parameters():
            parameter.data *= scale
        for _ in range(15):  # the estimate of mean |Q| catches up
            slope = torch.autograd.grad(model.losses(drawn(trainer))["loss"], model.log_size)[0]
            model.log_size.data -= slope.clamp(min=-1)
        terms = model.losses(drawn(trainer))
        return gradient(terms["loss"] - terms["imitation"], model.actor)

    plain = actor_gradient(1)
    assert plain.abs().max() > 0.01
    torch.testing.assert_close(actor_gradient(50), plain)


def test_td3_bcs_actor_and_targets_move_every_second_step(market, tmp_path):
    trainer, moved = Trainer(tiny_task("td3-bc", market), str(tmp_path)), []
    watched = [trainer.model.actor[0], trainer.model.target_critics.q1[0], trainer.model.critics.q1[0]]
    for step in (1, 2, 3, 4):
        before = [layer.weight.clone() for layer in watched]
        trainer.update(step)
        moved.append([not torch.equal(layer.weight, old) for layer, old in zip(watched, before, strict=True)])
    assert moved == [[True, True, True], [False, False, True]] * 2
