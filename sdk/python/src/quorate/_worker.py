"""A worker as an application sees it: its handlers, jobs and listeners, its start and its end."""

from __future__ import annotations

import asyncio
import functools
import json
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Callable, TypeVar

from ._attempts import Application, CompleteListener, Handler, Listener
from ._driver import Driver, Readiness, Settings
from ._errors import Unavailable
from ._fields import JobFields, Json, encode
from ._nodes import Nodes
from ._process import is_importing_main_for_child, start_worker
from ._runner import Runner

if TYPE_CHECKING:
    from typing_extensions import Unpack

H = TypeVar("H", bound=Handler)
L = TypeVar("L", bound=Listener)
C = TypeVar("C", bound=CompleteListener)

_MOST_SLOTS = 100_000
# A parent such as `timeout` passes on a signal that its whole group got, so one arrives twice.
_SIGNAL_ECHO_SECONDS = 1.0


class Worker:
    """Serves the handlers of one `group`. All instances of an application share the group.

    `slots` is the most attempts at once, and `drain` how many seconds they get at shutdown. No two
    live processes may have one `name`; the default is unique.
    """

    def __init__(
        self,
        group: str,
        *,
        servers: str | Sequence[str] | None = None,
        token: str | None = None,
        ca: str | os.PathLike[str] | None = None,
        namespace: str | None = None,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        slots: int = 16,
        drain: float = 30.0,
    ) -> None:
        if not 1 <= slots <= _MOST_SLOTS:
            raise ValueError(f"slots is {slots}, and must be from 1 to {_MOST_SLOTS}")
        # Left until the start, so that a module with handlers can be imported anywhere.
        self._connect = functools.partial(Nodes, servers, token, ca, namespace)
        self._name = name
        self._profile: Json = {"group": group, "labels": dict(labels or {}), "slots": slots}
        if not namespace:
            self._profile["one_namespace"] = True
        self._drain = drain
        self._application = Application()
        self._jobs: dict[str, Json] = {}
        self._ready = Readiness()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def handler(self, name: str) -> Callable[[H], H]:
        """Serves a function, plain or `async`, for jobs that are defined elsewhere."""

        def register(function: H) -> H:
            if self._thread:
                raise RuntimeError(f"handler {name!r} comes too late: the worker has started")
            if name in self._application.handlers:
                raise ValueError(f"there is a handler named {name!r} already")
            self._application.handlers[name] = function
            return function

        if not isinstance(name, str):
            raise TypeError('the decorator needs a name, as in @worker.job("settle")')
        return register

    def job(
        self, name: str, *, param: str | None = None, **fields: Unpack[JobFields]
    ) -> Callable[[H], H]:
        """Declares a job, and serves the function as its handler, under the same name."""
        serve = self.handler(name)
        handler = {"group": self._profile["group"], "name": name, "param": param}
        # What cannot be sent fails here, at the line that is at fault.
        job = json.loads(encode({**fields, "name": name, "handler": handler}))

        def register(function: H) -> H:
            serve(function)
            self._jobs[name] = job
            return function

        return register

    def on_start(self, listener: L) -> L:
        """Calls it with the context before each attempt's handler."""
        self._application.on_start.append(listener)
        return listener

    def on_stop(self, listener: L) -> L:
        """Calls it with the context, on another thread, when an attempt is told to stop."""
        self._application.on_stop.append(listener)
        return listener

    def on_complete(self, listener: C) -> C:
        """Calls it after each attempt, with the context and what the handler raised, if it did."""
        self._application.on_complete.append(listener)
        return listener

    def start(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Returns at once, even while the cluster is down. `async` handlers run on `loop`."""
        if self._thread:
            raise RuntimeError("a worker starts only once")
        name = self._name or f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        profile = {**self._profile, "handlers": sorted(self._application.handlers)}
        settings = Settings(name, profile, list(self._jobs.values()))
        serve = functools.partial(self._serve, self._connect(), settings, Runner(loop))
        self._thread = start_worker(serve, self._stopping)

    def wait_ready(self, seconds: float | None = None) -> None:
        """Waits until it has joined and its jobs exist. Raises what stood in the way, if not."""
        if not self._ready.reached.wait(seconds):
            raise self._ready.trouble or Unavailable("the worker has not joined the cluster")

    def stop(self) -> None:
        """Takes no more work, lets attempts finish, delivers their results, and returns."""
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def run(self) -> None:
        """Starts if need be, and serves until SIGTERM or Ctrl-C. Another after 1 s ends it."""
        # In a child of `multiprocessing`, serving would keep it from the work that it was made for.
        if is_importing_main_for_child():
            return
        numbers = (signal.SIGTERM, signal.SIGINT)
        signalled: float | None = None

        def begin_to_stop(*_: object) -> None:
            nonlocal signalled
            # A repeat may interrupt this very call, while it holds the event's lock.
            if signalled is None:
                signalled = time.monotonic()
                self._stopping.set()

        before = [signal.signal(number, begin_to_stop) for number in numbers]
        try:
            if not self._thread:
                self.start()
            while self._thread and self._thread.is_alive():
                # A signal that lands on another thread is handled only once this one wakes.
                self._thread.join(0.1)
                if signalled is not None and time.monotonic() - signalled >= _SIGNAL_ECHO_SECONDS:
                    for number in numbers:
                        signal.signal(number, signal.SIG_DFL)
        finally:
            for number, handler in zip(numbers, before):
                signal.signal(number, handler)

    def __enter__(self) -> Worker:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    async def __aenter__(self) -> Worker:
        self.start(asyncio.get_running_loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        # Handlers may have filled the loop's executor, and the drain must not wait for them.
        self._stopping.set()
        await asyncio.to_thread(self.stop)

    def _serve(self, nodes: Nodes, settings: Settings, runner: Runner) -> None:
        while not self._stopping.is_set():
            driver = Driver(nodes, settings, self._application, runner, self._ready)
            driver.run(self._drain, self._stopping)
        runner.close()
        nodes.close()
