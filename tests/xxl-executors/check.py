"""What scripts/check xxl runs. Arguments: the binary, the build folder, the Java versions."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
BINARY, BUILT = (Path(path).resolve() for path in sys.argv[1:3])
JAVA = {f"java-{version}": BUILT / f"java-{version}" for version in sys.argv[3:]}
APPS = [*JAVA, "pyxxl"]
TOKEN = secrets.token_hex(16)
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))
PATIENCE = 120
GROOVY = """
class Glue extends com.xxl.job.core.handler.IJobHandler {
    void execute() { com.xxl.job.core.context.XxlJobHelper.handleSuccess("${6 * 7}") }
}"""


def eventually(what: str, condition: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except OSError:
            pass
        time.sleep(0.1)
    raise TimeoutError(f"waited {PATIENCE} s in vain for: {what}")


class Cluster:
    """Three nodes and their executors, in one folder. All end when the stack does."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder, self.stack = folder, stack
        self.api, raft, self.xxl = ([self.port() for _ in range(3)] for _ in range(3))
        (folder / "secret").write_text(secrets.token_hex(32))
        (folder / "token").write_text(TOKEN)
        self.nodes = {}
        for index in range(3):
            (folder / f"n{index}.toml").write_text(
                f"name = 'n{index}'\ndata_dir = 'n{index}'\nsecret_file = 'secret'\n"
                f"api = '127.0.0.1:{self.api[index]}'\n"
                f"raft = '127.0.0.1:{raft[index]}'\n"
                f"peers = {[f'127.0.0.1:{port}' for port in raft]}\n"
                f"[xxl]\nlisten = '127.0.0.1:{self.xxl[index]}'\ntoken_file = 'token'\n"
            )
            command = [BINARY, "node", "--config", folder / f"n{index}.toml"]
            self.nodes[index] = self.start(f"n{index}", command)
        printing = [str(BINARY), "token", "--config", str(folder / "n0.toml")]
        self.token = subprocess.check_output(printing, text=True).strip()

    def port(self) -> int:
        """Below the ephemeral ports. Its UDP twin reserves it, as in the Rust tests."""
        while True:
            address = ("127.0.0.1", 12_000 + secrets.randbelow(20_000))
            lock = self.stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            with socket.socket() as probe:
                try:
                    lock.bind(address)
                    probe.bind(address)
                except OSError:
                    continue
            return address[1]

    def start(
        self, name: str, command: list[Any], **env: str
    ) -> subprocess.Popen[bytes]:
        (self.folder / name).mkdir()
        with open(self.folder / f"{name}.log", "w") as log:
            process = subprocess.Popen(
                command,
                cwd=self.folder / name,
                env=os.environ | env,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def start_executors(self, leader: int) -> None:
        """Java tries the leader first. pyxxl takes one address, and gets a follower's."""
        admins = [f"http://127.0.0.1:{self.xxl[(leader + n) % 3]}" for n in range(3)]
        for name, jars in JAVA.items():
            prefix = "/xxl-job-admin" if name.startswith("java-2") else ""
            java = ["java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8"]
            java += ["-Djava.net.preferIPv4Stack=true", "-cp", f"{jars}:{jars}/*"]
            addresses = ",".join(admin + prefix for admin in admins)
            command = [*java, "App", name, str(self.port()), TOKEN, addresses]
            self.start(name, command, LD_PRELOAD=str(BUILT / "loopback.so"))
        python = [sys.executable, Path(__file__).resolve().with_name("app.py")]
        command = [*map(str, python), "pyxxl", str(self.port()), TOKEN, admins[1]]
        self.start("pyxxl", command, PYTHONUTF8="1")

    def text(self, path: str, body: object = None) -> str:
        """Every call is safe to repeat, so each waits out an election."""
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.api[min(self.nodes)]}/v1/{path}",
            data=None if body is None else json.dumps(body).encode(),
            headers={
                "Authorization": f"Bearer {self.token}",
                "Content-Type": "application/json",
                "Idempotency-Key": secrets.token_hex(8),
            },
        )
        [answer] = eventually(path, lambda: [HTTP.open(request, timeout=20).read()])
        return str(answer.decode())

    def call(self, path: str, body: object = None) -> Any:
        return json.loads(self.text(path, body))

    def leader(self) -> int:
        return int(eventually("a leader", lambda: self.call("cluster")["leader"])[1:])

    def trigger(self, job: str) -> str:
        return str(self.call(f"jobs/{job}/trigger", {})["id"])

    def await_log(self, run: str, words: str) -> None:
        path = f"runs/{run}"
        eventually(f"{run} starts", lambda: self.call(path)["state"] != "pending")
        eventually(f"{run} logs {words}", lambda: words in self.text(f"{path}/logs"))

    def expect(self, run: str, state: str, reason: str | None, words: str = "") -> None:
        path, open_states = f"runs/{run}", ("pending", "running")
        eventually(f"{run} ends", lambda: self.call(path)["state"] not in open_states)
        found = self.call(path)
        assert (found["state"], found["reason"]) == (state, reason), found
        assert words in (found["shards"][0]["attempts"][0]["output"] or ""), found

    def ticks(self, app: str) -> list[dict[str, Any]]:
        return list(self.call(f"jobs/{app}.tick/runs?limit=1000")["items"])

    def await_ticks(self, app: str, more: int) -> None:
        def count() -> int:
            return sum(run["state"] == "succeeded" for run in self.ticks(app))

        wanted = count() + more
        eventually(f"{app} ticks {wanted} times", lambda: count() >= wanted)

    def lines(self, app: str, file: str) -> list[str]:
        return (self.folder / app / file).read_text().split()


def jobs(app: str) -> list[dict[str, Any]]:
    def job(name: str, handler: str, **fields: object) -> dict[str, Any]:
        action = {"group": app, "name": handler, "param": name}
        return {"name": f"{app}.{name}", "handler": action, "xxl": {}} | fields

    glue = [
        job("shell", "", xxl={"glue": "shell", "source": 'echo "glue $1 $2/$3"'}),
        job("groovy", "", xxl={"glue": "groovy", "source": GROOVY}),
    ]
    return [
        job("tick", "count", every="1s", missed="all", lease="15s", start_paused=True),
        job("shards", "count", shards=3),
        job("long", "wait"),
        job("cancel", "wait"),
        job("timeout", "wait", timeout="2s"),
        job("fail", "fail"),
        job("unknown", "unknown"),
        *(glue if app in JAVA else []),
    ]


def check_handlers(cluster: Cluster, app: str) -> None:
    names = ["shards", "fail", "unknown", "timeout"]
    names += ["shell", "groovy"] if app in JAVA else []
    runs = {name: cluster.trigger(f"{app}.{name}") for name in names}
    cluster.expect(runs["shards"], "succeeded", None)
    assert sorted(cluster.lines(app, "shards")) == ["0/3", "1/3", "2/3"]
    cluster.expect(runs["fail"], "failed", "error")
    cluster.await_log(runs["fail"], "bad data")
    cluster.expect(runs["unknown"], "failed", "error", "refused the run")
    cluster.expect(runs["timeout"], "failed", "timeout")
    if app in JAVA:
        cluster.expect(runs["shell"], "succeeded", None)
        cluster.await_log(runs["shell"], "glue shell 0/1")
        cluster.expect(runs["groovy"], "succeeded", None, "42")


def check_ticks(cluster: Cluster, app: str) -> None:
    def settled() -> list[dict[str, Any]]:
        runs = cluster.ticks(app)
        return [] if {"pending", "running"} & {run["state"] for run in runs} else runs

    cluster.call(f"jobs/{app}.tick/pause", {})
    # The pause skips what had not started.
    runs = [run for run in eventually(app, settled) if run["reason"] != "paused"]
    due = [datetime.fromisoformat(run["scheduled_at"][:19]) for run in runs]
    assert all((new - old).total_seconds() == 1 for new, old in pairwise(due)), due
    states, executed = Counter(run["state"] for run in runs), cluster.lines(app, "tick")
    # A leader that dies between a claim and its /run loses that one run, unstarted.
    assert set(states) <= {"succeeded", "lost"} and states["lost"] <= 1, states
    assert len(executed) == states["succeeded"], (len(executed), states)
    print(f"{app}: {len(runs)} due times, {len(executed)} executed, {dict(states)}")


def check_admin_client(cluster: Cluster, app: str) -> None:
    """The example program manages a job through a published client of XXL-JOB's admin."""
    token = cluster.call("tokens", {"name": app, "role": "app", "group": app})["token"]
    program = Path(__file__).resolve().parents[2] / "cluster-configs/xxl-job/admin.py"
    admin = f"http://127.0.0.1:{cluster.xxl[min(cluster.nodes)]}"
    process = cluster.start(
        "admin-client",
        [sys.executable, program, admin, app, "count", "by-admin"],
        QUORATE_TOKEN=token,
    )
    lines = eventually("the triggered run", lambda: cluster.lines(app, "by-admin"))
    assert lines == ["0/1"]
    process.communicate(b"\n", timeout=60)
    assert process.returncode == 0
    assert not cluster.call("jobs?search=example")["items"]


def check(cluster: Cluster) -> None:
    leader = cluster.leader()
    cluster.start_executors(leader)
    cluster.call("jobs", [job for app in APPS for job in jobs(app)])
    held = {}
    for app in APPS:
        check_handlers(cluster, app)
        for name in ("long", "cancel"):
            held[app, name] = cluster.trigger(f"{app}.{name}")
            cluster.await_log(held[app, name], f"等待 {name}")
    for app in APPS:
        cluster.call(f"jobs/{app}.tick/resume", {})
    for app in APPS:
        cluster.await_ticks(app, 2)

    if cluster.leader() != leader:
        cluster.text("cluster/transfer", {"to": f"n{leader}"})
    cluster.nodes.pop(leader).kill()
    # These end while there is no leader.
    for app in APPS:
        (cluster.folder / app / "long").touch()
    for app in APPS:
        cluster.expect(held[app, "long"], "succeeded", None)
        cluster.call(f"runs/{held[app, 'cancel']}/cancel", {})
        cluster.expect(held[app, "cancel"], "cancelled", "by_hand")
    for app in APPS:
        cluster.await_ticks(app, 3)
        check_ticks(cluster, app)
    check_admin_client(cluster, min(JAVA))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        try:
            check(Cluster(Path(folder), stack))
        except Exception:
            for log in sorted(Path(folder).glob("*.log")):
                lines = log.read_text(errors="replace").splitlines()
                print(f"---- {log.name}", *lines[-30:], sep="\n", file=sys.stderr)
            raise


if __name__ == "__main__":
    main()
