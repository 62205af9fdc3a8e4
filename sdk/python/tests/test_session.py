"""The protocol's rules that only a manual clock can show."""

from __future__ import annotations

from quorate._fields import Json
from quorate._output import Backlog
from quorate._session import Session, usable

DONE = {"result": "succeeded", "elapsed_ms": 1}
STOP_AT = 8965


class Rig:
    def __init__(self, slots: int = 4) -> None:
        self.events: list[str] = []
        self.session = Session(
            slots,
            lambda grant: self.events.append(f"start {grant['ticket']}"),
            lambda ticket, reason: self.events.append(f"{reason} {ticket}"),
        )

    def hear(self, now: float, offers: str = "", timers: str = "", stops: str = "") -> None:
        work = {"offers": list(offers), "timer_offers": list(timers), "stops": list(stops)}
        self.session.polled(work, now, now)

    def update(self, now: float) -> Json:
        return self.session.update(now) or {}

    def grant(self, tickets: str, sent: float, now: float, claim_hold: int = 0) -> None:
        holds = {"hold_ms": 10_000, "claim_hold_ms": claim_hold}
        self.session.updated([{"ticket": ticket, **holds} for ticket in tickets], sent, now)

    def running(self, ticket: str, claim_hold: int = 0) -> Rig:
        self.hear(0, ticket)
        self.update(0)
        self.grant(ticket, 0, 0, claim_hold)
        self.events.clear()
        return self


def test_the_usable_part_of_a_hold() -> None:
    assert [usable(hold) for hold in (0, 1000, 10_000, 3_600_000)] == [0, 874, STOP_AT, 3_594_375]


def test_timers_wait_behind_offers_and_leave_a_quarter_of_the_slots() -> None:
    rig = Rig()
    rig.hear(0, timers="tuvw")
    assert rig.update(0)["claims"] == list("tuv")
    rig.grant("tuv", 0, 1)
    rig.hear(1, offers="ab")
    assert rig.update(1)["claims"] == ["a"]


def test_unsent_output_holds_back_a_claim_and_leaving_but_never_a_report() -> None:
    rig = Rig(slots=1).running("a")
    rig.hear(1, "b")
    rig.session.backlog = Backlog(slots=1, is_sending=True)
    rig.session.finished("a", DONE)
    update = rig.update(2)
    assert (len(update["reports"]), update["claims"]) == (1, [])
    rig.grant("", 2, 2)
    rig.session.backlog = Backlog(slots=0, is_sending=True)
    assert rig.update(3)["claims"] == ["b"]
    rig.grant("", 3, 3)
    rig.session.drain(4)
    assert rig.update(5) == {}
    rig.session.backlog = Backlog()
    assert rig.update(6)["leaving"]


def test_an_offer_that_is_not_repeated_is_dropped() -> None:
    rig = Rig()
    rig.hear(0, "ab")
    rig.hear(1000, "b")
    assert rig.update(2000)["claims"] == ["b"]


def test_an_unanswered_update_is_sent_again_under_a_higher_number() -> None:
    rig = Rig(slots=1).running("a")
    rig.hear(1, "b")
    assert rig.update(1) == {}
    rig.session.finished("a", DONE)
    first, second = rig.update(2), rig.update(3)
    assert (first["claims"], len(first["reports"])) == (["b"], 1)
    assert second == {**first, "sequence": first["sequence"] + 1}


def test_a_grant_that_comes_too_late_is_disowned_whatever_polls_say() -> None:
    rig = Rig()
    rig.hear(0, "a")
    rig.update(0)
    rig.hear(STOP_AT)
    rig.grant("a", 0, STOP_AT)
    assert (rig.events, rig.update(STOP_AT)["disowned"]) == ([], ["a"])


def test_a_late_answer_revives_nothing() -> None:
    rig = Rig().running("a")
    rig.session.tick(STOP_AT - 1)
    assert rig.events == []
    rig.hear(STOP_AT)
    rig.hear(STOP_AT + 1, stops="a")
    assert (rig.events, rig.update(STOP_AT + 1)) == (["worker_lost a"], {})
    rig.session.finished("a", DONE)
    assert rig.update(STOP_AT + 2)["reports"][0]["result"] == "worker_lost"


def test_an_attempt_surely_may_run_only_before_its_deadlines_and_its_stop() -> None:
    rig = Rig().running("a")
    assert rig.session.surely_may_run("a", STOP_AT - 1)
    assert not rig.session.surely_may_run("a", STOP_AT)
    rig.hear(1000)
    assert rig.session.may_run("a", STOP_AT)
    assert rig.session.surely_may_run("a", STOP_AT + 999)
    rig.session.drain(STOP_AT + 500)
    assert not rig.session.surely_may_run("a", STOP_AT + 500)
    rig.hear(STOP_AT, stops="a")
    assert not rig.session.surely_may_run("a", STOP_AT)


def test_a_claims_hold_outlasts_the_lease() -> None:
    rig = Rig().running("a", claim_hold=3_600_000)
    assert rig.session.may_run("a", 3_594_374)
    assert not rig.session.may_run("a", 3_594_375)
    rig.session.finished("a", None)
    assert rig.update(3_594_375)["disowned"] == ["a"]


def test_a_holds_limit_counts_from_the_update_that_brought_the_grant() -> None:
    rig = Rig()
    rig.hear(0, "a")
    rig.update(0)
    rig.update(5000)
    holds = {"hold_ms": 3_600_000, "claim_hold_ms": 0, "hold_limit_ms": 60_000}
    rig.session.updated([{"ticket": "a", **holds}], 5000, 5000)
    assert rig.session.may_run("a", 62_914)
    assert not rig.session.may_run("a", 62_915)
    assert not rig.session.surely_may_run("a", 62_915)


def test_a_stop_for_what_has_not_started_disowns_it() -> None:
    rig = Rig()
    rig.hear(0, "a")
    rig.update(0)
    rig.hear(1, stops="ab")
    rig.grant("a", 0, 2)
    assert (rig.events, sorted(rig.update(2)["disowned"])) == ([], ["a", "b"])


def test_a_drain_leaves_only_once_nothing_runs_and_no_claim_is_in_doubt() -> None:
    rig = Rig().running("a")
    rig.hear(1, "b")
    rig.update(1)
    rig.session.drain(until=100)
    rig.session.finished("a", DONE)
    assert not rig.update(2)["leaving"]
    rig.grant("b", 2, 3)
    last = rig.update(3)
    assert (rig.events, last["disowned"], last["leaving"]) == ([], ["b"], True)


def test_large_results_are_spread_over_updates() -> None:
    rig = Rig(slots=6)
    rig.hear(0, "abcdef")
    rig.update(0)
    rig.grant("abcdef", 0, 0)
    for ticket in "abcdef":
        rig.session.finished(ticket, {**DONE, "value": "x" * (1 << 20)})
    assert [len(rig.update(now)["reports"]) for now in (1, 2)] == [4, 4]
    rig.grant("", 2, 3)
    assert len(rig.update(3)["reports"]) == 2


def test_the_first_poll_does_not_wait_and_is_not_overtaken_by_leaving() -> None:
    rig = Rig()
    rig.session.drain(until=100)
    assert (rig.session.poll()["wait_ms"], rig.update(0)) == (0, {})
    rig.hear(1)
    assert (rig.session.poll()["wait_ms"], rig.update(1)["leaving"]) == (500, True)


def test_nothing_is_added_to_the_last_update() -> None:
    rig = Rig()
    rig.hear(0)
    rig.session.drain(until=100)
    last = rig.update(1)
    rig.hear(2, stops="a")
    assert rig.update(3) == {**last, "sequence": last["sequence"] + 1}
