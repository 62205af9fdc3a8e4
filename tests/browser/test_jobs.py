"""Creating, editing, running and finding jobs."""

import re
from pathlib import Path
from urllib.parse import quote

from playwright.sync_api import Page, Route, expect

from nodes import Cluster
from steps import button, confirm, section, sign_in

WORDS = [
    ("0 2 * * *", "At 02:00, every day", "每天，02:00"),
    ("*/15 9-17 * * 1-5", "Every 15 minutes, between 09:00 and 17:59, on Monday to Friday", None),
    ("0/5 * * * * ?", "Every 5 seconds", "每 5 秒"),
    ("5 */6 * * *", "At 00:05, 06:05, 12:05, and 18:05, every day", None),
    ("*/25 * * * *", "At minute 0, 25, and 50, every hour", "每小时，第 0、25和50 分"),
    ("0 0 1 * MON", "At 00:00, on day 1 of the month, and also on Monday", None),
    ("0 0 0 13 * FRI", "At 00:00, on day 13 of the month, if it falls on Friday", None),
    ("0 0 12 ? 3 6#3 2099", "At 12:00, on the third Friday of the month, in March, in 2099", None),
    ("0 30 8 LW * ?", "At 08:30, on the weekday nearest to the last day of the month", None),
]


def test_a_job_is_created_edited_run_cancelled_and_deleted(cluster: Cluster, page: Page, tmp_path: Path) -> None:
    gate = tmp_path / "gate"
    sign_in(page, f"{cluster.urls[0]}/#/jobs", cluster.admin)
    page.get_by_role("link", name="New job").first.click()
    page.get_by_label("Name", exact=True).fill("对账")
    page.get_by_label("Cron expression").fill("0 0 2 1 1 ? 2099")
    page.get_by_label("Time zone").fill("Asia/Shanghai")
    expect(section(page, "Preview").get_by_role("row").nth(1)).to_have_text(
        re.compile("2099-01-01 02:00:00.*2098-12-31 13:00:00")
    )
    page.get_by_label("Script", exact=True).fill(
        f"echo one; until [ -e {gate} ]; do sleep 0.1; done; echo two; sleep 600"
    )
    page.get_by_label("Retries").fill("many")
    button(page, "Create").click()
    expect(page.locator(".at-fault")).to_contain_text("retries")
    page.get_by_label("Retries").fill("1")
    button(page, "Create").click()
    expect(page).to_have_url(f"{cluster.urls[0]}/#/jobs/default/{quote('对账')}")

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Retries").fill("2")
    environment = page.get_by_role("group", name="Environment")
    button(environment, "Add").click()
    environment.get_by_label("Name").fill("REGION")
    environment.get_by_label("Value").fill("east")
    button(page, "Save").click()
    expect(section(page, "Changes").locator(".diff dt")).to_have_text(["retries", "env.REGION"])
    expect(section(page, "Changes").locator(".diff ins")).to_have_text(["2", "east"])

    button(page, "Run now").click()
    confirm(page, "Run now")
    expect(section(page, "Output")).to_have_text("one")
    gate.touch()
    expect(section(page, "Output")).to_have_text("one two")
    button(page, "Cancel run").click()
    confirm(page, "Cancel run")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
    assert [run["state"] for run in cluster.call("GET", "/v1/jobs/对账/runs")["items"]] == ["cancelled"]

    page.get_by_role("link", name="对账").click()
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    button(page, "Delete").click()
    confirm(page, "Delete")
    assert cluster.send("GET", "/v1/jobs/对账", cluster.bearer())[0] == 404


def test_the_editor_keeps_what_it_does_not_know_and_never_overwrites(cluster: Cluster, page: Page) -> None:
    job = {"command": ["printf", "a\r\nb", ""], "env": {"A": "1\n2"}, "shards": ["x", "y"], "every": "3650d"}
    before = cluster.call("PUT", "/v1/jobs/kept", job)
    sent = []

    def as_a_newer_node(route: Route) -> None:
        if route.request.method == "PUT":
            body = route.request.post_data_json or {}
            sent.append(body.pop("novelty"))
            route.continue_(post_data=body)
        else:
            route.fulfill(json=route.fetch().json() | {"novelty": {"deep": [1, None]}})

    page.route(re.compile(r"/v1/jobs/kept\?"), as_a_newer_node, times=3)
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/kept/edit", cluster.admin)
    page.get_by_label("Description").fill("edited")
    button(page, "Save").click()
    expect(section(page, "Changes").locator(".diff")).to_have_text("descriptionedited")
    assert sent == [{"deep": [1, None]}]
    after = cluster.call("GET", "/v1/jobs/kept")
    assert {name: after[name] for name in job} == {name: before[name] for name in job}

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Description").fill("mine")
    cluster.call("PUT", "/v1/jobs/kept", job | {"description": "theirs"})
    button(page, "Save").click()
    expect(page.get_by_text("edited this job meanwhile")).to_be_visible()
    assert cluster.call("GET", "/v1/jobs/kept")["description"] == "theirs"


def test_references_to_secrets_are_shown_kept_and_written(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/secretive", {"shell": "true", "env": {"A": {"secret": "first"}, "B": "hunter2"}})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/secretive", cluster.admin)
    expect(section(page, "Definition")).to_contain_text('A={"secret":"first"}')
    page.get_by_role("link", name="Edit").click()
    environment = page.get_by_role("group", name="Environment")
    files = environment.get_by_label("Secret's file")
    expect(files).to_have_value("first")
    environment.get_by_role("checkbox").last.check()
    expect(files.nth(1)).to_have_value("")
    files.nth(1).fill("second")
    button(page, "Save").click()
    expect(section(page, "Changes").locator(".diff ins")).to_have_text(["second"])
    assert cluster.call("GET", "/v1/jobs/secretive")["env"] == {"A": {"secret": "first"}, "B": {"secret": "second"}}


def test_a_glue_job_is_edited_though_it_names_no_handler(cluster: Cluster, page: Page) -> None:
    xxl = {"id": 7, "glue": "shell", "source": "echo old"}
    cluster.call("PUT", "/v1/jobs/glued", {"handler": {"group": "shop"}, "xxl": xxl})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/glued/edit", cluster.admin)
    page.get_by_label("Script", exact=True).fill("echo new")
    button(page, "Save").click()
    expect(section(page, "Changes").locator(".diff")).to_have_text("xxl.sourceecho oldecho new")


def test_a_cron_expression_is_said_in_words_in_both_languages(cluster: Cluster, page: Page) -> None:
    sign_in(page, f"{cluster.urls[0]}/#/jobs/new", cluster.admin)
    cron, words = page.locator("#field-cron"), page.locator(".words")
    for expression, english, _ in WORDS:
        cron.fill(expression)
        expect(words).to_have_text(english)
    cron.fill("0 0 12 ? * 2")
    expect(section(page, "Preview")).to_contain_text("ambiguous")
    button(page, "Account and settings").click()
    page.get_by_label("Language").select_option("中文")
    for expression, _, chinese in WORDS:
        if chinese:
            cron.fill(expression)
            expect(words).to_have_text(chinese)


def test_one_shard_is_run_again(cluster: Cluster, page: Page) -> None:
    script = 'echo "try $QUORATE_ATTEMPT"; [ $QUORATE_SHARD_PARAM$QUORATE_ATTEMPT != south1 ]'
    cluster.call("PUT", "/v1/jobs/sharded", {"shell": script, "shards": ["north", "south", "west"]})
    run = cluster.run("sharded")["id"]
    sign_in(page, f"{cluster.urls[2]}/#/runs/{run}", cluster.token("operator"))
    expect(section(page, "Shard 1 · south")).to_contain_text("exit status 1")
    button(page, "Re-run this shard").click()
    confirm(page, "Re-run")
    expect(section(page, "Output")).to_have_text("try 2")
    assert [len(shard["attempts"]) for shard in cluster.finished(run)["shards"]] == [1, 2, 1]


def test_lists_are_searched_filtered_paged_and_live_within_a_namespace(cluster: Cluster, page: Page) -> None:
    jobs = [{"name": f"job-{index:03}", "shell": "exit 1"} for index in range(120)]
    cluster.call("POST", "/v1/jobs?namespace=many", [*jobs, {"name": "zed", "shell": ":", "after": ["job-007"]}])
    cluster.call("PUT", "/v1/jobs/job-elsewhere", {"shell": "exit 1"})
    cluster.run("job-elsewhere")
    token = cluster.token("read", "many")
    assert cluster.call("GET", "/v1/namespaces", token=token)["items"] == ["many"]
    sign_in(page, cluster.urls[0], token)
    expect(section(page, "Needs attention")).to_contain_text("Nothing is failing or late")
    cluster.run("job-007", "many")
    expect(section(page, "Needs attention").get_by_role("row")).to_contain_text(["Job", "many/job-007"])
    expect(section(page, "Activity")).to_contain_text("Failed1Skipped1Succeeded0")

    rows = page.locator("tbody tr")
    page.keyboard.press("/")
    expect(rows).to_have_count(50)
    expect(page.get_by_role("searchbox").first).to_be_focused()
    button(page, "Next").click()
    expect(rows.first).to_contain_text("job-050")
    page.get_by_role("searchbox").first.fill("JOB-00")
    expect(rows).to_have_count(10)
    page.get_by_role("button", name="Failing").click()
    expect(rows).to_have_count(1)
    expect(rows.get_by_role("img")).to_have_accessible_name("Failed 1")
    page.get_by_role("link", name="job-007").click()
    expect(section(page, "Dependencies").locator(".box")).to_have_text(["job-007Failed", "zedSkipped"])


def test_a_timer_is_set_and_cancelled(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/remind", {"shell": ":"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/remind", cluster.token("app"))
    button(page, "Set a timer").click()
    page.get_by_role("dialog").get_by_label("Key").fill("room/42")
    button(page, "After a wait").click()
    page.get_by_label("Due in").fill("1h")
    confirm(page, "Set timer")
    button(section(page, "Timers"), "Cancel").click()
    confirm(page, "Cancel timer")
    expect(page.get_by_text("Timer room/42 was cancelled.")).to_be_visible()
    expect(section(page, "Timers").get_by_role("row").nth(1)).to_have_text(re.compile("room/42.*Cancelled"))
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)


def test_a_recurring_timer_is_set_in_its_own_zone(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/greet", {"shell": ":"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/greet", cluster.token("app"))
    button(page, "Set a timer").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Key").fill("user/7")
    button(dialog, "Recurring").click()
    dialog.get_by_label("Cron expression").fill("0 0 9 1 1 ? 2099")
    dialog.get_by_label("Time zone").fill("Asia/Nowhere")
    button(dialog, "Set timer").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Asia/Nowhere")
    dialog.get_by_label("Time zone").fill("Asia/Tokyo")
    confirm(page, "Set timer")
    expect(section(page, "Timers").get_by_role("row").nth(1)).to_contain_text(
        re.compile(r"user/7\s+0 0 9 1 1 \? 2099 · Asia/Tokyo\s+2099-01-01 00:00:00\s+Pending"), use_inner_text=True
    )


def test_hostile_names_and_output_stay_text_and_fit_a_phone(cluster: Cluster, page: Page) -> None:
    markup = "<img src=x onerror=alert(1)>\"'&#?%2F"
    name, script = markup + "w" * 150, "<script>alert(1)</script>"
    route = f"/v1/jobs/{quote(name, '')}"
    job = {"shell": f"printf '\\033[31m{script}'; exit 1", "description": script, "shards": [script, "b"]}
    cluster.call("PUT", route, job | {"description": markup})
    cluster.call("PUT", route, job, cluster.token("admin", name="<b>eve"))
    cluster.call("PUT", f"{route}/timers/{quote(script, '')}", {"in": "1h", "payload": markup})
    run = cluster.run(quote(name, ""))["id"]
    page.on("dialog", lambda dialog: page.evaluate("console.error('a script ran')"))
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, cluster.urls[0], cluster.admin)
    own = f"jobs/default/{quote(name, '')}"
    for address, text in [
        ("", name),
        ("jobs?state=failing", script),
        ("runs?state=failed", name),
        (own, "<b>eve"),
        (f"{own}/edit", name),
        (f"{own}/trend", name),
        ("tokens", "<b>eve"),
        (f"jobs/default/{quote(script, '')}", script),
        (f"runs/{run}", script),
    ]:
        page.goto(f"{cluster.urls[0]}/#/{address}")
        expect(page.get_by_role("main")).to_contain_text(text)
        expect(page.get_by_role("main").locator("img, script")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    expect(section(page, "Output")).to_have_text(script)


def test_each_kind_of_action_is_shown_and_survives_an_edit(cluster: Cluster, page: Page) -> None:
    sign_in(page, cluster.urls[0], cluster.admin)
    for kind, action, shown in [
        ("shell", "echo a", "echo a"),
        ("command", ["echo", "a"], '["echo","a"]'),
        ("http", {"url": "http://127.0.0.1/a", "method": "PUT", "body": "b"}, "PUT http://127.0.0.1/a"),
        ("handler", {"group": "g", "name": "n", "param": "p"}, "g/n"),
    ]:
        name, at = f"kind-{kind}", "2099-01-01T00:00:00Z"
        cluster.call("PUT", f"/v1/jobs/{name}", {kind: action, "at": at})
        page.goto(f"{cluster.urls[0]}/#/jobs/default/{name}")
        expect(section(page, "Definition").locator("pre")).to_have_text(shown)
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Retries").fill("2")
        button(page, "Save").click()
        expect(section(page, "Changes").locator(".diff dt")).to_have_text(["retries"])
        job = cluster.call("GET", f"/v1/jobs/{name}")
        assert (job[kind], job["at"]) == (action, at)
        cluster.call("DELETE", f"/v1/jobs/{name}")
