"""A worker beside the rest of its process: forks, signals, thread pools and the exit."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

from cluster import PATIENCE, Cluster, Process, eventually, kill, spawn
from quorate import Client

PROGRAMS = Path(__file__).parent / "programs"
RUN = [str(PROGRAMS / "pools.py"), "run"]
THREAD = [str(PROGRAMS / "pools.py"), "thread"]
GUNICORN = [
    *("-m", "gunicorn", "--bind", "127.0.0.1:0", "--no-control-socket"),
    *("--pythonpath", str(PROGRAMS), "pools:application()"),
]


class Application:
    """One Python program, in a session of its own."""

    process: Process

    def __init__(self, cluster: Cluster, folder: Path, variables: dict[str, str]) -> None:
        self.cluster, self.folder, self.client = cluster, folder, Client()
        self.group = secrets.token_hex(4)
        self._variables = {**variables, "GROUP": self.group}

    def start(self, arguments: list[str], job: str = "") -> None:
        line = [sys.executable, *arguments]
        self.process = spawn(line, self.folder, self._variables, own_session=True)
        self.cluster.call("GET", f"/v1/jobs/{job or f'{self.group}-pool'}")

    def trigger(self, job: str, payload: str | None = None) -> str:
        return str(self.client.trigger(f"{self.group}-{job}", payload)["id"])

    def result(self, run: str) -> object:
        going = ("pending", "running")
        eventually("the run ends", lambda: self.client.run(run)["state"] not in going)
        assert self.client.run(run)["state"] == "succeeded", (self.folder / "log").read_text()
        return self.client.results(run)["results"][0]

    def until_waiting(self) -> None:
        eventually("it waits", (self.folder / "waiting").exists)

    def state(self) -> str | None:
        workers = self.cluster.call("GET", "/v1/workers")["items"]
        return next((each["state"] for each in workers if each["name"] == self.group), None)

    def go_once_draining(self) -> None:
        eventually("it drains", lambda: self.state() == "draining")
        (self.folder / "go").touch()


@pytest.fixture
def application(
    shared_cluster: Cluster, tmp_path: Path, variables: dict[str, str]
) -> Iterator[Application]:
    application = Application(shared_cluster, tmp_path, variables)
    yield application
    with contextlib.suppress(ProcessLookupError):
        os.killpg(application.process.pid, signal.SIGKILL)
    kill(application.process)


@pytest.mark.parametrize("arguments", [RUN, GUNICORN], ids=["run", "gunicorn"])
def test_a_handler_can_end_the_processes_that_it_forks(
    application: Application, arguments: list[str]
) -> None:
    application.start(arguments)
    assert application.result(application.trigger("pool", "fork")) == [1, 4, 9]
    assert application.result(application.trigger("terminate")) == [-signal.SIGTERM] * 20
    application.process.terminate()
    assert application.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_child_that_imports_the_main_module_does_not_become_a_worker(
    application: Application, method: str
) -> None:
    application.start(RUN)
    assert application.result(application.trigger("pool", method)) == [1, 4, 9]


def test_a_signal_that_arrives_twice_does_not_end_the_drain(application: Application) -> None:
    application.start(RUN)
    run = application.trigger("executors")
    application.until_waiting()
    for _ in range(2):
        application.process.terminate()
        time.sleep(0.2)
    application.go_once_draining()
    assert application.result(run) == [1, 4, 9, 16]
    assert application.process.wait(PATIENCE) == 0


def test_a_later_signal_ends_the_drain(application: Application) -> None:
    def has_ended() -> bool:
        application.process.terminate()
        return application.process.poll() is not None

    application.start(RUN)
    application.trigger("executors")
    application.until_waiting()
    eventually("it ends", has_ended)
    assert application.process.returncode == -signal.SIGTERM


def test_ctrl_c_lets_a_handlers_forked_children_finish(application: Application) -> None:
    application.start(RUN)
    run = application.trigger("child")
    application.until_waiting()
    os.killpg(application.process.pid, signal.SIGINT)
    application.go_once_draining()
    assert application.result(run) is None
    assert application.process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    "arguments",
    [GUNICORN, [*GUNICORN, "--threads", "2"], [*GUNICORN, "--preload"]],
    ids=["sync", "threads", "preload"],
)
def test_executors_work_while_gunicorn_stops(
    application: Application, arguments: list[str]
) -> None:
    application.start(arguments)
    run = application.trigger("executors")
    application.until_waiting()
    application.process.terminate()
    application.go_once_draining()
    assert application.result(run) == [1, 4, 9, 16]
    assert application.process.wait(PATIENCE) == 0


def test_it_serves_for_as_long_as_a_thread_outlives_the_main_one(application: Application) -> None:
    application.start(THREAD)
    application.until_waiting()
    assert application.result(application.trigger("pool", "fork")) == [1, 4, 9]
    (application.folder / "go").touch()
    assert application.process.wait(PATIENCE) == 0
    assert application.state() != "up"


def test_the_readmes_first_program_settles_the_local_day(application: Application) -> None:
    readme = (PROGRAMS.parents[1] / "README.md").read_text(encoding="utf-8")
    application.start(["-c", re.findall("```python\n(.*?)```", readme, re.DOTALL)[0]], "settle")
    run = application.client.trigger("settle", at="2024-03-05T02:00:00+08:00")["id"]
    application.result(run)
    outputs = [shard["attempts"][0]["output"] for shard in application.client.run(run)["shards"]]
    assert outputs == [f"settling {city} for 2024-03-05\n" for city in ("Beijing", "Shanghai")]
