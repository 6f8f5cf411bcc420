"""Each study's reading of made-up episodes, whose verdicts are known."""

import numpy as np
import pyarrow as pa
import pytest

from probid_ray.evaluation.estimates import Measure
from probid_ray.evaluation.metrics import Sample
from probid_ray.market.score import score
from probid_ray.report import plots
from probid_ray.report.tables import METRICS, Table
from probid_ray.studies import ablation, case, compare, sweeps
from probid_ray.studies.claims import check, claim
from probid_ray.studies.outcome import Outcome
from probid_ray.studies.pareto import Frontier
from probid_ray.studies.plan import Arm, Market, Options
from tests.helpers import tiny_task

HOLDS, FAILS, UNCLEAR, UNTESTED = "holds", "does not hold", "unclear", "not tested"
SIZE = np.random.default_rng(0).uniform(0.5, 1.5, 80)


@pytest.fixture
def made_up(market, monkeypatch):
    """From {name: [each point's mean value]}, with CPAs of `ratios[name]` times the cap."""
    monkeypatch.setattr(plots, "dots", lambda *_: "")
    monkeypatch.setattr(plots, "curves", lambda *_: "")
    random, task = np.random.default_rng(0), tiny_task("dt", market)

    def episodes(mean, ratio):
        value = mean * SIZE + random.normal(0, 0.1, len(SIZE))
        cost = value * ratio * random.uniform(0.8, 1.2, len(SIZE))
        fixed = {"seed": 0, "cpa_target": 1.0, "budget": 200.0, "wins": 1000.0, "oracle_score": 100.0}
        columns = {name: np.full(len(SIZE), x) for name, x in fixed.items()}
        return pa.table(columns | {"conversions": value, "cost": cost, "score": score(value, cost, 1.0)})

    def outcome(values, points=(1.0,), ratios=None):
        arms, samples = {}, {}
        for name, means in values.items():
            for point, mean in zip(points, np.atleast_1d(means), strict=True):
                arms[name, point] = Arm(name, point, () if name in ("lp", "oracle") else (task,), 1.0, 1.0)
                seeds = [episodes(mean, (ratios or {}).get(name, 0.7)) for _ in range(3)]
                samples[name, point] = Sample((name, point), seeds)
        return Outcome(Market("m", market, market), Options(), arms, samples, {})

    return outcome


def verdicts(reading):
    return [one.verdict for one in reading.claims]


def table(reading, words):
    return next(block for block in reading.blocks if isinstance(block, Table) and words in block.title)


@pytest.mark.parametrize(
    ("means", "lacking", "verdict"),
    [
        ((1, 2), (), HOLDS),
        ((1, 0), (), UNCLEAR),
        ((1, 0, -1), (), FAILS),
        ((1,), ("gas",), "partly tested"),
        ((-1,), ("gas",), FAILS),
        ((), ("gas",), UNTESTED),
    ],
)
def test_a_claim_is_as_good_as_its_worst_interval(means, lacking, verdict):
    checks = [check("", Measure({0: np.array([[x - 1.0, x + 1.0] * 20])}), METRICS["score"], above=0) for x in means]
    assert claim("", "", checks, lacking).verdict == verdict


def test_the_papers_own_order_holds_and_the_best_baseline_is_no_planner(made_up):
    values = {name: [40 - 2 * k, 60 - 2 * k] for k, name in enumerate(compare.PAPER_ORDER)}
    ratios = dict.fromkeys(compare.PAPER_ORDER[1:], 0.9)
    reading = compare.read(made_up(values | {"lp": [45, 65], "oracle": [90, 99]}, (0.5, 1.0), ratios))
    assert verdicts(reading) == [HOLDS] * 4 + [UNTESTED] * 3
    assert reading.answer[0].startswith("At 100% budget, lp scores")
    assert reading.answer[1].startswith("It leads pro-bid")
    scores = table(reading, "Table 1")
    marked = {(scores.rows[row][0], mark) for (row, _), mark in scores.marks.items()}
    assert marked == {("pro-bid", "significant"), ("gave", "second")}
    assert [row[1] for row in table(reading, "best baseline").rows] == ["gave", "gave"]


def test_one_lost_budget_undoes_the_claim_and_moves_the_bold(made_up):
    reading = compare.read(made_up({"pro-bid": [40, 60], "dt": [30, 50], "iql": [41, 40]}, (0.5, 1.0)))
    assert verdicts(reading)[:2] == [FAILS, "partly tested"]
    tests, scores = table(reading, "best baseline"), table(reading, "Table 1")
    assert [row[1] for row in tests.rows] == ["iql", "dt"]
    assert float(tests.rows[1][3].rstrip("%")) == pytest.approx(20, abs=0.3)
    assert scores.marks == {(2, 2): "best", (0, 3): "significant", (1, 3): "second"}


def test_the_ablations_are_judged_one_by_one(made_up):
    values = {"pro-bid": 40, "pro-bid-no-cdpr": 39, "pro-bid-no-cro": 30, "bert-bidrl": 30, "bert-bidrl-no-pt": 31}
    reading = ablation.read(made_up(values, ratios={"pro-bid-no-cdpr": 1.0}))
    assert verdicts(reading) == [HOLDS] * 4 + [FAILS, FAILS] + [UNTESTED] * 3
    assert reading.answer[0].startswith("Without CRO, pro-bid's Score changes by -10.")


@pytest.mark.parametrize(
    ("read", "points", "values", "expected"),
    [
        (sweeps.read_caps, (0.5, 1, 1.5), {"pro-bid": [20, 30, 35], "dt": [30, 30, 30]}, [HOLDS, HOLDS]),
        (sweeps.read_caps, (0.5, 1, 1.5), {"pro-bid": [20, 30, 29], "dt": [10, 20, 30]}, [FAILS, FAILS]),
        (sweeps.read_noise, (0, 0.5), {"pro-bid": [30, 29], "dt": [30, 20]}, [HOLDS, HOLDS, UNTESTED]),
        (sweeps.read_noise, (0, 0.5), {"pro-bid": [30, 27], "dt": [30, 31], "pro-bid-no-cdpr": [30, 29]}, [FAILS] * 3),
        (sweeps.read_counterfactuals, (1, 8, 32), {"pro-bid": [25, 30, 30.1]}, [HOLDS, HOLDS]),
        (sweeps.read_counterfactuals, (1, 8, 32), {"pro-bid": [31, 30, 33]}, [FAILS, FAILS]),
    ],
)
def test_a_sweep_holds_only_with_the_papers_shape(made_up, read, points, values, expected):
    assert verdicts(read(made_up(values, points))) == expected


def test_the_frontier_is_the_best_value_for_no_more_cost():
    frontier = Frontier.of(np.array([3.0, 1, 2, 4, 3]), np.array([9.0, 2, 1, 8, 5]))
    assert frontier.at(np.array([0.5, 1, 2.9, 3, 100])).tolist() == [2, 2, 2, 9, 9]


def test_a_reaction_is_the_change_right_after_a_burst_or_a_stall():
    multiplier, cost = np.exp([0, -0.3, -0.1, -0.1, 0]) * [1, 1, 1, 1, 0], [50, 1, 16, 33, 0]
    days = np.array([[[multiplier, cost, np.zeros(5)]]])
    burst, stall = (case.reaction(days, np.array([[100.0]]), kind).mean() for kind in (True, False))
    assert (burst, stall) == pytest.approx((-0.3, 0.2))
