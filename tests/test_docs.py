"""The docs' examples that need no cluster. `jobs/test_manual.py` runs their commands."""

import shlex

import pytest

from probid_ray.cli import main as cli
from probid_ray.training.space import Space
from tests.docs import blocks, commands
from tests.helpers import ingested


@pytest.mark.parametrize("line", commands())
def test_each_command_line_parses(line, monkeypatch):
    words, called = shlex.split(line, comments=True)[1:], []
    known, name = (cli.rlbp.COMMANDS, words[1]) if words[0] == "rlbp" else (cli.COMMANDS, words[0])

    def accept(*arguments, **flags):
        called.append(flags.get("out"))

    accept.__wrapped__ = known[name]
    accept.__annotations__ = known[name].__annotations__
    monkeypatch.setitem(known, name, accept)
    cli.main(words)
    assert called == [words[words.index("--out") + 1] if "--out" in words else None]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python", "docs/ray.md")[0])
    assert "oracle_share" in capsys.readouterr().out


def test_the_example_table_and_space_are_read(tmp_path):
    assert ingested(tmp_path, blocks("csv", "docs/logs.md")[0].encode()).manifest.steps == 2
    (tmp_path / "space.yaml").write_text(
        next(block for block in blocks("yaml", "docs/tuning.md") if "parameters" in block)
    )
    assert Space.read(str(tmp_path / "space.yaml")).config({}).steps == 2000
