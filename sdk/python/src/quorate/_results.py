"""A handler's result, as the JSON that its report carries."""

from __future__ import annotations

import json
from collections.abc import Mapping

#: Of the results of all the shards of one run.
RESULT_BYTES = 1 << 20


def encode_result(value: object, limit: int) -> bytes:
    """Raises if the value is not JSON, or takes more than `limit` bytes."""
    encoder = json.JSONEncoder(
        ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
    )
    encoded = bytearray()
    # Encoding a huge value in one call would hold the GIL, and so hold up the worker's heartbeat.
    for piece in encoder.iterencode(value):
        encoded += piece.encode()
        if len(encoded) > limit:
            raise ValueError(f"the result has more than {limit} bytes of JSON")
    return bytes(encoded)


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"the result has a value of type {type(value).__name__}, which is not JSON")
