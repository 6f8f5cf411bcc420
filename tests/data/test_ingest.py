import gzip
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probid_ray.data.logs import census, sources, spill
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.data.workers import InProcess
from tests.helpers import all_episodes, assert_same_steps, ingested, step_table


def read(path, out, **options):
    return ingest(open_logs([str(path)], **options), str(out))


@pytest.fixture(scope="module")
def log(raw_market):
    return pl.read_csv(Path(raw_market.location, "raw/period-0.csv")).filter(pl.col("advertiserNumber") < 5)


@pytest.fixture(scope="module")
def clean(log, tmp_path_factory):
    return ingested(tmp_path_factory.mktemp("clean"), log)


def assert_same_data(first, second):
    assert_same_steps(all_episodes(first), all_episodes(second))
    for ours, theirs in zip(*(data.impressions(data.select("all")) for data in (first, second)), strict=True):
        np.testing.assert_array_equal([ours.p, ours.price], [theirs.p, theirs.price])


def test_auctionnets_log_gives_its_own_trajectories(shared, tmp_path):
    theirs = pl.read_csv(shared / "golden/period-3-rlData.csv.gz")
    state = [[float(x.replace("np.float64", "").strip("() ")) for x in text.split(",")] for text in theirs["state"]]
    dataset = read(shared / "golden/period-3.csv.gz", tmp_path / "impressions")
    ours = pl.read_parquet(tmp_path / "impressions/steps")
    np.testing.assert_allclose(ours["state"].to_numpy(), state, rtol=2e-7)
    names = {"action": "action", "conversions": "reward", "expected_conversions": "reward_continuous", "done": "done"}
    for name, their_name in (names | {"advertiser": "advertiserNumber", "step": "timeStepIndex"}).items():
        np.testing.assert_allclose(ours[name].to_numpy(), theirs[their_name].to_numpy(), rtol=1e-12)
    assert_same_steps(
        all_episodes(dataset), all_episodes(read(shared / "golden/period-3-rlData.csv.gz", tmp_path / "t"))
    )


def test_the_real_episode_keeps_its_totals(shared, tmp_path):
    episodes = all_episodes(read(shared / "auctionnet/dense_trajectory_sample.csv", tmp_path))
    assert episodes.conversions.sum() == 155
    assert episodes.cost.sum() == pytest.approx(749.996, abs=5e-4)
    assert episodes.expected.sum() == pytest.approx(141.016, abs=5e-4)


def test_raw_logs_give_back_the_simulated_data_set(raw_market, tmp_path):
    dataset = read(Path(raw_market.location, "raw"), tmp_path)
    assert_same_data(dataset, raw_market)
    assert dataset.manifest.split == raw_market.manifest.split
    assert 0 < dataset.rules.stop_level <= 0.1


def test_trajectories_give_back_the_steps_that_they_were_made_from(raw_market, tmp_path):
    steps = pl.read_parquet(Path(raw_market.location, "steps"))
    table = steps.rename({"conversions": "reward", "expected_conversions": "reward_continuous"}).with_columns(
        realAllCost=pl.col("cost").sum().over("period", "advertiser"),
        state=pl.Series([str(tuple(np.float64(x) for x in row)) for row in steps["state"].to_numpy()]),
    )
    ours, theirs = all_episodes(ingested(tmp_path, table.drop("cost"))), all_episodes(raw_market)
    np.testing.assert_array_equal(ours.state, theirs.state)
    np.testing.assert_allclose(ours.cost, theirs.cost, atol=1e-5)


SAVED_AS = {
    "semicolons": lambda log: log.write_csv(separator=";"),
    "tabs": lambda log: log.write_csv(separator="\t"),
    "bom and crlf": lambda log: "\ufeff" + log.write_csv(line_terminator="\r\n"),
    "cr": lambda log: log.write_csv(line_terminator="\r"),
    "a line of spaces": lambda log: log.write_csv().replace("\n", "\n   \n", 2),
    "quoted": lambda log: log.write_csv(quote_style="always"),
    "letter case and spaces": lambda log: log.rename(lambda name: f" {name.upper()} ").write_csv(),
    "reordered and extra": lambda log: log.select(pl.lit("a, b").alias("note"), *log.columns[::-1]).write_csv(),
    "title": lambda log: "Auction export\n\n" + log.write_csv(),
    "padded title": lambda log: "Export" + ";" * 17 + "\n" + log.write_csv(separator=";"),
    "empty rows": lambda log: log.write_csv().replace("\n", "\n\n" + "," * 17 + "\n  \n", 3) + "\n\n",
    "shuffled": lambda log: log.sample(fraction=1, shuffle=True, seed=0).write_csv(),
    "words for flags": lambda log: log.with_columns(pl.col("xi", "isExposed").cast(bool)).write_csv(),
    "steps from 1": lambda log: log.with_columns(pl.col("timeStepIndex") + 1).write_csv(),
    "no last newline": lambda log: log.write_csv().rstrip(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them_give_the_clean_result(form, log, clean, tmp_path):
    assert_same_data(ingested(tmp_path, SAVED_AS[form](log).encode()), clean)


def test_decimal_commas_and_other_column_names_are_read_when_named(log, clean, tmp_path):
    text = log.rename({"pValue": "pcvr", "timeStepIndex": "slot"}).write_csv(separator=";", decimal_comma=True)
    options = {"columns": ["pValue=pcvr", "step=slot"], "decimal_comma": True}
    assert_same_data(ingested(tmp_path, text.encode(), **options), clean)


def test_archives_parquet_and_split_files_give_the_clean_result(log, clean, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    first, second, third, fourth = (log[k::4] for k in range(4))
    (logs / "a.csv.gz").write_bytes(gzip.compress(first.write_csv().encode()))
    with zipfile.ZipFile(logs / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("day/b.csv", second.write_csv())
        archive.writestr("day/c.CSV", third.write_csv())
        archive.writestr("__MACOSX/day/._b.csv", b"\0\5")
    fourth.write_parquet(logs / "d.parquet", row_group_size=100)
    (logs / "README.txt").write_text("Not a log.")
    assert_same_data(read(logs, tmp_path / "data"), clean)


@settings(max_examples=8)
@given(size=st.integers(20_000, 300_000), packed=st.booleans())
def test_where_a_file_is_cut_changes_nothing(log, clean, tmp_path_factory, size, packed):
    folder, text = tmp_path_factory.mktemp("cut"), log.write_csv().encode()
    (file := folder / ("log.csv.gz" if packed else "log.csv")).write_bytes(gzip.compress(text) if packed else text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "SPAN_BYTES", 3 * size + 1)
        patch.setattr(sources.Span.pieces, "__defaults__", (size,))
        patch.setitem(census.PART_STEPS, "impressions", 96)
        assert_same_data(read(file, folder / "data"), clean)


def test_logs_without_outcomes_can_still_be_replayed(log, clean, tmp_path):
    least = ["deliveryPeriodIndex", "advertiserNumber", "budget", "CPAConstraint", "timeStepIndex"]
    dataset = ingested(tmp_path, log.select(*least, "pValue", "leastWinningCost"))
    assert not dataset.manifest.has_actions
    np.testing.assert_allclose(dataset.curves(np.arange(5)).won, clean.curves(np.arange(5)).won, rtol=1e-6)


def test_a_step_table_builds_the_features_that_its_columns_allow(tmp_path):
    table = step_table(1, 1, 4).with_columns(cost=10.0, impressions=pl.Series([100, 200, 0, 400]), conversions=2)
    dataset = ingested(tmp_path, table)
    assert {"price_mean_all", "win_rate_all", "p_mean_now"} <= set(dataset.manifest.missing_features)
    rate = (2 / 100 + 2 / 200) / 2
    assert all_episodes(dataset).state[0, 3] == pytest.approx(
        [0.25, 0.7, 0, 0, 0, 0, rate, 0, 0, 0, rate, 0, 0, 400, 300, 300]
    )


def test_a_campaign_that_starts_late_is_masked_until_then(tmp_path):
    episodes = all_episodes(
        ingested(tmp_path, step_table(1, 2, 4).filter((pl.col("advertiser") == 0) | (pl.col("step") > 1)))
    )
    assert episodes.valid.tolist() == [[True] * 4, [False, False, True, True]]


def test_text_and_very_large_ids_are_kept_apart(tmp_path):
    names = ["=1+1", "007", "7", "98765432109876543210", "98765432109876543211"]
    dataset = ingested(tmp_path, step_table().with_columns(pl.col("advertiser").replace_strict(range(5), names)))
    assert set(dataset.campaigns.advertiser) == set(names)


def test_an_interrupted_ingestion_resumes_without_parsing_again(log, clean, tmp_path, monkeypatch):
    class Interrupted(InProcess):
        def map_expanded(self, *arguments):
            raise KeyboardInterrupt

    log.write_csv(tmp_path / "log.csv")
    logs = open_logs([str(tmp_path / "log.csv")])
    with pytest.raises(KeyboardInterrupt):
        ingest(logs, str(tmp_path / "data"), Interrupted())
    assert not (tmp_path / "data/dataset.json").exists()
    monkeypatch.setattr(spill, "parse", None)
    assert_same_data(ingest(logs, str(tmp_path / "data")), clean)
