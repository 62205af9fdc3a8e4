"""Any number of jobs and timers, against a real node."""

from __future__ import annotations

import secrets
from collections.abc import Iterator

import pytest

from cluster import PATIENCE, Cluster
from quorate import Client, Job, NotFound, Refused, Timer, Unavailable
from relay import Relay

LATER = "2099-01-01T00:00:00Z"


@pytest.fixture
def client(variables: dict[str, str], monkeypatch: pytest.MonkeyPatch) -> Client:
    """In a namespace of its own, which has the job `remind`."""
    monkeypatch.setenv("QUORATE_NAMESPACE", secrets.token_hex(4))
    client = Client(patience=PATIENCE)
    client.put_job("remind", group="none")
    return client


def counts(created: int = 0, updated: int = 0, unchanged: int = 0) -> dict[str, int]:
    return {"created": created, "updated": updated, "unchanged": unchanged}


def test_jobs_go_parents_first_past_the_size_of_a_request(client: Client) -> None:
    jobs = [Job("child", group="none", after=["j20000", "remind"])]
    jobs += [Job(f"j{index}", group="none") for index in range(20_001)]
    answer = client.put_jobs(iter(jobs))
    assert {warning["job"] for warning in answer.pop("warnings")} >= {"j0", "j20000", "child"}
    assert answer == counts(created=20_002)
    assert len({job["name"] for job in client.jobs("j1", limit=1500)}) == 1500


def test_wide_jobs_keep_within_the_values_of_a_request(client: Client) -> None:
    shards = [str(index) for index in range(1000)]
    jobs = [Job(f"j{index}", group="none", shards=shards) for index in range(1001)]
    jobs.append(Job("large", group="none", shards=[shard.ljust(1024, '"') for shard in shards]))
    assert client.put_jobs(jobs)["created"] == 1002


def test_a_refused_job_is_named_by_the_callers_index_and_the_call_can_be_repeated(
    client: Client,
) -> None:
    jobs = [Job(f"j{index}", group="none") for index in range(2002)]
    with pytest.raises(Refused, match="after writing 2000 jobs: job 'bad' at index 0: ") as failure:
        client.put_jobs([Job("bad", group="none", after=["j0"], retries=101), *jobs])
    assert (failure.value.written, failure.value.index, failure.value.code) == (2000, 0, "invalid")
    answer = client.put_jobs([Job("remind", group="other"), *jobs])
    del answer["warnings"]
    assert answer == counts(created=2, updated=1, unchanged=2000)


def test_a_name_twice_or_a_cycle_writes_nothing(client: Client) -> None:
    jobs = [Job(f"j{index}", group="none") for index in range(2001)]
    with pytest.raises(ValueError, match="'j0' is given twice"):
        client.put_jobs([*jobs, jobs[0]])
    cycle = [Job("a", group="none", after=["b"]), Job("b", group="none", after=["a"])]
    with pytest.raises(ValueError, match="'a' is in a cycle"):
        client.put_jobs([*jobs, *cycle])
    assert [job["name"] for job in client.jobs()] == ["remind"]


def test_timers_go_past_the_bytes_of_a_request_and_are_listed_and_cancelled(client: Client) -> None:
    timers = (Timer(f"a/{index:04}", LATER, "账" * 1400) for index in range(1100))
    assert client.set_timers("remind", timers) == counts(created=1100)
    client.set_timer("remind", Timer("0", LATER))
    keys = [timer["key"] for timer in client.timers("remind", "a/", limit=1050)]
    assert keys == [f"a/{index:04}" for index in range(1050)]
    with pytest.raises(Refused, match="prefix"):
        client.cancel_timers("remind", "")
    assert client.cancel_timers("remind", "a/") == 1100
    assert client.set_timers("remind", []) == counts()
    with pytest.raises(NotFound):
        client.set_timers("misspelt", [])


def test_a_body_of_exactly_the_limit_is_one_part(client: Client) -> None:
    def timers(size: int) -> list[Timer]:
        """Their body has this many bytes, and the last has no time."""
        frame = len(f'{{"key":"000","at":"{LATER}","payload":""}},')
        full = [Timer(f"{index:03}", LATER, "x" * (65_536 - frame)) for index in range(127)]
        rest = size - 127 * 65_536 - len('[{"key":"bad","payload":""}]')
        return [*full, Timer("bad", payload="x" * rest)]

    for size, written in ((8 << 20, 0), ((8 << 20) + 1, 127)):
        with pytest.raises(Refused, match="timer 'bad' at index 127: ") as failure:
            client.set_timers("remind", timers(size))
        assert failure.value.written == written


def test_ten_thousand_timers_are_all_or_none_and_more_stop_at_the_part_that_fails(
    client: Client,
) -> None:
    timers = [Timer(f"k{index}", LATER) for index in range(10_002)]
    bad = Timer("bad", cron="61 * * * *")
    with pytest.raises(Refused, match=r"^timer 'bad' at index 9999: cron: ") as failure:
        client.set_timers("remind", [*timers[:9999], bad])
    assert (failure.value.written, client.timers("remind")) == (0, [])
    with pytest.raises(Refused, match=r"^it stopped after writing 10000 timers: ") as failure:
        client.set_timers("remind", [*timers, bad])
    assert (failure.value.written, failure.value.index) == (10_000, 10_002)
    assert client.set_timers("remind", timers) == counts(created=2, unchanged=10_000)


def test_a_part_whose_answer_is_lost_is_counted_once(
    client: Client, shared_cluster: Cluster
) -> None:
    relay = Relay(shared_cluster.ports[0])
    relay.lose = b'"created"'
    try:
        answer = Client(relay.url, patience=PATIENCE).set_timers("remind", [Timer("a", LATER)])
    finally:
        relay.close()
    assert answer == counts(created=1)
    assert not relay.lose


def test_an_outage_between_parts_says_what_was_written(
    client: Client, shared_cluster: Cluster
) -> None:
    relay = Relay(shared_cluster.ports[0])

    def timers() -> Iterator[Timer]:
        yield from (Timer(f"k{index}", LATER) for index in range(10_001))
        relay.close()

    with pytest.raises(Unavailable, match="after writing 10000 timers") as failure:
        Client(relay.url, patience=0).set_timers("remind", timers())
    assert (failure.value.written, failure.value.in_doubt) == (10_000, True)
    assert client.job("remind")["status"]["pending_timers"] == 10_000


def test_a_job_takes_several_destinations(client: Client, shared_cluster: Cluster) -> None:
    notify = [{"url": {"secret": name}, "format": "slack"} for name in ("team", "on-call")]
    admin = Client(token=shared_cluster.token("admin"))
    admin.put_jobs([Job("told", group="none", notify=notify)])
    assert [each["url"] for each in client.job("told")["notify"]] == [
        {"secret": "team"},
        {"secret": "on-call"},
    ]
