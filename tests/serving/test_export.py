"""Exported bidders give the trained bidder's multipliers, over whole episodes."""

import runpy
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch

from probid_ray.bidders.runs import WEIGHTS
from probid_ray.bidders.strategy import Strategy
from probid_ray.errors import InputError
from probid_ray.market.replay import ReplayIndex
from probid_ray.market.state import ACTION, CONVERSIONS, COST, EXPECTED, PRICE, VOLUME, WINS, P
from probid_ray.serving import Model
from probid_ray.serving.export import export
from probid_ray.serving.manifest import STRATEGY
from probid_ray.simulation.rollout import Plays, replay, replay_strategy
from probid_ray.training.loop import train
from tests.helpers import OFFLINE, impressions, ingested, step_table, tiny_task


def lively(task, folder):
    """A few steps leave a bidder nearly constant, which would hide a wrong input. So its weights are shaken."""
    run, generator = train(task, str(folder)), torch.Generator().manual_seed(0)
    model = run.model()
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn(parameter.shape, generator=generator)
    (folder / WEIGHTS).write_bytes(safetensors.torch.save(model.state_dict()))
    return run


def day(bidder, market, count=3):
    chosen = market.select("test")[:count]
    plays = Plays.grid(market.campaigns[chosen], (1.0,), 1)
    return plays, replay(bidder, ReplayIndex(list(market.impressions(chosen)), 1), plays, 0.0).steps


def served(model, plays, steps, b):
    """The multipliers of the one-campaign API, when it is told what happened in `steps`."""
    campaign, played = model.campaign(plays.campaigns.budget[b], plays.campaigns.cap[b]), []
    for step in steps[b]:
        played.append(campaign.bid(impressions=step[VOLUME], mean_p=step[P]))
        outcome = {"cost": step[COST], "conversions": step[CONVERSIONS], "expected_conversions": step[EXPECTED]}
        campaign.record(wins=step[WINS], mean_price=step[PRICE], **outcome)
    return played


@pytest.fixture(scope="module")
def run(market, tmp_path_factory):
    return lively(tiny_task("pro-bid", market, fused=False), tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def graph(run, tmp_path_factory):
    export(run, "onnx", folder := str(tmp_path_factory.mktemp("onnx")))
    return folder


@pytest.mark.parametrize("method", [name for name in OFFLINE if name not in ("pro-bid", "dt-cap")])  # kin of others
def test_onnx_gives_each_methods_multipliers(method, market, tmp_path):
    run = lively(tiny_task(method, market), tmp_path / "run")
    export(run, "onnx", str(tmp_path / "onnx"))
    plays, steps = day(run.bidder(), market)
    assert steps[..., ACTION].std(axis=1).min() > 0
    np.testing.assert_allclose(served(Model(tmp_path / "onnx"), plays, steps, 1), steps[1, :, ACTION], rtol=2e-3)


def test_a_run_and_its_graph_serve_the_same_alone_and_in_a_batch(run, graph, market):
    plays, steps = day(run.bidder(), market)
    for location in (run.location, graph):
        np.testing.assert_allclose(served(Model(location), plays, steps, 2), steps[2, :, ACTION], rtol=1e-4)
    np.testing.assert_allclose(day(Model(graph).bidder(), market)[1], steps, rtol=1e-3, atol=1e-3)


def test_a_graph_bids_without_torch_or_ray_and_holds_no_path(graph, request):
    script = f"""
import sys
from probid_ray.serving import Model
assert Model({graph!r}).campaign(100, 8).bid(impressions=400, mean_p=0.005) > 0
assert not {{"torch", "ray"}} & sys.modules.keys()"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    with open(f"{graph}/bidder.onnx", "rb") as file:
        assert str(request.config.rootpath).encode() not in file.read()


@pytest.fixture
def strategy(run, tmp_path, monkeypatch):
    export(run, "auctionnet", str(tmp_path))
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield Strategy("probid_strategy:ProBidStrategy", str(tmp_path))
    sys.modules.pop("probid_strategy", None)


def test_the_strategy_class_plays_as_the_run_does_even_over_empty_steps(run, strategy, market):
    markets = [impressions(seed, [0, 0, *[60] * 20, 0, *[60] * 25]) for seed in range(2)]
    plays = Plays.grid(market.campaigns[:2], (1.0, 3.0), 1)
    expected = replay(run.bidder(), ReplayIndex(markets, 1), plays, 0.0).steps
    assert expected[..., COST].any()
    np.testing.assert_allclose(replay_strategy(strategy, markets, plays, 0.0).steps, expected, rtol=1e-3, atol=1e-6)


def test_the_strategy_class_reads_the_offline_evaluators_history_too(strategy):
    """That evaluator writes the conversions where the simulator writes the exposures."""
    kind = runpy.run_path(f"{strategy.folder}/{STRATEGY}")["ProBidStrategy"]
    p, won, converted = np.full(4, 0.01), np.array([1.0, 1, 0, 0]), np.array([1.0, 0, 0, 0])

    def second_bid(exposed):
        agent = kind(budget=100, cpa=8)
        bids = agent.bidding(0, p, p, [], [], [], [], [])
        agent.remaining_budget -= 6
        auction, shown = np.c_[won, won, 3 * won], np.c_[exposed, converted]
        return agent.bidding(1, p, p, [np.c_[p, p]], [bids], [auction], [shown], [np.full(4, 3.0)])

    np.testing.assert_array_equal(second_bid(converted), second_bid(won))


def test_a_campaign_needs_only_what_the_logs_had_and_stops_with_its_budget(tmp_path):
    run = train(tiny_task("pro-bid", ingested(tmp_path, step_table(steps=3))), str(tmp_path / "run"))
    campaign, played = Model(run.location).campaign(budget=100, cap=8), []
    for _ in range(3):
        played.append(campaign.bid())
        campaign.record(cost=60, conversions=5)
    assert 5 <= min(played[:2]) <= 15
    assert played[2] == 0
    with pytest.raises(InputError, match="All 3 steps"):
        campaign.bid()


def test_a_wrong_call_is_refused_and_changes_nothing(graph):
    model, traffic = Model(graph), {"impressions": 400, "mean_p": 0.005}
    outcome = {"cost": 2, "conversions": 1, "wins": 30, "expected_conversions": 0.3, "mean_price": 0.1}
    careless, careful = model.campaign(100, 8), model.campaign(100, 8)
    with pytest.raises(InputError, match="no bid yet"):
        careless.record(**outcome)
    with pytest.raises(InputError, match="trained with mean_p"):
        careless.bid(impressions=400)
    assert careless.bid(**traffic) == careful.bid(**traffic)
    with pytest.raises(InputError, match="has its bid"):
        careless.bid(**traffic)
    with pytest.raises(InputError, match="cost must be a finite number"):
        careless.record(**outcome | {"cost": float("nan")})
    for campaign in (careless, careful):
        campaign.record(**outcome)
    assert careless.bid(**traffic) == careful.bid(**traffic)
    with pytest.raises(InputError, match="budget must be"):
        model.campaign(0, 8)


def test_the_example_in_the_docs_runs(graph, request):
    page = (request.config.rootpath / "docs/deployment.md").read_text()
    example = page.split("```python\n")[1].split("```")[0].replace("exports/01-02", graph)
    exec(example, names := {})
    assert names["campaign"].step == 48
    assert names["multiplier"] > 0


def test_a_campaign_takes_the_constraint_that_the_logs_had(tmp_path):
    def model(name, table, **options):
        return Model(
            train(
                tiny_task("pro-bid", ingested(tmp_path / name, table, **options)), str(tmp_path / name / "run")
            ).location
        )

    capped = model("cpa", step_table().with_columns(cpa_target=8.0))
    floor = model(
        "roas", step_table().drop("cpa_target").rename({"conversions": "revenue"}).with_columns(roas_target=0.125)
    )
    alone = model("budget", step_table().drop("cpa_target"), constraint="budget")
    assert floor.campaign(100, roas_floor=0.125).bid() == pytest.approx(capped.campaign(100, 8).bid())
    assert 5 <= alone.campaign(100).bid() <= 15
    for wrong in (floor, alone):
        with pytest.raises(InputError, match="so it takes: budget"):
            wrong.campaign(100, 8)
