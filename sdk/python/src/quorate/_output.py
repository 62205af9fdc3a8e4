"""What attempts log, and what of it the node in use has yet to get."""

from __future__ import annotations

import threading
from base64 import b64encode
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from ._fields import Json

TAIL_BYTES = 2048
# Of one attempt. Readers get this much, a line that says what is missing, and the tail.
KEPT_BYTES = 8 << 20
# The budget for the unsent output of attempts that have ended. An output that does not fit in it
# keeps its attempt's slot until it is sent, so the worker slows down and loses nothing.
_OWED_BYTES = 64 << 20
# Once no node has taken any of that output for this long, what is over the budget is dropped.
_STALL_SECONDS = 15.0
_CALL_BYTES = 1 << 20
_CALL_PARTS = 2000


class Output:
    """One attempt's. Safe to share between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tail = b""
        self._closed = False
        self.start = bytearray()
        self.total = 0

    def write(self, data: bytes) -> None:
        with self._lock:
            if not self._closed:
                self.total += len(data)
                self.start += data[: KEPT_BYTES - len(self.start)]
                self._tail = (self._tail + data)[-TAIL_BYTES:]

    def close(self) -> Json:
        """Gives what a report says of it."""
        with self._lock:
            self._closed = True
            if not self.total:
                return {}
            return {"tail": b64encode(self._tail).decode(), "output_bytes": self.total}


class Backlog(NamedTuple):
    """The output of ended attempts that the worker has yet to upload."""

    #: The slots that stay unclaimed until their last attempt's output is sent.
    slots: int = 0
    #: A node is taking it. The worker must not leave yet, as the cluster would soon forget it.
    is_sending: bool = False


@dataclass
class _Upload:
    output: Output
    next: int = 0
    #: The furthest offset that any node has wanted.
    taken: int = 0
    #: How far the parts without `end` have reached.
    sent: int = 0
    #: The offset that, once a node wants it, shows that the node has everything.
    last: int | None = None


class Uploads:
    """Not safe to share between threads."""

    def __init__(self) -> None:
        self._running: dict[str, _Upload] = {}
        self._ended: dict[str, _Upload] = {}
        # The tickets in `_ended` that are over the budget.
        self._keeping_slots: set[str] = set()
        self._owed_bytes = 0
        # For how many seconds calls have gone on without a node taking more of `_ended`.
        self._stalled = 0.0
        self._node = -1

    def add(self, ticket: str, output: Output) -> None:
        self._running[ticket] = _Upload(output)

    def end(self, ticket: str) -> None:
        upload = self._running.pop(ticket, None)
        if upload is None or upload.output.total <= TAIL_BYTES:
            return
        # A handler that never began has not closed its output, and its size must not change now.
        upload.output.close()
        self._ended[ticket] = upload
        self._owed_bytes += len(upload.output.start)
        if self._owed_bytes > _OWED_BYTES:
            self._keeping_slots.add(ticket)

    def owes_ended(self) -> bool:
        return bool(self._ended)

    def backlog(self) -> Backlog:
        is_sending = self.owes_ended() and self._stalled < _STALL_SECONDS
        return Backlog(len(self._keeping_slots), is_sending)

    def parts(self, node: int) -> tuple[list[Json], bool]:
        """The parts of the next call, and whether it is full."""
        if node != self._node:
            self._node = node
            for upload in chain(self._ended.values(), self._running.values()):
                upload.next = 0
        parts: list[Json] = []
        room = _CALL_BYTES
        # What has ended goes first, because sending it frees memory and slots.
        for ticket, upload in chain(self._ended.items(), self._running.items()):
            data = upload.output.start[upload.next : upload.next + room]
            until = upload.next + len(data)
            # A node that has these bytes would ignore the part, yet answer as if it had its end.
            repeated = bool(data) and until <= upload.sent
            end = ticket in self._ended and until >= len(upload.output.start) and not repeated
            if data or end:
                upload.last = until if end else None
                upload.sent = upload.sent if end else max(upload.sent, until)
                text = b64encode(data).decode()
                parts.append({"ticket": ticket, "offset": upload.next, "data": text, "end": end})
                room -= len(data)
            if room == 0 or len(parts) == _CALL_PARTS:
                return parts, True
        return parts, False

    def answered(self, parts: list[Json], wanted: list[int | None], seconds: float) -> int:
        """Takes the offsets that a node wants next, or none if the call failed.

        Gives how many outputs it has dropped because no node takes them.
        """
        advanced = False
        for part, offset in zip(parts, wanted):
            ticket = part["ticket"]
            upload = self._running.get(ticket) or self._ended.get(ticket)
            if upload is None:
                continue
            if offset is None or offset == upload.last:
                advanced |= ticket in self._ended
                self._forget(ticket)
            else:
                advanced |= ticket in self._ended and offset > upload.taken
                upload.next, upload.taken = offset, max(offset, upload.taken)
        self._stalled = 0.0 if advanced or not self._ended else self._stalled + seconds
        dropped = list(self._keeping_slots) if self._stalled >= _STALL_SECONDS else []
        for ticket in dropped:
            self._forget(ticket)
        return len(dropped)

    def _forget(self, ticket: str) -> None:
        self._running.pop(ticket, None)
        self._keeping_slots.discard(ticket)
        if upload := self._ended.pop(ticket, None):
            self._owed_bytes -= len(upload.output.start)
