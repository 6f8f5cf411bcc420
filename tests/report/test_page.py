import itertools
import json
import sys

import numpy as np
import pytest
from matplotlib.colors import to_rgb

from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.evaluation.results import Results
from probid_ray.report import page, tables, terminal
from probid_ray.report.colours import styles
from probid_ray.studies.designs import DESIGNS
from tests.browser import assert_reads_well, seen_in_chromium

HOSTILE = "<script>$x^{$[red]"


@pytest.fixture(scope="module")
def report(market, tmp_path_factory):
    out = tmp_path_factory.mktemp("report")
    names = {HOSTILE: "constant:1", "_idle": "constant:0", "=1+1": "constant:0", "oracle": "oracle"}
    results = Evaluation.prepare(names, market, Protocol(seeds=2)).run(str(out))
    page.write_results(str(out), results)
    return out, results


def test_the_report_leads_with_the_answer_and_keeps_names_as_text(report, capsys):
    out, results = report
    terminal.show_results(results)
    html, best = (out / "report.html").read_text(), results.at(1.0)[1]
    assert tables.headline(results).startswith(f"At 100% budget, {HOSTILE} scores {best.score:.2f}")
    assert "It leads _idle" in tables.headline(results)
    assert tables.headline(results) in capsys.readouterr().out
    assert "<script" not in html
    assert html.count(">_idle</text>") == html.count("<svg") == 3
    assert "\n'=1+1," in (out / "tables/score-by-budget.csv").read_text()
    assert all("Simulated" in file.read_text() for file in [out / "report.html", *out.glob("tables/*.tex")])


def test_a_browser_shows_the_page_alone_with_names_as_text(report, tmp_path):
    out, results = report
    seen = seen_in_chromium(out / "report.html", tmp_path / "browser", width=500)
    assert_reads_well(seen)
    assert tables.answer(results)[0] in seen["text"]
    assert {HOSTILE, "=1+1"} <= set(seen["cells"])


def test_results_of_the_first_release_still_open(report):
    old = json.loads((report[0] / "results.json").read_text())
    del old["flags"], old["constraint"], old["protocol"]["cap_scale"]
    assert Results(**old) == report[1]


def test_the_page_states_the_command_without_a_buckets_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["/bin/probid", "evaluate", "<b>", "--data", "s3://id:secret@bucket/a b"])
    assert page.command() == "probid evaluate '<b>' --data 's3://bucket/a b'"
    page.write_page(str(tmp_path), "base.html")
    assert "probid evaluate &#39;&lt;b&gt;&#39;" in (tmp_path / "report.html").read_text()
    monkeypatch.setattr(sys, "argv", ["notebook.py"])
    assert page.command() == ""


def test_a_method_keeps_its_colour_in_any_company_and_no_two_look_alike():
    names = list(dict.fromkeys(name for design in DESIGNS.values() for name in design.bidders))
    together = styles(names)
    assert styles(["mine", "out/models/dt"])["out/models/dt"] == together["dt"]
    assert styles(reversed(names[:10])).items() <= together.items()
    for first, second in itertools.combinations(together.values(), 2):
        distance = np.linalg.norm(np.subtract(to_rgb(first["color"]), to_rgb(second["color"])))
        assert distance > (0.2 if first["linestyle"] == second["linestyle"] else 0.05), (first, second)
    assert len({style["color"] for style in styles([*map(str, range(20)), "dt"]).values()}) == 21
