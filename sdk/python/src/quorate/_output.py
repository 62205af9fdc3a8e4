"""What attempts log, and what of it the node in use has yet to get."""

from __future__ import annotations

import threading
from base64 import b64encode
from dataclasses import dataclass

from ._fields import Json

TAIL_BYTES = 2048
# Of one attempt. Readers get this much, a line that says what is missing, and the tail.
KEPT_BYTES = 8 << 20
# Of all attempts that have ended. Past it, the oldest is left with only its tail.
_OWED_BYTES = 64 << 20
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
            return {"tail": b64encode(self._tail).decode(), "output_bytes": self.total}


@dataclass
class _Upload:
    output: Output
    next: int = 0
    ended: bool = False
    #: How far the parts without `end` have reached.
    sent: int = 0
    #: The offset that, once a node wants it, shows that the node has everything.
    last: int | None = None


class Uploads:
    """Not safe to share between threads."""

    def __init__(self) -> None:
        self._uploads: dict[str, _Upload] = {}
        self._node = -1

    def add(self, ticket: str, output: Output) -> None:
        self._uploads[ticket] = _Upload(output)

    def end(self, ticket: str) -> None:
        upload = self._uploads.pop(ticket, None)
        if upload is None or upload.output.total <= TAIL_BYTES:
            return
        upload.ended = True
        self._uploads[ticket] = upload
        ended = {key: len(each.output.start) for key, each in self._uploads.items() if each.ended}
        while sum(ended.values()) > _OWED_BYTES:
            oldest = next(iter(ended))
            del ended[oldest], self._uploads[oldest]

    def owes_ended(self) -> bool:
        return any(upload.ended for upload in self._uploads.values())

    def parts(self, node: int) -> tuple[list[Json], bool]:
        """The parts of the next call, and whether it is full."""
        if node != self._node:
            self._node = node
            for upload in self._uploads.values():
                upload.next = 0
        parts: list[Json] = []
        room = _CALL_BYTES
        for ticket, upload in self._uploads.items():
            data = upload.output.start[upload.next : upload.next + room]
            until = upload.next + len(data)
            # A node that has these bytes would ignore the part, yet answer as if it had its end.
            repeated = bool(data) and until <= upload.sent
            end = upload.ended and until >= len(upload.output.start) and not repeated
            if data or end:
                upload.last = until if end else None
                upload.sent = upload.sent if end else max(upload.sent, until)
                text = b64encode(data).decode()
                parts.append({"ticket": ticket, "offset": upload.next, "data": text, "end": end})
                room -= len(data)
            if room == 0 or len(parts) == _CALL_PARTS:
                return parts, True
        return parts, False

    def answered(self, parts: list[Json], wanted: list[int | None]) -> None:
        for part, offset in zip(parts, wanted):
            upload = self._uploads.get(part["ticket"])
            if upload is None:
                continue
            if offset is None or offset == upload.last:
                del self._uploads[part["ticket"]]
            else:
                upload.next = offset
