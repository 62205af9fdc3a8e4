"""Results, inputs and the due time in the job's zone."""

from __future__ import annotations

from typing import Any

import pytest

from cluster import Json, eventually
from stage import Stage


def results(stage: Stage, run: str) -> list[Any]:
    assert stage.finished(run)["state"] == "succeeded"
    return list(stage.cluster.call("GET", f"/v1/runs/{run}/results")["results"])


def only_run(stage: Stage, job: str) -> str:
    def listed() -> list[Json]:
        return list(stage.cluster.call("GET", f"/v1/jobs/{job}/runs")["items"])

    (run,) = eventually(f"{job} has a run", listed)
    return str(run["id"])


@pytest.mark.parametrize(
    ("zone", "local_time"),
    [
        ("Asia/Shanghai", "2024-03-05T02:00:00+08:00"),
        ("America/New_York", "2024-07-04T23:30:00-04:00"),
        ("+05:30", "2024-03-05T00:00:00+05:30"),
    ],
)
def test_the_due_time_in_the_zone_of_the_job(stage: Stage, zone: str, local_time: str) -> None:
    job = stage.job("local", timezone=zone)
    run = stage.cluster.call("POST", f"/v1/jobs/{job}/trigger", {"at": local_time})
    output = stage.finished(run["id"])["shards"][0]["attempts"][0]["output"]
    assert output == f"{local_time[:10]} {local_time} {zone}\n"


def test_results_fan_out_and_are_joined(stage: Stage) -> None:
    parent = stage.job("give", shards=["北京", "a b"])
    fan_out = stage.job("give", after=[parent], shards_from=parent)
    join = stage.job("echo", after=[parent, fan_out])
    given = [["北京", "1"], ["a b", "1"]]
    assert results(stage, stage.trigger(parent)) == given
    assert results(stage, only_run(stage, join)) == [
        {
            parent: {"state": "succeeded", "results": given},
            fan_out: {
                "state": "succeeded",
                "results": [given[0], ["1", "1"], given[1], ["1", "1"]],
            },
        }
    ]


def test_a_failed_parent_has_a_state_and_no_result(stage: Stage) -> None:
    parent = stage.job("fail")
    child = stage.job("echo", after=[parent], when="failed")
    stage.trigger(parent)
    expected = {parent: {"state": "failed", "results": [None]}}
    assert results(stage, only_run(stage, child)) == [expected]


def test_a_job_without_parents_has_empty_inputs(stage: Stage) -> None:
    assert results(stage, stage.trigger(stage.job("echo"))) == [{}]
