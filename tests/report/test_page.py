import re

from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.report import page, tables, terminal


def test_the_report_leads_with_the_answer_and_keeps_names_as_text(market, tmp_path, capsys):
    names = {"<script>$x^{$[red]": "constant:1", "_idle": "constant:0", "oracle": "oracle"}
    results = Evaluation.prepare(names, market, Protocol(seeds=2)).run(str(tmp_path))
    page.write_results(str(tmp_path), results)
    terminal.show_results(results)

    html, best = (tmp_path / "report.html").read_text(), results.at(1.0)[1]
    assert tables.headline(results).startswith(f"At 100% budget, <script>$x^{{$[red] scores {best.score:.2f}")
    assert "It leads _idle" in tables.headline(results)
    assert tables.headline(results) in capsys.readouterr().out
    assert "<script" not in html
    assert html.count("<svg") == 2
    assert html.count(">_idle</text>") == 2  # in both legends
    assert "Simulated" in html
    assert not re.search(r'(src|href)="[^#]', html)
