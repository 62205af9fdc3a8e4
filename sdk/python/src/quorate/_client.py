"""Jobs, triggers and timers, through any node."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from ._errors import NameTaken, NotFound, Refused, Unavailable
from ._fields import Duration, Instant, JobFields, Json, spell_instant
from ._nodes import Nodes

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A node that is alive answers within five seconds, if only to say that it has no quorum.
_ANSWER_SECONDS = 8.0
_PAUSE_SECONDS = 0.1


@dataclass(frozen=True)
class Timer:
    """A keyed due time of a job, with `at` or `cron`. Setting a key again moves its timer."""

    key: str
    at: Instant | None = None
    payload: str | None = None
    #: When it is too late to start: a time, or a duration after `at`. With `cron`, its end.
    expires: Instant | Duration | None = None
    #: Setting or cancelling with an older version than the timer has changes nothing.
    version: int | None = None
    #: In place of `at`. The timer then recurs until it is cancelled or expires.
    cron: str | None = None
    #: For `cron`: an IANA name or an offset. The default is the job's.
    timezone: str | None = None
    dialect: Literal["unix", "quartz", "spring"] | None = None


class Client:
    """Blocks, and is safe to share between threads. Answers are the API's JSON bodies.

    Each call tries node after node for `patience` seconds, and then raises `Unavailable`.
    """

    def __init__(
        self,
        servers: str | Sequence[str] | None = None,
        token: str | None = None,
        *,
        ca: str | os.PathLike[str] | None = None,
        namespace: str | None = None,
        patience: float = 15.0,
    ) -> None:
        self._nodes = Nodes(servers, token, ca, namespace)
        self._patience = patience

    def put_job(
        self,
        name: str,
        *,
        group: str,
        handler: str | None = None,
        param: str | None = None,
        overwrite: bool = False,
        **fields: Unpack[JobFields],
    ) -> Json:
        """Creates a handler job. A taken name raises `NameTaken`, unless `overwrite` is set."""
        body = {**fields, "handler": {"group": group, "name": handler or name, "param": param}}
        headers = {} if overwrite else {"If-None-Match": "*"}
        return self._call("PUT", ["jobs", name], body, headers=headers)

    def job(self, name: str) -> Json:
        return self._call("GET", ["jobs", name])

    def delete_job(self, name: str) -> None:
        """Deletes it, if it exists. For 30 days, `undelete_job` brings it back."""
        try:
            self._call("DELETE", ["jobs", name])
        except NotFound:
            return

    def undelete_job(self, name: str) -> Json:
        """Brings back the job last deleted under this name, paused, with its timers and history."""
        return self._call("POST", ["jobs", name, "undelete"])

    def pause(self, job: str) -> Json:
        return self._call("POST", ["jobs", job, "pause"])

    def resume(self, job: str) -> Json:
        return self._call("POST", ["jobs", job, "resume"])

    def trigger(
        self,
        job: str,
        payload: str | None = None,
        *,
        idempotency_key: str | None = None,
        at: Instant | None = None,
        round: bool = False,
    ) -> Json:
        """Runs a job now, and gives the run. A key used within 30 days gives its first run.

        `at` is the due time that the run is for. With `round`, every job that `after` joins to this
        one runs, parents first, and it gives the first run.
        """
        # What is not set is left out, since a node refuses a field that it does not know.
        body = {name: value for name, value in (("at", at), ("round", round)) if value}
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return self._call(
            "POST", ["jobs", job, "trigger"], {**body, "payload": payload}, headers=headers
        )

    def run(self, run: str) -> Json:
        return self._call("GET", ["runs", run])

    def runs(self, job: str, limit: int = 100) -> list[Json]:
        """The latest runs, newest first; up to 1,000."""
        return list(self._call("GET", ["jobs", job, "runs"], query={"limit": limit})["items"])

    def results(self, run: str) -> Json:
        """The run's `state`, and its `results`: one for each shard, or `None` where it has none."""
        return self._call("GET", ["runs", run, "results"])

    def round(self, job: str, *, at: Instant | None = None, run: str | None = None) -> Json:
        """The `state` and `steps` of the round of a due time or a run; by default, the latest."""
        query = {"at": None if at is None else spell_instant(at), "run": run}
        return self._call("GET", ["jobs", job, "round"], query=query)

    def cancel(self, run: str) -> Json:
        return self._call("POST", ["runs", run, "cancel"])

    def set_timer(self, job: str, timer: Timer) -> Json:
        """The same key and time again changes nothing, even once it has fired."""
        return self._call("PUT", ["jobs", job, "timers", timer.key], _document(timer))

    def set_timers(self, job: str, timers: Iterable[Timer]) -> Json:
        """Sets up to 10,000, all or none, and gives how many were created, updated, unchanged."""
        return self._call("POST", ["jobs", job, "timers"], [_document(each) for each in timers])

    def timer(self, job: str, key: str) -> Json:
        return self._call("GET", ["jobs", job, "timers", key])

    def cancel_timer(self, job: str, key: str, *, version: int | None = None) -> Json:
        """Gives the timer, whose `state` says whether it had fired.

        An unknown key raises `NotFound`. With a `version` it is remembered as cancelled instead, so
        that a `set_timer` which this call overtook changes nothing.
        """
        return self._call("DELETE", ["jobs", job, "timers", key], query={"version": version})

    def close(self) -> None:
        """Closes its idle connections."""
        self._nodes.close()

    def _call(
        self,
        method: str,
        path: Sequence[str],
        body: object = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        deadline, in_doubt = time.monotonic() + self._patience, False
        while True:
            try:
                return self._nodes.call(method, path, body, _ANSWER_SECONDS, query, headers)
            except Unavailable as error:
                in_doubt = in_doubt or (error.in_doubt and method != "GET")
                if time.monotonic() >= deadline:
                    raise Unavailable(str(error), in_doubt) from error
            except Refused as error:
                if error.code != "precondition_failed":
                    raise
                if in_doubt:
                    doubt = f"{error}, perhaps from a try of this call that got no answer"
                    raise Unavailable(doubt, in_doubt=True) from error
                raise NameTaken(str(error), error.status, error.code) from None
            time.sleep(_PAUSE_SECONDS)


def _document(timer: Timer) -> Json:
    return {name: value for name, value in asdict(timer).items() if value is not None}
