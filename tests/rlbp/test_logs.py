import gzip
import re
from datetime import date

import numpy as np
import polars as pl
import pytest

from probid_ray.errors import InputError
from probid_ray.rlbp.columns import Reading
from probid_ray.rlbp.logs import read_log
from tests.data.forms import SAVED_AS
from tests.rlbp.helpers import changed, log_of, toy

BASELINES = ("default_utilization", "default_cpc")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"default_utilization": 0}, "the baseline default_utilization is 0"),
        ({"default_cpc": 0}, "the baseline default_cpc is 0"),
        ({"default_utilization": None}, "default_cpc has no default_utilization"),
        ({"propensity": 0}, "the propensity is 0"),
        ({"propensity": None}, "the propensity is missing"),
        ({"propensity": 11.1}, "the propensity must be above 0 and at most 1"),
        ({"action": 9}, "the action is unknown"),
        ({"action": -1}, "the action is unknown"),
        ({"action": 2.5}, "the action is unknown"),
        ({"action": None}, "the action is unknown"),
        ({"cpc": 0}, "the CPC is 0"),
        ({"utilization": None}, "the day has neither"),
        ({"days_left": 0}, "days_left is 0"),
    ],
)
def test_bad_rows_are_refused_by_their_lines(values, cause, tmp_path):
    with pytest.raises(InputError, match=f"log.csv, line 5, line 42: {cause}"):
        log_of(changed(toy(), [3, 40], **values), tmp_path)


def test_many_bad_rows_are_counted(tmp_path):
    with pytest.raises(InputError, match="line 2, line 3, line 4, line 5, line 6 and 91 more"):
        log_of(toy().with_columns(propensity=0), tmp_path)


def test_a_repeated_campaign_day_is_refused_across_files(tmp_path):
    toy().write_csv(tmp_path / "a.csv")
    toy()[10].write_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"a.csv, line 12 and .*b.parquet, row 1: campaign 1, day 2 is given more"):
        read_log([str(tmp_path / "a.csv"), str(tmp_path / "b.parquet")])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (toy().drop("cpc"), "needs the column cpc, or both spend and clicks"),
        (toy().drop("default_cpc"), "needs both of the columns"),
        (toy().drop(BASELINES).with_columns(action=0), "no row has a baseline"),
        (toy().with_columns(**{f"propensity_{k}": 0.2 for k in range(9)}), "must add up to 1"),
        (toy(days=2).with_columns(day=pl.Series(["01/02/2026", "02/01/2026"] * 12)), "day first or month first"),
    ],
)
def test_a_log_that_cannot_be_used_says_why(frame, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        log_of(frame, tmp_path)


def test_an_outcome_is_no_feature(tmp_path):
    with pytest.raises(InputError, match="cpc cannot be a feature"):
        log_of(toy(), tmp_path, features=["CPC"])


def test_baselines_come_from_the_campaigns_earlier_default_days_alone(tmp_path):
    frame = toy(2, 5).drop(BASELINES)
    frame = frame.with_columns(
        action=pl.Series([0, 4, 1, 4, 2, 3, 3, 4, 3, 3]),
        utilization=pl.Series([0.9, 0.5, 0.6, 1.0, 0.6, 0.1, 0.1, 0.8, 0.4, 1.0]),
        cpc=pl.Series([9, 2, 3, None, 1, 9, 9, 4, 5, 2]),
    )
    log = log_of(frame.reverse(), tmp_path)
    expected = [[0.2, 0.5], [1.0, 0], [-0.2, -0.5], [-0.5, 0.25], [0.25, -0.5]]
    assert log.decisions.reward == pytest.approx(np.array(expected))
    assert (log.counts.derived_baselines, log.counts.without_baseline, log.counts.without_clicks) == (5, 5, 1)
    with pytest.raises(InputError, match="line 10, line 11: the baseline is 0"):
        log_of(changed(frame, [7], utilization=0), tmp_path)


def test_spend_and_clicks_stand_in_and_a_day_without_clicks_is_counted(tmp_path):
    frame = toy(1, 2).drop("utilization", "cpc").with_columns(budget=100, spend=60, clicks=pl.Series([20, 0]))
    log = log_of(frame, tmp_path)
    assert log.decisions.reward == pytest.approx(np.array([[0.2, 0.5], [0.2, 0]]))
    assert log.decisions.default_spend.tolist() == [50, 50]
    assert log.features == ["days_left", "budget", "feature_x"]
    assert re.search("no clicks, whose CPC counts as unchanged: 1", log.counts.describe())


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_saved_form_gives_the_same_log(form, tmp_path):
    frame = toy().with_columns(cpc=pl.col("feature_x") + 5)
    (tmp_path / "form.csv.gz").write_bytes(gzip.compress(SAVED_AS[form](frame).encode()))
    assert read_log([str(tmp_path / "form.csv.gz")]).fingerprint == log_of(frame, tmp_path).fingerprint


def test_own_names_dates_and_huge_ids_are_read(tmp_path):
    frame = toy().with_columns(
        campaign=pl.col("campaign").cast(pl.UInt64) + 2**63, day=date(2026, 12, 28) + pl.duration(days="day")
    )
    theirs = frame.rename({"campaign": "Line Item", "propensity": "prob", "feature_x": "Pace"})
    log = log_of(theirs, tmp_path, features=["Pace"], reading=Reading(["campaign=Line Item", "propensity=prob"]))
    assert (log.counts.campaigns, log.days[-1]) == (12, "2027-01-04")
    assert log.decisions.states.campaign[-1] == str(2**63 + 11)
    np.testing.assert_array_equal(log.decisions.states.features, log_of(toy(), tmp_path).decisions.states.features)


def test_a_next_day_is_the_same_campaigns_and_never_jumps_a_gap(tmp_path):
    rows = log_of(toy(2, 4)[[0, 1, 3, 4, 5, 6]], tmp_path).decisions
    assert rows.following().tolist() == [1, -1, -1, 4, 5, -1]


def test_21_days_train_and_7_are_held_out(log):
    earlier, later = log.split()
    assert (earlier.days, later.days) == ([*map(str, range(21))], [*map(str, range(21, 28))])
    assert len(earlier.decisions) + len(later.decisions) == log.counts.rows
