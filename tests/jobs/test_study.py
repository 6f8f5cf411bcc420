"""`probid study` on Ray."""

import json

import pytest
import yaml

from probid_ray.cli.main import main
from probid_ray.studies.plan import Options
from probid_ray.studies.study import Study
from tests.helpers import EAGER, TINY

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("two_cpus")]


def test_a_study_on_ray_gives_the_plain_result_and_repeats_at_no_cost(market, tmp_path, capsys):
    (tmp_path / "best.yaml").write_text(yaml.safe_dump(TINY | EAGER))
    command = ["study", "k-sweep", "--data", market.location, "--out", str(tmp_path / "ray")]
    command += ["--config", f"pro-bid={tmp_path / 'best.yaml'}"]
    main(command)
    first = capsys.readouterr()
    main(command)
    again = capsys.readouterr()
    assert "From K = 1 to 8, pro-bid's Score changes by" in first.out
    assert again.out == first.out
    assert ("Training: done" in first.err, "done in" in again.err) == (True, False)

    plain = Study.prepare("k-sweep", [market], Options(configs={"pro-bid": TINY | EAGER})).run(str(tmp_path / "plain"))
    summary = json.loads((tmp_path / "ray/study.json").read_text())["markets"][0]["summary"]
    assert [row["metrics"]["score"]["mean"] for row in summary] == pytest.approx(
        [row.metrics["score"].mean for row in plain.findings.markets[0].summary], rel=1e-3
    )
