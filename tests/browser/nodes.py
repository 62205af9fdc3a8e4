"""Three real nodes on loopback, and their API."""

import http.client
import json
import os
import random
import secrets
import socket
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

BINARY = Path(__file__).parents[2] / os.environ.get("QUORATE_BIN", "target/debug/quorate")
PATIENCE = 30
T = TypeVar("T")


def until(condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return found


def reserve_port(held: ExitStack, offsets: tuple[int, ...] = (0,)) -> int:
    """As in the Rust tests, the UDP port of the same number is the lock."""
    for first in random.sample(range(12_000, 31_000), 1000):
        with ExitStack() as locks:
            try:
                for offset in offsets:
                    address = ("127.0.0.1", first + offset)
                    locks.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(address)
                    with socket.socket() as probe:
                        probe.bind(address)
            except OSError:
                continue
            held.push(locks.pop_all())
            return first
    raise OSError("no port is free")


class Cluster(ExitStack):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.ports = [reserve_port(self) for _ in range(3)]
        self.urls = [f"http://127.0.0.1:{port}" for port in self.ports]
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        peers = [f"127.0.0.1:{reserve_port(self)}" for _ in self.ports]
        (folder / "cluster.secret").touch(0o600)
        (folder / "cluster.secret").write_text(secrets.token_hex(32))
        for index, port in enumerate(self.ports):
            settings = {
                "name": f"n{index + 1}",
                "data_dir": f"data{index}",
                "api": f"127.0.0.1:{port}",
                "raft": peers[index],
                "peers": peers,
                "secret_file": "cluster.secret",
                "timezone": "UTC",
                "shell": True,
            }
            lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
            (folder / f"{index}.toml").write_text("".join(lines))
            self.start(index)
            self.callback(self.kill, index)
        self.admin = subprocess.check_output([BINARY, "token", "--config", folder / "0.toml"], text=True).strip()
        until(self.is_whole)

    def start(self, index: int) -> None:
        """A tethered node ends with this process, however that ends."""
        with (self.folder / f"{index}.log").open("a") as log:
            command: list[str | Path] = [BINARY, "node", "--tethered", "--config", self.folder / f"{index}.toml"]
            self.processes[index] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    def kill(self, index: int) -> None:
        self.processes[index].kill()
        self.processes[index].wait()

    def is_whole(self) -> bool:
        try:
            status, _, body = self.send("GET", "/v1/workers", self.bearer())
        except OSError:
            return False
        return status == 200 and [worker["state"] for worker in json.loads(body)["items"]] == ["up"] * 3

    def bearer(self, token: str | None = None) -> dict[str, str]:
        return {"Authorization": f"Bearer {token or self.admin}"}

    def send(
        self, method: str, route: str, headers: dict[str, str], body: object = None, node: int = 0
    ) -> tuple[int, http.client.HTTPMessage, bytes]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.ports[node], timeout=PATIENCE)) as connection:
            connection.request(method, quote(route, "/?&=*,:%"), None if body is None else json.dumps(body), headers)
            answer = connection.getresponse()
            return answer.status, answer.headers, answer.read()

    def call(self, method: str, route: str, body: object = None, token: str | None = None) -> Any:
        """On a loaded machine a node can lose its quorum for a moment, and then the call is made again."""
        headers = self.bearer(token) | {"Idempotency-Key": secrets.token_hex()}

        def answered() -> tuple[int, bytes] | None:
            status, _, text = self.send(method, route, headers, body)
            return None if status == 503 else (status, text)

        status, text = until(answered)
        assert status < 300, text
        return json.loads(text) if text else None

    def token(self, role: str, namespace: str | None = None, name: str | None = None) -> str:
        wanted = {"name": name or f"{role}-{secrets.token_hex(3)}", "role": role, "namespace": namespace}
        return str(self.call("POST", "/v1/tokens", wanted)["token"])

    def finished(self, run: str) -> Any:
        until(lambda: self.call("GET", f"/v1/runs/{run}")["state"] not in ("pending", "running"))
        return self.call("GET", f"/v1/runs/{run}")

    def run(self, job: str, namespace: str = "default") -> Any:
        return self.finished(self.call("POST", f"/v1/jobs/{job}/trigger?namespace={namespace}")["id"])
