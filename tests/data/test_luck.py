from datetime import date

import polars as pl
import pytest

from probid_ray.data.dataset import campaign_keys
from tests.helpers import all_episodes, assert_same_steps, ingested, step_table


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%Y-%m-%d 00:00"])
def test_a_dates_spelling_changes_no_draw(spelling, tmp_path):
    days = {k: date(2026, 3, 11 + k) for k in range(4)}
    log = step_table().with_columns(pl.col("period").replace_strict(days), pValue=0.5, leastWinningCost="cost")
    log = log.drop("action", "cost", "conversions")  # so that its bids and conversions are drawn
    plain = ingested(tmp_path / "plain", log)
    other = ingested(tmp_path / "other", log.with_columns(pl.col("period").cast(pl.Datetime).dt.strftime(spelling)))
    assert campaign_keys(other.campaigns).tolist() == campaign_keys(plain.campaigns).tolist()
    assert len(set(campaign_keys(plain.campaigns))) == len(plain.campaigns)
    assert_same_steps(all_episodes(other), all_episodes(plain))
