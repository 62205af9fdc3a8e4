"""Writes any number of jobs or timers, in parts that each fit in one request."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Callable

from ._errors import QuorateError, Refused, Unavailable
from ._fields import Json, encode

#: A document, with its index in what the caller gave.
Item = tuple[int, Json]


@dataclass(frozen=True)
class Kind:
    noun: str
    #: The field that tells one from another.
    identifier: str
    items_per_part: int
    bytes_per_part: int


# Less than a request may hold, since firing waits while a part is applied. So few bytes also keep
# a part within the limits on values and on lists and tables.
JOBS = Kind("job", "name", 2000, 1 << 20)
TIMERS = Kind("timer", "key", 10_000, 8 << 20)


def parents_first(jobs: Iterable[Json]) -> list[Item]:
    """Orders jobs so that each part is valid once those before it are written."""
    items: dict[str, Item] = {}
    for index, job in enumerate(jobs):
        if job["name"] in items:
            raise ValueError(f"job {job['name']!r} is given twice")
        items[job["name"]] = (index, job)
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(items, ()))
    for name, (_, job) in items.items():
        sorter.add(name, *(parent for parent in job.get("after") or () if parent in items))
    try:
        return [items[name] for name in sorter.static_order()]
    except CycleError as error:
        raise ValueError(f"job {error.args[1][0]!r} is in a cycle of `after`") from None


def write(kind: Kind, items: Iterable[Item], post: Callable[[bytes], Json]) -> Json:
    """Posts one part after another, up to the first that fails, and adds up their answers."""
    total: Json = {"created": 0, "updated": 0, "unchanged": 0}
    written = 0
    for part, body in _parts(kind, items):
        try:
            answer = post(body)
        except QuorateError as error:
            _restate(error, kind, part, written)
            raise
        written += len(part)
        for effect in ("created", "updated", "unchanged"):
            total[effect] += answer[effect]
        if answer.get("warnings"):
            total.setdefault("warnings", []).extend(answer["warnings"])
    return total


def _parts(kind: Kind, items: Iterable[Item]) -> Iterator[tuple[list[Item], bytes]]:
    """Each part with its body. An item that is larger than a part goes alone."""
    part: list[Item] = []
    texts: list[bytes] = []
    size = len(b"[")
    for item in items:
        text = encode(item[1])
        if part and (len(part) == kind.items_per_part or size + len(text) >= kind.bytes_per_part):
            yield part, b"[%b]" % b",".join(texts)
            part, texts, size = [], [], len(b"[")
        part.append(item)
        texts.append(text)
        size += len(text) + len(b",")
    yield part, b"[%b]" % b",".join(texts)


def _restate(error: QuorateError, kind: Kind, part: list[Item], written: int) -> None:
    """Makes the failure of one part speak of the whole call."""
    detail = str(error)
    if isinstance(error, Refused) and error.index is not None:
        error.index, document = part[error.index]
        cause = re.sub(r"^\[\d+\][.:] ?", "", detail)
        detail = f"{kind.noun} {document[kind.identifier]!r} at index {error.index}: {cause}"
    if written:
        detail = f"it stopped after writing {written} {kind.noun}s: {detail}"
        if isinstance(error, Unavailable):
            error.in_doubt = True
    error.args, error.written = (detail,), written
