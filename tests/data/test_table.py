import gzip
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from probid_ray.data.logs import sources
from probid_ray.data.logs.table import Column, read_table
from probid_ray.errors import InputError
from tests.data.forms import SAVED_AS

COLUMNS = {
    "name": Column("label", also=("campaign",)),
    "action": Column("count"),
    "propensity": Column("propensity"),
    "cpc": Column("amount", may_be_empty=True),
    "ended": Column("flag", required=False),
    "feature_*": Column("number", required=False),
}
TABLE = pl.DataFrame(
    {
        "name": ["007", "a, b", "=1+1", "98765432109876543210"],
        "action": [0, 1, 2, 3],
        "propensity": [0.5, 1.0, 1e-9, 0.25],
        "cpc": [1.5, None, 0.0, 2.0],
        "ended": [True, False, False, True],
        "feature_age": [-1.0, 0.0, 2.5, 1e6],
    }
)
HEADER = "name,action,propensity,cpc\n"


def read(folder, text, **options):
    (folder / "t.csv").write_bytes(text.encode())
    return read_table([str(folder / "t.csv")], COLUMNS, "a test table", **options)


def assert_holds_the_table(table):
    order = table["action"].argsort()
    assert list(table.columns) == TABLE.columns
    for name in TABLE.columns:
        np.testing.assert_array_equal(table[name][order], TABLE[name].to_numpy(), strict=True)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_is_read_however_it_was_saved(form, tmp_path):
    assert_holds_the_table(read(tmp_path, SAVED_AS[form](TABLE)))


def test_other_names_and_decimal_commas_are_read_when_named(tmp_path):
    text = TABLE.rename({"name": "Campaign", "cpc": "price", "feature_age": "age"})
    options = {"renames": ["cpc=Price", "feature_age=age"], "decimal_comma": True}
    assert_holds_the_table(read(tmp_path, text.write_csv(separator=";", decimal_comma=True), **options))


def test_each_row_knows_its_file_and_line(tmp_path):
    (tmp_path / "a.csv").write_text("Title\n" + TABLE[0].write_csv().replace("\n", "\n\n", 1))
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(TABLE[1].write_csv().encode()))
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("c.csv", TABLE[2].write_csv())
    TABLE[3].write_parquet(tmp_path / "d.parquet")
    assert_holds_the_table(table := read_table([str(tmp_path)], COLUMNS))
    places = [table.where(row).removeprefix(f"{tmp_path}/") for row in range(len(table))]
    assert places == ["a.csv, line 4", "b.csv.gz, line 2", "c.zip:c.csv, line 2", "d.parquet, row 1"]
    with pytest.raises(InputError, match=r"b.csv.gz, line 2 and 1 more: it has not ended"):
        table.refuse(~table["ended"], "it has not ended.")
    table.refuse_repeats("name", "ended")
    with pytest.raises(InputError, match=r"b.csv.gz, line 2 and .*c.csv, line 2: ended False is given more than once"):
        table.refuse_repeats("ended")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "a,1,0,1\n", "line 2: propensity is 0, but must be a probability above 0"),
        (HEADER + "a,1.5,1,1\n", "line 2: action is 1.5, but must be a whole number"),
        (HEADER + "a,1,1,\nb,1,1,#DIV/0!\n", "line 3: cpc is #DIV/0!"),
        (HEADER + "a,1,1,\nb,1,1", "line 3: it has 3 fields, but the header has 4"),
        (HEADER + '"a\nb",1,1,1\nNULL,1,1,1\n', "line 4: name is NULL"),
        (HEADER + 'a,1,1,"1,200.5"\n', "without marks between thousands"),
        (HEADER + "\n\n", "a header but no rows"),
        ("name,action,cpc\na,1,1\n", "missing the column propensity, which a test table needs"),
    ],
)
def test_a_bad_table_is_named_with_its_line_and_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=r"t\.csv") as raised:
        read(tmp_path, text)
    assert cause in str(raised.value)


def test_padding_and_another_form_of_an_accent_make_no_other_name(tmp_path):
    table = read(tmp_path, HEADER + "Café,1,1,1\nCafe\u0301\0,1,1,1\n\xa0Café ,1,1,1\n")
    assert table["name"].tolist() == ["Café"] * 3


def test_a_point_is_no_decimal_mark_beside_decimal_commas(tmp_path):
    with pytest.raises(InputError, match=r"cpc is 1\.500, .* between thousands"):
        read(tmp_path, HEADER.replace(",", ";") + "a;1;0,5;1.500\n", decimal_comma=True)


ROWS = st.lists(
    st.none() | st.tuples(st.text("aé,; \"'=7", max_size=6), st.floats(-1e30, 1e30)), min_size=1, max_size=30
)


@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 200), st.booleans())
def test_any_rows_come_back_with_their_lines_wherever_the_file_is_cut(
    tmp_path_factory, rows, separator, newline, size, packed
):
    """None stands for an empty line."""
    rows = [row and (f"x{row[0]}x", row[1]) for row in [*rows, ("", 0.0)]]
    frames = [row and pl.DataFrame([row], orient="row") for row in rows]
    lines = ["" if one is None else one.write_csv(separator=separator, include_header=False)[:-1] for one in frames]
    text = newline.join([f"name{separator}value", *lines]).encode()
    file = tmp_path_factory.mktemp("rows") / ("t.csv.gz" if packed else "t.csv")
    file.write_bytes(gzip.compress(text) if packed else text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "SPAN_BYTES", 3 * size + 1)
        patch.setattr(sources.Span.pieces, "__defaults__", (size,))
        table = read_table([str(file)], {"name": Column("label"), "value": Column("number")})
    expected = [(line, *row) for line, row in enumerate(rows, 2) if row]
    assert list(zip(table.line, table["name"], table["value"], strict=True)) == expected


@given(st.text('a1.,;"\n\r -e\0', max_size=40))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text):
    try:
        table = read(tmp_path_factory.mktemp("any"), HEADER + "a,1,1,1\n" + text)
    except InputError as error:
        assert "t.csv" in str(error)
    else:
        assert (table["name"][0], table.line[0]) == ("a", 2)


def test_reading_a_table_needs_neither_ray_nor_torch():
    code = "import sys, probid_ray.data.logs.table; sys.exit('ray' in sys.modules or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
