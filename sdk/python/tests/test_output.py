"""Uploads whose answers are lost, and uploads that fall behind."""

from __future__ import annotations

from quorate._output import KEPT_BYTES, Output, Uploads

MIB = 1 << 20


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
        uploads.answered(parts, [3000], 0)
    assert not uploads.owes_ended()


def over_budget() -> Uploads:
    """Ten outputs of the largest size, of which eight fit in the budget."""
    uploads = Uploads()
    for ticket in "0123456789":
        output = Output()
        uploads.add(ticket, output)
        output.write(bytes(KEPT_BYTES))
        uploads.end(ticket)
    return uploads


def test_output_past_the_budget_keeps_its_slot_until_it_is_sent() -> None:
    uploads = over_budget()
    for left in range(10, 0, -1):
        assert uploads.backlog() == (min(2, left), True)
        for part in range(1, 9):
            uploads.answered(uploads.parts(0)[0], [part * MIB], 5)
    assert uploads.backlog() == (0, False)


def test_output_past_the_budget_is_dropped_only_when_no_node_takes_any() -> None:
    uploads = over_budget()
    # A node that asks for an offset again has taken nothing new.
    answers: list[list[int | None]] = [[], [], [MIB], [], [MIB], []]
    dropped = [uploads.answered(uploads.parts(0)[0], wanted, 5) for wanted in answers]
    assert dropped == [0, 0, 0, 0, 0, 2]
    assert (uploads.backlog(), uploads.owes_ended()) == ((0, False), True)
