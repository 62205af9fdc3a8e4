"""A real Kubernetes control plane: etcd, the API server, the controller manager and the scheduler."""

import json
import secrets
import socket
import ssl
import subprocess
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from support import eventually, run

BRIDGE = "pods"
SUBNET = "10.77.0"
SERVER = f"https://{SUBNET}.1:6443"
MACHINES = 5
# The node lifecycle controller is left out, since nothing sends the machines' heartbeats.
CONTROLLERS = "statefulset,disruption,endpointslice,garbagecollector,persistentvolume-binder,serviceaccount"


class ControlPlane:
    def __init__(self, folder: Path) -> None:
        self.token = secrets.token_hex()
        self.kubeconfig = folder / "kubeconfig"
        self.certificate = folder / "apiserver.crt"

    def call(self, method: str, path: str, body: object = None) -> Any:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(SERVER + path, data, headers, method=method)
        with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=self.certificate)) as answer:
            return json.load(answer)


@contextmanager
def start(folder: Path) -> Iterator[ControlPlane]:
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "these tests need a network namespace of their own; run `scripts/check kubernetes`"
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge")
    run("ip", "address", "add", f"{SUBNET}.1/24", "dev", BRIDGE)

    plane = ControlPlane(folder)
    key, tokens = folder / "accounts.key", folder / "tokens.csv"
    run("openssl", "genrsa", "-out", key)
    tokens.write_text(f"{plane.token},admin,admin,system:masters\n")
    kubectl = ["kubectl", f"--kubeconfig={plane.kubeconfig}"]

    with ExitStack() as programs:

        def launch(name: str, *options: str) -> None:
            log = programs.enter_context((folder / f"{name}.log").open("w"))
            program = programs.enter_context(subprocess.Popen([name, *options], stdout=log, stderr=log))
            programs.callback(program.kill)

        launch("etcd", f"--data-dir={folder}/etcd")
        launch(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={SUBNET}.1",
            "--service-cluster-ip-range=10.78.0.0/24",
            f"--cert-dir={folder}",
            f"--token-auth-file={tokens}",
            "--service-account-issuer=https://issuer.test",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        run(*kubectl, "config", "set-cluster", "it", "--server", SERVER, "--certificate-authority", plane.certificate)
        run(*kubectl, "config", "set-credentials", "admin", "--token", plane.token)
        run(*kubectl, "config", "set-context", "it", "--cluster=it", "--user=admin")
        run(*kubectl, "config", "use-context", "it")
        eventually("the API server is ready", lambda: run(*kubectl, "get", "--raw", "/readyz"))

        common = [f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"]
        launch("kube-controller-manager", *common, f"--controllers={CONTROLLERS}")
        launch("kube-scheduler", *common)
        for number in range(MACHINES):
            name = f"machine-{number}"
            machine = {
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                "status": {"capacity": {"cpu": "64", "memory": "64Gi", "pods": "110"}},
            }
            plane.call("POST", "/api/v1/nodes", machine)
        yield plane
