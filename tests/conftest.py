import importlib
import os
from pathlib import Path

import hypothesis
import pytest
import torch

from probid_ray.data.manifest import SimulatedMarket
from probid_ray.simulation.simulate import simulate

os.environ.pop("RAY_ADDRESS", None)
importlib.import_module("probid_ray.jobs")  # before anything imports Ray, so that its cluster stays on loopback
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several processes, one takes all the tests that need Ray or S3, so there is one cluster at a time."""

    def is_slow(item):
        return bool(item.get_closest_marker("ray")) or "bucket" in item.fixturenames

    items.sort(key=is_slow, reverse=True)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("servers" if is_slow(item) else item.path.stem))


@pytest.fixture(scope="session")
def shared():
    """Public reference data, which is kept outside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture(scope="session")
def market(tmp_path_factory):
    """Eight small dense periods."""
    spec = SimulatedMarket(market="dense", periods=8, impressions=20_000)
    return simulate(spec, str(tmp_path_factory.mktemp("market")))


@pytest.fixture(scope="session")
def raw_market(tmp_path_factory):
    """Three tiny periods, with their impression logs in `raw/`."""
    spec = SimulatedMarket(market="dense", periods=3, impressions=1500)
    return simulate(spec, str(tmp_path_factory.mktemp("raw")), raw="csv")
