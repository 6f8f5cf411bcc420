from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

from probid_ray.bidders.nn.view import View
from probid_ray.bidders.pro_bid import tokens
from probid_ray.evaluation.validation import Validation
from probid_ray.simulation.simulate import opponents_of
from probid_ray.training.loop import Trainer, train
from probid_ray.training.task import configure
from tests.helpers import campaigns, ingested, play, step_table, tiny_task


def forecast(trainer, batch, change=0.0):
    """[B, 2] from step 2 on, at the logged action plus `change`."""
    with torch.no_grad():
        instead = trainer.model.predictor(trainer.model.backbone, batch).instead
        return instead(torch.tensor([2]), batch.examples["logged"][:, 2, None, None] + change)[:, 0, 0]


@pytest.mark.parametrize(("predictor", "moves"), [("held", False), ("blind", False), ("printed", True)])
def test_eq_16_only_the_printed_predictor_can_read_its_own_labels(market, tmp_path, predictor, moves):
    trainer = Trainer(tiny_task("pro-bid", market, predictor=predictor), str(tmp_path))
    list(trainer.train())
    batch = trainer.sampler.draw(8, 0, 1, 1.0)
    other = replace(
        batch, examples=batch.examples | {name: batch.examples[name] + 1 for name in ("return_to_go", "cost_to_go")}
    )
    assert torch.equal(forecast(trainer, batch), forecast(trainer, other)) != moves


@pytest.mark.parametrize(("predictor", "steps_changed"), [("held", 4), ("blind", 1)])
def test_eq_16_the_forecast_moves_with_the_action_by_the_true_amount(tmp_path, predictor, steps_changed):
    table = step_table(periods=40, advertisers=20).with_columns(
        budget=100.0, cpa_target=10.0, cost="action", expected_conversions=pl.col("action") / 10
    )
    task = tiny_task(
        "pro-bid",
        ingested(tmp_path, table),
        predictor=predictor,
        steps=400,
        batch_size=32,
        regret_weight=0,
        predictor_weight=100,
    )
    trainer = Trainer(task, str(tmp_path / "run"))
    list(trainer.train())
    batch = trainer.sampler.draw(200, 0, 1, 1.0)
    rise = (forecast(trainer, batch, 0.1) - forecast(trainer, batch, -0.1)).mean(dim=0)
    assert rise.tolist() == pytest.approx([0.2 * 0.1 * steps_changed] * 2, rel=0.25)  # a step costs 0.1 budgets


def test_eq_8_training_and_bidding_build_the_same_tokens(market, tmp_path):
    model = Trainer(tiny_task("pro-bid", market), str(tmp_path)).model
    episode = market.episodes(np.array([5]))
    examples, seen = model.examples(episode), episode.observed()
    who = episode.campaigns
    totals = (
        torch.tensor([episode.expected.sum() * who.cap[0], episode.cost.sum()], dtype=torch.float32) / who.budget[0]
    )
    assert model.policy_tokens == ("last_action", "return_to_go", "cost_to_go", "pacing", "state")
    for t in (0, 20, 47):
        bidding = tokens.step_tokens(model.view(who, seen[:, t]), totals, True, model.scales)
        for name in model.policy_tokens:
            torch.testing.assert_close(bidding[name], examples[name][:, t], atol=1e-4, rtol=1e-4)


def test_bidding_starts_from_the_budget_and_the_budget_over_the_cap(market, tmp_path):
    model, episodes = Trainer(tiny_task("pro-bid", market), str(tmp_path)).model, market.episodes(np.arange(3))
    asked = model.asking(View(*(x[:, 0] for x in model.view(episodes.campaigns, episodes.observed()))), 1.0)
    assert asked["return_to_go"][:, 0].tolist() == asked["cost_to_go"][:, 0].tolist() == [2, 2, 2]  # tokens are doubled


def test_the_printed_predictor_gets_a_small_alpha_unless_one_is_given():
    assert configure("pro-bid", changes={"predictor": "blind"}).regret_weight == 3
    assert configure("pro-bid", "paper", {"regret_weight": 7}).regret_weight == 7


def test_without_cdpr_there_is_no_cost_stream_and_no_weighting(market, tmp_path):
    trainer = Trainer(tiny_task("pro-bid", market, cdpr=False), str(tmp_path))
    assert trainer.model.policy_tokens == ("last_action", "return_to_go", "state")
    assert trainer.sampler.effective_episodes == pytest.approx(len(market.select("train")))


def test_without_cro_the_predictor_is_never_trained(market, tmp_path):
    trainer = Trainer(tiny_task("pro-bid", market, cro=False, regret_after=0), str(tmp_path))
    assert trainer.update(1)["regret"] == 0
    assert all(parameter.grad is None for parameter in trainer.model.predictor.parameters())


def test_pro_bid_learns_to_beat_its_logs_and_regret_helps(market, tmp_path):
    validation, schedule = (
        Validation(market, 240),
        {"steps": 400, "batch_size": 16, "width": 32, "validations": 1, "regret_after": 150},
    )
    full, ablated = (
        validation.score(train(tiny_task("pro-bid", market, cro=cro, **schedule), str(tmp_path / str(cro))).bidder())
        for cro in (True, False)
    )
    assert full > ablated
    assert full > 1.3 * validation.score(opponents_of(market.manifest.simulation))


def test_eq_5_a_decision_transformer_bids_higher_for_a_higher_target(tmp_path):
    level = 5.0 + 2 * (pl.col("period") % 5)
    table = step_table(periods=20).with_columns(action=level, conversions=level / 10, cost=1.0)
    model = train(tiny_task("dt", ingested(tmp_path, table), steps=300, batch_size=16), str(tmp_path / "run")).model()
    first = [play(model.bidder({"target_scale": k}), campaigns([100], [10]), [1] * 6)[0, 0] for k in (0.42, 0.66)]
    assert first == pytest.approx([7, 11], rel=0.1)
