"""Tables as CSV, Markdown and LaTeX. A cell is always text: never a formula, markup or a macro."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping

from probid_ray.report.tables import Mark, Table

FOLDER = "tables"
_NUMBER = re.compile(r"[+-]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?%?")
_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a row's \\, these two would be its options
    "*": "{*}",
}


def as_csv(table: Table) -> str:
    def cell(text: str) -> str:
        if _NUMBER.fullmatch(text):
            return text.replace(",", "")
        return f"'{text}" if re.match(r"\s*[=+\-@]|[\t\r]", text) else text  # or a spreadsheet would run it

    csv.writer(file := io.StringIO()).writerows(map(cell, row) for row in (table.header, *table.rows))
    return file.getvalue()


def as_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|~&$#]", r"\\\g<0>", " ".join(cell.split()))

    rule = ["---" if k < table.text_columns else "---:" for k in range(len(table.header))]
    header, *rows = _cells(table, text, {"best": "**%s**", "significant": r"**%s**\*", "second": "<u>%s</u>"})
    lines = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return f"### {text(table.title)}\n\n{lines}\n\n{text(table.note)}".rstrip() + "\n"


def as_latex(table: Table) -> str:
    """It needs the `booktabs` package."""

    def text(cell: str) -> str:
        escaped = "".join(_LATEX.get(character, character) for character in " ".join(cell.split()))
        return re.sub("-(?=-)", "-{}", escaped)

    marks: dict[Mark, str] = {"best": r"\textbf{%s}", "significant": r"\textbf{%s}$^*$", "second": r"\underline{%s}"}
    header, *rows = (" & ".join(row) + r" \\" for row in _cells(table, text, marks))
    columns = "".join("l" if k < table.text_columns else "r" for k in range(len(table.header)))
    caption = text(f"{table.title}. {table.note}")
    opening = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*opening, *body, r"\end{tabular}", r"\end{table}", ""])


def _cells(table: Table, text: Callable[[str], str], marks: Mapping[Mark, str]) -> list[list[str]]:
    """The header and the rows, escaped and then marked."""
    rows = [list(map(text, row)) for row in table.rows]
    for (row, column), mark in table.marks.items():
        rows[row][column] = marks[mark] % rows[row][column]
    return [list(map(text, table.header)), *rows]


def files(tables: Iterable[Table]) -> dict[str, str]:
    """Each file's path and text. A table's files are named after its title."""
    found: dict[str, str] = {}
    for number, table in enumerate(tables, 1):
        stem = f"{FOLDER}/" + ("-".join(re.findall("[a-z0-9]+", table.title.lower()))[:80] or "table")
        stem += f"-{number}" * (f"{stem}.csv" in found)
        found |= {f"{stem}.csv": as_csv(table), f"{stem}.md": as_markdown(table), f"{stem}.tex": as_latex(table)}
    return found
