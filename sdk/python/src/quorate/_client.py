"""Jobs, triggers and timers, through any node."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from . import _bulk
from ._errors import NameTaken, NotFound, Refused, Unavailable
from ._fields import Duration, Instant, JobFields, Json, spell_instant
from ._nodes import Nodes

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A node that is alive answers within five seconds, if only to say that it has no quorum.
_ANSWER_SECONDS = 8.0
_PAUSE_SECONDS = 0.1
# A part of a bulk call gets a second more for this much of its body.
_BYTES_PER_SECOND = 256 << 10
_PAGE = 1000


class Job:
    """A handler job's definition, for `put_jobs`. By default the handler has the job's name."""

    def __init__(
        self,
        name: str,
        *,
        group: str,
        handler: str | None = None,
        param: str | None = None,
        **fields: Unpack[JobFields],
    ) -> None:
        action = {"group": group, "name": handler or name, "param": param}
        #: As the API has it.
        self.document: Json = {**fields, "name": name, "handler": action}

    def __repr__(self) -> str:
        return f"Job({self.document['name']!r})"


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
        body = Job(name, group=group, handler=handler, param=param, **fields).document
        headers = {} if overwrite else {"If-None-Match": "*"}
        return self._call("PUT", ["jobs", name], body, headers=headers)

    def put_jobs(self, jobs: Iterable[Job]) -> Json:
        """Creates or overwrites any number, and gives how many were created, updated, unchanged.

        They go parents first, in parts of 2,000 jobs or 1 MiB. Each part is all or none, and the
        first that fails ends the call. The error's `written` counts the jobs of the parts before.
        """
        items = _bulk.parents_first(job.document for job in jobs)
        return _bulk.write(_bulk.JOBS, items, lambda body: self._post_part(["jobs"], body, {}))

    def job(self, name: str) -> Json:
        return self._call("GET", ["jobs", name])

    def jobs(self, search: str | None = None, limit: int = 100) -> list[Json]:
        """The first jobs by name. `search` is text in the name or the description."""
        return self._list(["jobs"], {"search": search}, limit)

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
        """The latest runs, newest first."""
        return self._list(["jobs", job, "runs"], {}, limit)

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
        """Sets any number, and gives how many were created, updated and unchanged.

        They go in order, in parts of 10,000 timers or 8 MiB. Each part is all or none, and the
        first that fails ends the call. The error's `written` counts the timers of the parts before.
        """

        def post(body: bytes) -> Json:
            headers = {"Idempotency-Key": uuid.uuid4().hex}
            return self._post_part(["jobs", job, "timers"], body, headers)

        return _bulk.write(_bulk.TIMERS, enumerate(map(_document, timers)), post)

    def timer(self, job: str, key: str) -> Json:
        return self._call("GET", ["jobs", job, "timers", key])

    def timers(self, job: str, prefix: str | None = None, limit: int = 100) -> list[Json]:
        """The first timers whose keys start with the prefix, by key."""
        return self._list(["jobs", job, "timers"], {"prefix": prefix}, limit)

    def cancel_timer(self, job: str, key: str, *, version: int | None = None) -> Json:
        """Gives the timer, whose `state` says whether it had fired.

        An unknown key raises `NotFound`. With a `version` it is remembered as cancelled instead, so
        that a `set_timer` which this call overtook changes nothing.
        """
        return self._call("DELETE", ["jobs", job, "timers", key], query={"version": version})

    def cancel_timers(self, job: str, prefix: str) -> int:
        """Cancels the pending timers whose keys start with a prefix, which cannot be empty."""
        return int(self._call("DELETE", ["jobs", job, "timers"], query={"prefix": prefix})["count"])

    def close(self) -> None:
        """Closes its idle connections."""
        self._nodes.close()

    def _list(self, path: Sequence[str], query: Json, limit: int) -> list[Json]:
        """A page may be short, or even empty, and still not be the last."""
        items: list[Json] = []
        cursor = None
        while len(items) < limit:
            place = {"cursor": cursor, "limit": min(_PAGE, limit - len(items))}
            page = self._call("GET", path, query={**query, **place})
            items += page["items"]
            if (cursor := page.get("next")) is None:
                break
        return items

    def _post_part(self, path: Sequence[str], body: bytes, headers: Mapping[str, str]) -> Json:
        extra_seconds = len(body) // _BYTES_PER_SECOND
        return self._call("POST", path, body, headers=headers, extra_seconds=extra_seconds)

    def _call(
        self,
        method: str,
        path: Sequence[str],
        body: object = None,
        query: Mapping[str, object] | None = None,
        headers: Mapping[str, str] | None = None,
        extra_seconds: float = 0.0,
    ) -> Json:
        deadline, in_doubt = time.monotonic() + self._patience + extra_seconds, False
        seconds = _ANSWER_SECONDS + extra_seconds
        while True:
            try:
                return self._nodes.call(method, path, body, seconds, query, headers)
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
    return {name: value for name, value in vars(timer).items() if value is not None}
