"""The worker's side of the protocol, with no I/O, clock or thread.

A session is one incarnation. Times are milliseconds on the worker's own clock. The numbers in
comments are those of the rules in the protocol's specification.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from typing import Callable

from ._context import StopReason
from ._fields import Json
from ._output import Backlog

BATCH = 2000
#: Of the tails and results in one update, before its last report.
REPORT_BYTES = 4 << 20
_LONGEST_WAIT = 500
_OFFER_LIFETIME = 2000


@dataclass
class _Held:
    #: When its claim was first sent.
    claimed: float
    #: When the update that brought its grant was sent.
    asked: float = 0
    #: Set from its start until it has ended.
    grant: Json | None = None
    timeout: float = math.inf
    stop: StopReason | None = None
    claiming: bool = False


@dataclass
class _Outbox:
    reports: list[Json] = field(default_factory=list)
    disowned: list[str] = field(default_factory=list)
    claims: list[str] = field(default_factory=list)
    report_bytes: int = 0

    def is_full(self) -> bool:
        count = max(len(self.reports), len(self.disowned))
        return count >= BATCH or self.report_bytes >= REPORT_BYTES


def usable(hold: int) -> float:
    """How much of a hold an attempt may use, leaving it time to obey its stop."""
    return max(0, hold - math.ceil(hold / 1000) - 25 - min(2000, hold // 10))


class Session:
    """`start` and `stop` are called from within its methods, and must not call back."""

    def __init__(
        self,
        slots: int,
        start: Callable[[Json], None],
        stop: Callable[[str, StopReason], None],
    ) -> None:
        self._slots = slots
        self._start = start
        self._stop = stop
        self._renewed = -math.inf
        # No deadline comes before this time.
        self._next_check = math.inf
        self._sequence = 0
        self._drain_ends: float | None = None
        # By whether they are timers': each offer's expiry, in order of arrival.
        self._offers: dict[bool, OrderedDict[str, float]] = {
            False: OrderedDict(),
            True: OrderedDict(),
        }
        self._held: dict[str, _Held] = {}
        self._running: dict[str, _Held] = {}
        # Those that take a slot, and the timers among them.
        self._busy: set[str] = set()
        self._busy_timers: set[str] = set()
        # Ends that are in no update yet. One without a report disowns.
        self._ended: deque[tuple[str, Json | None]] = deque()
        self._outbox = _Outbox()
        self._joined = False
        self.backlog = Backlog()
        self.leaving = False
        self.left = False
        self.replaced = False

    @property
    def draining(self) -> bool:
        return self._drain_ends is not None

    @property
    def running(self) -> int:
        return len(self._running)

    def unsent(self) -> list[Json]:
        """The results that the cluster has not acknowledged."""
        return self._outbox.reports + [report for _, report in self._ended if report]

    def is_settled(self) -> bool:
        """Whether all that is not running is acknowledged. An unanswered claim may be granted."""
        outbox = self._outbox
        return not (self._ended or outbox.reports or outbox.disowned or outbox.claims)

    def poll(self) -> Json:
        holds = (held.grant["hold_ms"] // 6 for held in self._running.values() if held.grant)
        # Declaring and leaving both wait for the first answer.
        wait = min([_LONGEST_WAIT, *holds]) if self._joined else 0
        return {"draining": self.draining, "wait_ms": wait}

    def polled(self, work: Json, sent: float, now: float) -> None:
        # 21: nothing may be added to the last update.
        if not self._renew(sent, now) or self.leaving:
            return
        self._joined = True
        for timer, key in ((False, "offers"), (True, "timer_offers")):
            line = self._offers[timer]
            for ticket in [ticket for ticket, expiry in line.items() if expiry <= now]:
                del line[ticket]
            for ticket in work[key]:
                if not self.draining and ticket not in self._held:
                    line[ticket] = now + _OFFER_LIFETIME
        for ticket in work["stops"]:
            held = self._held.get(ticket)
            if held is None:
                for line in self._offers.values():
                    line.pop(ticket, None)
                self._held[ticket] = _Held(now)
                self._ended.append((ticket, None))
            elif held.claiming:
                held.stop = "cancelled"
            elif held.grant:
                self._end(ticket, "cancelled")

    def update(self, now: float) -> Json | None:
        """The update to send now, if there is anything to say. Only one may be in flight."""
        if self.replaced or self.left:
            return None
        outbox = self._outbox
        while self._ended and not outbox.is_full():
            ticket, report = self._ended.popleft()
            self._free(ticket)
            if report:
                outbox.reports.append(report)
                outbox.report_bytes += len(report.get("tail", "")) + len(report.get("value", ""))
            else:
                outbox.disowned.append(ticket)
        self._claim(now)
        idle = not (self._running or self._ended or outbox.claims or self.backlog.is_sending)
        self.leaving = self.draining and self._joined and idle
        if not (outbox.reports or outbox.disowned or outbox.claims or self.leaving):
            return None
        self._sequence += 1
        return {
            "sequence": self._sequence,
            "reports": list(outbox.reports),
            "disowned": list(outbox.disowned),
            "claims": list(outbox.claims),
            "leaving": self.leaving,
        }

    def updated(self, grants: list[Json], sent: float, now: float) -> None:
        if not self._renew(sent, now):
            return
        outbox, self._outbox = self._outbox, _Outbox()
        self.left = self.leaving
        for ticket in [report["ticket"] for report in outbox.reports] + outbox.disowned:
            del self._held[ticket]
        granted = {grant["ticket"]: grant for grant in grants}
        for ticket in outbox.claims:
            held, grant = self._held[ticket], granted.get(ticket)
            held.claiming, held.asked = False, sent
            if grant is None:
                del self._held[ticket]
                self._free(ticket)
            # 9: a poll answered since does not count, as the hold may have run out before it.
            elif held.stop or self.draining or (lost := _stop_at(held, grant, sent)) <= now:
                self._ended.append((ticket, None))
            else:
                held.grant = grant
                if grant.get("timeout_ms") is not None:
                    held.timeout = now + grant["timeout_ms"]
                self._running[ticket] = held
                self._next_check = min(self._next_check, held.timeout, lost)
                self._start(grant)

    def may_run(self, ticket: str, now: float) -> bool:
        """To be asked last thing before the attempt's own code."""
        self.tick(now)
        return self._running[ticket].stop is None

    def surely_may_run(self, ticket: str, now: float) -> bool:
        """If this says no, ask `may_run`. It changes nothing, so it may overlap other calls."""
        return now < self._next_check and self._running[ticket].stop is None

    def finished(self, ticket: str, report: Json | None) -> None:
        """The attempt has really ended, or with no report, surely never began."""
        held = self._running.pop(ticket)
        held.grant = None
        if report is None and held.stop in ("cancelled", "timeout"):
            report = {"elapsed_ms": 0}
        if report is not None:
            report = {**report, "ticket": ticket, "result": held.stop or report["result"]}
        self._ended.append((ticket, report))

    def drain(self, until: float) -> None:
        self._drain_ends = until
        self._next_check = min(self._next_check, until)
        for line in self._offers.values():
            line.clear()

    def replace(self) -> None:
        """18: the cluster no longer knows this incarnation."""
        self.replaced = True
        for ticket in self._running:
            self._end(ticket, "worker_lost")

    def tick(self, now: float) -> None:
        """Acts on every deadline that has passed."""
        if now >= self._next_check:
            deadlines = (self._examine(ticket, now) for ticket in self._running)
            # It is set only once the stops are given, which `surely_may_run` relies on.
            self._next_check = min(deadlines, default=math.inf)

    def _renew(self, sent: float, now: float) -> bool:
        # 12: a late answer revives nothing.
        self.tick(now)
        self._renewed = max(self._renewed, sent)
        return not (self.replaced or self.left)

    def _claim(self, now: float) -> None:
        timer_slots = max(1, self._slots - math.ceil(self._slots / 4))
        claims, kept = self._outbox.claims, self.backlog.slots
        for timer, line in self._offers.items():
            while line and len(claims) < BATCH and len(self._busy) + kept < self._slots:
                if timer and len(self._busy_timers) + kept >= timer_slots:
                    return
                ticket, expiry = line.popitem(last=False)
                if expiry > now:
                    self._held[ticket] = _Held(now, claiming=True)
                    self._busy.add(ticket)
                    if timer:
                        self._busy_timers.add(ticket)
                    claims.append(ticket)

    def _free(self, ticket: str) -> None:
        self._busy.discard(ticket)
        self._busy_timers.discard(ticket)

    def _examine(self, ticket: str, now: float) -> float:
        """Stops the attempt if it is time, and gives when to look at it again."""
        held = self._running[ticket]
        if held.stop or not held.grant:
            return math.inf
        deadlines: list[tuple[float, StopReason]] = [
            (held.timeout, "timeout"),
            (_stop_at(held, held.grant, self._renewed), "worker_lost"),
            (math.inf if self._drain_ends is None else self._drain_ends, "worker_stopped"),
        ]
        deadline, reason = min(deadlines)
        if now < deadline:
            return deadline
        self._end(ticket, reason)
        return math.inf

    def _end(self, ticket: str, reason: StopReason) -> None:
        held = self._running[ticket]
        if held.stop is None:
            held.stop = reason
            self._stop(ticket, reason)


def _stop_at(held: _Held, grant: Json, renewed: float) -> float:
    until = max(renewed + usable(grant["hold_ms"]), held.claimed + usable(grant["claim_hold_ms"]))
    limit = grant.get("hold_limit_ms")
    return until if limit is None else min(until, held.asked + usable(limit))
