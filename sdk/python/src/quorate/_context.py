"""What a handler is told about its attempt."""

from __future__ import annotations

import asyncio
import datetime as dt
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ._fields import Json
from ._inputs import InputsCache
from ._output import Output
from ._results import RESULT_BYTES, encode_result

StopReason = Literal["cancelled", "timeout", "worker_lost", "worker_stopped"]

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


class Stop:
    """The order to stop one attempt."""

    def __init__(self) -> None:
        self.reason: StopReason | None = None
        # It is held until the order is given. An event would take ten times as long to make.
        self._gate = threading.Lock()
        self._gate.acquire()

    def give(self, reason: StopReason) -> None:
        """To be called once at most."""
        self.reason = reason
        self._gate.release()

    def wait(self, seconds: float | None) -> bool:
        """Says whether the order has been given."""
        timeout = -1 if seconds is None else max(0, seconds)
        if self.reason is None and self._gate.acquire(timeout=timeout):
            self._gate.release()
        return self.reason is not None


class Result:
    """What a handler has said of its outcome: the JSON that it gives, or that it skips."""

    def __init__(self) -> None:
        self.encoded: bytes | None = None
        self.skipped = False


class Context:
    """One attempt at one shard of a run."""

    def __init__(
        self,
        grant: Json,
        worker: str,
        output: Output,
        stop: Stop,
        inputs: InputsCache,
        result: Result,
    ) -> None:
        self.job: str = grant["job"]
        self.namespace: str = grant["namespace"]
        self.run: str = grant["run"]
        #: The due time, in UTC, however late the attempt starts. For its day, use `date`.
        self.due: dt.datetime = _EPOCH + dt.timedelta(milliseconds=grant["due_ms"])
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
        #: Whether it was triggered by hand.
        self.manual: bool = bool(grant.get("manual"))
        self.worker: str = worker
        self._output = output
        self._stop = stop
        self._grant = grant
        self._cache = inputs
        self._inputs: Mapping[str, Json] | None = None
        self._result = result

    @property
    def date(self) -> dt.date:
        """The day of the due time, in the job's zone."""
        return self.local_time.date()

    @cached_property
    def local_time(self) -> dt.datetime:
        """The due time, with the offset that the job's zone has then."""
        return dt.datetime.fromisoformat(self._grant["local_time"])

    @cached_property
    def timezone(self) -> dt.tzinfo:
        """The job's zone. If this machine has no rules for it, the due time's offset stands in."""
        offset, name = self.local_time.utcoffset(), self._grant["timezone"]
        try:
            return ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError):
            return dt.timezone(offset or dt.timedelta(), name)

    @property
    def inputs(self) -> Mapping[str, Json]:
        """For each parent, the `state` of its run in this round, and the `results` of its shards.

        The first use may wait for the cluster, and raises `Unavailable` after a minute or a stop.
        """
        if self._inputs is None:
            version = self._grant.get("inputs")
            wait = self._stop.wait
            self._inputs = {} if version is None else self._cache.get(self.run, version, wait)
        return self._inputs

    async def fetch_inputs(self) -> Mapping[str, Json]:
        """Gives `inputs` without blocking the event loop."""
        return await asyncio.to_thread(lambda: self.inputs)

    def set_result(self, value: object) -> None:
        """Sets the result, whatever the handler returns. Raises if it is not JSON, or too large."""
        self._result.encoded = encode_result(value, RESULT_BYTES)

    def skip(self, reason: str) -> None:
        """Says that there is nothing to do, and adds the reason to the output.

        If the handler then returns, its shard ends as `skipped`, with no result, retry or alert.
        """
        self.log(reason)
        self._result.skipped = True

    def log(self, line: object) -> None:
        """Adds a line to the attempt's output, which `quorate logs` shows. It never waits."""
        self._output.write(f"{line}\n".encode(errors="backslashreplace"))

    @property
    def stopped(self) -> bool:
        """The handler should return now."""
        return self._stop.reason is not None

    @property
    def stop_reason(self) -> StopReason | None:
        return self._stop.reason

    def wait(self, seconds: float | None = None) -> bool:
        """Sleeps, but no longer than until told to stop, and gives `stopped`. Not for `async`."""
        return self._stop.wait(seconds)
