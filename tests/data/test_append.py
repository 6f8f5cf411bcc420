from pathlib import Path

import numpy as np
import polars as pl
import pytest

from probid_ray import storage
from probid_ray.cli.main import main
from probid_ray.data.dataset import Dataset
from probid_ray.data.logs import spill
from probid_ray.data.logs.append import append
from probid_ray.data.logs.ingest import open_logs
from probid_ray.errors import InputError
from tests.data.logs import KINDS, assert_same_data, log_of
from tests.helpers import ingested, step_table


def saved(table, file, **options):
    table.write_csv(file)
    return open_logs([str(file)], **options)


def files_of(dataset):
    return {name: Path(dataset.location, name).read_bytes() for name in storage.files_under(dataset.location)}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("late", [1, 2])
def test_appending_equals_ingesting_all_at_once_and_reads_nothing_old(kind, late, raw_market, tmp_path):
    log = log_of(kind, raw_market)
    old = ingested(tmp_path / "old", log.filter(pl.col("period") != late))
    parts = {name: content for name, content in files_of(old).items() if "part-" in name}
    for name in ("../log0.csv", *parts):
        Path(old.location, name).write_bytes(b"unreadable")
    logs = saved(log.filter(period=late), tmp_path / "new.csv")
    grown = append(logs, old.location)
    for name, content in parts.items():
        assert Path(old.location, name).read_bytes() == b"unreadable"
        Path(old.location, name).write_bytes(content)

    whole = ingested(tmp_path / "whole", log)
    assert_same_data(grown, whole)
    assert grown.manifest.fingerprint == whole.manifest.fingerprint
    assert (grown.manifest.rows_read, grown.manifest.replay) == (len(log), old.manifest.replay)
    before = files_of(grown)
    assert files_of(append(logs, old.location)) == before


def test_the_split_moves_forward(tmp_path):
    table = step_table(periods=10)
    old = ingested(tmp_path, table.filter(pl.col("period") < 8))
    assert (old.manifest.split.validation, old.manifest.split.test) == (["6"], ["7"])
    split = append(saved(table.filter(period=8), tmp_path / "8.csv"), old.location).manifest.split
    assert (split.train[-1], split.validation, split.test) == ("6", ["7"], ["8"])
    split = append(
        saved(table.filter(period=9), tmp_path / "9.csv", test_periods=["8", "9"]), old.location
    ).manifest.split
    assert (split.train[-1], split.validation, split.test) == ("6", ["7"], ["8", "9"])


@pytest.mark.parametrize("at", ["impressions/", "steps/", "campaigns.parquet", "dataset.json"])
@pytest.mark.parametrize("then", ["repeat", "another"])
def test_an_interrupted_append_leaves_the_old_data_set(at, then, raw_market, tmp_path, monkeypatch):
    log = log_of("impressions", raw_market)
    old, twin = (ingested(tmp_path / name, log.filter(period=0)) for name in ("old", "twin"))
    logs, writing = saved(log.filter(pl.col("period") > 0), tmp_path / "new.csv"), storage.writing

    def interrupted(location):
        if f"/{at}" in location:
            raise KeyboardInterrupt
        return writing(location)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "writing", interrupted)
        append(logs, old.location)
    left = Dataset(old.location)
    assert (left.manifest, left.split.tolist()) == (old.manifest, old.split.tolist())
    assert_same_data(left, twin)

    logs = logs if then == "repeat" else saved(log.filter(period=2), tmp_path / "other.csv")
    unbroken = append(logs, twin.location)
    if then == "repeat":
        monkeypatch.setattr(spill, "parse", None)
    resumed = append(logs, old.location)
    assert files_of(resumed).keys() == files_of(unbroken).keys()
    assert resumed.manifest.fingerprint == unbroken.manifest.fingerprint
    assert_same_data(resumed, unbroken)


NEW = step_table(periods=1).with_columns(period=7)
REFUSED = {
    "period 3 is already in": NEW.with_columns(period=3),
    "period 2 is already in": pl.concat([step_table(1, 2000).with_columns(period=7), NEW.with_columns(period=2)]),
    "are the same number": NEW.with_columns(period=pl.lit("03")),
    "their time order is unknown": NEW.with_columns(period=pl.lit("Easter")),
    "with a CPC cap, but": NEW.rename({"cpa_target": "cpc_target", "conversions": "clicks"}),
    "is an impression log": NEW.with_columns(pValue=0.1, leastWinningCost=1).drop("action", "cost"),
    "only one has some of the columns": NEW.with_columns(impressions=5),
    "only one has expected conversions": NEW.with_columns(expected_conversions=5),
    "has the steps 1 to 6, but": NEW.with_columns(pl.col("step") + 1),
    "has the steps 0 to 2, but": NEW.filter(pl.col("step") < 3),
    "is logged more than once": pl.concat([step_table(1, 3).with_columns(period=6), NEW, NEW[-1]]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_logs_that_do_not_fit_are_refused_and_change_nothing(cause, tmp_path, monkeypatch):
    monkeypatch.setattr("probid_ray.data.logs.ingest._FIRST_LOOK_BYTES", 0)
    monkeypatch.setattr("probid_ray.data.logs.census.PART_ROWS", 20)  # so that some parts are written first
    before = files_of(old := ingested(tmp_path, step_table()))
    with pytest.raises(InputError, match=rf"new\.csv.*{cause}"):
        append(saved(REFUSED[cause], tmp_path / "new.csv"), old.location)
    assert files_of(old) == before


def test_the_command_repeats_and_refuses_without_starting_a_cluster(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("probid_ray.jobs.datasets.cluster", None)
    old = ingested(tmp_path, step_table(), constraint="budget")
    append(saved(NEW, tmp_path / "new.csv", constraint="budget"), old.location)
    flags = ["--append", "--constraint", "budget", "--out", old.location]
    main(["ingest", str(tmp_path / "new.csv"), *flags])
    assert "5 periods" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        main(["ingest", str(tmp_path / "log0.csv"), *flags])
    assert "period 0, 1, 2, 3 is already in" in capsys.readouterr().err


def test_another_currency_a_simulated_market_and_a_missing_data_set_are_refused(raw_market, tmp_path):
    log = log_of("impressions", raw_market)
    old = ingested(tmp_path, log.filter(period=0))
    logs = saved(log.filter(period=1).with_columns(pl.col("leastWinningCost") * 100), tmp_path / "new.csv")
    for out, cause in {
        old.location: "currency",
        raw_market.location: "simulated",
        tmp_path / "no": "no dataset.json",
    }.items():
        with pytest.raises(InputError, match=cause):
            append(logs, str(out))
    assert not (tmp_path / "no").exists()


def test_new_periods_may_lack_their_first_step_bring_new_names_and_keep_the_stand_in(tmp_path):
    options = {"constraint": "budget"}
    old = ingested(tmp_path, step_table(), **options)
    new = NEW.filter(pl.col("step") > 0).with_columns(pl.col("cost") / 2, advertiser=pl.format("x{}", "advertiser"))
    grown = append(saved(new, tmp_path / "new.csv", **options), old.location)
    episodes = grown.episodes(grown.select("test"))
    assert episodes.valid.tolist() == [[False] + [True] * 5] * 5
    assert (episodes.campaigns.advertiser[0], grown.campaigns.advertiser[0]) == ("x0", "0")
    np.testing.assert_array_equal(grown.campaigns.cap, old.constraint.stand_in)
