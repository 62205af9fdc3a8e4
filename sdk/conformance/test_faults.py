"""Attempts, while nodes, the network and the worker itself fail."""

from __future__ import annotations

import os

import pytest

from cluster import eventually
from stage import Stage


def ends_undisturbed(stage: Stage, job: str, run: str) -> None:
    assert stage.endings(stage.trigger(stage.job("context"))) == ["succeeded"]
    stage.open_gate(job)
    assert stage.endings(run) == ["succeeded"]
    assert stage.words(job) == ["start", "end"]


def test_an_election_disturbs_no_attempt(stage: Stage) -> None:
    job, run = stage.begin("wait", failover=True, lease="30s")
    stage.cluster.kill(stage.cluster.leader())
    ends_undisturbed(stage, job, run)


def test_the_node_in_use_dies(stage: Stage) -> None:
    job, run = stage.begin("wait", failover=True, lease="30s")
    stage.cluster.kill(stage.worker().node_in_use())
    ends_undisturbed(stage, job, run)


def test_a_silent_connection_is_noticed_within_the_default_lease(stage: Stage) -> None:
    job, run = stage.begin("wait", failover=True, lease="10s")
    worker = stage.worker()
    worker.relays[worker.node_in_use()].silent = True
    ends_undisturbed(stage, job, run)


def test_a_grant_that_goes_astray_starts_one_attempt(stage: Stage) -> None:
    relays = stage.worker().relays
    for relay in relays:
        relay.lose = b'"grants":[{'
    job = stage.job("context")
    assert stage.endings(stage.trigger(job)) == ["succeeded"]
    assert stage.words(job) == ["start"]
    assert any(relay.lose is None for relay in relays)


def test_a_result_is_kept_through_an_outage(stage: Stage) -> None:
    job, run = stage.begin("wait")
    for index in range(3):
        stage.cluster.kill(index)
    stage.open_gate(job)
    stage.wait_for("end", job)
    stage.cluster.start()
    assert stage.finished(run)["shards"][0]["attempts"][0]["output"] == "waiting\nreleased\n"
    assert stage.endings(run) == ["succeeded"]
    assert stage.words(job) == ["start", "end"]


def test_an_attempt_stops_before_its_rival_starts(stage: Stage) -> None:
    first = stage.worker()
    second = stage.start_worker()
    job, run = stage.begin("wait", failover=True, lease="6s")
    if stage.notes(job)[0].worker != first.name:
        first, second = second, first
    first.cut_off()
    stage.wait_for("start", job, 2)
    stage.open_gate(job)
    assert stage.endings(run) == ["lost worker_lost", "succeeded"]
    assert [(note.word, note.worker) for note in stage.notes(job)] == [
        ("start", first.name),
        ("stopped", first.name),
        ("start", second.name),
        ("end", second.name),
    ]


def test_a_replaced_worker_stops_its_attempts_and_joins_again(stage: Stage) -> None:
    first = stage.worker()
    job, run = stage.begin("wait")
    first.cut_off()
    second = stage.start_worker(first.name)
    assert stage.endings(run) == ["lost worker_lost"]
    second.kill()
    first.heal()
    assert stage.endings(stage.trigger(stage.job("context"))) == ["succeeded"]
    # A command is killed outright, and notes nothing.
    assert stage.runs_commands or stage.words(job) == ["start", "stopped"]


def test_a_drain_finishes_attempts_and_leaves_their_output(stage: Stage) -> None:
    worker = stage.worker()
    job, run = stage.begin("wait")
    chatty = stage.trigger(stage.job("chatty"))
    assert stage.endings(chatty) == ["succeeded"]
    worker.process.terminate()
    eventually("it drains", lambda: stage.listed(worker.name)["state"] == "draining")
    unwanted = stage.job("context")
    stage.trigger(unwanted)
    stage.open_gate(job)
    worker.wait_for_exit()
    assert stage.run(run)["state"] == "succeeded"
    assert stage.listed(worker.name)["state"] == "down"
    assert (stage.words(job), stage.words(unwanted)) == (["start", "end"], [])
    expected = "".join(f"line {number} 对账\n" for number in range(5000))
    for node in range(3):
        assert stage.cluster.text("GET", f"/v1/runs/{chatty}/logs", node=node) == expected


def test_a_burst_of_output_arrives_whole_though_its_worker_drains(stage: Stage) -> None:
    if stage.kind == "command":
        pytest.skip("a command's output waits on disk")
    # It takes 17 to pass an SDK's budget for unsent output, which is slow on debug nodes.
    shards = int(os.environ.get("CONFORMANCE_BURST", "2"))
    stage.reset(keep=0)
    worker = stage.start_worker(slots=2 * shards)
    job, run = stage.begin("flood", shards=shards)
    stage.wait_for("start", job, shards)
    worker.process.terminate()
    worker.wait_for_exit()
    assert stage.endings(run) == ["succeeded"] * shards
    logs = (f"/v1/runs/{run}/logs?shard={shard}" for shard in range(shards))
    assert [len(stage.cluster.text("GET", path)) for path in logs] == [4 << 20] * shards


def test_a_drain_waits_out_an_outage_with_its_results(stage: Stage) -> None:
    worker = stage.worker()
    job, run = stage.begin("wait")
    for index in range(3):
        stage.cluster.kill(index)
    worker.process.terminate()
    stage.open_gate(job)
    stage.wait_for("end", job)
    stage.cluster.start()
    worker.wait_for_exit()
    assert stage.endings(run) == ["succeeded"]


def test_a_drain_gives_back_a_grant_that_it_never_heard(stage: Stage) -> None:
    worker = stage.worker()
    for relay in worker.relays:
        relay.silence_at = b'"grants":[{'
    job = stage.job("context")
    run = stage.trigger(job)
    eventually("a grant goes unheard", lambda: any(relay.silent for relay in worker.relays))
    for relay in worker.relays:
        relay.silence_at = None
    worker.process.terminate()
    worker.wait_for_exit()
    stage.start_worker()
    assert stage.endings(run) == ["succeeded"]
    assert stage.words(job) == ["start"]


def test_a_killed_worker_loses_its_attempt_and_nothing_repeats_it(stage: Stage) -> None:
    worker = stage.worker()
    job, run = stage.begin("wait")
    worker.kill()
    stage.start_worker(worker.name)
    assert stage.endings(run) == ["lost worker_lost"]
    stage.open_gate(job)
    assert stage.endings(stage.trigger(stage.job("context"))) == ["succeeded"]
    assert stage.words(job) == ["start"]


def test_a_drain_that_runs_out_stops_attempts(stage: Stage) -> None:
    stage.reset(keep=0)
    worker = stage.start_worker(drain_ms=100)
    job, run = stage.begin("wait")
    worker.process.terminate()
    worker.wait_for_exit()
    assert stage.endings(run) == ["lost worker_stopped"]
    assert stage.words(job) == ["start", "stopped"]
