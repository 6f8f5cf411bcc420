import gzip
import io
import zipfile

import polars as pl
import pytest

from probid_ray.data.logs import sources
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.errors import InputError
from probid_ray.report.summary import describe_data
from tests.data.logs import KINDS, log_of
from tests.helpers import ingested, step_table

HEADER = "period,advertiser,budget,cpa_target,step,pvIndex,pValue,leastWinningCost\n"
ROWS = "".join(f"1,2,100,10,{k // 50},{k},0.01,0.5\n" for k in range(400))


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", text)
    return content.getvalue()


def parquet(table):
    table.write_parquet(content := io.BytesIO())
    return content.getvalue()


BAD = {
    "empty.csv": ("", "is empty"),
    "blank.csv": ("\n\n", "is empty"),
    "header.csv": (HEADER, "a header but no rows"),
    "column.csv": ((HEADER + ROWS).replace("pValue", "score"), "missing the column pValue"),
    "twins.csv": (HEADER.replace("pvIndex", "P Value") + ROWS, "more than one column for pValue"),
    "nan.csv": (HEADER + ROWS + "\n1,2,100,10,0,999,NaN,0.5\n", "line 403: pValue is NaN"),
    "hole.csv": (HEADER + ROWS + "1,2,100,10,0,999,,0.5\n", "line 402: pValue is empty"),
    "nameless.csv": (HEADER + ROWS + "1,,100,10,0,999,0.1,0.5\n", "line 402: advertiser is empty"),
    "word.csv": ("Title\n" + HEADER + "1,2,lots,10,0,1,0.1,0.5\n", "line 3: budget is lots"),
    "infinite.csv": (HEADER + "1,2,100,10,0,1,0.1,inf\n", "line 2: leastWinningCost is inf"),
    "negative.csv": (
        HEADER + "1,2,100,10,0,1,0.1,-0.5\n",
        "leastWinningCost is -0.5, but must be a number of at least 0",
    ),
    "above.csv": (HEADER + "1,2,100,10,0,1,1.5,0.5\n", "pValue is 1.5, but must be a probability"),
    "timestamp.csv": (HEADER + "1,2,100,10,1700000000,1,0.1,0.5\n", "step is 1700000000, but must be a whole number"),
    "cut.csv": (HEADER + ROWS + "1,2,100,1", "line 402: it has 4 fields, but the header has 8"),
    "long.csv": (HEADER + ROWS + "1,2,1,000,10,0,999,0.1,0.5\n", "line 402: it has 9 fields"),
    "shifted.csv": (
        (HEADER + ROWS).replace("\n", ",7\n") + "1,2,100,10,999,0.1,0.5,7\n",
        "line 402: it has 8 fields, but the header has 9",
    ),
    "quote.csv": (HEADER + '1,"2,100,10,0,999,0.1,0.5\n' + ROWS, "line 2"),
    "latin.csv": ((HEADER + "1,Café,100,10,0,1,0.1,0.5\n").encode("latin-1"), "line 2: advertiser is Caf"),
    "periods.csv": (HEADER + ROWS + "01,2,100,10,0,1,0.1,0.5\n", "periods 01 and 1 are the same number"),
    "free.csv": (HEADER + ROWS.replace("0.5", "0"), "leastWinningCost is 0 in every row"),
    "price.csv": (step_table().with_columns(mean_price=-1).write_csv(), "line 2: mean_price is -1"),
    "p.csv": (step_table().with_columns(mean_p=1.5).write_csv(), "line 2: mean_p is 1.5, but must be a probability"),
    "idle.csv": (step_table().with_columns(mean_p=None, impressions=9).write_csv(), "line 2: mean_p is empty"),
    "struct.parquet": (parquet(step_table().with_columns(pl.struct("period"))), "the column period is nested"),
    "comma.csv": ((HEADER + ROWS).replace(",", ";").replace(".", ","), "pass --decimal-comma"),
    "budgets.csv": (
        HEADER + ROWS + "1,2,150,10,0,999,0.1,0.5\n",
        "line 402: advertiser 2 has budget 100 and 150 in period 1",
    ),
    "repeat.csv": (HEADER + ROWS + "1,2,100,10,0,3,0.01,0.5\n", "pvIndex 3 is logged more than once"),
    "case.csv": (HEADER + "1,Acme,9,1,0,0,0.1,1\n1,ACME,9,1,1,0,0.1,1\n", "advertisers ACME and Acme"),
    "wide.csv": (HEADER + "9" * (2 << 20), "has a line of 1 MiB"),
    "utf16.csv": ((HEADER + ROWS).encode("utf-16"), "not UTF-8"),
    "cut.csv.gz": (gzip.compress((HEADER + ROWS).encode())[:-30], "truncated"),
    "cut.zip": (zipped(HEADER + ROWS)[:-30], "truncated"),
    "cut.parquet": (parquet(step_table())[:-30], "truncated"),
    "nested.parquet": (parquet(step_table().with_columns(pl.concat_list("cost"))), "the column cost is nested"),
    "nan.parquet": (parquet(step_table().with_columns(action=float("nan"))), "row 1: action is NaN"),
    "state.csv": (
        'period,advertiser,budget,cpa_target,step,state,action,reward,realAllCost\n1,1,1,1,0,"(1, 2)",1,1,1',
        "16 numbers",
    ),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_cause_and_leaves_nothing(name, tmp_path):
    content, cause = BAD[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError) as raised:
        ingest(open_logs([str(tmp_path / name)]), str(tmp_path / "data"))
    assert name in str(raised.value)
    assert cause in str(raised.value)
    assert not (tmp_path / "data").exists()


def test_a_line_is_numbered_from_the_top_of_its_file_whatever_piece_it_is_in(tmp_path, monkeypatch):
    monkeypatch.setattr("probid_ray.data.logs.ingest._FIRST_LOOK_BYTES", 0)
    monkeypatch.setattr(sources, "SPAN_BYTES", 50_000)
    rows = "".join(f"1,2,100,10,0,{k},0.01,0.5\n" for k in range(9000))
    with pytest.raises(InputError, match="line 9002: pValue is NaN"):
        ingested(tmp_path, (HEADER + rows + "1,2,100,10,0,9000,nan,0.5\n").encode())
    assert not (tmp_path / "data").exists()


def test_counts_are_never_doubled(tmp_path):
    table = step_table()
    with pytest.raises(InputError, match="begin with the same rows"):
        ingested(tmp_path / "copy", table, table)
    with pytest.raises(InputError, match=r"log0.csv and .*log1.csv: period 3, advertiser 4, step 5 is logged more"):
        ingested(tmp_path / "overlap", table, table[-1])
    with pytest.raises(InputError, match="given twice"):
        open_logs([str(tmp_path / "copy/log0.csv"), str(tmp_path / "copy")])


def test_kinds_of_log_cannot_be_mixed(tmp_path):
    with pytest.raises(InputError, match=r"is an impression log .* is a step table"):
        ingested(tmp_path, (HEADER + ROWS).encode(), step_table())


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_log_refuses_a_cut_a_copy_and_an_overlap(kind, raw_market, tmp_path):
    table = log_of(kind, raw_market)
    text = table.write_csv().rstrip()
    with pytest.raises(InputError, match=rf"log0.csv, line {len(table) + 1}: .*(cut off|not closed)"):
        ingested(tmp_path / "cut", text[: (text.rindex("\n") + len(text)) // 2].encode())
    with pytest.raises(InputError, match="begin with the same rows"):
        ingested(tmp_path / "copy", table, table)
    for name, second in {"reversed": table.reverse(), "overlap": table[-1]}.items():
        with pytest.raises(InputError, match=r"log0.csv and .*log1.csv: period .* is logged more than once"):
            ingested(tmp_path / name, table, second)


def test_without_pvindex_a_copy_is_refused_and_a_step_in_two_files_is_noted(raw_market, tmp_path):
    table = log_of("impressions", raw_market).drop("pvIndex")
    for name, second in {"reversed": table.reverse(), "overlap": table.filter(step=20)}.items():
        with pytest.raises(InputError, match=r"log0.csv and .*log1.csv: period .* is logged more than once"):
            ingested(tmp_path / name, table, second)
    assert not ingested(tmp_path / "by step", *table.partition_by("step")[:3]).manifest.notes
    noted = ingested(tmp_path / "one row", table, table[-1])
    assert "1 campaign step has rows in more than one file" in describe_data(noted)


def test_a_budget_that_differs_between_files_is_refused(tmp_path):
    table = step_table()
    with pytest.raises(InputError, match="advertiser 0 has cpa_target 8 and 16 in period 0"):
        ingested(tmp_path, table.filter(step=0), table.filter(step=1).with_columns(pl.col("cpa_target") * 2))


def test_a_cost_that_looks_like_a_running_total_is_noted(tmp_path):
    assert not ingested(tmp_path / "a", step_table()).manifest.notes
    running = step_table().with_columns(pl.col("cost").cum_sum().over("period", "advertiser"))
    assert "Is cost a running total" in describe_data(ingested(tmp_path / "b", running))
