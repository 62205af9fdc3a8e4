from __future__ import annotations

from collections.abc import Iterator

import pytest

from cluster import Cluster


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), 1)
    yield cluster
    cluster.close()


@pytest.fixture
def variables(shared_cluster: Cluster, monkeypatch: pytest.MonkeyPatch) -> dict[str, str]:
    """A running node and an `app` token for it, which are also in the environment."""
    shared_cluster.start()
    variables = {
        "QUORATE_SERVER": f"http://127.0.0.1:{shared_cluster.ports[0]}",
        "QUORATE_TOKEN": shared_cluster.token("app"),
    }
    monkeypatch.delenv("QUORATE_NAMESPACE", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables
