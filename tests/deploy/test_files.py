"""What can be checked of the chart and the Compose file with no cluster and no container engine."""

import json
import os
import re
import secrets
import textwrap
import tomllib
from pathlib import Path

import pytest

from support import CHART, REPOSITORY, CommandFailed, run


def render(*values: str) -> str:
    return run("helm", "template", "cron", CHART, "--set=image=it:1", *(f"--set={value}" for value in values))


def assert_a_node_takes(node_file: str, variables: dict[str, str], folder: Path) -> None:
    (folder / "cluster.secret").write_text(secrets.token_hex())
    (folder / "node.toml").write_text(node_file.replace("/run/secrets/", ""))
    assert run(os.environ["QUORATE_BIN"], "token", "--config", folder / "node.toml", env=variables)


def test_the_chart_passes_lint() -> None:
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "--set=image=it:1,workers.replicas=1")


@pytest.mark.parametrize("value", ["image=", "replicas=2", "replicas=10", "replica=3", "shell=yes", "storage.size=10"])
def test_the_schema_refuses_a_mistake(value: str) -> None:
    with pytest.raises(CommandFailed, match="don't meet the specifications of the schema"):
        render(value)


def test_the_chart_makes_no_secret_and_leaves_replacing_pods_to_evictions() -> None:
    manifests = render()
    assert set(re.findall(r"^kind: (\w+)", manifests, re.MULTILINE)) == {
        "PodDisruptionBudget",
        "Service",
        "StatefulSet",
    }
    assert "type: OnDelete" in manifests


@pytest.mark.parametrize("value", ["replicas=1", "replicas=9", "clusterDomain=east.test", "extraConfig=slots = 8"])
def test_a_node_takes_the_charts_node_file(value: str, tmp_path: Path) -> None:
    block = re.findall(r"quorate/node-file: \|\n((?: {10}.*\n)+)", render(value))[0]
    assert_a_node_takes(textwrap.dedent(block), {"POD_NAME": "cron-0"}, tmp_path)


def test_each_compose_service_is_a_peer_with_its_own_volume_and_time_to_drain(tmp_path: Path) -> None:
    folder = REPOSITORY / "cluster-configs/compose"
    project = json.loads(run("docker-compose", "--project-directory", folder, "config", "--format=json"))
    node_file = (folder / "node.toml").read_text()
    settings = tomllib.loads(node_file)
    assert [f"{name}:7801" for name in project["services"]] == settings["peers"]
    for name, service in project["services"].items():
        assert service["environment"] == {"NODE": name}
        assert {volume["target"]: volume["source"] for volume in service["volumes"]}["/var/lib/quorate"] == name
        assert (settings["drain"], service["stop_grace_period"]) == ("1h", "1h1m0s")
        assert_a_node_takes(node_file, service["environment"], tmp_path)
