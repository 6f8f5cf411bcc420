import polars as pl
import pytest

from probid_ray.data.labels import in_time_order
from probid_ray.errors import InputError
from tests.helpers import ingested, step_table


def test_the_latest_periods_are_held_out(tmp_path):
    split = ingested(tmp_path, step_table(periods=16)).manifest.split
    assert (split.by, split.validation, split.test) == ("period", ["12", "13"], ["14", "15"])


def test_with_too_few_periods_whole_advertisers_are_held_out(tmp_path):
    dataset = ingested(tmp_path, step_table(periods=2, advertisers=8))
    names = [set(dataset.campaigns.advertiser[dataset.select(part)]) for part in ("train", "validation", "test")]
    assert dataset.manifest.split.by == "advertiser"
    assert [len(part) for part in names] == [6, 1, 1]


def test_test_periods_can_be_chosen(tmp_path):
    split = ingested(tmp_path / "a", step_table(), test_periods=["1.0"]).manifest.split
    assert (split.train, split.validation, split.test) == (["0", "2"], ["3"], ["1"])
    with pytest.raises(InputError, match="--test-periods names 9"):
        ingested(tmp_path / "b", step_table(), test_periods=["9"])


@pytest.mark.parametrize(
    "periods",
    [
        ["2", "10", "11"],
        ["day-9", "day-10"],
        ["2025-12-31", "2026-01-02", "2026-02-01"],
        ["31/12/2025", "02/01/2026", "01/02/2026"],
        ["12/31/2025", "01/02/2026", "02/01/2026"],
        ["30 Apr 2026", "1 May 2026"],
    ],
)
def test_periods_are_put_in_time_order(periods, tmp_path):
    table = step_table(len(periods)).with_columns(pl.col("period").replace_strict(range(len(periods)), periods))
    assert list(dict.fromkeys(ingested(tmp_path, table.reverse()).campaigns.period)) == periods


def test_dates_whose_order_is_ambiguous_are_refused():
    with pytest.raises(InputError, match="day first or month first"):
        in_time_order(["01/02/2026", "02/01/2026"])
