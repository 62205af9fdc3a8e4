"""What an operator does to one installation, with helm, kubectl and the roll script."""

import json
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from control_plane import SUBNET
from kubelet import Kubelet
from support import CHART, PATIENCE_SECONDS, REPOSITORY, eventually, run

RELEASED_COMMIT = "424a5a7"
RELEASED_IMAGE = "quorate:0.1.0"
IMAGE = "quorate:new"
# Its program exits at once.
BAD_IMAGE = "quorate:bad"
RECEIVER_PORT = 8000


class Release:
    def __init__(self, kubelet: Kubelet) -> None:
        self.kubelet = kubelet
        self.scope = [f"--kubeconfig={kubelet.plane.kubeconfig}", f"--namespace={kubelet.namespace}"]

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        return run("kubectl", *self.scope, *arguments, stdin=stdin)

    def helm(self, *arguments: str | Path) -> str:
        return run("helm", *self.scope, *arguments)

    def quorate(self, *arguments: str, pod: str = "quorate-0", stdin: str = "") -> str:
        return self.kubelet.pod(pod).execute("quorate", *arguments, "--config=/etc/quorate/node.toml", stdin=stdin)

    def make_secret(self) -> None:
        self.kubectl("create", "secret", "generic", "quorate", f"--from-literal=cluster.secret={secrets.token_hex()}")

    def install(self, *options: str) -> None:
        self.make_secret()
        self.helm("install", "quorate", CHART, f"--set=image={IMAGE}", *options)
        self.roll()

    def upgrade(self, values: str) -> None:
        """Returns once the controller has acted on the change."""
        self.helm("upgrade", "quorate", CHART, "--reset-then-reuse-values", "--set", values)
        generation = self.get("statefulset", "quorate")["metadata"]["generation"]
        self.kubectl("wait", "statefulset/quorate", f"--for=jsonpath={{.status.observedGeneration}}={generation}")

    def apply_released_manifest(self, replicas: int = 3) -> None:
        self.make_secret()
        manifest = run("git", "-C", REPOSITORY, "show", f"{RELEASED_COMMIT}:cluster-configs/kubernetes.yaml")
        self.kubectl("apply", "--filename=-", stdin=manifest.replace("replicas: 3", f"replicas: {replicas}"))
        self.wait_until_ready(replicas)
        eventually("all vote", lambda: self.voters() == replicas)

    @contextmanager
    def rolling(self) -> Iterator[Path]:
        """Runs the roll script, and gives the file of its output. Leaving waits for it to succeed."""
        output = self.kubelet.folder / "roll.log"
        command = [str(CHART.parent / "roll"), "quorate", *self.scope]
        with output.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as script:
            try:
                yield output
                assert script.wait(PATIENCE_SECONDS) == 0
            finally:
                script.kill()
                print(output.read_text())

    def roll(self) -> None:
        with self.rolling():
            pass

    def get(self, *what: str) -> Any:
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def uids(self, kind: str) -> dict[str, str]:
        return {item["metadata"]["name"]: item["metadata"]["uid"] for item in self.get(kind)["items"]}

    def wait_until_ready(self, count: int) -> None:
        def ready() -> int:
            return int(self.get("statefulset", "quorate")["status"].get("readyReplicas", 0))

        eventually(f"{count} pods are ready", lambda: ready() == count)

    def voters(self) -> int:
        nodes = json.loads(self.quorate("cluster", "--json"))["nodes"]
        return sum(node["role"] != "learner" and node["reachable"] for node in nodes)

    def add_job(self) -> None:
        job = '[[job]]\nname = "ping"\nevery = "1s"\nhttp = { url = "%s", method = "GET" }\n'
        self.quorate("apply", "-", stdin=job % f"http://{SUBNET}.1:{RECEIVER_PORT}/")

    def successes(self, pod: str = "quorate-0") -> set[str]:
        runs = json.loads(self.quorate("runs", "ping", "--json", "--limit=1000", pod=pod))["items"]
        return {run["id"] for run in runs if run["state"] == "succeeded"}

    def wait_for_a_run(self, pod: str = "quorate-0") -> set[str]:
        """Gives the job's successful runs, once there is a new one."""
        before = eventually("the job has run", lambda: self.successes(pod))
        eventually("the job runs again", lambda: self.successes(pod) - before)
        return self.successes(pod)
