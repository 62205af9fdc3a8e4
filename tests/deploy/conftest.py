import os
import secrets
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import control_plane
from control_plane import SUBNET, ControlPlane
from kubelet import Kubelet
from release import BAD_IMAGE, IMAGE, RECEIVER_PORT, RELEASED_IMAGE, Release
from support import eventually


class Receiver(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


@pytest.fixture(scope="session")
def plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator[ControlPlane]:
    with (
        control_plane.start(tmp_path_factory.mktemp("control-plane")) as plane,
        ThreadingHTTPServer((f"{SUBNET}.1", RECEIVER_PORT), Receiver) as receiver,
    ):
        threading.Thread(target=receiver.serve_forever).start()
        yield plane
        receiver.shutdown()


@pytest.fixture
def release(plane: ControlPlane, tmp_path: Path) -> Iterator[Release]:
    """An empty namespace, which admits only pods that meet the restricted security standard."""
    namespace = f"test-{secrets.token_hex(3)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
    images = {
        IMAGE: Path(os.environ["QUORATE_BIN"]),
        RELEASED_IMAGE: Path(os.environ["QUORATE_RELEASED_BIN"]),
        BAD_IMAGE: Path("/usr/bin/false"),
    }
    kubelet = Kubelet(plane, namespace, tmp_path, images)
    eventually("the controllers run", lambda: kubelet.api("GET", "serviceaccounts/default"))
    print(f"The pods' logs are in {tmp_path}")
    with kubelet.running():
        yield Release(kubelet)
