"""Attempts, while nothing else goes wrong."""

from __future__ import annotations

import contextlib
import subprocess
import time
from datetime import datetime

import pytest

from cluster import BINARY, Json, eventually
from stage import GROUP, SLOTS, Stage


def facts(shard: Json) -> dict[str, str]:
    return dict(line.split("=", 1) for line in shard["attempts"][0]["output"].splitlines())


def test_context_of_each_shard(stage: Stage) -> None:
    job = stage.job("context", shards=["北京", "a b"])
    run = stage.finished(stage.trigger(job, payload='{"对": "$(账)"}'))
    whole = run["scheduled_at"] if "." in run["scheduled_at"] else run["scheduled_at"][:-1] + ".0Z"
    due = datetime.strptime(whole, "%Y-%m-%dT%H:%M:%S.%f%z")
    for index, param in enumerate(["北京", "a b"]):
        assert facts(run["shards"][index]) == {
            "job": job,
            "namespace": "default",
            "run": run["id"],
            "due_ms": str(round(due.timestamp() * 1000)),
            "shard": str(index),
            "shards": "2",
            "param": param,
            "attempt": "1",
            "fence": str(run["shards"][index]["attempts"][0]["fence"]),
            "worker": stage.worker().name,
            "timer": "",
            "payload": '{"对": "$(账)"}',
            "idempotency_key": f"default/{job}/run/{run['id']}/{index}",
        }


def test_context_of_a_timer(stage: Stage) -> None:
    job = stage.job("context")
    due = int(time.time()) - 3600
    at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(due))
    timer = {"at": at, "payload": "p", "version": 2**64 - 1}
    stage.cluster.call("PUT", f"/v1/jobs/{job}/timers/order-7", timer)
    stage.wait_for("start", job)
    seen = facts(stage.finished(stage.notes(job)[0].run)["shards"][0])
    assert (seen["timer"], seen["payload"], seen["due_ms"]) == ("order-7", "p", f"{due}000")
    assert seen["idempotency_key"] == f"default/{job}/timer/order-7/{at}/0"


def test_only_a_command_worker_serves_every_namespace(stage: Stage) -> None:
    serves = stage.listed(stage.worker().name).get("namespace")
    assert serves == (None if stage.kind == "command" else "default")


def test_failure(stage: Stage) -> None:
    run = stage.trigger(stage.job("fail"))
    assert stage.endings(run) == ["failed exit" if stage.runs_commands else "failed error"]
    assert "broken on purpose" in stage.cluster.text("GET", f"/v1/runs/{run}/logs")


def test_a_handler_skips_its_work(stage: Stage) -> None:
    if stage.kind == "command":
        pytest.skip("a command cannot skip")
    job = stage.job("skip", retries=2)
    run = stage.trigger(job)
    assert stage.endings(run) == ["skipped declined"]
    logs = [str(BINARY), "logs", job, "--config", str(stage.cluster.file(stage.cluster.leader()))]
    assert "nothing to do\n" in subprocess.check_output(logs, text=True)


def test_retries(stage: Stage) -> None:
    job = stage.job("flaky", retries=5, backoff="10ms")
    attempts = stage.finished(stage.trigger(job))["shards"][0]["attempts"]
    assert [attempt["state"] for attempt in attempts] == ["failed", "failed", "succeeded"]
    assert [note.attempt for note in stage.notes(job)] == ["1", "2", "3"]


def test_timeout(stage: Stage) -> None:
    job, run = stage.begin("wait", timeout="2s")
    assert stage.endings(run) == ["failed timeout"]
    assert stage.words(job) == ["start", "stopped"]


def test_cancel(stage: Stage) -> None:
    job, run = stage.begin("wait")
    stage.cluster.call("POST", f"/v1/runs/{run}/cancel")
    assert stage.endings(run) == ["cancelled by_hand"]
    assert stage.words(job) == ["start", "stopped"]


def test_slots_bound_what_runs_and_every_shard_runs_once(stage: Stage) -> None:
    job, run = stage.begin("wait", shards=20)
    stage.wait_for("start", job, SLOTS)
    stage.open_gate(job)
    assert stage.endings(run) == ["succeeded"] * 20
    notes, running = stage.notes(job), 0
    for note in notes:
        running += 1 if note.word == "start" else -1
        assert running <= SLOTS
    assert sorted(int(note.shard) for note in notes if note.word == "start") == list(range(20))


def test_a_handler_that_ignores_its_stop_keeps_its_slot(stage: Stage) -> None:
    if stage.runs_commands:
        pytest.skip("a command is killed")
    job, run = stage.begin("stubborn", shards=SLOTS)
    stage.wait_for("start", job, SLOTS)
    stage.cluster.call("POST", f"/v1/runs/{run}/cancel")
    stage.wait_for("stopped", job, SLOTS)
    later = stage.trigger(stage.job("context"))
    # Each poll brings the stops again, so these answers give the worker every chance to go wrong.
    for _ in range(2):
        stage.worker().wait_for_answer()
    assert (stage.run(run)["state"], stage.run(later)["state"]) == ("running", "pending")
    stage.open_gate(job)
    assert stage.endings(run) == ["cancelled by_hand"] * SLOTS
    assert stage.endings(later) == ["succeeded"]


def test_output_can_be_followed(stage: Stage) -> None:
    job, run = stage.begin("wait")
    elsewhere = (stage.worker().node_in_use() + 1) % 3
    following = stage.cluster.send("GET", f"/v1/runs/{run}/logs?follow=true", node=elsewhere)
    with contextlib.closing(following):
        output = following.getresponse()
        assert output.readline() == b"waiting\n"
        stage.open_gate(job)
        assert output.read() == b"released\n"


def test_declaration(stage: Stage) -> None:
    if stage.runs_commands:
        pytest.skip("only an application declares jobs")
    job = eventually("the job is declared", lambda: stage.cluster.call("GET", f"/v1/jobs/{GROUP}"))
    assert (job["every"], job["handler"]["group"], job["revision"]) == ("1h", GROUP, 1)
