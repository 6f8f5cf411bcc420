import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probid_ray.data.logs import census, sources, spill
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.data.workers import InProcess
from tests.data.logs import as_trajectories, assert_same_data, impression_log, random_impressions
from tests.helpers import all_episodes, assert_same_steps, ingested, step_table


def read(path, out, **options):
    return ingest(open_logs([str(path)], **options), str(out))


@pytest.fixture(scope="module")
def log(raw_market):
    return impression_log(raw_market, periods=1)


@pytest.fixture(scope="module")
def clean(log, tmp_path_factory):
    return ingested(tmp_path_factory.mktemp("clean"), log)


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
    ours, theirs = all_episodes(ingested(tmp_path, as_trajectories(raw_market))), all_episodes(raw_market)
    np.testing.assert_array_equal(ours.state, theirs.state)
    np.testing.assert_allclose(ours.cost, theirs.cost, atol=1e-5)


def test_a_parquet_file_may_hold_the_state_as_a_list(raw_market, tmp_path):
    table, state = as_trajectories(raw_market, 2), pl.read_parquet(Path(raw_market.location, "steps"))
    table.with_columns(state.filter(pl.col("advertiser") < 2)["state"]).write_parquet(tmp_path / "log.parquet")
    assert_same_data(read(tmp_path / "log.parquet", tmp_path / "data"), ingested(tmp_path / "text", table))


@settings(max_examples=4)
@given(size=st.integers(50_000, 300_000), packed=st.booleans())
def test_where_a_file_is_cut_changes_nothing(log, clean, tmp_path_factory, size, packed):
    folder, text = tmp_path_factory.mktemp("cut"), log.write_csv().encode()
    (file := folder / ("log.csv.gz" if packed else "log.csv")).write_bytes(gzip.compress(text) if packed else text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "SPAN_BYTES", 3 * size + 1)
        patch.setattr(sources.Span.pieces, "__defaults__", (size,))
        patch.setitem(census.PART_STEPS, "impressions", 96)
        assert_same_data(read(file, folder / "data"), clean)


def test_a_step_table_builds_the_features_that_its_columns_allow(tmp_path):
    table = step_table(1, 1, 4).with_columns(cost=10.0, impressions=pl.Series([100, 200, 0, 400]), conversions=2)
    dataset = ingested(tmp_path, table)
    assert {"price_mean_all", "win_rate_all", "p_mean_now"} <= set(dataset.manifest.missing_features)
    rate = (2 / 100 + 2 / 200) / 2
    assert all_episodes(dataset).state[0, 3] == pytest.approx(
        [0.25, 0.7, 0, 0, 0, 0, rate, 0, 0, 0, rate, 0, 0, 400, 300, 300]
    )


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


@settings(max_examples=10)
@given(
    seed=st.integers(0, 999),
    count=st.integers(1, 300),
    files=st.integers(1, 3),
    size=st.integers(2000, 9000),
    part_rows=st.integers(20, 200),
)
def test_any_impression_log_adds_up_as_a_plain_group_by_does(tmp_path_factory, seed, count, files, size, part_rows):
    random = np.random.default_rng(seed)
    table = random_impressions(random, count, periods=2, advertisers=12, steps=4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources.Span.pieces, "__defaults__", (size,))
        patch.setattr(census, "PART_ROWS", part_rows)
        patch.setattr(census, "_MERGE_AT", 10)
        patch.setattr(spill, "_SMALL_INDEX", 5)
        dataset = ingested(tmp_path_factory.mktemp("any"), *(table[k::files] for k in range(min(files, count))))

    episodes, shown = all_episodes(dataset), pl.col("isExposed")
    assert len(episodes) == table.n_unique(["period", "advertiser"])
    for k, market in enumerate(dataset.impressions(dataset.select("all"))):
        who = {name: int(getattr(dataset.campaigns, name)[k]) for name in ("period", "advertiser")}
        rows = table.filter(**who).sort("step", "pvIndex")
        np.testing.assert_array_equal(
            [market.p, market.price], rows["pValue", "leastWinningCost"].to_numpy().T.astype("f")
        )
        plain = np.zeros((dataset.manifest.steps, 4))
        sums = (pl.len(), (shown * pl.col("cost")).sum(), (shown * pl.col("conversionAction")).sum().alias("value"))
        for step, *totals in rows.group_by("step").agg(*sums, pl.sum("bid") / pl.sum("pValue")).rows():
            plain[step - dataset.manifest.first_step] = totals
        ours = [market.volume, episodes.cost[k], episodes.conversions[k], episodes.action[k]]
        np.testing.assert_allclose(np.transpose(ours), plain)
