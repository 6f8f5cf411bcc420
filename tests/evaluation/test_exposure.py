"""A Score on campaigns that the bidder has seen, or at another scale, says so wherever it is shown."""

import json
from pathlib import Path

import polars as pl
import pytest

from probid_ray.data.manifest import SimulatedMarket
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.report import page, terminal
from probid_ray.simulation.simulate import simulate
from probid_ray.training.loop import train
from tests.helpers import ingested, tiny_task


@pytest.fixture(scope="module")
def run(raw_market, tmp_path_factory):
    """Trained on period 0, and validated on period 1."""
    return train(tiny_task("dt", raw_market, validation_episodes=48), str(tmp_path_factory.mktemp("run"))).location


@pytest.fixture(scope="module")
def first_period(raw_market):
    return pl.read_csv(Path(raw_market.location, "raw/period-0.csv"), infer_schema_length=None)


def cautions(bidder, dataset, split="all"):
    return Evaluation.prepare([bidder], dataset, Protocol(split=split)).player.contenders[0].cautions


def like(other, folder, **changes):
    return simulate(SimulatedMarket(**other.manifest.simulation.model_dump() | changes), str(folder))


def test_only_the_test_split_is_held_out(run, raw_market):
    assert not cautions(run, raw_market, "test")
    assert not cautions("constant", raw_market, "test")
    assert "on 48 of these 48" in cautions(run, raw_market, "validation")["not held out"]
    assert "on 96 of these 144" in cautions(run, raw_market)["not held out"]
    assert "on 96 of these 144" in cautions("constant", raw_market)["not held out"]


def test_a_training_period_is_known_again_in_another_kind_of_log(run, first_period, tmp_path):
    assert "on 48 of these 48" in cautions(run, ingested(tmp_path, first_period))["not held out"]


def test_the_same_traffic_under_other_opponents_is_seen_and_fresh_traffic_is_not(run, raw_market, tmp_path):
    assert "on 96 of these 144" in cautions(run, like(raw_market, tmp_path / "a", opponents="pacers"))["not held out"]
    assert not cautions(run, like(raw_market, tmp_path / "b", seed=1))


@pytest.mark.parametrize(
    ("changes", "told"),
    [({"market": "sparse"}, "caps here are"), ({"impressions": 15_000}, "budgets here are 10 times those")],
)
def test_another_market_or_size_is_another_scale(run, raw_market, tmp_path, changes, told):
    found = cautions(run, like(raw_market, tmp_path, seed=1, **changes), "test")
    assert list(found) == ["other scale"]
    assert told in found["other scale"]


def test_other_prices_under_the_same_terms_are_another_scale(run, first_period, tmp_path):
    dear = ingested(tmp_path, first_period.with_columns(pl.col("leastWinningCost") * 10))
    assert "prices over p here are" in cautions(run, dear)["other scale"]


def test_another_kind_of_limit_is_another_goal(run, first_period, tmp_path):
    found = cautions(run, ingested(tmp_path, first_period, constraint="budget"))["other goal"]
    assert found == "learned to win conversions under a CPA cap, and is scored on conversions under a budget alone."


def test_the_flag_stands_in_the_answer_and_in_every_table(run, raw_market, tmp_path, capsys):
    names, protocol = {"mine": run, "idle": "constant:0"}, Protocol(split="train", budgets=(1,), seeds=1)
    results = Evaluation.prepare(names, raw_market, protocol).run(str(tmp_path))
    page.write_results(str(tmp_path), results)
    terminal.show_results(results)
    html, printed = (tmp_path / "report.html").read_text(), capsys.readouterr().out
    assert "<h1>At 100% budget, mine (not held out) scores" in html
    assert "mine was trained or tuned on 48 of these 48 campaigns" in html
    assert "Note: mine was trained or tuned on 48" in printed
    assert json.loads((tmp_path / "results.json").read_text())["flags"] == {"mine": ["not held out"]}
    files = list((tmp_path / "tables").glob("*.md"))
    assert len(files) == 3
    assert all("mine (not held out)" in file.read_text() for file in files)
