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


def blocks(language, page=None):
    text = (ROOT / "docs" / page).read_text() if page else TEXT
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "line", [line for block in blocks("sh") for line in block.splitlines() if line.startswith("probid")]
)
def test_each_command_line_parses(line, monkeypatch):
    words, called = shlex.split(line, comments=True)[1:], []
    commands, name = (cli.rlbp.COMMANDS, words[1]) if words[0] == "rlbp" else (cli.COMMANDS, words[0])

    def accept(*arguments, **flags):
        called.append(flags.get("out"))

    accept.__wrapped__ = commands[name]
    accept.__annotations__ = commands[name].__annotations__
    monkeypatch.setitem(commands, name, accept)
    cli.main(words)
    assert called == [words[words.index("--out") + 1] if "--out" in words else None]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(blocks("python", "ray.md")[0])
    assert "oracle_share" in capsys.readouterr().out


def test_the_example_table_and_space_are_read(tmp_path):
    assert ingested(tmp_path, blocks("csv", "logs.md")[0].encode()).manifest.steps == 2
    (tmp_path / "space.yaml").write_text(next(block for block in blocks("yaml", "tuning.md") if "parameters" in block))
    assert Space.read(str(tmp_path / "space.yaml")).config({}).steps == 2000
