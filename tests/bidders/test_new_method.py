"""The worked example of docs/new-method.md."""

import re
from pathlib import Path

import polars as pl
import pytest

from probid_ray.bidders.registry import METHODS
from probid_ray.training.loop import train
from probid_ray.training.space import Space
from probid_ray.training.task import Task
from tests.helpers import campaigns, ingested, play, step_table

PAGE = (Path(__file__).parents[2] / "docs" / "new-method.md").read_text()


def test_the_example_trains_from_its_space_and_bids_as_the_best_days_did(tmp_path, monkeypatch):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL))
    (tmp_path / "best_days.py").write_text(blocks["python"])
    (tmp_path / "space.yaml").write_text(blocks["yaml"])
    monkeypatch.syspath_prepend(tmp_path)
    name, attribute = re.search(r'`"(.+)": "probid_ray\.bidders\.(.+)"`', PAGE).groups()
    monkeypatch.setitem(METHODS, name, attribute)

    space, good = Space.read(str(tmp_path / "space.yaml")), pl.col("advertiser") < 2
    table = step_table().with_columns(budget=100.0, cpa_target=10.0, cost=5.0)
    table = table.with_columns(action=pl.when(good).then(12.0).otherwise(pl.col("action")), conversions=good.cast(int))
    config = space.config(space.starting_point() | {"validations": 1})
    run = train(Task(name, config, 0, ingested(tmp_path, table)), str(tmp_path / "run"))
    assert play(run.bidder(), campaigns([100], [10]), [5] * 6) == pytest.approx(12, abs=0.2)
