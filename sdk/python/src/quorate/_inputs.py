"""What a run's parents gave it: fetched when a handler first asks, and once for all its shards."""

from __future__ import annotations

import json
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Callable

from ._errors import Unavailable
from ._fields import Json

CACHED_RUNS = 8
# It outlasts an election, or the restart of a node.
_PATIENCE_SECONDS = 60.0
_PAUSE_SECONDS = 0.1


class Inputs(Mapping[str, Json]):
    """One attempt's copy, which its handler may change.

    A parent's part is parsed when it is first read, so the shards of a fan-out do not each pay for
    the list that they came from.
    """

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._parsed: dict[str, Json] = {}

    def __getitem__(self, parent: str) -> Json:
        if parent not in self._parsed:
            self._parsed[parent] = json.loads(self._texts[parent])
        return self._parsed[parent]

    def __iter__(self) -> Iterator[str]:
        return iter(self._texts)

    def __len__(self) -> int:
        return len(self._texts)

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass
class _Entry:
    #: Held during a call, so that shards which start together make one.
    fetching: threading.Lock = field(default_factory=threading.Lock)
    texts: dict[str, str] | None = None


class InputsCache:
    """Safe to share between threads. `fetch` makes one try at a run's inputs."""

    def __init__(self, fetch: Callable[[str], Json]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._entries: OrderedDict[tuple[str, str], _Entry] = OrderedDict()

    def get(self, run: str, version: str, wait_for_stop: Callable[[float], bool]) -> Inputs:
        entry, deadline = self._entry((run, version)), time.monotonic() + _PATIENCE_SECONDS
        cause = "another shard is still fetching them"
        while entry.texts is None:
            try:
                self._fill(entry, run)
            except Unavailable as error:
                cause = str(error)
            if entry.texts is None and (
                wait_for_stop(_PAUSE_SECONDS) or time.monotonic() >= deadline
            ):
                raise Unavailable(f"cannot get the inputs of run {run}: {cause}")
        return Inputs(entry.texts)

    def _entry(self, key: tuple[str, str]) -> _Entry:
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
            if len(self._entries) > CACHED_RUNS:
                self._entries.popitem(last=False)
            return entry

    def _fill(self, entry: _Entry, run: str) -> None:
        # The wait is short, so that the caller can look at its stop.
        if not entry.fetching.acquire(timeout=_PAUSE_SECONDS):
            return
        try:
            if entry.texts is None:
                entry.texts = {name: json.dumps(part) for name, part in self._fetch(run).items()}
        finally:
            entry.fetching.release()
