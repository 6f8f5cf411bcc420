"""Wrong input ends with exit 2 and a message, before Ray starts."""

import subprocess
import sys

import pytest

from probid_ray.cli.main import main
from tests.helpers import step_table

CASES = {
    "ingest {dir}/missing.csv": "missing the column cost",
    "ingest {dir}/empty.csv": "empty.csv is empty",
    "ingest {dir}/nan.csv": "nan.csv, line 2: action is NaN",
    "ingest {dir}/absent.csv": "does not exist",
    "ingest {dir}/good.csv --column prize=cost": "--column prize=cost",
    "ingest {dir}/good.csv --column cost=spend --column action=bid": "no column spend, bid",
    "run --logs {dir}/nan.csv": "action is NaN",
    "simulate --periods 0": "--periods 0",
    "train pro-bid --data {dir}": "has no dataset.json",
    "train probid --data {market}": "There is no method probid",
    "train dt --data {market} --workers 0": "--workers must be at least 1",
    "train dt --data {market} --config {dir}/absent.yaml": "absent.yaml",
    "evaluate absent:Strategy --data {market}": "failed to import",
    "evaluate lp --data {market} --budgets 1 nan": "--budgets",
    "evaluate lp --data {market} --auction live --price-scale 2": "--price-scale needs",
}


@pytest.mark.parametrize("command", CASES)
def test_wrong_input_exits_with_2_and_writes_nothing(command, market, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ray.init", None)
    table = step_table()
    for name, content in {
        "good": table,
        "missing": table.drop("cost"),
        "nan": table.with_columns(action=float("nan")),
    }.items():
        content.write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "empty.csv").touch()
    with pytest.raises(SystemExit) as raised:
        main([*command.format(dir=tmp_path, market=market.location).split(), "--out", str(tmp_path / "out")])
    assert raised.value.code == 2
    assert CASES[command] in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "probid_ray", "train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "pro-bid" in done.stdout
    assert not {"ray", "torch", "numpy"} & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
