import pytest


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        host="127.0.0.1",
        processes=True,
        dashboard_address="127.0.0.1:0",
        n_workers=2,
        threads_per_worker=2,
        local_directory=tmp_path_factory.mktemp("workers"),
    ) as started:
        yield started


@pytest.fixture
def dask(cluster):
    """The options that run a command on the shared cluster."""
    return ["--engine", "dask", "--scheduler", cluster.scheduler_address]
