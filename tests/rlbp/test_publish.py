import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from probid_ray.bidders.pid import Gains
from probid_ray.errors import InputError, StorageError
from probid_ray.rlbp.bandit import BanditRun
from probid_ray.rlbp.logs import read_log
from probid_ray.rlbp.lookup import GainTable
from probid_ray.rlbp.platform import Platform
from probid_ray.rlbp.publish import join, publish
from probid_ray.rlbp.simulate import explore
from tests.rlbp.helpers import SPEC, rlbp

DEFAULT = Gains(*SPEC.gains)
MANUAL = Path(__file__).parents[2] / "docs/rlbp.md"


@pytest.fixture
def morning(simulated):
    return pl.read_parquet(simulated / "campaigns.parquet")


@pytest.fixture
def published(run, tmp_path):
    def table(morning, name="table.parquet", **options):
        morning.write_parquet(tmp_path / "morning.parquet")
        publish(run.bandit(), str(tmp_path / "morning.parquet"), str(tmp_path / name), DEFAULT, **options)
        file = tmp_path / name
        return pl.read_csv(file, infer_schema_length=None) if file.suffix == ".csv" else pl.read_parquet(file)

    return table


def test_actions_are_drawn_with_the_published_propensities_in_any_order_of_rows(published, morning):
    many = morning[0].select(pl.all().gather([0] * 4000)).with_columns(campaign=pl.int_range(10**6, 10**6 + 4000))
    table = published(pl.concat([morning, many]))
    each, action = table.select(f"propensity_{k}" for k in range(9)).to_numpy(), table["action"].to_numpy()
    assert ((each > 0).sum(axis=1) == 3).all()
    assert (table["propensity"].to_numpy() == each[np.arange(len(table)), action]).all()
    assert np.bincount(action, minlength=9) / len(table) == pytest.approx(each.mean(axis=0), abs=0.02)
    assert table["kp"].to_numpy() == pytest.approx(DEFAULT.p * (0.8 + 0.2 * (action // 3)))
    assert published(morning.reverse())["action"].to_list() == table["action"][: len(morning)].to_list()[::-1]


@pytest.mark.parametrize("name", ["table.parquet", "table.csv"])
def test_the_reader_gives_default_gains_to_a_missing_campaign_and_on_another_day(name, published, morning, tmp_path):
    row = published(morning, name).filter(action=0).row(0, named=True)
    gains = GainTable.read(str(tmp_path / name), DEFAULT, day=28).gains([row["campaign"], "new"])
    assert (gains.p.tolist(), gains.i.tolist(), gains.d) == ([row["kp"], DEFAULT.p], [row["ki"], DEFAULT.i], row["kd"])
    assert GainTable.read(str(tmp_path / name), DEFAULT, day=29).gains([row["campaign"]]).p == DEFAULT.p


def test_the_manuals_reader_runs_without_torch_or_ray(published, morning, tmp_path):
    published(morning)
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    check = "import sys; assert not {'torch', 'ray'} & set(sys.modules); assert (factor > 1).all()"
    script = f"import os; os.chdir({str(tmp_path)!r})\n{example}\n{check}"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_failed_publication_leaves_yesterdays_table(published, morning, tmp_path, monkeypatch):
    def full_disk(table, stream):
        stream.write(b"half a table")
        raise OSError("no space left")

    before = published(morning)
    monkeypatch.setattr("pyarrow.parquet.write_table", full_disk)
    with pytest.raises(StorageError, match="no space left"):
        published(morning.with_columns(day=29))
    assert_frame_equal(pl.read_parquet(tmp_path / "table.parquet"), before)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["morning.parquet", "table.parquet"]


def test_a_wrong_morning_or_output_is_refused(published, morning):
    two_days = pl.concat([morning, morning.with_columns(pl.col("day") + 1)])
    for frame, name, cause in [
        (morning, "morning.parquet", "is not a published table"),
        (morning, "table.json", "ends in .parquet or .csv"),
        (morning.drop("feature_bid"), "t.parquet", "missing the column feature_bid"),
        (morning[[0, 1, 0]], "t.parquet", "row 1 and .*row 3: campaign"),
        (two_days, "t.parquet", "name one with --day"),
        (morning[0].with_columns(campaign=pl.lit("=1+1")), "t.csv", "a spreadsheet would run"),
    ]:
        with pytest.raises(InputError, match=cause):
            published(frame, name)
    assert set(published(two_days, day="29")["day"]) == {29}
    assert set(published(morning.drop("day"), day="2027-01-05")["day"]) == {"2027-01-05"}


def test_joining_refuses_empty_outcomes_and_never_replaces_a_log(published, morning, tmp_path):
    def joined(outcomes):
        outcomes.write_csv(tmp_path / "outcomes.csv")
        return join(str(tmp_path / "table.parquet"), [str(tmp_path / "outcomes.csv")], str(tmp_path / "log.csv"))

    outcomes = published(morning[:3]).select("campaign", "day", spend=pl.Series([5, 6, None]), clicks=1)
    with pytest.raises(InputError, match="line 4: the day has neither"):
        joined(outcomes)
    with pytest.raises(InputError, match="has no campaign-day of"):
        joined(outcomes[:2].with_columns(day=27))
    assert joined(outcomes[:2]) == (2, 1, 0)
    with pytest.raises(InputError, match="a log is never replaced"):
        joined(outcomes[:2])


def test_a_week_of_publishing_running_logging_and_retraining(days, tmp_path, capsys):
    """Two weeks of exploring, with no control arm in the week that follows."""
    history, logs, table = tmp_path / "history.parquet", tmp_path / "logs", str(tmp_path / "table.parquet")
    explored = pl.from_arrow(explore(SPEC, days, range(400))[0]).filter(pl.col("day") < 14)
    explored.write_parquet(history)
    platform = Platform(SPEC, days, range(400))
    for day in range(platform.calendar.start, 14):
        platform.run(day, DEFAULT)

    known, rows, arrivals = set(explored["campaign"]), 0, 0
    for day in range(14, 21):
        run = tmp_path / f"run-{day}"
        rlbp("train", "--logs", history, *[logs] * logs.exists(), "--steps", 20, "--out", run)
        assert BanditRun.open(str(run)).manifest.counts.rows == len(explored) + rows

        morning = pl.DataFrame(platform.morning(day))
        morning[:-1].write_csv(tmp_path / "morning.csv")  # the last campaign comes too late for the table
        rlbp("publish", run, "--campaigns", tmp_path / "morning.csv", "--exploration", 0.5, "--out", table)
        new = set(morning["campaign"][:-1]) - known
        known, arrivals = known | new, arrivals + len(new)

        gains = GainTable.read(table, DEFAULT, day).gains(morning["campaign"])
        assert gains.p.tolist() == [*pl.read_parquet(table)["kp"], DEFAULT.p]
        happened = platform.run(day, gains)
        outcomes = morning.select("campaign", "day", cost=happened.spend, clicks=happened.clicks)
        outcomes.reverse().write_csv(file := tmp_path / "outcomes.csv")
        rlbp("join", table, "--outcomes", file, "--column", "spend=cost", "--out", logs / f"{day}.parquet")
        assert "1 that were not in the table" in capsys.readouterr().out
        logged = pl.read_parquet(logs / f"{day}.parquet")
        assert logged["spend"].to_list() == happened.spend[:-1].tolist()
        assert_frame_equal(*(one.select("action", "propensity") for one in (logged, pl.read_parquet(table))))
        rows += len(logged)

    log = read_log([str(history), str(logs)])
    assert arrivals > 30
    assert (len(log.days), log.counts.campaigns) == (21, len(known))
    assert log.counts.derived_baselines + log.counts.without_baseline == rows
    assert log.counts.derived_baselines > rows / 2
