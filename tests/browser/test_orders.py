"""A button does its work once, a dialog checks again when it is confirmed, and both say what really happened."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Page, Route, expect

from nodes import Cluster, until
from steps import button, confirm, retype, section, sign_in, type_time


def test_a_double_click_only_pauses_and_a_delete_takes_only_the_job_shown(cluster: Cluster, page: Page) -> None:
    route, dialog = "/v1/jobs/clicked", page.get_by_role("dialog")
    cluster.call("PUT", route, {"shell": ":"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/clicked", cluster.admin)
    # The node is quicker than a hand, so the second click lands on Resume.
    button(page, "Pause").click()
    button(page, "Resume").click(trial=True)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    button(page, "Delete").click()
    assert [change["what"] for change in cluster.call("GET", f"{route}/changes")["items"]] == ["paused", "created"]

    cluster.call("DELETE", route)
    cluster.call("PUT", route, {"shell": "echo another", "paused": True})
    button(dialog, "Delete").click()
    expect(dialog).to_contain_text("Another job has taken this name")
    assert cluster.call("GET", route)["shell"] == "echo another"


def test_a_timer_is_set_by_the_clock_and_keeps_the_rest_when_it_moves(cluster: Cluster, page: Page) -> None:
    timers, dialog = "/v1/jobs/meetings/timers", page.get_by_role("dialog")
    cluster.call("PUT", "/v1/jobs/meetings", {"shell": ":"})
    booked = {"at": "2099-01-01T00:00:00Z", "payload": "room 7", "expires": "1h30m", "version": 2**60 + 1}
    cluster.call("PUT", f"{timers}/a", booked)
    cluster.call("PUT", f"{timers}/b", {"cron": "0 0 9 * * 2-6", "dialect": "quartz", "timezone": "Asia/Tokyo"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/meetings", cluster.token("app"))
    button(page, "Set a timer").click()
    dialog.get_by_label("Key").press_sequentially("a")
    expect(dialog.get_by_label("Payload")).to_have_value("room 7")
    type_time(dialog.get_by_label("Due"), "2099-07-01 09:00")
    retype(dialog.get_by_label("Time zone"), "CST")
    button(dialog, "Set timer").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Time zone: unknown time zone")
    retype(dialog.get_by_label("Time zone"), "Europe/Berlin")
    cluster.call("PUT", f"{timers}/a", booked | {"payload": "room 8"})
    confirm(page, "Set timer")
    moved = {"at": "2099-07-01T07:00:00Z", "payload": "room 8", "expires": "2099-07-01T08:30:00Z"}
    assert cluster.call("GET", f"{timers}/a") == {"key": "a", "state": "pending", "run": None} | booked | moved

    before = cluster.call("GET", f"{timers}/b")
    button(section(page, "Timers"), "Move").last.click()
    dialog.get_by_label("Payload").press_sequentially("hello")
    confirm(page, "Set timer")
    assert cluster.call("GET", f"{timers}/b") == before | {"payload": "hello", "dialect": "quartz"}


def test_a_cancel_that_comes_too_late_says_so(cluster: Cluster, page: Page, tmp_path: Path) -> None:
    timer, gate, dialog = "/v1/jobs/too-late/timers/a", tmp_path / "gate", page.get_by_role("dialog")
    cluster.call("PUT", "/v1/jobs/too-late", {"shell": f"until [ -e {gate} ]; do sleep 0.1; done; exit 1"})
    cluster.call("PUT", timer, {"in": "1h"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/too-late", cluster.admin)
    button(section(page, "Timers"), "Cancel").click()
    cluster.call("PUT", timer, {"in": "0s"})
    until(lambda: cluster.call("GET", timer)["state"] == "fired")
    button(dialog, "Cancel timer").click()
    expect(dialog.get_by_role("alert")).to_contain_text("this timer has already fired")
    confirm(page, "Close")

    run = cluster.call("GET", timer)["run"]
    section(page, "Timers").get_by_role("link", name=run).click()
    button(page, "Cancel run").click()
    gate.touch()
    cluster.finished(run)
    button(dialog, "Cancel run").click()
    expect(dialog.get_by_role("alert")).to_contain_text("has already ended. Its state is: Failed")
    page.go_back()
    expect(section(page, "Timers").locator(".badge.bad:visible")).to_have_text("Fired · Failed")


def test_failed_timers_are_replayed(cluster: Cluster, page: Page) -> None:
    route, timers = "/v1/jobs/flaky", section(page, "Timers")
    cluster.call("PUT", route, {"shell": "[ $QUORATE_ATTEMPT = 2 ]"})
    for key in ("acme-1", "other-1"):
        cluster.call("PUT", f"{route}/timers/{key}", {"in": "0s"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/flaky", cluster.token("operator"))
    expect(timers.locator(".badge:visible")).to_have_text(["Fired · Failed"] * 2)
    timers.get_by_role("searchbox").press_sequentially("acme")
    for outcome in ("1 timer runs again.", "There was none to replay."):
        button(timers, "Replay failed timers").click()
        expect(page.get_by_role("dialog")).to_contain_text("Key starts withacme")
        confirm(page, "Replay")
        expect(page.get_by_text(outcome)).to_be_visible()
    retype(timers.get_by_role("searchbox"), "")
    expect(timers.locator(".badge:visible")).to_have_text(["Fired · Succeeded", "Fired · Failed"])


def test_a_refusal_names_no_field_of_the_api_and_no_flag(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/mended", {"shell": "[ $QUORATE_ATTEMPT = 2 ]"})
    run, dialog = cluster.run("mended")["id"], page.get_by_role("dialog")
    sign_in(page, f"{cluster.urls[0]}/#/runs/{run}", cluster.admin)
    button(page, "Re-run this shard").click()
    cluster.call("POST", f"/v1/runs/{run}/rerun")
    assert cluster.finished(run)["state"] == "succeeded"
    button(dialog, "Re-run").click()
    expect(dialog.get_by_role("alert")).to_have_text(f"that shard of run {run} succeeded")

    page.goto(f"{cluster.urls[0]}/#/jobs/default/mended?at=soon")
    expect(section(page, "Why did it not run at…").locator(".fault")).to_contain_text('Due: "soon" is not a time')


def test_a_run_names_all_who_acted_on_it_and_counts_no_wait(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/handled", {"shell": "[ $QUORATE_ATTEMPT = 2 ] || sleep 600"})
    starter, stopper = (cluster.token("operator", name=name) for name in ("starter", "stopper"))
    run = cluster.call("POST", "/v1/jobs/handled/trigger", token=starter)["id"]
    until(lambda: cluster.call("GET", f"/v1/runs/{run}")["state"] == "running")
    cluster.call("POST", f"/v1/runs/{run}/cancel", token=stopper)
    unrelated = cluster.call("POST", "/v1/jobs/handled/trigger")["id"]
    cluster.call("POST", f"/v1/runs/{unrelated}/cancel")
    sign_in(page, f"{cluster.urls[0]}/#/runs/{run}", starter)
    expect(page.get_by_role("main")).to_contain_text("Started by starter")
    expect(page.get_by_text("Run cancelled ·")).to_contain_text(["stopper"])
    expect(page.get_by_text("Run cancelled ·")).to_have_count(1)

    button(page, "Re-run this shard").click()
    confirm(page, "Re-run")
    expect(page.get_by_text("Run again · starter")).to_be_visible()
    ended = cluster.finished(run)
    attempts = ended["shards"][0]["attempts"]
    spans = (
        datetime.fromisoformat(each["finished_at"]) - datetime.fromisoformat(each["started_at"]) for each in attempts
    )
    took = page.evaluate("async run => (await import('/console/pages/runs.js')).took(run)", ended)
    assert timedelta(milliseconds=took) == sum(spans, timedelta())


def test_a_backfill_of_an_older_time_leaves_a_job_failing(cluster: Cluster, page: Page) -> None:
    end = datetime.now(UTC) - timedelta(days=1)
    older, newest = (f"{end - timedelta(days=days):%Y-%m-%d}" for days in (2, 1))
    route, job = "/v1/jobs/daily{}?namespace=mended", {"cron": "0 2 * * *", "end": end.isoformat()}
    cluster.call("PUT", route.format(""), job | {"shell": f"[ $QUORATE_DATE != {newest} ]"})
    for day, state in [(newest, "failed"), (older, "succeeded")]:
        cluster.call("POST", route.format("/backfill"), {"from": f"{day}T00:00:00Z", "through": f"{day}T12:00:00Z"})
        until(lambda: cluster.call("GET", f"{route.format('/runs')}&state={state}")["items"])  # noqa: B023
    sign_in(page, f"{cluster.urls[0]}/#/jobs?namespace=mended", cluster.admin)
    expect(page.get_by_role("row").filter(has_text="mended/daily")).to_contain_text("Failing")

    page.get_by_role("link", name="daily").click()
    section(page, "Runs").get_by_role("link", name=older).click()
    # A backfill starts days after its due time, and its steps count from when it was asked for.
    expect(page.locator(".milestones .hint")).to_have_text([re.compile(r"^\w+ (\+[\d.]+m?s)?$")] * 4)
    expect(page.get_by_role("main")).to_contain_text(f"Due{older} 02:00:00")
    page.go_back()
    cursors: list[bool] = []

    def one_by_one_with_an_error(call: Route) -> None:
        cursors.append("cursor=" in call.request.url)
        if len(cursors) == 2:
            call.abort()
        else:
            call.continue_(url=call.request.url.replace("limit=1000", "limit=1"))

    page.route(re.compile("/daily/runs.*limit=1000"), one_by_one_with_an_error)
    page.get_by_role("link", name="Last 90 days").click()
    outcomes = section(page, "Outcomes")
    expect(outcomes).to_contain_text("Failed1Skipped0Succeeded1")
    assert cursors.count(False) == 1
    expect(outcomes.locator(".plot > div")).to_have_count(90)
    outcomes.locator(".plot > div:has(.bad)").hover()
    expect(outcomes).to_contain_text(f"Failed1Skipped0Succeeded0Unfinished0{newest}")
    expect(section(page, "Durations").locator("figcaption")).not_to_contain_text("–")


def test_jitter_is_not_lateness(cluster: Cluster, page: Page) -> None:
    route = "/v1/jobs/spread{}?namespace=jittery"
    cluster.call("PUT", route.format(""), {"every": "200ms", "jitter": "200ms", "shell": ":"})
    until(lambda: cluster.call("GET", f"{route.format('/runs')}&state=succeeded")["items"])
    cluster.call("POST", route.format("/pause"))
    run = cluster.call("GET", f"{route.format('/runs')}&state=succeeded")["items"][-1]
    due, planned, started = (datetime.fromisoformat(run[f"{name}_at"]) for name in ("scheduled", "planned", "started"))
    assert due < planned <= started
    sign_in(
        page, f"{cluster.urls[0]}/#/runs?state=succeeded&until={run['scheduled_at']}", cluster.token("read", "jittery")
    )
    milliseconds = (started - planned) // timedelta(milliseconds=1)
    late = page.evaluate("async length => (await import('/console/format.js')).duration(length)", milliseconds)
    expect(page.get_by_role("row").last.get_by_role("cell").nth(3)).to_have_text(late)


def test_a_next_run_is_never_in_the_past(cluster: Cluster, page: Page) -> None:
    job = {"every": "1h", "jitter": "1h", "start": "2099-01-01T00:00:00Z", "shell": ":"}
    cluster.call("PUT", "/v1/jobs/spread?namespace=overdue", job)
    due = datetime.fromisoformat(until(lambda: cluster.call("GET", "/v1/jobs/spread?namespace=overdue")["next_at"]))
    page.clock.set_system_time(due + timedelta(minutes=1))
    sign_in(page, f"{cluster.urls[0]}/#/jobs", cluster.token("read", "overdue"))
    expect(page.get_by_role("cell").last).to_have_text("Waiting to start")
