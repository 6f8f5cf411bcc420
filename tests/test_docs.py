"""The docs' examples run."""

import re
import shlex
from pathlib import Path

import pytest

from probid_ray.cli import main as cli
from probid_ray.training.space import Space
from tests.helpers import ingested

ROOT = Path(__file__).parents[1]
TEXT = "\n".join(file.read_text() for file in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))])


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", TEXT, re.DOTALL)


@pytest.mark.parametrize(
    "line", [line for block in blocks("sh") for line in block.splitlines() if line.startswith("probid")]
)
def test_each_command_line_parses(line, monkeypatch):
    name, called = line.split()[1], []

    def accept(*arguments, **flags):
        called.append(flags["out"])

    accept.__wrapped__ = cli.COMMANDS[name]
    accept.__annotations__ = cli.COMMANDS[name].__annotations__
    monkeypatch.setitem(cli.COMMANDS, name, accept)
    cli.main(words := shlex.split(line, comments=True)[1:])
    assert called == [words[words.index("--out") + 1]]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0])
    assert "oracle_share" in capsys.readouterr().out


def test_the_example_table_and_space_are_read(tmp_path):
    assert ingested(tmp_path, blocks("csv")[0].encode()).manifest.steps == 2
    (tmp_path / "space.yaml").write_text(next(block for block in blocks("yaml") if "parameters" in block))
    assert Space.read(str(tmp_path / "space.yaml")).config({}).steps == 2000
