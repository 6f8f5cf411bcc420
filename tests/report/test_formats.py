import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from probid_ray.report import formats
from probid_ray.report.tables import Table

NAMES = ["<script>alert(1)</script>", "=1+1", "a_b&c", "@SUM(A1)", "-2+3", "a|b `c` *d* [e](f)", r"\input{x} 5% $ #^~"]
TABLE = Table(
    "Scores & <b>more</b>",
    ["Bidder", "Score"],
    [[name, score] for name, score in zip(NAMES, ["1,234", "-0.50", "+3.1%", "4", "5", "6", "7"], strict=True)],
    "100% of a_b",
    {(0, 1): "significant", (1, 1): "second"},
)


def test_a_spreadsheet_runs_no_cell_and_still_reads_the_numbers():
    header, *rows = csv.reader(io.StringIO(formats.as_csv(TABLE)))
    assert header == TABLE.header
    assert [row[0].removeprefix("'") for row in rows] == NAMES
    assert not any(row[0].startswith(("=", "+", "-", "@")) for row in rows)
    assert [row[1] for row in rows[:3]] == ["1234", "-0.50", "+3.1%"]


def test_markdown_renders_every_name_as_the_text_that_it_is():
    inlines = [token for token in MarkdownIt().enable("table").parse(formats.as_markdown(TABLE)) if token.children]
    title, _, _, *cells, note = inlines
    for token, text in zip([title, note, *cells[::2]], [TABLE.title, TABLE.note, *NAMES], strict=True):
        assert [(child.type, child.content) for child in token.children] == [("text", text)]
    assert "strong_open" in [child.type for child in cells[1].children]


def test_latex_has_no_macro_or_special_character_of_a_users():
    text = formats.as_latex(TABLE)
    assert r"\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{} & \textbf{1,234}$^*$ \\" in text
    assert r"a\_b\&c & +3.1\% \\" in text
    assert r"\textbackslash{}input\{x\} 5\% \$ \#\textasciicircum{}\textasciitilde{} & 7 \\" in text
    assert r"\caption{Scores \& \textless{}b\textgreater{}more\textless{}/b\textgreater{}. 100\% of a\_b}" in text
    assert {len(re.findall(r"(?<!\\)&", line)) for line in text.splitlines() if line.endswith(r"\\")} == {1}


@pytest.mark.parametrize("write", [formats.as_markdown, formats.as_latex])
def test_a_line_break_in_a_name_does_not_break_its_row(write):
    assert write(Table("T", ["a"], [["x\n\ny"]])) == write(Table("T", ["a"], [["x y"]]))


def test_a_title_cannot_name_a_file_elsewhere_or_take_another_tables():
    titles = ["../../etc/x", "etc x", "市场"]
    names = {name for name in formats.files(Table(title, [], []) for title in titles) if name.endswith(".csv")}
    assert names == {"tables/etc-x.csv", "tables/etc-x-2.csv", "tables/table.csv"}
