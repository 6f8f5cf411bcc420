import pytest

from probid_ray.data.workers import InProcess
from probid_ray.rlbp.learn import train
from probid_ray.rlbp.logs import read_log
from probid_ray.rlbp.platform import market_of
from probid_ray.rlbp.simulate import simulate
from tests.rlbp.helpers import QUICK, SPEC


@pytest.fixture(scope="session")
def days():
    """The market's days that the platform's campaigns meet."""
    return market_of(SPEC, InProcess())


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    simulate(SPEC, str(folder := tmp_path_factory.mktemp("platform")))
    return folder


@pytest.fixture(scope="session")
def log(simulated):
    return read_log([str(simulated)])


@pytest.fixture(scope="session")
def run(log, tmp_path_factory):
    return train(log, QUICK, 0, str(tmp_path_factory.mktemp("bandit")))
