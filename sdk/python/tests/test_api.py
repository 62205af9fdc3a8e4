"""The package as an application uses it, against a real node."""

from __future__ import annotations

import asyncio
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from cluster import BINARY, PATIENCE, Cluster, Json, eventually
from quorate import Client, Context, NameTaken, NotFound, Refused, Timer, Unavailable, Worker

pytestmark = pytest.mark.usefixtures("variables")


def finished(client: Client, run: Json) -> Json:
    eventually("the run ends", lambda: client.run(run["id"])["state"] not in ("pending", "running"))
    return client.run(run["id"])


def test_jobs_and_timers() -> None:
    client = Client()
    client.put_job("对账", group="none", every=timedelta(hours=1))
    with pytest.raises(NameTaken):
        client.put_job("对账", group="none")
    assert client.put_job("对账", group="none", every="2h", overwrite=True)["every"] == "2h"
    with pytest.raises(Refused, match="cron"):
        client.put_job("bad", group="none", cron="61 * * * *")
    assert (client.pause("对账")["paused"], client.resume("对账")["paused"]) == (True, False)
    run = client.trigger("对账", idempotency_key="once")
    assert client.trigger("对账", idempotency_key="once")["id"] == run["id"]
    assert [each["id"] for each in client.runs("对账")] == [run["id"]]

    at = datetime(2099, 1, 1, 8, tzinfo=timezone(timedelta(hours=8)))
    assert client.set_timer("对账", Timer("a/b?c", at, version=2))["at"] == "2099-01-01T00:00:00Z"
    assert (
        client.set_timers("对账", [Timer("a/b?c", at, version=2), Timer("d", at)])["created"] == 1
    )
    assert client.cancel_timer("对账", "a/b?c", version=1)["state"] == "pending"
    client.cancel_timer("对账", "a/b?c")
    assert client.timer("对账", "a/b?c")["state"] == "cancelled"
    with pytest.raises(NotFound):
        client.cancel_timer("对账", "overtaken")
    assert client.cancel_timer("对账", "overtaken", version=2)["state"] == "cancelled"
    assert client.set_timer("对账", Timer("overtaken", at, version=1))["state"] == "cancelled"
    with pytest.raises(ValueError, match="time zone"):
        client.set_timer("对账", Timer("naive", at.replace(tzinfo=None)))
    client.delete_job("对账")
    with pytest.raises(NotFound):
        client.job("对账")
    back = client.undelete_job("对账")
    assert (back["paused"], back["status"]["pending_timers"]) == (True, 1)
    with pytest.raises(NotFound):
        client.undelete_job("对账")


def test_async_handlers_run_on_the_applications_loop_and_are_cancelled() -> None:
    worker, client, events = Worker("async"), Client(), list[str]()

    async def application() -> Json:
        loop, began = asyncio.get_running_loop(), asyncio.Event()

        @worker.job("sleepy")
        async def sleepy(context: Context) -> None:
            events.append(f"own loop: {asyncio.get_running_loop() is loop}")
            began.set()
            try:
                await asyncio.Event().wait()
            finally:
                await asyncio.sleep(0)
                context.log(context.stop_reason)

        async with worker:
            await asyncio.to_thread(worker.wait_ready, PATIENCE)
            run = client.trigger("sleepy")
            await began.wait()
            client.cancel(run["id"])
            return await asyncio.to_thread(finished, client, run)

    run = asyncio.run(application())
    assert (run["state"], events) == ("cancelled", ["own loop: True"])
    assert run["shards"][0]["attempts"][0]["output"] == "cancelled\n"


def test_leaving_async_with_drains_though_handlers_fill_the_loops_executor() -> None:
    worker, client, began = Worker("crowded", drain=0), Client(), threading.Event()

    @worker.job("crowded")
    async def crowded(context: Context) -> None:
        waiting = asyncio.get_running_loop().run_in_executor(None, context.wait, PATIENCE)
        began.set()
        await waiting

    async def application() -> Json:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with worker:
            await asyncio.to_thread(worker.wait_ready, PATIENCE)
            run = client.trigger("crowded")
            with ThreadPoolExecutor(1) as other:
                assert await asyncio.wrap_future(other.submit(began.wait, PATIENCE))
        return run

    assert finished(client, asyncio.run(application()))["reason"] == "worker_stopped"


def test_the_context_tells_a_trigger_from_a_timer() -> None:
    worker, client, seen = Worker("causes"), Client(), set[tuple[object, bool]]()
    worker.job("caused")(lambda context: seen.add((context.timer, context.manual)))
    with worker:
        worker.wait_ready(PATIENCE)
        client.trigger("caused")
        client.set_timer("caused", Timer("now", datetime.now(timezone.utc)))
        eventually("both run", lambda: len(seen) == 2)
    assert seen == {(None, True), ("now", False)}


@pytest.mark.parametrize(
    ("status", "code", "in_doubt"),
    [
        (503, "busy", False),
        (507, "disk_full", False),
        (408, "timeout", False),
        (503, "outcome_unknown", True),
    ],
)
def test_only_a_write_that_may_have_been_made_is_in_doubt(
    status: int, code: str, in_doubt: bool
) -> None:
    class Node(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"code": code, "detail": "not now"}).encode())

    with HTTPServer(("127.0.0.1", 0), Node) as node:
        threading.Thread(target=node.handle_request, daemon=True).start()
        with pytest.raises(Unavailable, match="not now") as failure:
            Client(f"http://127.0.0.1:{node.server_port}", patience=0).pause("job")
    assert failure.value.in_doubt == in_doubt


def test_a_handler_that_ignores_its_stop_is_logged_with_its_stack(
    caplog: pytest.LogCaptureFixture, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr("quorate._driver._TIME_TO_EXIT", 0.1)
    worker, client = Worker("stubborn"), Client()
    began, released = threading.Event(), threading.Event()

    @worker.job("deaf")
    def deaf(context: Context) -> None:
        began.set()
        released.wait(PATIENCE)

    with worker:
        worker.wait_ready(PATIENCE)
        run = client.trigger("deaf")
        assert began.wait(PATIENCE)
        client.cancel(run["id"])
        eventually("it is logged", lambda: "was told to stop (cancelled)" in caplog.text)
        released.set()
        run = finished(client, run)
    assert caplog.text.count(f"job deaf, run {run['id']}") == 1
    assert "released.wait(PATIENCE)" in caplog.text
    assert run["state"] == "cancelled"
    assert "has not returned" in run["shards"][0]["attempts"][0]["output"]


def test_listeners_hear_of_each_attempt_and_cannot_fail_it() -> None:
    worker, client, events = Worker("listeners"), Client(), list[str]()
    began, told = threading.Event(), threading.Event()
    worker.on_start(lambda context: 1 / 0)
    worker.on_start(lambda context: events.append(f"start {context.job}"))
    worker.on_stop(lambda context: told.set())
    worker.on_complete(lambda context, error: events.append(f"complete {context.job} {error!r}"))

    @worker.job("exits")
    async def exits(context: Context) -> None:
        raise SystemExit("\ud800")

    @worker.job("waits")
    def waits(context: Context) -> None:
        began.set()
        context.wait()

    with worker:
        worker.wait_ready(PATIENCE)
        assert finished(client, client.trigger("exits"))["state"] == "failed"
        run = client.trigger("waits")
        assert began.wait(PATIENCE)
        client.cancel(run["id"])
        assert told.wait(PATIENCE)
    assert sorted(events) == [
        "complete exits SystemExit('\\ud800')",
        "complete waits None",
        "start exits",
        "start waits",
    ]


def test_a_worker_starts_while_the_cluster_is_down(shared_cluster: Cluster) -> None:
    shared_cluster.kill(0)
    with pytest.raises(Unavailable) as failure:
        Client(patience=0).trigger("early")
    assert not failure.value.in_doubt
    worker = Worker("early")
    worker.job("early")(lambda context: None)
    with worker:
        shared_cluster.start()
        worker.wait_ready(PATIENCE)
        assert finished(Client(), Client().trigger("early"))["state"] == "succeeded"


def test_a_refused_job_is_told_and_keeps_no_other_out(caplog: pytest.LogCaptureFixture) -> None:
    worker = Worker("wrong")
    worker.job("right-child", after=["right-parent"])(lambda context: None)
    worker.job("wrong", cron="61 * * * *")(lambda context: None)
    worker.job("right-parent")(lambda context: None)
    with worker:
        eventually("the complaint", lambda: "refuses one of the declared jobs" in caplog.text)
        with pytest.raises(Refused, match="cron"):
            worker.wait_ready(1)
        assert finished(Client(), Client().trigger("right-child"))["state"] == "succeeded"


def test_a_success_without_its_fields_is_no_answer() -> None:
    calls = list[str]()

    class Stranger(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            calls.append(self.path)
            work: Json = {"offers": ["a"], "timer_offers": [], "stops": []}
            self.send_response(200)
            self.end_headers()
            third_poll = self.path.endswith("poll") and calls.count(self.path) == 3
            self.wfile.write(json.dumps(work if third_poll else {}).encode())

    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with Worker("stranger", servers=f"http://127.0.0.1:{server.server_port}"):
            eventually("the claim is sent again", lambda: calls.count("/v1/worker/update") > 1)
        server.shutdown()


def test_https_trusts_the_clusters_own_ca(tmp_path: Path) -> None:
    cluster = Cluster(tmp_path, 1)
    try:
        cluster.start()
        token = cluster.token("app")
        cluster.kill(0)
        # A node serves HTTPS unless its file spells out a loopback address, as this does not.
        with cluster.file(0).open("a") as file:
            file.write(f'api_bind = "[::ffff:127.0.0.1]:{cluster.ports[0]}"\n')
        cluster.launch()
        ca = tmp_path / "ca.pem"
        ca.write_bytes(subprocess.check_output([BINARY, "ca", "--config", cluster.file(0)]))
        url = f"https://127.0.0.1:{cluster.ports[0]}"
        assert Client(url, token, ca=ca, patience=PATIENCE).put_job("a", group="g")["name"] == "a"
        with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
            Client(url, token, patience=0).job("a")
    finally:
        cluster.close()
