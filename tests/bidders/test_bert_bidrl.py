"""BERT-BidRL's encoder, features and loss terms."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from probid_ray.bidders.bert_bidrl import features, objective, pretrained
from probid_ray.bidders.bert_bidrl.config import BertBidRlConfig
from probid_ray.bidders.bert_bidrl.encoder import Encoder
from probid_ray.bidders.bert_bidrl.model import BertBidRl
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes
from probid_ray.errors import InputError
from probid_ray.market.state import VOLUME, P
from probid_ray.training.loop import Trainer
from tests.helpers import all_episodes, campaigns, ingested, step_table
from tests.language_models import TINY_BERT, playing_task, real_model, saved_model


@pytest.fixture(scope="module")
def episodes(market):
    return market.episodes(np.arange(24))


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return folder, saved_model("bert", folder)


def model_of(episodes, **changes):
    torch.manual_seed(0)
    model = BertBidRl(BertBidRlConfig(**TINY_BERT | changes), Scales.fit(episodes, True))
    torch.nn.init.normal_(model.decoder.weight, std=0.3)
    return model


def assert_computes_what_transformers_does(name, theirs):
    encoder = Encoder(pretrained.shape_of(name, 99), 12)
    pretrained.load_into(encoder, name)
    embedded, cache = 0.1 * torch.randn(3, 12, encoder.shape.width), Cache(12)
    with torch.no_grad():
        ours = encoder(embedded)
        stepped = torch.stack([encoder.step(embedded[:, t], t, cache) for t in torch.arange(12)], dim=1)
        causal = torch.full((3, 1, 12, 12), -1e9).triu(1)
        torch.testing.assert_close(ours, theirs(inputs_embeds=embedded, attention_mask=causal)[0], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(stepped, ours, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta", "distilbert", "gpt2"])
def test_the_encoder_computes_what_the_saved_model_does(kind, tmp_path):
    assert_computes_what_transformers_does(str(tmp_path), saved_model(kind, tmp_path))


def test_the_default_encoder_is_the_real_bert():
    import transformers

    folder = real_model(BertBidRlConfig().encoder)
    assert_computes_what_transformers_does(folder, transformers.AutoModel.from_pretrained(folder))


@pytest.mark.parametrize("is_pretrained", [True, False])
def test_a_new_run_starts_from_the_pretrained_weights_unless_told_not_to(is_pretrained, bert, market, tmp_path):
    task = playing_task("bert-bidrl", market, encoder=str(bert[0]), shape=None, layers=1, pretrained=is_pretrained)
    (layer,) = Trainer(task, str(tmp_path)).model.encoder.layers
    assert torch.equal(layer.up.weight, bert[1].encoder.layer[0].intermediate.dense.weight) == is_pretrained


def test_a_day_longer_than_the_models_positions_stretches_them(bert):
    short, long = (Encoder(pretrained.shape_of(str(bert[0]), 1), length) for length in (64, 192))
    for encoder in (short, long):
        pretrained.load_into(encoder, str(bert[0]))
    torch.testing.assert_close(long.position.weight[1::3], short.position.weight, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no folder", ""),
        ("no weights", "model.safetensors"),
        ("a pickle", "model.safetensors"),
        ("cut short", ""),
        ("a weight is missing", "lacks 1 weights"),
        ("another family", "it is a t5 model"),
    ],
)
def test_a_model_that_cannot_be_loaded_is_an_error_and_never_a_random_start(fault, cause, bert, episodes, tmp_path):
    weights = safetensors.torch.load_file(bert[0] / "model.safetensors")
    config = '{"model_type": "t5"}' if fault == "another family" else (bert[0] / "config.json").read_text()
    (tmp_path / "config.json").write_text(config)
    if fault == "a pickle":
        (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps(weights))
    elif fault == "cut short":
        (tmp_path / "model.safetensors").write_bytes(safetensors.torch.save(weights)[:-100])
    elif fault == "a weight is missing":
        del weights["encoder.layer.0.output.dense.weight"]
        safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    name = str(tmp_path / "absent" if fault == "no folder" else tmp_path)
    with pytest.raises(InputError, match=f"{name} cannot be loaded: .*{cause}.* Give the name of a model"):
        model_of(episodes, encoder=name, shape=None, pretrained=True).load_pretrained()


def test_a_name_that_is_out_of_reach_is_an_error(episodes, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="nobody/no-such-model cannot be loaded"):
        model_of(episodes, encoder="nobody/no-such-model", shape=None)


@pytest.mark.parametrize("t", [0, 1, 20, 47])
def test_no_feature_and_no_bid_reads_the_future(t, episodes):
    """Of step t itself, only the volume and the mean p are known."""
    random, model = np.random.default_rng(t), model_of(episodes)
    steps = random.uniform(0.5, 1, (4, 48, 9)) * [400, 0.005, 0.1, 0.05, 10, 20, 2, 1, 1]
    other = steps.copy()
    other[:, t:] *= random.uniform(0.2, 3, other[:, t:].shape)
    other[:, t, [VOLUME, P]] = steps[:, t, [VOLUME, P]]
    who = campaigns([100] * 4, [8] * 4)
    first, second = (model.examples(Episodes.from_steps(who, day))["features"] for day in (steps, other))
    assert torch.equal(first[:, : t + 1], second[:, : t + 1])
    assert torch.equal(model.encode(first)[:, : t + 1], model.encode(second)[:, : t + 1])
    assert t == 47 or not torch.equal(first[:, t + 1], second[:, t + 1])


def test_bidding_step_by_step_gives_the_actions_of_training(episodes):
    model, seen = model_of(episodes), episodes.observed()
    view, cache = model.view(episodes.campaigns, seen), Cache(48)
    with torch.no_grad():
        whole = view.cap * model.decode(model.encode(features.of_days(view, model.scales))).exp()
        stepped = [model.act(View(*(x[:, t] for x in view)), t, cache, {}) for t in torch.arange(48)]
    torch.testing.assert_close(torch.stack(stepped, dim=1), whole, rtol=1e-4, atol=0)


def test_intent_bid_variance_and_uncertainty_are_eqs_12_to_14(episodes):
    model, t = model_of(episodes), 9
    x, scales = model.examples(episodes)["features"].numpy(), model.scales
    intent, bid_variance, bid_mean, bid_deviation = x[:, t, [26, 33, 34, 40]].T
    rate = episodes.conversions[:, :t].sum(axis=1) / episodes.state[:, :t, 13].sum(axis=1)
    np.testing.assert_allclose(np.expm1(intent) * scales.state_unit[6], rate, rtol=1e-3)
    prices = model.view(episodes.campaigns, episodes.observed()).state[:, 1 : t + 1, 8].numpy()
    np.testing.assert_allclose(np.expm1(bid_variance), prices.var(axis=1), atol=1e-5)
    bidding = episodes.valid[:, :t].all(axis=1)
    bids = np.log(episodes.action[bidding, :t] / episodes.campaigns.cap[bidding, None])
    bids = ((bids - scales.action.mean) / scales.action.deviation).clip(-5, 5)
    np.testing.assert_allclose(bid_mean[bidding], bids.mean(axis=1), atol=1e-4)
    np.testing.assert_allclose(bid_deviation[bidding], np.sqrt(bids.var(axis=1) + 1e-3), atol=1e-3)


def test_logs_without_prices_or_volumes_mark_those_features_as_missing(episodes, tmp_path):
    model = model_of(all_episodes(ingested(tmp_path, step_table(steps=48))))
    x = model.examples(episodes)["features"]
    assert x.isfinite().all()
    assert not x[..., [26, 27, 33]].any()


def test_the_currency_changes_no_feature(episodes):
    who, state = episodes.campaigns, episodes.state.copy()
    state[..., [2, 3, 4, 8]] *= 100
    dear = replace(who, budget=100 * who.budget, cap=100 * who.cap)
    dear = replace(episodes, campaigns=dear, state=state, action=100 * episodes.action, cost=100 * episodes.cost)
    first, second = (model_of(days).examples(days)["features"][episodes.valid] for days in (episodes, dear))
    torch.testing.assert_close(first, second, atol=2e-3, rtol=0)


def descend(model, days, term):
    """The mean action's change after a small step down one term, and the parameters that it reaches."""
    played, hidden = torch.ones_like(days["size"], dtype=torch.bool), model.encode(days["features"])
    before = model.decode(hidden).mean().item()
    model.total(torch.zeros(()), hidden, days, played, ~played)[term].backward()
    moved = {name.partition(".")[0] for name, x in model.named_parameters() if x.grad is not None and x.grad.any()}
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
    torch.optim.SGD(model.parameters(), lr=1.0).step()
    return model.decode(model.encode(days["features"])).mean().item() - before, moved


def standing(model, episodes, conversions, cost, bid):
    """Days on which every step finds these totals, with a policy that bids about `bid` times the cap."""
    model.decoder.bias.data += 4 * torch.logit(torch.tensor((math.log(bid) - model.bounds[0]) / 6))
    days = model.examples(episodes)
    return days | {"so_far": torch.tensor([conversions, cost]).expand_as(days["so_far"])}


@pytest.mark.parametrize(("bid", "sign"), [(6.0, -1), (0.3, 1)])
def test_over_the_cap_the_constraint_lowers_a_dear_bid_and_raises_a_cheap_one(bid, sign, episodes):
    """More conversions below the CPA so far are the only way to bring it down."""
    model = model_of(episodes)
    change, moved = descend(model, standing(model, episodes, 10.0, 13.0, bid), "constraint")
    assert sign * change > 1e-5
    assert moved == {"embed", "encoder", "decoder"}


def test_under_the_cap_the_constraint_moves_nothing(episodes):
    model = model_of(episodes)
    assert descend(model, standing(model, episodes, 100.0, 10.0, 1.0), "constraint") == (0, set())


def test_sparsity_raises_the_bid_and_leaves_the_forecast_head_alone(episodes):
    model = model_of(episodes)
    change, moved = descend(model, model.examples(episodes), "sparsity")
    assert change > 1e-5
    assert moved == {"embed", "encoder", "decoder"}


def test_the_forecast_loss_teaches_only_its_head(episodes):
    model = model_of(episodes)
    assert descend(model, model.examples(episodes), "forecast") == (0, {"response"})


def test_the_total_is_eq_22_and_the_ablation_drops_the_constraint(episodes):
    def terms(**changes):
        model = model_of(episodes, constraint_weight=2, sparsity_weight=3, supervised_weight=5, **changes)
        model.adapt(1.5)
        model.uncertainty.data[:] = math.atanh(math.log(2))
        days, valid = model.examples(episodes), torch.from_numpy(episodes.valid)
        total = model.total(torch.tensor(-0.4), model.encode(days["features"]), days, valid, valid)
        return {name: x.item() for name, x in total.items()}

    found = terms()
    weighted = {name: found[name] / 8 + math.log(2) for name in ("rl", "supervised", "constraint", "sparsity")}
    rest = weighted["rl"] + 5 * weighted["supervised"] + 3 * weighted["sparsity"] + found["forecast"]
    assert found["loss"] == pytest.approx(rest + 2 * math.exp(0.5) * weighted["constraint"])
    assert terms(constraint=False)["loss"] == pytest.approx(rest)


def test_the_penalties_have_their_known_values():
    so_far = torch.tensor([[3.0, 5.0], [3.0, 2.0], [0.0, 2.0], [0.0, 0.0]])
    forecast = torch.tensor([[1.0, 1.0], [1.0, 1.0], [0.0, 1.0], [0.0, 0.0]])
    assert objective.constraint_penalty(so_far, forecast).tolist() == [0.25, 0, 4, 0]
    assert objective.sparsity_penalty(torch.tensor([0, math.log(4)])).tolist() == pytest.approx([1, (1 - 0.75) ** 2])
    scales = objective.constraint_scale(torch.tensor([1.0, 1.2, 1e9, math.inf]))
    assert scales.log().tolist() == pytest.approx([0, 0.2, 2, 2])


def test_sigma_settles_at_the_root_of_its_loss_and_a_negative_loss_cannot_collapse_it():
    unbounded = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.SGD([unbounded], lr=0.3)
    for _ in range(100):
        optimizer.zero_grad()
        objective.uncertainty_weighted(torch.tensor([2.0, -1.0]), unbounded).sum().backward()
        optimizer.step()
    assert unbounded.tanh().exp().tolist() == pytest.approx([math.sqrt(2), math.exp(-1)], rel=0.01)


@pytest.mark.parametrize("gae_lambda", [0.0, 0.6, 1.0])
def test_advantages_are_the_plain_recursion(gae_lambda):
    errors, plain = torch.randn(3, 7), torch.zeros(3, 8)
    for t in reversed(range(7)):
        plain[:, t] = errors[:, t] + gae_lambda * plain[:, t + 1]
    torch.testing.assert_close(objective.accumulated(errors, gae_lambda), plain[:, :7])


def test_a_copys_baseline_is_the_mean_of_the_others():
    advantage = torch.tensor([[1.0], [2.0], [6.0], [5.0], [5.0], [5.0]])
    assert objective.against_copies(advantage, 3)[:, 0].tolist() == [1 - 4, 2 - 3.5, 6 - 1.5, 0, 0, 0]
