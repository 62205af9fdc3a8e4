"""The fields of a job, and how Python's values are spelled in the API."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict, Union

Json = dict[str, Any]
Duration = Union[str, timedelta]
Instant = Union[str, datetime]


class JobFields(TypedDict, total=False):
    """As in a job file, apart from the name and the action."""

    description: str
    cron: str
    every: Duration
    delay: Duration
    at: Instant
    after: Sequence[str]
    when: Literal["succeeded", "failed", "finished"]
    start: Instant
    end: Instant
    calendar: str
    jitter: Duration
    timezone: str
    dialect: Literal["unix", "quartz", "spring"]
    shards: int | Sequence[str]
    shards_from: str
    placement: Literal["spread", "oldest", "every", "hash", "least-busy"]
    selector: Mapping[str, str]
    per_worker: int
    pool: str
    metrics: bool
    overlap: Literal["queue", "latest", "skip", "replace", "allow"]
    grace: Duration
    missed: Literal["latest", "all", "skip"]
    retries: int
    backoff: Duration
    timeout: Duration
    failover: bool
    lease: Duration
    concurrency: int
    rate: int
    notify: Mapping[str, object] | Sequence[Mapping[str, object]]
    paused: bool


def encode(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":"), default=_spell).encode()


def spell_instant(value: Instant) -> str:
    if isinstance(value, str):
        return value
    if value.utcoffset() is None:
        raise ValueError(f"{value} has no time zone, so it could be any of several instants")
    return value.isoformat(timespec="milliseconds")


def _spell(value: object) -> object:
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if isinstance(value, datetime):
        return spell_instant(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"{value!r} cannot be sent to Quorate")
