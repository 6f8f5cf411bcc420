"""Whole studies in one process, on tiny schedules and one shared folder of runs."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from probid_ray.bidders.nn.method import Totals
from probid_ray.bidders.runs import Run
from probid_ray.cli.main import main
from probid_ray.errors import DivergedError, InputError
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation, in_process
from probid_ray.studies.findings import Findings
from probid_ray.studies.pareto import Weights
from probid_ray.studies.plan import Options
from probid_ray.studies.shelf import Means, train_offline
from probid_ray.studies.study import Study
from tests.browser import assert_reads_well, seen_in_chromium
from tests.docs import blocks
from tests.helpers import EAGER, TINY, ingested, step_table

SMALL = TINY | {"validations": 1, "target_scales": [1.0]}
CONFIGS = {"pro-bid": SMALL | EAGER, "dt": SMALL}


class Watched:
    """Notes what is trained and what is played."""

    def __init__(self):
        self.trained, self.played = [], []
        self.means = Means(train=self.train, pool=self.pool)

    def train(self, task, out):
        self.trained.append((task.method, task.seed))
        return train_offline(task, out)

    def pool(self, player, units):
        self.played += [Path(one.label).name.rpartition("-")[0] or one.label for one in player.contenders]
        return in_process(player, units)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return str(tmp_path_factory.mktemp("runs"))


def prepared(name, data, methods, train_data=(), **options):
    configs = {method: config for method, config in CONFIGS.items() if method in methods}
    options = {"methods": methods, "configs": configs, "seeds": 2, "training_seeds": 2} | options
    return Study.prepare(name, data, Options(**options), train_data)


def rows(report, market=0):
    return {(row.bidder, row.point): row for row in report.findings.markets[market].summary}


def test_compare_agrees_with_evaluate_and_shows_both_markets_in_a_browser(market, raw_market, runs, tmp_path):
    methods, out = ("pro-bid", "dt", "constant", "oracle"), tmp_path / "out"
    report = prepared("compare", [market, raw_market], methods, points=(0.5, 1)).run(str(out), runs)
    row = rows(report)["dt", 0.5]
    plain = Evaluation.prepare(row.runs, market, Protocol(budgets=(0.5,), seeds=2)).run(str(tmp_path / "plain"))
    for metric, found in row.metrics.items():
        assert found.mean == pytest.approx(np.mean([getattr(one, metric) for one in plain.summary]), rel=1e-4)
    assert [Run.open(folder).manifest.seed for folder in row.runs] == [0, 1]
    assert Findings(**json.loads((out / "study.json").read_text())) == report.findings
    scores = pl.read_csv(next(out.glob("tables/market*-score-by-budget*.csv"))).filter(Bidder="dt")
    assert scores["50%"].item() == pytest.approx(row.metrics["score"].mean, abs=0.006)

    seen = seen_in_chromium(out / "report.html", tmp_path / "browser")
    assert_reads_well(seen)
    assert len(seen["plots"]) == 4
    for words in ("Simulated", "2 training seeds", *(one.answer[0] for one in report.findings.markets)):
        assert words in seen["text"]


def test_work_is_done_once_for_all_studies(market, tmp_path):
    def work(name, out, methods, **options):
        watched, study = Watched(), prepared(name, [market], methods, training_seeds=1, **options)
        report = study.run(str(tmp_path / out), str(tmp_path / "runs"), watched.means)
        assert "one training seed" in report.findings.warnings[0]
        return watched.trained, watched.played

    first = ("dt", "constant", "tests.strategies:AtCap")
    assert work("compare", "a", first, points=(1,)) == ([("dt", 0)], ["dt-0", *first[1:]])
    assert work("compare", "a", first, points=(1,)) == ([], [])
    assert work("ablation", "b", ("pro-bid", *first)) == ([("pro-bid", 0)], ["pro-bid-0", first[2]])
    assert work("ablation", "c", ("dt",), steps=3) == ([("dt", 0)], ["dt-0"])
    with pytest.raises(InputError, match=r"other settings \(methods, training\)"):
        work("compare", "a", ("pro-bid",), points=(1,))


def test_an_interrupted_study_goes_on_from_the_checkpoint(market, tmp_path):
    study, steps = prepared("ablation", [market], ("dt",), configs={"dt": SMALL | {"validations": 2}}), []

    def train(task, out):
        for validated in train_offline(task, out):
            steps.append((task.seed, validated.step))
            if len(steps) == 3:
                raise KeyboardInterrupt
            yield validated

    with pytest.raises(KeyboardInterrupt):
        study.run(str(tmp_path / "a"), means=Means(train=train))
    resumed, unbroken = study.run(str(tmp_path / "a"), means=Means(train=train)), study.run(str(tmp_path / "b"))
    assert steps == [(0, 3), (0, 6), (1, 3), (1, 6)]
    assert rows(resumed)["dt", 1].metrics == rows(unbroken)["dt", 1].metrics


@pytest.mark.parametrize("error", [DivergedError, InputError])
def test_a_failed_run_is_named_and_the_others_are_finished_and_kept(market, tmp_path, error):
    def train(task, out):
        if task.seed == 0:
            raise error("It broke.")
        return train_offline(task, out)

    with pytest.raises(error, match=r"1 of 2 runs failed(.|\n)*dt, training seed 0: It broke"):
        prepared("ablation", [market], ("dt",)).run(str(tmp_path), means=Means(train=train))
    assert len(list(tmp_path.glob("runs/trained/dt-1-*/run.json"))) == 1
    assert not (tmp_path / "study.json").exists()


def test_each_ablation_and_each_k_changes_only_its_own_setting(market):
    def configs(name, methods):
        return {(arm.name, arm.point): arm.tasks[0].config for arm in prepared(name, [market], methods).arms[0]}

    whole = configs("k-sweep", ("pro-bid",))
    assert [config.counterfactuals for config in whole.values()] == [1, 8, 32]
    whole = set(whole["pro-bid", 8])
    ablated = configs("ablation", ("pro-bid", "pro-bid-no-cdpr", "pro-bid-no-cro"))
    assert [sorted(dict(set(config) - whole)) for config in ablated.values()] == [
        [],
        ["cdpr"],
        ["cro", "target_scales"],
    ]
    bert = {arm.name: arm.tasks[0].config for arm in Study.prepare("ablation", [market], Options()).arms[0][3:]}
    assert [[name for name in ("pretrained", "rl", "constraint") if not getattr(x, name)] for x in bert.values()] == [
        [],
        ["pretrained"],
        ["rl"],
        ["constraint"],
    ]


def test_a_config_for_one_market_overrules_the_general_one(market, raw_market):
    name = Path(raw_market.location).name
    study = prepared("case", [market, raw_market], ("dt",), configs={"dt": {"steps": 5}, f"dt@{name}": {"steps": 7}})
    assert [arms[0].tasks[0].config.steps for arms in study.arms] == [5, 7]


def test_the_cap_moves_the_bids_and_the_score_but_trains_nothing_new(market, runs, tmp_path):
    study = prepared("cpa-sensitivity", [market], ("pro-bid", "constant:1", "logged"), points=(0.5, 1))
    found = rows(study.run(str(tmp_path), runs))
    assert found["pro-bid", 0.5].runs == found["pro-bid", 1].runs
    (tight, loose), (blind, seeing) = (
        [{name: x.mean for name, x in found[bidder, cap].metrics.items()} for cap in (0.5, 1)]
        for bidder in ("constant:1", "logged")
    )
    assert tight["value"] < 0.7 * loose["value"]
    assert (blind["value"], blind["score"] < seeing["score"]) == (seeing["value"], True)


def test_noise_trains_on_other_logs_at_each_share(market, runs, tmp_path):
    found = rows(prepared("noise", [market], ("dt",), points=(0, 0.5), training_seeds=1).run(str(tmp_path), runs))
    clean, noisy = (Run.open(found["dt", share].runs[0]).manifest for share in (0, 0.5))
    assert clean.data_fingerprint == market.manifest.fingerprint != noisy.data_fingerprint
    assert noisy.scales.action.deviation > clean.scales.action.deviation


def test_pareto_draws_the_weights_that_training_uses(market, runs, tmp_path):
    report = prepared("pareto", [market], ("pro-bid", "dt", "logged")).run(str(tmp_path), runs)
    model = Run.open(rows(report)["pro-bid", 1].runs[0]).model()
    totals = Totals.of(market.episodes(market.select("train")))
    for changes in ({}, {"frontier": "absolute", "value": "realised"}):
        model = type(model)(model.config.model_copy(update=changes), model.scales)
        np.testing.assert_allclose(Weights.of(totals, model.config).probability, model.sampling_weights(totals))
    assert "not tested" not in {one.verdict for one in report.findings.markets[0].claims}
    assert (tmp_path / "report.html").read_text().count("<svg") == 2


def test_case_shows_the_campaign_that_is_asked_for(market, runs, tmp_path):
    report = prepared("case", [market], ("pro-bid", "oracle"), advertiser="5").run(str(tmp_path / "out"), runs)
    Evaluation.prepare(["oracle"], market, Protocol(budgets=(1,), seeds=1)).run(str(tmp_path / "plain"))
    plain = pl.read_parquet(tmp_path / "plain/episodes.parquet").filter(advertiser=5)
    figure, totals, reactions = report.blocks[0]
    assert figure.title == "The day of advertiser 5 in period 7"
    assert float(totals.rows[1][3]) == plain["conversions"].item()
    assert reactions.rows[1][1].startswith("+0.0% ")  # the oracle holds one multiplier


def test_methods_can_learn_from_other_logs_and_a_seen_bidder_is_flagged(market, raw_market, runs, tmp_path):
    report = prepared("ablation", [market], ("dt",), [raw_market], split="validation").run(str(tmp_path), runs)
    manifest = Run.open(rows(report)["dt", 1].runs[0]).manifest
    assert (manifest.data, manifest.chosen_by) == (raw_market.location, "score")
    assert rows(report)["dt", 1].flags == ["not held out", "other scale"]
    assert "dt (not held out, other scale)" in next(tmp_path.glob("tables/*table-3.csv")).read_text()
    assert "dt was trained or tuned on 48 of these 48" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compare --data {market} --methods probid", "There is no bidder probid"),
        ("compare --data {market} {market}", "each only once"),
        ("compare --data {steps}", "A Score needs impression logs"),
        ("case --data {market} --training-seeds 0", "--training-seeds 0"),
        ("case --data {market} --period 0", "--period 0 is not in the test split"),
        ("case --data {market} --points 2", "takes no --points"),
        ("case --data {market} --config {dir}/best.yaml", "give each method one file"),
        ("case --data {market} --config iql={dir}/best.yaml", "would change nothing"),
        ("case --data {market} --config dt={dir}/best.yaml", "dt's config is wrong: cro"),
        ("case --data {market} --runs {dir}/best.yaml", "is a file"),
        ("case --data {market} --train-data {steps} {steps}", "Give one for each"),
        ("pareto --data {market} --advertiser 1", "no other study takes them"),
        ("noise --data {market} --points 0 2", "from 0 to 1"),
        ("k-sweep --data {market} --points 1 2.5 4", "whole values of K"),
    ],
)
def test_wrong_input_exits_with_2_before_any_work(command, cause, market, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ray.init", None)
    (tmp_path / "best.yaml").write_text("cro: false")
    steps = ingested(tmp_path / "logs", step_table()).location if "{steps}" in command else None
    words = command.format(market=market.location, steps=steps, dir=tmp_path).split()
    with pytest.raises(SystemExit, match="2"):
        main(["study", *words, "--out", str(tmp_path / "out")])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_docs_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python", "docs/studies.md")[0])
    assert "At 100% budget, dt scores" in capsys.readouterr().out
