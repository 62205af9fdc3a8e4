"""Real nodes on loopback, and the wait for a condition."""

from __future__ import annotations

import json
import os
import random
import secrets
import socket
import subprocess
import time
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, Callable, TypeVar

T = TypeVar("T")
Json = dict[str, Any]
Process = subprocess.Popen[bytes]

_BUILT = Path(__file__).parents[2] / "target/debug/quorate"
BINARY = Path(os.environ.get("QUORATE_BIN", _BUILT)).resolve()
# Long enough for a busy machine: a test that passes never waits it out.
PATIENCE = 60


def eventually(what: str, condition: Callable[[], T | None]) -> T:
    """Waits until the condition gives a true value. A call that finds no node or quorum is a no."""
    deadline, seen = time.monotonic() + PATIENCE, ""
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except (OSError, HTTPException) as error:
            seen = f"; last seen: {error}"
        time.sleep(0.03)
    raise AssertionError(f"waited in vain for: {what}{seen}")


def spawn(
    arguments: list[str], folder: Path, variables: Mapping[str, str], own_session: bool = False
) -> Process:
    """It has none of the caller's own Quorate settings, and logs to `log` in its folder."""
    folder.mkdir(exist_ok=True)
    kept = {name: value for name, value in os.environ.items() if not name.startswith("QUORATE_")}
    with open(folder / "log", "ab") as log:
        return subprocess.Popen(
            arguments,
            cwd=folder,
            env={**kept, **variables},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=own_session,
        )


def kill(process: Process) -> None:
    process.kill()
    process.wait()
    if process.stdin:
        process.stdin.close()


def _reserve_port() -> socket.socket:
    """Below the ephemeral ports. The UDP port of the same number keeps other tests off it."""
    while True:
        address = ("127.0.0.1", random.SystemRandom().randrange(12_000, 32_000))
        lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            lock.bind(address)
            socket.create_server(address).close()
            return lock
        except OSError:
            lock.close()


class Cluster:
    """Nodes `n1`, `n2`, ..., indexed from 0. They run no commands themselves."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder = folder
        self._locks = [_reserve_port() for _ in range(2 * size)]
        ports: list[int] = [lock.getsockname()[1] for lock in self._locks]
        self.ports, peers = ports[:size], [f"127.0.0.1:{port}" for port in ports[size:]]
        self._nodes: dict[int, Process] = {}
        (folder / "cluster.secret").write_text(secrets.token_hex(32))
        (folder / "cluster.secret").chmod(0o600)
        for index, port in enumerate(self.ports):
            settings = {
                "name": f"n{index + 1}",
                "data_dir": f"n{index + 1}/data",
                "api": f"127.0.0.1:{port}",
                "raft": peers[index],
                "peers": peers,
                "secret_file": "cluster.secret",
                "timezone": "UTC",
            }
            lines = (f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
            self.file(index).write_text("".join(lines))
        printing = [str(BINARY), "token", "--config", str(self.file(0))]
        self._admin = subprocess.check_output(printing, text=True).strip()

    def file(self, index: int) -> Path:
        return self.folder / f"n{index + 1}.toml"

    def launch(self) -> None:
        """Starts the nodes that are down."""
        for index in set(range(len(self.ports))) - set(self._nodes):
            arguments = [str(BINARY), "node", "--tethered", "--config", str(self.file(index))]
            self._nodes[index] = spawn(arguments, self.folder / f"n{index + 1}", {})

    def start(self) -> None:
        """The same, and waits until all see a quorum."""
        self.launch()
        eventually(
            "every node serves",
            lambda: all(self.text("GET", "/v1/jobs", node=index) for index in self._nodes),
        )

    def kill(self, index: int) -> None:
        kill(self._nodes.pop(index))

    def close(self) -> None:
        for index in list(self._nodes):
            self.kill(index)
        for lock in self._locks:
            lock.close()

    def leader(self) -> int:
        def live_leader() -> str | None:
            name = self.call("GET", "/v1/cluster")["leader"]
            return name if name and int(name[1:]) - 1 in self._nodes else None

        return int(eventually("a leader", live_leader)[1:]) - 1

    def token(self, role: str) -> str:
        def issue() -> str:
            body = {"name": secrets.token_hex(8), "role": role}
            return str(json.loads(self.text("POST", "/v1/tokens", body))["token"])

        return eventually("a token", issue)

    def call(self, method: str, path: str, body: object = None) -> Json:
        """As the admin, and again until a node answers."""
        key = {"Idempotency-Key": secrets.token_hex(8)}
        text = eventually(path, lambda: self.text(method, path, body, headers=key) or "{}")
        return dict(json.loads(text))

    def text(
        self,
        method: str,
        path: str,
        body: object = None,
        node: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> str:
        connection = self.send(method, path, body, node, headers)
        try:
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        if response.status in (404, 503):
            raise HTTPException(text)
        assert response.status < 300, text
        return text

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        node: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> HTTPConnection:
        port = self.ports[min(self._nodes) if node is None else node]
        connection = HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        all_headers = {"Authorization": f"Bearer {self._admin}", **(headers or {})}
        connection.request(method, path, None if body is None else json.dumps(body), all_headers)
        return connection
