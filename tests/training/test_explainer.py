"""Explanations: the sentences and their check, the decoder, and `probid explain`."""

import json
import shutil

import numpy as np
import pytest
import torch

from probid_ray.bidders.bert_bidrl import sentences
from probid_ray.bidders.bert_bidrl.explainer import Explainer
from probid_ray.cli.main import main
from probid_ray.data.episodes import Episodes
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.market.state import ACTION, CONVERSIONS, COST, EXPECTED
from probid_ray.report.explanation_report import WITHHELD
from probid_ray.training.explainer import ExplainerConfig, Explaining, _pretrained, fine_tune
from probid_ray.training.explanation import Explanation, find_campaign
from probid_ray.training.loop import train
from tests.helpers import campaigns, tiny_task
from tests.language_models import TINY_SHAPE, playing_task, saved_model


@pytest.fixture(scope="module")
def gpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt")
    return str(folder), saved_model("gpt2", folder, width=32)


@pytest.fixture(scope="module")
def run(market, gpt, tmp_path_factory):
    """With its decoder."""
    shape = TINY_SHAPE | {"width": 48}
    task = playing_task("bert-bidrl", market, rl=False, steps=80, validations=1, learning_rate=0.01, shape=shape)
    run = train(task, str(tmp_path_factory.mktemp("run")))
    config = ExplainerConfig(decoder=gpt[0], steps=200, learning_rate=0.01, days=300, checked=300)
    fine_tune(run, market, f"{run.location}/explainer", config)
    return run


def explain(run, market, *more):
    main(list(map(str, ["explain", run, "--data", market.location, "--period", 7, "--advertiser", 3, *more])))


def test_a_known_day_gets_its_facts_and_sentences():
    steps = np.zeros((1, 4, 9))
    steps[0, :, ACTION], steps[0, :, COST] = [10, 12, 9, 9.1], [5, 75, 10, 0]
    steps[0, :, CONVERSIONS], steps[0, :, EXPECTED] = [1, 2, 0, 0], [1, 2.5, 0.2, 0]
    day = Episodes.from_steps(campaigns([100], [10]), steps)
    assert sentences.explained(day).tolist() == [[False, True, True, False]]
    assert list(map(sentences.generated, sentences.facts(day)[0, 1:])) == [
        "The bid rose because the CPA is under the cap and spending is behind the clock.",
        "The bid fell because the CPA is over the cap and spending is ahead of the clock.",
        "The bid barely moved while the CPA is over the cap.",
    ]


def test_every_generated_sentence_agrees_with_its_step_and_not_with_the_opposite():
    for step in np.random.default_rng(0).normal(size=(500, 6)) * 2 * sentences.MARGINS:
        sentence = sentences.generated(step)
        assert sentences.agrees(sentence, step)
        assert sentence == "The bid barely moved." or not sentences.agrees(sentence, -step)


@pytest.mark.parametrize(
    ("sentence", "true"),
    [
        ("The bid rose because spending is behind the clock.", True),
        ("The bid rose although the CPA is over the cap.", True),
        ("The bid rose because the CPA is over the cap.", False),  # a true fact, but no reason to rise
        ("The bid rose because spending is behind the clock and the CPA is under the cap.", False),
        ("The bid fell because the CPA is over the cap.", False),
        ("The bid barely moved.", False),
        ("The bid rose by 50%.", False),
        ("", False),
    ],
)
def test_one_false_or_unknown_claim_fails_a_sentence(sentence, true):
    assert sentences.agrees(sentence, np.array([0.1, 0.1, 0.5, -0.2, 0.0, 0.0])) == true


def test_the_decoder_starts_from_the_pretrained_gpt(gpt):
    explainer, _ = _pretrained(ExplainerConfig(decoder=gpt[0]), 8)
    assert torch.equal(explainer.gpt.layers[0].up.weight, gpt[1].h[0].mlp.c_fc.weight.T)
    assert (explainer.tokens.weight[:, None] == gpt[1].wte.weight).all(dim=-1).any(dim=-1).all()


def test_the_decoder_reads_the_state(run):
    agreement = Explaining.open(run, f"{run.location}/explainer").manifest.agreement
    assert agreement.own > 0.75 > 0.45 > agreement.shuffled


def test_the_explained_day_is_the_one_that_is_scored(run, market):
    chosen = find_campaign(run, market, "7", "3")
    day = Explanation.of(Explaining.open(run, f"{run.location}/explainer"), market, chosen, 1.5, 1).day
    scored = Evaluation.prepare([run.location], market, Protocol(budgets=(1.5,), seeds=2)).player.play(chosen)
    assert day.cost.sum() == pytest.approx(scored["cost"][1].as_py(), rel=1e-4)
    assert day.conversions.sum() == scored["conversions"][1].as_py()


def test_the_command_shows_no_sentence_that_fails_the_check(run, market, tmp_path, monkeypatch, capsys):
    explain(run.location, market)
    assert "The bid " in capsys.readouterr().out

    lies = ["The bid rose.", "The bid <b>doubled</b>."]
    monkeypatch.setattr(Explainer, "write", lambda self, state: [lies[k % 2] for k in range(len(state))])
    explain(run.location, market, "--out", tmp_path)
    shown, page = capsys.readouterr().out, (tmp_path / "report.html").read_text()
    rose = [line for line in shown.splitlines() if lies[0] in line]
    assert all("+" in line for line in rose)
    assert page.count(lies[0]) == len(rose) > 0
    assert WITHHELD in shown
    assert "doubled" not in shown + page


def test_the_first_call_fine_tunes_and_later_ones_need_no_model(run, market, gpt, tmp_path):
    shutil.copytree(gpt[0], tmp_path / "gpt")
    explain(run.location, market, "--explainer", tmp_path / "kept", "--decoder", tmp_path / "gpt", "--steps", 1)
    shutil.rmtree(tmp_path / "gpt")
    explain(run.location, market, "--explainer", tmp_path / "kept")
    assert json.loads((tmp_path / "kept/explainer.json").read_text())["config"]["steps"] == 1


def test_bad_input_is_refused_and_leaves_nothing(run, market, tmp_path, capsys):
    def refusal(folder, *more):
        with pytest.raises(SystemExit, match="2"):
            explain(folder, market, *more)
        return capsys.readouterr().err

    saved_model("bert", tmp_path / "bert")
    new = ["--explainer", tmp_path / "new", "--decoder"]
    other = train(playing_task("bert-bidrl", market, rl=False), str(tmp_path / "other"))
    assert "no period 99. Give --period one of: 0, 1," in refusal(run.location, "--period", 99)
    assert "no advertiser x in period 7" in refusal(run.location, "--advertiser", "x")
    assert "--budget must be" in refusal(run.location, "--budget", 0)
    assert "cannot be loaded" in refusal(run.location, *new, tmp_path / "absent")
    assert "not a GPT-2 model" in refusal(run.location, *new, tmp_path / "bert")
    assert "for another run" in refusal(other.location, "--explainer", f"{run.location}/explainer")
    assert "Only bert-bidrl" in refusal(train(tiny_task("dt", market), str(tmp_path / "dt")).location)
    assert not (tmp_path / "new").exists()
