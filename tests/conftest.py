import os
from pathlib import Path

import pytest

from elmsight.pictures.synthetic import write_turntable


@pytest.fixture(scope="session")
def data() -> Path:
    """The directory of real data sets, which may not be redistributed with the package."""
    directory = os.environ.get("ELMSIGHT_DATA")
    if not directory:
        pytest.skip("needs the real data sets: set ELMSIGHT_DATA to their directory")
    return Path(directory)


@pytest.fixture(scope="module")
def cluster():
    """Two worker processes on loopback, as Dask's default scheduler."""
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, **options) as local, distributed.Client(local):
        yield local


@pytest.fixture(scope="session")
def turntable(tmp_path_factory) -> Path:
    """A synthetic set in the Washington layout: 3 categories of 2 objects, 4 views a video."""
    directory = tmp_path_factory.mktemp("turntable")
    write_turntable(directory, n_categories=3, n_instances=2, n_views=4, size=48)
    return directory
