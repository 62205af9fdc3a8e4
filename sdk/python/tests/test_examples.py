"""The examples do what the README says of them, in a project that has installed the SDK."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Callable

import pytest

from cluster import PATIENCE, Process, eventually, kill, spawn
from quorate import Client

SDK = Path(__file__).parents[1]

Start = Callable[[str], Process]


@pytest.fixture(scope="module")
def project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A copy of the examples outside the checkout, with the SDK installed as the README says."""
    project = tmp_path_factory.mktemp("project")
    shutil.copytree(SDK / "examples", project, dirs_exist_ok=True)
    subprocess.run([sys.executable, "-I", "-m", "venv", project / "venv"], check=True)
    subprocess.run([*python(project), "-m", "pip", "install", "--quiet", SDK], check=True)
    locate = [*python(project), "-c", "import quorate; print(quorate.__file__)"]
    assert Path(subprocess.check_output(locate, text=True).strip()).is_relative_to(project)
    return project


def python(project: Path) -> list[str]:
    # Isolated mode ignores PYTHONPATH, which could lead back to the checkout.
    return [str(project / "venv/bin/python"), "-I"]


@pytest.fixture
def start(project: Path, variables: dict[str, str], tmp_path: Path) -> Iterator[Start]:
    """Starts an example in the project. All of them write to `log` in the test's folder."""
    processes: list[Process] = []

    def start(line: str) -> Process:
        name, *arguments = line.split()
        command = [*python(project), str(project / name), *arguments]
        processes.append(spawn(command, tmp_path, variables))
        return processes[-1]

    yield start
    for process in processes:
        kill(process)


def test_shards_move_and_none_is_doubled_or_dropped(start: Start, tmp_path: Path) -> None:
    def has_worked(process: Process) -> bool:
        return f"-{process.pid}-" in (tmp_path / "log").read_text()

    processes = [start("shards.py") for _ in range(3)]
    eventually("each has a shard", lambda: all(map(has_worked, processes)))
    processes[0].terminate()
    processes.append(start("shards.py"))
    eventually("the new one has a shard", lambda: has_worked(processes[-1]))
    client = Client()
    client.pause("tally")
    eventually(
        "all runs end",
        lambda: all(run["state"] not in ("pending", "running") for run in client.runs("tally")),
    )

    expected = []
    for run in client.runs("tally"):
        for shard in run["shards"]:
            if shard["state"] == "succeeded":
                due = run["scheduled_at"][11:19]
                expected.append(f"{due} {shard['param']} on {shard['worker']}")
            else:
                assert (shard["state"], shard["attempts"]) == ("skipped", [])
                assert shard["reason"] in ("overlap", "paused")
    assert sorted((tmp_path / "log").read_text().splitlines()) == sorted(expected)


def test_reminders_are_sent_once_across_a_restart(start: Start, tmp_path: Path) -> None:
    def order(line: str) -> None:
        assert start(f"meetings.py {line}").wait(PATIENCE) == 0

    def printed(line: str) -> int:
        return (tmp_path / "log").read_text().splitlines().count(line)

    server = start("meetings.py serve")
    eventually("it serves", lambda: printed("Serving."))
    for line in ("book moved 3600", "book dropped 3600", "book moved 0", "cancel dropped"):
        order(line)
    eventually("a reminder", lambda: printed("Reminder: moved"))
    kill(server)
    order("book missed 0")
    start("meetings.py serve")
    eventually("it serves again", lambda: printed("Serving.") == 2)
    order("book last 0")
    eventually("both come", lambda: printed("Reminder: last") and printed("Reminder: missed"))
    counts = [printed(f"Reminder: {name}") for name in ("moved", "dropped", "missed", "last")]
    assert counts == [1, 0, 1, 1]
    assert Client().timer("meeting-reminder", "dropped")["state"] == "cancelled"
