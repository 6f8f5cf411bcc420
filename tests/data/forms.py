"""A table as people and their tools save it. Each form turns a Polars frame into CSV text with the same content."""

import polars as pl


def _padded_title(table):
    return "Export" + ";" * (table.width - 1) + "\n" + table.write_csv(separator=";")


def _empty_rows(table):
    header, first, rest = table.write_csv().split("\n", 2)
    return "\n".join([header, "", first, "," * (table.width - 1), "  ", rest, "", ""])


def _spaced(table):
    return table.select((" " + pl.all().cast(pl.String) + " ").name.keep()).write_csv()


SAVED_AS = {
    "semicolons": lambda table: table.write_csv(separator=";"),
    "tabs": lambda table: table.write_csv(separator="\t"),
    "bars": lambda table: table.write_csv(separator="|"),
    "bom and crlf": lambda table: "\ufeff" + table.write_csv(line_terminator="\r\n"),
    "cr": lambda table: table.write_csv(line_terminator="\r"),
    "mixed line ends": lambda table: table.write_csv().replace("\n", "\r\n", 3),
    "quoted": lambda table: table.write_csv(quote_style="always"),
    "letter case and spaces": lambda table: table.rename(lambda name: f" {name.upper()} ").write_csv(),
    "spaces around values": _spaced,
    "reordered and extra": lambda table: table.select(pl.lit("a, b").alias("note"), *table.columns[::-1]).write_csv(),
    "a note of two lines": lambda table: table.with_columns(note=pl.lit('5" wide,\nor so')).write_csv(),
    "an empty last column": lambda table: table.with_columns(note=None).write_csv(),
    "a separator after the header": lambda table: table.write_csv().replace("\n", ",\n", 1),
    "a separator after each row": lambda table: table.write_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": lambda table: "Auction export\n\n" + table.write_csv(),
    "padded title": _padded_title,
    "empty rows": _empty_rows,
    "shuffled": lambda table: table.sample(fraction=1, shuffle=True, seed=0).write_csv(),
    "no last newline": lambda table: table.write_csv().rstrip(),
}
