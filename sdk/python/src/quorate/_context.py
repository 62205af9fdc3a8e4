"""What a handler is told about its attempt."""

from __future__ import annotations

import threading
from datetime import datetime, timedelta, timezone
from typing import Literal

from ._fields import Json
from ._output import Output

StopReason = Literal["cancelled", "timeout", "worker_lost", "worker_stopped"]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


class Stop:
    """The order to stop one attempt."""

    def __init__(self) -> None:
        self.given = threading.Event()
        self.reason: StopReason | None = None


class Context:
    """One attempt at one shard of a run."""

    def __init__(self, grant: Json, worker: str, output: Output, stop: Stop) -> None:
        self.job: str = grant["job"]
        self.namespace: str = grant["namespace"]
        self.run: str = grant["run"]
        #: The due time, in UTC, however late the attempt starts.
        self.due: datetime = _EPOCH + timedelta(milliseconds=grant["due_ms"])
        #: From 0.
        self.shard: int = grant["shard"]
        self.shards: int = grant["shards"]
        self.shard_param: str | None = grant.get("param")
        #: The job's `handler.param`.
        self.param: str | None = grant["handler"].get("param")
        #: From 1.
        self.attempt: int = grant["attempt"]
        #: Rises with every attempt in the cluster, so a store can refuse an outdated one.
        self.fence: int = int(grant["fence"])
        #: The same for all attempts of this shard of this due time or timer.
        self.idempotency_key: str = grant["idempotency_key"]
        self.payload: str | None = grant.get("payload")
        #: The key of the timer that made this run.
        self.timer: str | None = grant.get("timer")
        self.timer_version: int = int(grant.get("timer_version") or 0)
        self.worker: str = worker
        self._output = output
        self._stop = stop

    def log(self, line: object) -> None:
        """Adds a line to the attempt's output, which `quorate logs` shows. It never waits."""
        self._output.write(f"{line}\n".encode(errors="backslashreplace"))

    @property
    def stopped(self) -> bool:
        """The handler should return now."""
        return self._stop.given.is_set()

    @property
    def stop_reason(self) -> StopReason | None:
        return self._stop.reason

    def wait(self, seconds: float | None = None) -> bool:
        """Sleeps, but no longer than until told to stop, and gives `stopped`. Not for `async`."""
        return self._stop.given.wait(seconds)
