"""Uploads whose answers are lost."""

from __future__ import annotations

from quorate._output import Output, Uploads


def test_the_end_is_not_put_on_bytes_that_the_node_may_have() -> None:
    uploads, output = Uploads(), Output()
    uploads.add("a", output)
    output.write(b"x" * 3000)
    uploads.parts(0)
    uploads.end("a")
    for expected in ((0, False), (3000, True)):
        assert uploads.owes_ended()
        parts, _ = uploads.parts(0)
        assert [(part["offset"], part["end"]) for part in parts] == [expected]
        uploads.answered(parts, [3000])
    assert not uploads.owes_ended()
