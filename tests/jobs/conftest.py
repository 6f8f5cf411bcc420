import pytest

from probid_ray.jobs.cluster import cluster


@pytest.fixture(scope="module")
def two_cpus():
    with cluster(cpus=2):
        yield
