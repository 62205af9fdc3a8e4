"""A cluster, the workers of one kind, and the words in which tests are written."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

from cluster import PATIENCE, Cluster, Json, Process, eventually, kill, spawn
from relay import Relay
from workers import PROGRAMS, WORKERS

GROUP = "conformance"
SLOTS = 4
FINISHED = ("succeeded", "failed", "lost", "cancelled", "skipped")


class Note(NamedTuple):
    word: str
    job: str
    run: str
    shard: str
    attempt: str
    worker: str


@dataclass
class Worker:
    name: str
    process: Process
    relays: list[Relay]

    def node_in_use(self) -> int:
        return max(range(len(self.relays)), key=lambda index: self.relays[index].last_answer)

    def wait_for_answer(self) -> None:
        now = time.monotonic()
        eventually("an answer", lambda: any(relay.last_answer > now for relay in self.relays))

    def cut_off(self) -> None:
        for relay in self.relays:
            relay.silent = True

    def heal(self) -> None:
        for relay in self.relays:
            relay.heal()

    def wait_for_exit(self) -> None:
        assert self.process.wait(PATIENCE) in (0, 143)

    def kill(self) -> None:
        kill(self.process)
        for relay in self.relays:
            relay.close()


class Stage:
    def __init__(self, cluster: Cluster, kind: str) -> None:
        self.cluster = cluster
        self.runs_commands = kind == "command"
        self.kind = kind
        self._token = cluster.token("worker" if self.runs_commands else "app")
        self._numbers = itertools.count(1)
        self._workers: list[Worker] = []
        self._jobs: list[str] = []
        self._notes = cluster.folder / "notes"
        self._notes.touch()

    def worker(self) -> Worker:
        """The only one. Tests pass it on while it lives, as a start may be slow."""
        return self._workers[0] if self._workers else self.start_worker()

    def start_worker(
        self, name: str | None = None, drain_ms: int = 120_000, slots: int = SLOTS
    ) -> Worker:
        own_name = f"{self.kind}-{next(self._numbers)}"
        name, relays = name or own_name, [Relay(port) for port in self.cluster.ports]
        before = self.listed(name).get("since")
        settings = {
            "QUORATE_SERVER": ",".join(relay.url for relay in relays),
            "QUORATE_TOKEN": self._token,
            "CONFORMANCE_NAME": name,
            "CONFORMANCE_GROUP": GROUP,
            "CONFORMANCE_SLOTS": str(slots),
            "CONFORMANCE_DRAIN_MS": str(drain_ms),
            "CONFORMANCE_DIR": str(self.cluster.folder),
        }
        process = spawn(WORKERS[self.kind](settings), self.cluster.folder / own_name, settings)
        self._workers.append(Worker(name, process, relays))
        eventually(f"{name} joins", lambda: self.listed(name).get("since") != before)
        return self._workers[-1]

    def listed(self, name: str) -> Json:
        workers = self.cluster.call("GET", "/v1/workers")["items"]
        return next((worker for worker in workers if worker["name"] == name), {})

    def job(self, param: str, **fields: Any) -> str:
        name = f"{param}-{next(self._numbers)}"
        action: Json = {"handler": {"group": GROUP, "name": "act", "param": param}}
        if self.runs_commands:
            action = {"command": ["sh", str(PROGRAMS / "act.sh"), str(self.cluster.folder), param]}
        # Only a test that asks for it has an attempt given up because the machine is slow.
        self.cluster.call("PUT", f"/v1/jobs/{name}", {**action, "lease": "2m", **fields})
        self._jobs.append(name)
        return name

    def trigger(self, job: str, payload: str | None = None) -> str:
        return str(self.cluster.call("POST", f"/v1/jobs/{job}/trigger", {"payload": payload})["id"])

    def begin(self, param: str, **fields: Any) -> tuple[str, str]:
        """A new job and a run of it, whose handler has started."""
        job = self.job(param, **fields)
        run = self.trigger(job)
        self.wait_for("start", job)
        return job, run

    def run(self, run: str) -> Json:
        return self.cluster.call("GET", f"/v1/runs/{run}")

    def finished(self, run: str) -> Json:
        eventually(f"run {run} finishes", lambda: self.run(run)["state"] in FINISHED)
        return self.run(run)

    def endings(self, run: str) -> list[str]:
        """Of each attempt, once the run has finished: such as `failed timeout`."""
        attempts = (each for shard in self.finished(run)["shards"] for each in shard["attempts"])
        return [f"{each['state']} {each['reason'] or ''}".strip() for each in attempts]

    def open_gate(self, job: str) -> None:
        (self.cluster.folder / f"{job}.open").touch()

    def notes(self, job: str) -> list[Note]:
        lines = self._notes.read_text().split("\n")[:-1]
        return [note for note in (Note(*line.split(" ")) for line in lines) if note.job == job]

    def words(self, job: str) -> list[str]:
        return [note.word for note in self.notes(job)]

    def wait_for(self, word: str, job: str, count: int = 1) -> None:
        eventually(f"{job} notes {word}", lambda: self.words(job).count(word) >= count)

    def reset(self, keep: int) -> None:
        """Ends what a test began, and all but `keep` of the workers that are still alive."""
        self.cluster.start()
        for job in self._jobs:
            self.open_gate(job)
        self._jobs.clear()
        kept = [worker for worker in self._workers if worker.process.poll() is None][:keep]
        for worker in self._workers:
            if worker in kept:
                worker.heal()
            else:
                worker.kill()
        self._workers = kept
