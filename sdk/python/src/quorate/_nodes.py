"""HTTP to the cluster: which node is in use, and kept-alive connections to it."""

from __future__ import annotations

import json
import os
import random
import ssl
import threading
import time
from collections.abc import Mapping, Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from ._errors import NotFound, Refused, Unavailable
from ._fields import Json, encode

# A node closes a connection that has been idle for 30 seconds.
_IDLE_SECONDS = 20.0
# The codes of a call that may succeed later, and has had no effect so far.
_NOTHING_CHANGED = ("no_quorum", "busy", "disk_full", "timeout")


class Nodes:
    """Safe to share between threads. Each call in flight has a connection of its own."""

    def __init__(
        self,
        servers: str | Sequence[str] | None,
        token: str | None,
        ca: str | os.PathLike[str] | None,
        namespace: str | None,
    ) -> None:
        servers = servers or _required("QUORATE_SERVER", "servers")
        listed = servers.split(",") if isinstance(servers, str) else servers
        self._urls = [_parse(url.strip()) for url in listed if url.strip()]
        if not self._urls:
            raise ValueError("the list of servers is empty")
        token = (token or _required("QUORATE_TOKEN", "token")).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the token has characters that no token has")
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self._namespace = namespace or os.environ.get("QUORATE_NAMESPACE")
        self._tls = None
        if any(url.scheme == "https" for url in self._urls):
            self._tls = _trust(ca or os.environ.get("QUORATE_CA") or None)
        self._lock = threading.Lock()
        self._idle: list[tuple[HTTPConnection, float]] = []
        self._process = os.getpid()
        self.current = random.SystemRandom().randrange(len(self._urls))

    def call(
        self,
        method: str,
        path: Sequence[str],
        body: object,
        seconds: float,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        lists: Sequence[str] = (),
    ) -> Json:
        """One try, at the node in use. If that is unavailable, the next call goes to the next.

        A success that lacks one of the fields in `lists` is no answer.
        """
        content = body if body is None or isinstance(body, bytes) else encode(body)
        target = self._target(path, {"namespace": self._namespace, **(query or {})})
        index, connection = self._take()
        url, sent = self._urls[index], False
        try:
            connection.timeout = seconds
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(seconds)
            sent = True
            all_headers = {**self._headers, **(headers or {})}
            connection.request(method, url.path.rstrip("/") + target, content, all_headers)
            response = connection.getresponse()
            answer = _read(response.status, response.read(), lists)
        except (OSError, HTTPException, ValueError) as error:
            connection.close()
            raise self._move_on(index, str(error) or repr(error), sent) from error
        self._keep(index, connection)
        if response.status < 300:
            return answer
        detail, code = answer["detail"], answer.get("code", "")
        if response.status >= 500 or response.status == 408:
            raise self._move_on(index, detail, code not in _NOTHING_CHANGED)
        refusal = NotFound if code == "not_found" else Refused
        raise refusal(detail, response.status, code, answer.get("index"))

    def close(self) -> None:
        with self._lock:
            self._close_idle()

    @staticmethod
    def _target(path: Sequence[str], query: Mapping[str, object]) -> str:
        for segment in path:
            if not segment.strip("."):
                raise ValueError(f"{segment!r} cannot be a name or a key")
        route = "/".join(quote(segment, safe="") for segment in path)
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return f"/v1/{route}?{given}" if given else f"/v1/{route}"

    def _take(self) -> tuple[int, HTTPConnection]:
        with self._lock:
            # A forked child must not read the answers to its parent's calls.
            if self._process != os.getpid():
                self._process = os.getpid()
                self._close_idle()
            if self._idle and time.monotonic() - self._idle[-1][1] < _IDLE_SECONDS:
                return self.current, self._idle.pop()[0]
            self._close_idle()
            url = self._urls[self.current]
            if url.scheme == "https":
                return self.current, HTTPSConnection(url.netloc, context=self._tls)
            return self.current, HTTPConnection(url.netloc)

    def _keep(self, index: int, connection: HTTPConnection) -> None:
        with self._lock:
            if index == self.current:
                self._idle.append((connection, time.monotonic()))
            else:
                connection.close()

    def _move_on(self, index: int, cause: str, in_doubt: bool) -> Unavailable:
        with self._lock:
            # Another call may have moved on already, to a node that answers.
            if index == self.current:
                self.current = (index + 1) % len(self._urls)
                self._close_idle()
        return Unavailable(f"{self._urls[index].geturl()}: {cause}", in_doubt)

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop()[0].close()


def _read(status: int, content: bytes, lists: Sequence[str]) -> Json:
    try:
        answer = {} if status == 204 else json.loads(content)
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or not (
        "detail" in answer
        if status >= 300
        else all(isinstance(answer.get(name), list) for name in lists)
    ):
        raise ValueError(f"it answered {status}, and not as Quorate does; check the address")
    return answer


def _required(variable: str, argument: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise ValueError(f"set {variable}, or pass {argument}=")
    return value


def _parse(text: str) -> SplitResult:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.username:
        raise ValueError(f"the server {text!r} is not a URL such as https://db1.example.com:7701")
    return url


def _trust(ca: str | os.PathLike[str] | None) -> ssl.SSLContext:
    """A named CA is the only one trusted. Only without one are the system's asked."""
    try:
        return ssl.create_default_context(cafile=ca and os.fspath(ca))
    except OSError as error:
        raise ValueError(f"cannot read a CA from {ca}; `quorate ca` prints one: {error}") from error
