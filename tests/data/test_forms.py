"""Every kind of log, in every form, gives the clean file's result."""

import gzip
import zipfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from probid_ray.data.logs.ingest import ingest, open_logs
from tests.data.forms import SAVED_AS
from tests.data.logs import KINDS, assert_same_data, log_of
from tests.helpers import all_episodes, ingested, step_table


@pytest.fixture(scope="module", params=KINDS)
def log(request, raw_market):
    return log_of(request.param, raw_market)


@pytest.fixture(scope="module")
def clean(log, tmp_path_factory):
    return ingested(tmp_path_factory.mktemp("clean"), log)


def relabelled(name, labels):
    return pl.col(name).replace_strict(range(len(labels)), labels)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_is_read_however_it_was_saved(form, log, clean, tmp_path):
    dataset = ingested(tmp_path, SAVED_AS[form](log).encode())
    assert dataset.manifest.fingerprint == clean.manifest.fingerprint
    assert_same_data(dataset, clean)


SPELLED = {
    "steps from 1": pl.col("step") + 1,
    "dates": relabelled("period", [date(2025, 12, 31) + timedelta(k) for k in range(3)]),
    "text ids": relabelled("advertiser", ["<script>", "=1+1 Café"]),
    "very large ids": relabelled("advertiser", ["98765432109876543210", "98765432109876543211"]),
    "ids with zeros": relabelled("advertiser", ["7", "007"]),
}


@pytest.mark.parametrize("form", SPELLED)
@pytest.mark.parametrize("parquet", [False, True])
def test_labels_and_steps_may_be_spelled_in_other_ways(form, parquet, log, clean, tmp_path):
    log = log.with_columns(SPELLED[form])
    (log.write_parquet if parquet else log.write_csv)(file := tmp_path / ("log.parquet" if parquet else "log.csv"))
    dataset = ingest(open_logs([str(file)]), str(tmp_path / "data"))
    assert set(dataset.campaigns.advertiser) == set(log["advertiser"].cast(str))
    assert_same_data(dataset, clean)


def test_decimal_commas_and_other_column_names_are_read_when_named(log, clean, tmp_path):
    text = log.rename({"cpa_target": "tCPA", "step": "slot"}).write_csv(separator=";", decimal_comma=True)
    options = {"columns": ["CPAConstraint=tcpa", "step=slot"], "decimal_comma": True}
    assert_same_data(ingested(tmp_path, text.encode(), **options), clean)


def test_a_period_may_be_split_over_files_of_every_packing(log, clean, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    first, second, third, fourth, fifth = (log[k::5] for k in range(5))
    (logs / "a.csv.gz").write_bytes(gzip.compress(first.write_csv().encode()))
    with zipfile.ZipFile(logs / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("day/b.csv", second.write_csv())
        archive.writestr("day/c.CSV", third.write_csv())
        archive.writestr("__MACOSX/day/._b.csv", b"\0\5")
    fourth.write_parquet(logs / "d.parquet", row_group_size=100)
    fifth.select(fifth.columns[::-1]).write_csv(logs / "e.tsv", separator="\t")
    (logs / "README.txt").write_text("Not a log.")
    assert_same_data(ingest(open_logs([str(logs)]), str(tmp_path / "data")), clean)


def test_a_late_start_and_a_step_with_no_rows_are_masked(log, clean, tmp_path):
    absent = (pl.col("step") == 20) | ((pl.col("advertiser") == 1) & (pl.col("step") < 5))
    ours, whole = all_episodes(ingested(tmp_path, log.filter(~absent))), all_episodes(clean)
    present = (np.arange(48) != 20) & ((whole.campaigns.advertiser[:, None] == "0") | (np.arange(48) >= 5))
    np.testing.assert_array_equal(ours.valid, whole.valid & present)
    np.testing.assert_array_equal(ours.action, whole.action * present)
    assert np.isfinite(ours.state).all()


def test_a_step_with_no_traffic_may_leave_its_means_empty(tmp_path):
    busy = pl.col("step") != 2
    table = step_table().with_columns(pl.col("cost", "conversions") * busy, impressions=50 * busy, mean_p=0.1)
    empty = table.with_columns(pl.when(busy).then(pl.col("action", "mean_p")))
    assert_same_data(ingested(tmp_path / "empty", empty), ingested(tmp_path / "absent", table.filter(busy)))


@pytest.mark.parametrize(
    "spelled",
    [
        pl.col("xi", "isExposed", "isEnd").cast(bool),
        pl.col("pvIndex") + 2**62,
        pl.format("req-{}", "pvIndex").alias("pvIndex"),
    ],
)
def test_flags_may_be_words_and_impression_ids_any_text(spelled, raw_market, tmp_path):
    log = log_of("impressions", raw_market)
    clean, ordered = ingested(tmp_path / "clean", log), ingested(tmp_path / "ordered", log.with_columns(spelled))
    assert ordered.manifest.fingerprint == clean.manifest.fingerprint
    assert_same_data(ingested(tmp_path / "reversed", log.with_columns(spelled).reverse()), ordered)


def test_a_quoted_line_break_is_read_where_the_first_look_ends(tmp_path, monkeypatch):
    monkeypatch.setattr("probid_ray.data.logs.ingest._FIRST_LOOK_BYTES", 0)
    table = step_table()
    noted = ingested(tmp_path / "noted", table.with_columns(note=pl.lit("a line\n" * 200)))
    assert_same_data(noted, ingested(tmp_path / "clean", table))
