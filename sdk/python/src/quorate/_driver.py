"""The threads that join a session to the cluster and to the attempts.

The session makes every decision, under one lock. Nothing waits for the network or for the
application while it holds that lock. Handlers' threads keep away from it, since threads that take
turns at a lock also take turns at the GIL, and that costs more than all the rest of an attempt.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Callable

from ._attempts import Application, Attempt
from ._context import StopReason
from ._errors import QuorateError, Refused
from ._fields import Json
from ._inputs import InputsCache
from ._nodes import Nodes
from ._output import Uploads
from ._runner import Runner, log
from ._session import Session

# All in seconds.
_TICK = 0.025
_POLL_SLACK = 1.5
_CALL_TIME = 5.0
_INPUTS_TIME = 8.0
_UPLOAD_PAUSE = 0.25
_DECLARE_PAUSE = 10.0
_REFUSED_PAUSE = 1.0
# Trouble shorter than this is an election or a restart, and not worth a line in the log.
_QUIET_TROUBLE = 3.0
# For a handler to obey its stop.
_TIME_TO_EXIT = 5.0
# Once the drain is over, for results to be delivered.
_PATIENCE_WITH_RESULTS = 30.0
_PATIENCE_WITHOUT_RESULTS = 1.0
_LAST_UPLOADS = 10.0

# The lists that an answer to each call has.
_ANSWERS = {
    "poll": ("offers", "timer_offers", "stops"),
    "update": ("grants",),
    "output": ("next",),
    "declare": ("jobs",),
}

# It goes on while the host is suspended, where there is such a clock.
_BOOT_CLOCK: int | None = getattr(time, "CLOCK_BOOTTIME", None)


def now() -> float:
    return 1000 * (time.monotonic() if _BOOT_CLOCK is None else time.clock_gettime(_BOOT_CLOCK))


@dataclass(frozen=True)
class Settings:
    name: str
    #: What each poll says of the worker.
    profile: Json
    jobs: list[Json]


class Readiness:
    """Whether the worker has joined and declared its jobs, and the last thing in the way."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.trouble: QuorateError | None = None


class Driver:
    """One incarnation of a worker."""

    def __init__(
        self,
        nodes: Nodes,
        settings: Settings,
        application: Application,
        runner: Runner,
        ready: Readiness,
    ) -> None:
        self._nodes = nodes
        self._settings = settings
        self._application = application
        self._runner = runner
        self._ready = ready
        self._caller = {"worker": settings.name, "incarnation": uuid.uuid4().hex}
        self._lock = threading.Lock()
        # It is set when there may be something to put in an update.
        self._changed = threading.Event()
        # The ends that the session has yet to hear of, each with its report.
        self._ends: deque[tuple[str, Json | None]] = deque()
        self._session = Session(settings.profile["slots"], self._start, self._stop)
        self._attempts: dict[str, Attempt] = {}
        # When each running attempt was told to stop, oldest first, until that has been logged.
        self._stopped: dict[str, float] = {}
        self._uploads = Uploads()
        self._inputs = InputsCache(self._fetch_inputs)
        # Those whose handler or listeners have not returned.
        self._unreturned: set[Attempt] = set()
        self._troubled_since: float | None = None
        self._trouble_logged = False
        self._joined = threading.Event()
        self._drain_or_end = threading.Event()
        self._over = threading.Event()

    def run(self, drain: float, stopping: threading.Event) -> None:
        """Serves until it is replaced, or until `stopping` is set and it has drained."""
        self._spawn(functools.partial(self._poll, False))
        for loop in (self._update, self._upload, self._declare, self._poll_while_draining):
            self._spawn(loop)
        try:
            self._tick_until(lambda: stopping.is_set() or self._is_spent(), math.inf)
            if stopping.is_set():
                self._drain(drain)
        finally:
            self._over.set()
            self._drain_or_end.set()
            self._changed.set()

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The ends go first, so that the session stops no attempt that has ended."""
        with self._lock:
            while self._ends:
                ticket, report = self._ends.popleft()
                del self._attempts[ticket]
                self._stopped.pop(ticket, None)
                self._uploads.end(ticket)
                self._session.finished(ticket, report)
            self._session.backlog = self._uploads.backlog()
            yield

    def _drain(self, seconds: float) -> None:
        session = self._session
        with self._locked():
            session.drain(now() + 1000 * seconds)
            self._changed.set()
        self._drain_or_end.set()
        if not self._tick_until(lambda: not self._unreturned, seconds + _TIME_TO_EXIT):
            log.warning("stopping with %d handlers that have not returned", session.running)
        self._tick_until(lambda: session.replaced or session.is_settled(), _PATIENCE_WITH_RESULTS)
        self._tick_until(lambda: session.replaced or not session.backlog.is_sending, math.inf)
        self._tick_until(lambda: session.replaced or session.left, _PATIENCE_WITHOUT_RESULTS)
        self._tick_until(lambda: not (session.left and self._uploads.owes_ended()), _LAST_UPLOADS)
        with self._locked():
            for report in session.unsent():
                undelivered = "stopping with a result that no leader has acknowledged: %s %s"
                log.warning(undelivered, report["ticket"], report["result"])

    def _is_spent(self) -> bool:
        return self._session.replaced and not self._session.running

    def _tick_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = now() + 1000 * seconds
        while True:
            with self._locked():
                self._session.tick(now())
                self._warn_of_ignored_stops()
                if condition():
                    return True
            if now() >= deadline:
                return False
            time.sleep(_TICK)

    def _warn_of_ignored_stops(self) -> None:
        for ticket, since in list(self._stopped.items()):
            if now() - since < 1000 * _TIME_TO_EXIT:
                return
            del self._stopped[ticket]
            self._attempts[ticket].warn_of_ignored_stop(_TIME_TO_EXIT)

    def _poll(self, draining: bool) -> None:
        session, pause = self._session, 0.0
        while not self._over.wait(pause):
            with self._locked():
                if session.replaced or session.leaving or session.draining != draining:
                    return
                body = {**self._settings.profile, **session.poll()}
            pause = self._exchange(
                "poll", body, body["wait_ms"] / 1000 + _POLL_SLACK, pause, session.polled
            )

    def _poll_while_draining(self) -> None:
        """Takes over at once, since the cluster would go on offering during the poll in flight.

        Its thread starts with the others, because Python 3.12.0 to 3.12.2 start none at the exit.
        """
        self._drain_or_end.wait()
        self._poll(True)

    def _update(self) -> None:
        def take(answer: Json, sent: float, time: float) -> None:
            self._session.updated(answer["grants"], sent, time)

        pause = 0.0
        while not self._over.wait(pause):
            self._changed.clear()
            with self._locked():
                body = self._session.update(now())
            if body:
                pause = self._exchange("update", body, _CALL_TIME, pause, take)
            elif not self._over.is_set():
                self._changed.wait()

    def _exchange(
        self,
        route: str,
        body: Json,
        seconds: float,
        pause: float,
        take: Callable[[Json, float, float], None],
    ) -> float:
        """Makes a call of the session's, and gives how long to wait before the next."""
        sent = now()
        try:
            answer = self._post(route, body, seconds)
        except QuorateError as error:
            with self._locked():
                if isinstance(error, Refused) and error.code == "replaced":
                    self._replace(error)
                else:
                    self._note_trouble(error)
            if isinstance(error, Refused) and error.status != 409:
                return _REFUSED_PAUSE
            return min(max(2 * pause, 0.01), 0.1)
        with self._locked():
            take(answer, sent, now())
            self._changed.set()
            if self._trouble_logged:
                log.info("the worker is in touch with the leader")
            self._troubled_since, self._trouble_logged = None, False
        self._joined.set()
        return 0.0

    def _replace(self, cause: Refused) -> None:
        session = self._session
        # A poll that a worker's own last word has overtaken is turned away like this too.
        if not (session.replaced or session.leaving):
            log.warning("%s; stopping its attempts", cause)
            session.replace()

    def _note_trouble(self, error: QuorateError) -> None:
        if self._troubled_since is None:
            self._troubled_since = now()
        lasting = now() - self._troubled_since >= 1000 * _QUIET_TROUBLE
        wrong = isinstance(error, Refused) and error.status != 409
        self._ready.trouble = error
        if (lasting or wrong) and not self._trouble_logged:
            self._trouble_logged = True
            log.warning("the worker can take no work, and keeps trying: %s", error)

    def _upload(self) -> None:
        more = False
        while not self._over.wait(0 if more else _UPLOAD_PAUSE):
            with self._locked():
                if self._session.replaced:
                    return
                parts, more = self._uploads.parts(self._nodes.current)
            if parts and not self._send_parts(parts):
                more = False

    def _send_parts(self, parts: list[Json]) -> bool:
        """Says whether a node answered."""
        sent = time.monotonic()
        try:
            wanted = self._post("output", {"parts": parts}, _CALL_TIME)["next"]
        except QuorateError:
            wanted = []
        # A call seems longer than its limit if this process was frozen. The node is not at fault.
        seconds = min(time.monotonic() - sent, _CALL_TIME) + _UPLOAD_PAUSE
        with self._locked():
            dropped = self._uploads.answered(parts, wanted, seconds)
        self._changed.set()
        if dropped:
            log.warning("no node takes output, so %d attempts keep only the end of theirs", dropped)
        return bool(wanted)

    def _declare(self) -> None:
        while not self._joined.wait(_REFUSED_PAUSE):
            if self._over.is_set():
                return
        pause, complaints = 0.0, list[str]()
        while not self._over.wait(pause) and self._is_serving():
            try:
                refusals = self._declare_all()
            except QuorateError as error:
                self._ready.trouble, pause = error, _REFUSED_PAUSE
                continue
            logged, complaints = complaints, [str(refusal) for refusal in refusals]
            for complaint in complaints:
                if complaint not in logged:
                    log.error("the cluster refuses one of the declared jobs: %s", complaint)
            if refusals:
                self._ready.trouble = refusals[0]
            else:
                self._ready.reached.set()
            pause = _DECLARE_PAUSE

    def _declare_all(self) -> list[Refused]:
        jobs = self._settings.jobs
        # A job that was refused for want of its parent may be taken once that has been.
        while 0 < len(refused := self._declare_some(jobs)) < len(jobs):
            jobs = [job for job, _ in refused]
        return [refusal for _, refusal in refused]

    def _declare_some(self, jobs: list[Json]) -> list[tuple[Json, Refused]]:
        """A call is all or none, so a refused list is halved until each wrong job is alone."""
        try:
            if jobs:
                self._post("declare", {"jobs": jobs}, _CALL_TIME)
            return []
        except Refused as error:
            # No job is at fault for these.
            if error.status == 401 or not self._is_serving():
                raise
            if len(jobs) == 1:
                return [(jobs[0], error)]
        half = len(jobs) // 2
        return self._declare_some(jobs[:half]) + self._declare_some(jobs[half:])

    def _is_serving(self) -> bool:
        return not (self._session.draining or self._session.replaced)

    def _post(self, route: str, body: Json, seconds: float) -> Json:
        body = {**self._caller, **body}
        return self._nodes.call("POST", ["worker", route], body, seconds, lists=_ANSWERS[route])

    def _fetch_inputs(self, run: str) -> Json:
        return self._nodes.call("POST", ["worker", "inputs"], {"run": run}, _INPUTS_TIME)

    def _start(self, grant: Json) -> None:
        ticket = grant["ticket"]
        attempt = Attempt(grant, self._settings.name, self._application, self._runner, self._inputs)
        self._attempts[ticket] = attempt
        self._uploads.add(ticket, attempt.output)
        self._unreturned.add(attempt)
        self._runner.submit(lambda: self._attempt(ticket, attempt))

    def _attempt(self, ticket: str, attempt: Attempt) -> None:
        def may_run() -> bool:
            if self._session.surely_may_run(ticket, now()):
                return True
            with self._locked():
                return self._session.may_run(ticket, now())

        def finished(report: Json | None) -> None:
            self._ends.append((ticket, report))
            # Setting it takes a lock.
            if not self._changed.is_set():
                self._changed.set()

        attempt.run(may_run, finished)
        self._unreturned.remove(attempt)

    def _stop(self, ticket: str, reason: StopReason) -> None:
        self._stopped[ticket] = now()
        self._attempts[ticket].stop(reason)

    @staticmethod
    def _spawn(loop: Callable[[], None]) -> None:
        threading.Thread(target=loop, name="quorate-protocol", daemon=True).start()
