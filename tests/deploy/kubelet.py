"""A stand-in for the kubelets, the DNS server and the volume provisioner of one Kubernetes namespace.

It runs the real program of each scheduled pod, with the pod's arguments, variables, volumes, user, host name and
address. It makes the pod's probes and reports their results. An image is only a name for a binary.
"""

import base64
import ipaddress
import itertools
import os
import re
import shlex
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from control_plane import BRIDGE, SUBNET, ControlPlane
from support import run

UNVERIFIED = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
UNVERIFIED.check_hostname = False
UNVERIFIED.verify_mode = ssl.CERT_NONE

addresses = (f"{SUBNET}.{number}" for number in range(2, 255))
links = (f"veth{number}" for number in itertools.count())


class Kubelet:
    def __init__(self, plane: ControlPlane, namespace: str, folder: Path, images: dict[str, Path]) -> None:
        self.plane, self.namespace, self.folder, self.images = plane, namespace, folder, images
        self.hosts = folder / "hosts"
        self.hosts.touch()
        self.pods: dict[str, Pod] = {}
        # The containers of pods with these names are killed, and do not start.
        self.broken: set[str] = set()
        # Each ready pod that Kubernetes stopped, with the number of others that were ready then.
        self.stopped: list[tuple[str, int]] = []
        self.failure: BaseException | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        done = threading.Event()

        def loop() -> None:
            try:
                while not done.wait(0.25):
                    self.provision()
                    self.sync_pods()
                    self.publish_names()
            except BaseException as error:
                self.failure = error
                raise

        thread = threading.Thread(target=loop)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            for pod in self.pods.values():
                pod.kill()
        assert self.failure is None

    def api(self, method: str, path: str, body: object = None) -> Any:
        return self.plane.call(method, f"/api/v1/namespaces/{self.namespace}/{path}", body)

    def ready(self) -> list[str]:
        return sorted(pod.name for pod in list(self.pods.values()) if pod.is_ready)

    def pod(self, name: str) -> "Pod":
        return next(pod for pod in list(self.pods.values()) if pod.name == name)

    def provision(self) -> None:
        for claim in self.api("GET", "persistentvolumeclaims")["items"]:
            uid = claim["metadata"]["uid"]
            if not (self.folder / uid).exists():
                (self.folder / uid).mkdir()
                spec = {
                    "accessModes": claim["spec"]["accessModes"],
                    "capacity": claim["spec"]["resources"]["requests"],
                    "claimRef": {"namespace": self.namespace, "name": claim["metadata"]["name"], "uid": uid},
                    "hostPath": {"path": str(self.folder / uid)},
                }
                self.plane.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": uid}, "spec": spec})

    def sync_pods(self) -> None:
        for manifest in self.api("GET", "pods")["items"]:
            uid = manifest["metadata"]["uid"]
            if "deletionTimestamp" in manifest["metadata"]:
                if uid not in self.pods or self.pods[uid].terminate():
                    self.pods.pop(uid, None)
                    self.api("DELETE", f"pods/{manifest['metadata']['name']}", {"gracePeriodSeconds": 0})
            elif "nodeName" in manifest["spec"]:
                if uid not in self.pods:
                    self.pods[uid] = Pod(self, manifest)
                self.pods[uid].sync()

    def publish_names(self) -> None:
        """Writes the records of the Services' endpoints, under each spelling that a pod's search path allows."""
        lines = ["127.0.0.1 localhost"]
        slices = self.plane.call("GET", f"/apis/discovery.k8s.io/v1/namespaces/{self.namespace}/endpointslices")
        suffixes = ["", f".{self.namespace}", f".{self.namespace}.svc", f".{self.namespace}.svc.cluster.local"]
        for part in slices["items"]:
            service = part["metadata"]["labels"]["kubernetes.io/service-name"]
            for endpoint in part["endpoints"] or []:
                if endpoint["conditions"]["ready"]:
                    names = [name + end for name in (service, f"{endpoint['hostname']}.{service}") for end in suffixes]
                    lines.append(" ".join(endpoint["addresses"] + names))
        # The pods have this very file mounted, and must never find it empty.
        with self.hosts.open("r+") as file:
            file.write("\n".join(lines).ljust(4096, "\n"))


class Probe:
    def __init__(self, container: Any, kind: str, address: str) -> None:
        self.spec = container.get(kind)
        self.ports = {port["name"]: port["containerPort"] for port in container.get("ports", [])}
        self.address = address
        self.has_passed = self.spec is None
        self.failures = 0
        self.due = 0.0

    def has_failed(self) -> bool:
        return self.spec is not None and self.failures >= self.spec["failureThreshold"]

    def make_if_due(self) -> None:
        if self.spec is None or time.monotonic() < self.due:
            return
        self.due = time.monotonic() + self.spec["periodSeconds"]
        get = self.spec["httpGet"]
        url = f"{get['scheme'].lower()}://{self.address}:{self.ports[get['port']]}{get['path']}"
        try:
            urllib.request.urlopen(url, timeout=self.spec["timeoutSeconds"], context=UNVERIFIED).close()
            self.has_passed, self.failures = True, 0
        except OSError:
            self.failures += 1


class Pod:
    def __init__(self, kubelet: Kubelet, manifest: Any) -> None:
        self.kubelet, self.metadata, self.spec = kubelet, manifest["metadata"], manifest["spec"]
        (self.container,) = self.spec["containers"]
        self.name: str = self.metadata["name"]
        self.folder: Path = kubelet.folder / self.metadata["uid"]
        self.address = next(addresses)
        self.user = self.spec["securityContext"]["runAsUser"], self.spec["securityContext"]["runAsGroup"]
        self.env: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None
        self.probes: list[Probe] = []
        self.starts = 0
        self.next_start = 0.0
        self.is_ready = False
        self.kill_at: float | None = None
        self.reported: tuple[bool, bool, int] | None = None

    def sync(self) -> None:
        is_broken = self.name in self.kubelet.broken
        if self.process and (is_broken or self.process.poll() is not None):
            self.kill()
        if not self.process and not is_broken and time.monotonic() > self.next_start:
            self.next_start = time.monotonic() + 2
            self.start()
        has_started = False
        if self.process:
            startup, readiness, liveness = self.probes
            for probe in (readiness, liveness) if startup.has_passed else (startup,):
                probe.make_if_due()
            has_started = startup.has_passed
            self.is_ready = has_started and readiness.has_passed and not readiness.has_failed()
            if startup.has_failed() or liveness.has_failed():
                self.kill()
        if self.reported != (has_started, self.is_ready, self.starts):
            self.reported = has_started, self.is_ready, self.starts
            self.report(has_started)

    def terminate(self) -> bool:
        """Sends SIGTERM once, and SIGKILL after the grace period. Says whether the container has ended."""
        if self.process and self.kill_at is None:
            if self.is_ready:
                self.is_ready = False
                self.kubelet.stopped.append((self.name, len(self.kubelet.ready())))
            self.process.terminate()
            self.kill_at = time.monotonic() + self.spec["terminationGracePeriodSeconds"]
        if self.process and self.kill_at and (self.process.poll() is not None or time.monotonic() > self.kill_at):
            self.kill()
        return self.process is None

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process, self.is_ready = None, False

    def execute(self, *command: str, stdin: str = "") -> str:
        """As `kubectl exec`."""
        assert self.process
        enter = ["nsenter", f"--target={self.process.pid}", "--net", "--mount", "--uts", "--root", "--wd"]
        return run(*enter, "-S", str(self.user[0]), "-G", str(self.user[1]), *command, stdin=stdin, env=self.env)

    def report(self, has_started: bool) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        container = {key: self.container[key] for key in ("name", "image")}
        status = {
            "phase": "Running" if self.starts else "Pending",
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [{"type": "Ready", "status": str(self.is_ready), "lastTransitionTime": now}],
            "containerStatuses": [container | {"started": has_started, "ready": self.is_ready}],
        }
        self.kubelet.api("PATCH", f"pods/{self.name}/status", {"status": status})

    def start(self) -> None:
        root = self.folder / "root"
        try:
            volumes = {volume["name"]: self.prepare_volume(volume) for volume in self.spec["volumes"]}
            self.env = {"PATH": "/opt:/usr/bin:/usr/sbin", "HOME": "/home/quorate"}
            self.env |= {variable["name"]: self.value_of(variable) for variable in self.container["env"]}
        except urllib.error.HTTPError as error:
            # A pod waits for a Secret that is missing.
            if error.code == 404:
                return
            raise
        mounts = [
            (self.kubelet.images[self.container["image"]], "/opt/quorate", True),
            (self.kubelet.hosts, "/etc/hosts", True),
            *((Path(path), path, True) for path in ("/usr", "/etc/ssl")),
            *((Path(path), path, False) for path in ("/dev/null", "/dev/urandom", "/proc")),
            *((volumes[it["name"]], it["mountPath"], "readOnly" in it) for it in self.container["volumeMounts"]),
        ]
        link, harness = next(links), str(os.getpid())
        # A restarted container keeps its hardware address, since its peers remember it.
        hardware = "02:00:" + ipaddress.ip_address(self.address).packed.hex(":")
        steps = [
            ["hostname", self.name],
            ["ip", "link", "add", "eth0", "address", hardware, "type", "veth", "peer", link, "netns", harness],
            ["nsenter", "--target", harness, "--net", "ip", "link", "set", link, "master", BRIDGE, "up"],
            ["ip", "address", "add", f"{self.address}/24", "dev", "eth0"],
            ["ip", "link", "set", "eth0", "up"],
            ["ip", "link", "set", "lo", "up"],
        ]
        for source, path, is_read_only in mounts:
            target = root / path.lstrip("/")
            (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
            if not source.is_dir():
                target.touch()
            steps.append(["mount", "--rbind", "--options", "ro" if is_read_only else "rw", str(source), str(target)])
        for name, to in {"bin": "usr/bin", "lib": "usr/lib", "lib64": "usr/lib64", "dev/fd": "/proc/self/fd"}.items():
            if not (root / name).is_symlink():
                (root / name).symlink_to(to)
        args = [re.sub(r"\$\((\w+)\)", lambda name: self.env[name[1]], arg) for arg in self.container["args"]]
        steps.append(["exec", "chroot", "--userspec={}:{}".format(*self.user), str(root), "quorate", *args])
        script = " && ".join(map(shlex.join, steps))
        with (self.kubelet.folder / f"{self.name}.log").open("a") as log:
            command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", script]
            self.process = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.probes = [Probe(self.container, f"{it}Probe", self.address) for it in ("startup", "readiness", "liveness")]
        self.starts += 1

    def prepare_volume(self, volume: Any) -> Path:
        group = self.spec["securityContext"]["fsGroup"]
        folder: Path = self.folder / volume["name"]
        if claim := volume.get("persistentVolumeClaim"):
            bound = self.kubelet.api("GET", f"persistentvolumeclaims/{claim['claimName']}")["spec"]["volumeName"]
            folder = self.kubelet.folder / bound
        folder.mkdir(parents=True, exist_ok=True)
        os.chown(folder, 0, group)
        folder.chmod(0o2770)
        if projection := volume.get("projected") or volume.get("secret"):
            for source in projection.get("sources", [volume]):
                for name, text in self.files_of(source).items():
                    (folder / name).write_text(text)
                    (folder / name).chmod(projection["defaultMode"])
        return folder

    def files_of(self, source: Any) -> dict[str, str]:
        if "configMap" in source:
            return dict(self.kubelet.api("GET", f"configmaps/{source['configMap']['name']}")["data"])
        if "downwardAPI" in source:
            return {item["path"]: self.field(item["fieldRef"]) for item in source["downwardAPI"]["items"]}
        secret = source["secret"]
        files = self.secret(secret.get("name") or secret["secretName"], secret.get("optional", False))
        return {item["path"]: files[item["key"]] for item in secret["items"]} if "items" in secret else files

    def secret(self, name: str, is_optional: bool = False) -> dict[str, str]:
        if is_optional and not self.kubelet.api("GET", f"secrets?fieldSelector=metadata.name={name}")["items"]:
            return {}
        data = self.kubelet.api("GET", f"secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def field(self, reference: Any) -> str:
        path = reference["fieldPath"].removeprefix("metadata.")
        annotation = re.fullmatch(r"annotations\['(.+)'\]", path)
        return str(self.metadata["annotations"][annotation[1]] if annotation else self.metadata[path])

    def value_of(self, variable: Any) -> str:
        if "value" in variable:
            return str(variable["value"])
        if key := variable["valueFrom"].get("secretKeyRef"):
            return self.secret(key["name"])[key["key"]]
        return self.field(variable["valueFrom"]["fieldRef"])
