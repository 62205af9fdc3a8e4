"""The job form changes only what was typed, and never overwrites anyone."""

import os
import re
from typing import Any

from playwright.sync_api import Page, expect

from nodes import Cluster, until
from random_jobs import CALENDAR, PARENTS, POOL, random_job
from steps import (
    button,
    hold,
    in_chinese,
    lose_the_answer,
    release,
    retype,
    save,
    section,
    sign_in,
    sign_out,
    switch_to,
    type_time,
)

FAR = "2099-01-01T00:00:00Z"


def edit(cluster: Cluster, page: Page, name: str, job: dict[str, Any], token: str | None = None) -> None:
    cluster.call("PUT", f"/v1/jobs/{name}", job)
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/{name}/edit", token or cluster.admin)


def definition(cluster: Cluster, name: str) -> dict[str, Any]:
    job = cluster.call("GET", f"/v1/jobs/{name}")
    return {field: value for field, value in job.items() if field not in ("status", "next_at", "revision")}


def test_any_job_that_is_saved_untouched_stays_the_same(cluster: Cluster, page: Page) -> None:
    first = int(os.environ.get("QUORATE_SEED", "0"))
    jobs = [random_job(seed) | {"name": f"seed-{seed}", "paused": True} for seed in range(first, first + 30)]
    file = {
        "jobs": [*({"name": name, "shell": ":"} for name in PARENTS), *jobs],
        "calendars": [{"name": CALENDAR, "weekdays": ["mon-fri"]}],
        "pools": [{"name": POOL, "size": 1}],
    }
    cluster.call("POST", "/v1/apply", file)
    sign_in(page, cluster.urls[0], cluster.admin)
    for name in (str(job["name"]) for job in jobs):
        before = definition(cluster, name)
        page.evaluate("name => location.hash = `#/jobs/default/${name}/edit`", name)
        expect(page.get_by_label("Name", exact=True).first).to_have_value(name)
        with page.expect_response(lambda answer: answer.request.method == "PUT") as answer:
            page.locator(".saving button").press("Enter")
        assert answer.value.status == 200, (name, answer.value.text())
        page.wait_for_url(f"**/{name}")
        assert definition(cluster, name) == before, name
    cluster.call("POST", "/v1/apply?namespace=default", {"prune": True})


def test_typing_a_cron_keeps_its_dialect_and_an_empty_trigger_is_refused(cluster: Cluster, page: Page) -> None:
    edit(cluster, page, "weekdays", {"cron": "0 0 9 * * 2-6", "dialect": "quartz", "shell": ":", "start": FAR})
    before, cron = definition(cluster, "weekdays"), page.get_by_label("Cron expression")
    for key in ["Home", *["ArrowRight"] * 5, "Backspace", "1", "0"]:
        cron.press(key)
    expect(page.locator(".words")).to_have_text("At 10:00, on Monday to Friday")

    for kind, label in [("Once", "Due"), ("After jobs", "Parents")]:
        button(section(page, "Schedule"), kind).click()
        button(page, "Save").click()
        expect(page.locator(".at-fault")).to_contain_text(f"{label}: Fill this in")
    button(page.get_by_role("group", name="Parents"), "Add").click()
    for action in ("Save", "JSON"):
        button(page, action).click()
        expect(page.locator(".at-fault")).to_contain_text("Parents: Fill this in")
    assert definition(cluster, "weekdays") == before

    button(section(page, "Schedule"), "Cron").click()
    retype(page.get_by_label("Start up to this late"), "soon")
    button(page, "Save").click()
    expect(page.locator(".saving")).to_contain_text(re.compile("Start up to this late: (?!grace)"))
    retype(page.get_by_label("Start up to this late"), "３０s")
    save(page)
    assert definition(cluster, "weekdays") == before | {"cron": "0 0 10 * * 2-6"}


def test_a_typed_time_holds_in_the_zone_that_is_typed_after_it(cluster: Cluster, page: Page) -> None:
    edit(cluster, page, "once", {"shell": ":"})
    button(section(page, "Schedule"), "Once").click()
    type_time(page.get_by_label("Due"), "2099-01-05 09:00")
    retype(page.get_by_label("Time zone"), "Asia/Tokyo")
    save(page)
    assert definition(cluster, "once")["at"] == "2099-01-05T00:00:00Z"

    page.get_by_role("link", name="Edit").click()
    retype(page.get_by_label("Time zone"), "UTC+8")
    expect(page.get_by_label("Due")).to_have_value("2099-01-05T08:00")
    type_time(page.get_by_label("Due"), "2099-01-05 09:00")
    save(page)
    job = definition(cluster, "once")
    assert (job["at"], job["timezone"]) == ("2099-01-05T01:00:00Z", "+08:00")


def test_enter_starts_a_row_and_another_action_brings_its_own_defaults(cluster: Cluster, page: Page) -> None:
    edit(cluster, page, "rows", {"http": {"url": "http://127.0.0.1:9/"}})
    expect(page.get_by_label("Timeout")).to_have_value("1m")
    button(section(page, "Action"), "Shell").click()
    expect(page.get_by_label("Timeout")).to_have_value("")
    page.get_by_label("Script", exact=True).press_sequentially("true")
    button(page, "Give each shard a parameter").click()
    page.keyboard.type("north\n\nsouth\n")
    page.keyboard.insert_text("east\nwest\n")
    button(page.get_by_role("group", name="Environment"), "Add").click()
    page.keyboard.type("A\n1\nB\n2")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("3\n")
    save(page)
    job = definition(cluster, "rows")
    assert (job["shards"], job["env"]) == (["north", "south", "east", "west"], {"A": "1", "B": "2\n3"})
    assert "timeout" not in job


def test_each_conflict_is_named_and_the_draft_survives_it(cluster: Cluster, page: Page) -> None:
    route, other, alert = "/v1/jobs/contested", cluster.token("admin", name="rival"), page.locator("form .notice")
    description = page.get_by_label("Description")
    edit(cluster, page, "contested", {"shell": "echo old"})
    description.press_sequentially("mine")
    cluster.call("DELETE", route, token=other)
    button(page, "Save").click()
    expect(alert).to_contain_text("rival deleted this job meanwhile.")
    # The new job has the very revision that the form was opened at.
    assert cluster.call("PUT", route, {"shell": "echo theirs"}, other)["revision"] == 1
    button(page, "Save").click()
    expect(alert).to_contain_text("rival made another of the same name")
    assert definition(cluster, "contested")["shell"] == "echo theirs"
    save(page, "Replace it with mine")
    assert definition(cluster, "contested")["description"] == "mine"

    page.get_by_role("link", name="Edit").click()
    retype(description, "both")
    cluster.call("PUT", route, {"shell": "echo edited", "description": "mine"}, other)
    button(page, "Save").click()
    expect(alert).to_contain_text("rival edited this job meanwhile")
    button(page, "Add my changes to theirs").click()
    expect(page.get_by_label("Script", exact=True)).to_have_value("echo edited")
    # Neither a pause nor one's own lost answer is a conflict.
    cluster.call("POST", f"{route}/pause", token=other)
    page.route(f"**{route}?*", lambda call: lose_the_answer(call) if call.request.method == "PUT" else call.fallback())
    button(page, "Save").click()
    expect(page.locator(".saving")).to_contain_text("This node does not answer.")
    save(page)
    job = definition(cluster, "contested")
    assert (job["shell"], job["description"], job["paused"]) == ("echo edited", "both", True)

    page.unroute_all()
    page.route("**/v1/audit?*", lambda call: call.abort())
    page.get_by_role("link", name="Edit").click()
    retype(description, "again")
    cluster.call("DELETE", route, token=other)
    button(page, "Save").click()
    expect(alert).to_contain_text("Someone deleted this job meanwhile.")
    save(page, "Create it again")
    assert definition(cluster, "contested") == job | {"description": "again"}


def test_a_merge_names_what_both_changed(cluster: Cluster, page: Page) -> None:
    start = {"shell": ":", "cron": "0 0 9 * * 2", "dialect": "quartz", "env": {"A": "1"}, "description": "old"}
    edit(cluster, page, "merged", start)
    retype(page.locator("#field-cron"), "0 0 9 * * 3")
    retype(page.get_by_label("Description"), "mine")
    button(page.get_by_role("group", name="Environment"), "Remove").click()
    theirs = {"dialect": "spring", "env": {"A": "1", "B": "2"}, "description": "theirs"}
    cluster.call("PUT", "/v1/jobs/merged", start | theirs)
    button(page, "Save").click()
    button(page, "Add my changes to theirs").click()
    expect(page.locator("form .notice")).to_contain_text("You both changed description, cron, where")
    expect(page.get_by_text("now has both changes")).to_have_count(0)

    # An edit is also lost if the other side's kind of action has no place for it.
    drafts = [{"shell": ":"}, {"http": {"url": "u"}}, {"shell": ":", "dir": "/srv"}]
    outcome = page.evaluate("async drafts => (await import('/console/job-draft.js')).merge(...drafts)", drafts)
    assert outcome == {"job": {"http": {"url": "u"}}, "conflicts": ["dir"]}

    held = hold(page, "PUT", "**/v1/jobs/merged?*")
    button(page, "Save").click()
    expect(page.locator("[inert] #field-description")).to_have_count(1)
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("link", name="Calendars").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Calendars")
    release(page, held)
    expect(page.get_by_text("Saved as revision 3")).to_be_visible()
    assert page.evaluate("location.hash") == "#/calendars"
    job = definition(cluster, "merged")
    assert [job[name] for name in ("cron", "dialect", "env", "description")] == [
        "0 0 9 * * 3",
        "quartz",
        {"B": "2"},
        "mine",
    ]


def test_alerts_are_edited_and_no_diff_shows_a_password(cluster: Cluster, page: Page) -> None:
    first = {"url": "https://ada:hunter2@one.example/hook?key=hunter2"}
    second = {"url": "https://oapi.dingtalk.com/robot?access_token=hunter2", "sign": "hunter2"}
    job = {"handler": {"group": "shop", "name": "alerting"}, "notify": [first, second]}
    edit(cluster, page, "alerting", job)
    robot, mail = (page.get_by_role("group", name=f"Destination {number}") for number in (2, 3))
    retype(robot.get_by_label("Signing key"), "hunter3")
    robot.get_by_label("succeeds after an alert").check()
    button(page, "Add a destination").click()
    mail.get_by_role("textbox", name="URL").press_sequentially("smtps://bob:hunter4@mail.example")
    mail.get_by_label("Recipients").press_sequentially("a@example.com\nb@example.com\n")
    button(page, "Save").click()
    expect(page.locator(".saving")).to_contain_text("Sender (3): is required for e-mail")
    mail.get_by_label("Sender").press_sequentially("cron@example.com")
    save(page)
    expect(section(page, "Changes").locator(".diff")).to_contain_text("mail.example")
    assert "hunter" not in page.get_by_role("main").inner_text()
    notify = [
        first,
        second | {"sign": "hunter3", "on": ["failed", "lost", "recovered"]},
        {
            "url": "smtps://bob:hunter4@mail.example",
            "from": "cron@example.com",
            "to": ["a@example.com", "b@example.com"],
        },
    ]
    assert definition(cluster, "alerting")["notify"] == notify

    sign_out(page)
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/alerting/edit", cluster.token("app"))
    retype(page.get_by_label("Retries"), "2")
    save(page)
    saved = definition(cluster, "alerting")
    assert (saved["retries"], saved["notify"]) == (2, notify)

    page.get_by_role("link", name="Edit").click()
    retype(page.get_by_label("Retries"), "3")
    switch_to(page, cluster.admin)
    expect(page.get_by_text("Another tab signed in as")).to_be_visible()
    save(page)
    assert definition(cluster, "alerting") == saved | {"retries": 3}


def test_a_copy_starts_paused_and_takes_no_name_in_use(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/model", {"every": "1h", "start": FAR, "shell": ":", "env": {"A": "1"}, "retries": 3})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/model", cluster.admin)
    page.get_by_role("link", name="Copy").click()
    name = page.locator("#field-name")
    expect(name).to_have_value("model-copy")
    retype(name, "model")
    button(page, "Create").click()
    expect(page.locator(".at-fault")).to_contain_text("A job of this name exists already.")
    expect(name).to_be_focused()
    page.keyboard.press("End")
    page.keyboard.type("-2")
    save(page, "Create")
    assert definition(cluster, "model-2") == definition(cluster, "model") | {"name": "model-2", "paused": True}


def test_a_job_asks_for_metrics_of_its_own(cluster: Cluster, page: Page) -> None:
    edit(cluster, page, "measured", {"shell": ":"})
    before = definition(cluster, "measured")
    page.get_by_label("Give it metrics of its own").check()
    save(page)
    assert definition(cluster, "measured") == before | {"metrics": True}
    page.get_by_role("link", name="Edit").click()
    in_chinese(page)
    page.get_by_label("为此任务单独输出监控指标").uncheck()
    button(page, "保存").click()
    expect(section(page, "定义")).to_be_visible()
    assert definition(cluster, "measured") == before


def test_the_form_suggests_namespaces_calendars_and_pools(cluster: Cluster, page: Page) -> None:
    file = {
        "jobs": [{"namespace": "suggested", "name": "any", "shell": ":"}],
        "calendars": [
            {"namespace": place, "name": f"{place}-days", "weekdays": ["mon"]} for place in ("suggested", "far")
        ],
        "pools": [{"name": "suggested-pool", "size": 1}],
    }
    cluster.call("POST", "/v1/apply", file)
    sign_in(page, f"{cluster.urls[0]}/#/jobs/new", cluster.admin)
    retype(page.locator("#field-namespace"), "suggested")

    def offered(field: str) -> Any:
        return page.locator(f"#field-{field}").evaluate("input => [...input.list.options].map(each => each.value)")

    assert until(lambda: offered("calendar")) == ["suggested-days"]
    assert "suggested" in offered("namespace")
    assert "suggested-pool" in offered("pool")
