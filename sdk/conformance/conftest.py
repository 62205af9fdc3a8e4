from __future__ import annotations

from collections.abc import Iterator

import pytest

from cluster import Cluster
from stage import Stage
from workers import WORKERS


@pytest.fixture(scope="session", params=WORKERS)
def shared_stage(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Stage]:
    cluster = Cluster(tmp_path_factory.mktemp(request.param), 3)
    try:
        cluster.start()
        stage = Stage(cluster, request.param)
        yield stage
        stage.reset(keep=0)
    finally:
        cluster.close()


@pytest.fixture
def stage(shared_stage: Stage) -> Iterator[Stage]:
    """A healthy cluster with one worker."""
    print(f"Each process has a log under {shared_stage.cluster.folder}")
    shared_stage.worker()
    yield shared_stage
    shared_stage.reset(keep=1)
