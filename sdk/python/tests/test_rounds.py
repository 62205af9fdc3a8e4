"""Results, inputs, rounds and recurring timers, as an application uses them."""

from __future__ import annotations

import threading
from datetime import date, datetime, timedelta, timezone

import pytest

from cluster import PATIENCE, Json, eventually
from quorate import Client, Context, Timer, Unavailable, Worker
from quorate._inputs import CACHED_RUNS, InputsCache


def ended(client: Client, run: Json) -> Json:
    eventually("the run ends", lambda: client.run(run["id"])["state"] not in ("pending", "running"))
    return client.run(run["id"])


@pytest.mark.usefixtures("variables")
def test_a_round_passes_results_from_plain_to_async_handlers() -> None:
    worker, client = Worker("rounds"), Client()
    due = datetime(2024, 3, 5, 2, tzinfo=timezone(timedelta(hours=8)))
    worker.job("merchants")(lambda context: ["a", "bb"])

    @worker.job("invoice", after=["merchants"], shards_from="merchants")
    async def invoice(context: Context) -> object:
        return [context.shard_param, (await context.fetch_inputs())["merchants"]["state"]]

    @worker.job("report", after=["invoice"], when="finished", timezone="Asia/Shanghai")
    def report(context: Context) -> str:
        assert (context.date, context.local_time) == (date(2024, 3, 5), due)
        context.set_result(context.inputs["invoice"]["results"])
        return "ignored"

    with worker:
        worker.wait_ready(PATIENCE)
        client.trigger("report", at=due, round=True)
        going = ("waiting", "pending", "running")
        eventually("the round ends", lambda: client.round("report", at=due)["state"] not in going)
    last = client.round("report", at=due)["steps"][-1]
    assert client.results(last["run"]) == {
        "state": "succeeded",
        "results": [[["a", "succeeded"], ["bb", "succeeded"]]],
    }


@pytest.mark.usefixtures("variables")
def test_what_cannot_be_a_result_fails_a_handler_that_sets_it_or_has_children() -> None:
    worker, client = Worker("returns"), Client()
    cycle: list[object] = []
    cycle.append(cycle)
    unfit = [object(), float("nan"), "\ud800", cycle, "x" * (1 << 20)]
    worker.job("returns", shards=len(unfit))(lambda context: unfit[context.shard])
    worker.job("sets", shards=len(unfit))(lambda context: context.set_result(unfit[context.shard]))
    # Each of these would fit alone, and the two would not.
    worker.job("halves", shards=2)(lambda context: "x" * 600_000)
    # The last is far past an equal share.
    values = [*unfit, "x" * 900_000]
    worker.job("read", shards=len(values))(lambda context: values[context.shard])
    worker.job("reader", after=["read"])(lambda context: None)

    with worker:
        worker.wait_ready(PATIENCE)
        for job in ("returns", "halves"):
            run = ended(client, client.trigger(job))
            nothing = [None] * len(run["shards"])
            assert client.results(run["id"]) == {"state": "succeeded", "results": nothing}
            assert all("no result" in shard["attempts"][0]["output"] for shard in run["shards"])
        shards = ended(client, client.trigger("sets"))["shards"]
        assert [shard["state"] for shard in shards] == ["failed"] * len(unfit)

        run = ended(client, client.trigger("read"))
        assert client.results(run["id"])["results"] == [None] * len(unfit) + [values[-1]]
        for shard in run["shards"][:-1]:
            assert (shard["state"], shard["reason"]) == ("failed", "bad_result")
            assert "cannot be kept" in shard["attempts"][0]["output"]


@pytest.mark.usefixtures("variables")
def test_a_timer_recurs_in_its_own_zone() -> None:
    client = Client()
    client.put_job("greet", group="none")
    timer = client.set_timer("greet", Timer("ann", cron="0 9 1 1 *", timezone="Asia/Shanghai"))
    assert (timer["timezone"], timer["at"][4:]) == ("Asia/Shanghai", "-01-01T01:00:00Z")


def test_inputs_are_fetched_once_for_a_version_and_each_attempt_has_its_own_copy() -> None:
    asked: list[str] = []

    def fetch(run: str) -> Json:
        asked.append(run)
        return {"parent": {"results": [len(asked)]}}

    cache, going = InputsCache(fetch), threading.Event().wait
    cache.get("1-1", "a", going)["parent"]["results"].clear()
    assert cache.get("1-1", "a", going) == {"parent": {"results": [1]}}
    assert cache.get("1-1", "b", going) == {"parent": {"results": [2]}}
    for number in range(CACHED_RUNS):
        cache.get(f"2-{number}", "a", going)
    cache.get("1-1", "b", going)
    assert asked.count("1-1") == 3


def test_a_fetch_of_inputs_is_repeated_until_the_attempt_is_stopped() -> None:
    tries, stopped = list[str](), threading.Event()

    def fetch(run: str) -> Json:
        tries.append(run)
        if len(tries) == 2:
            stopped.set()
        raise Unavailable("no quorum")

    with pytest.raises(Unavailable, match="inputs of run 1-1: no quorum"):
        InputsCache(fetch).get("1-1", "a", stopped.wait)
    assert len(tries) == 2
