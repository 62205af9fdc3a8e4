"""'Why did my job not run at 02:00?', from the link in the alert to running it after all."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from playwright.sync_api import Page, expect

from nodes import Cluster, until
from steps import button, confirm, section, sign_in, sign_out


def test_an_engineer_finds_out_why_and_runs_the_missed_time(cluster: Cluster, page: Page, tmp_path: Path) -> None:
    route, gate = "/v1/jobs/settle?namespace=night", tmp_path / "gate"
    script = f"echo settling $QUORATE_SCHEDULED_AT; until [ -e {gate} ]; do sleep 0.1; done"
    job = {"shell": script, "timezone": "Asia/Shanghai", "overlap": "skip"}
    cluster.call("PUT", route, job)
    blocker = cluster.call("POST", "/v1/jobs/settle/trigger?namespace=night")["id"]
    until(lambda: cluster.call("GET", f"/v1/runs/{blocker}")["state"] == "running")
    author = cluster.token("admin", name="ada")
    end = datetime.now(UTC) + timedelta(days=1)
    cluster.call("PUT", route, job | {"every": "1s", "end": end.isoformat()}, author)
    cluster.call("PUT", "/v1/jobs/ledger?namespace=night", {"shell": "exit 3"})
    cluster.run("ledger", "night")
    skipped = until(lambda: cluster.call("GET", "/v1/jobs/settle/runs?namespace=night&state=skipped")["items"])[-1]
    cluster.call("POST", "/v1/jobs/settle/pause?namespace=night", token=cluster.token("operator", name="grace"))
    gate.touch()
    cluster.finished(blocker)
    due = datetime.fromisoformat(skipped["scheduled_at"])
    local = due + timedelta(hours=8)

    # The link, on another node, with a token that can only read.
    sign_in(page, f"{cluster.urls[1]}/#/jobs/night/settle", cluster.token("read", "night"))
    expect(page.get_by_text("Paused by grace")).to_be_visible()
    expect(section(page, "Schedule")).to_contain_text("It has no next time while it is paused.")
    expect(section(page, "Schedule").get_by_role("table")).to_have_count(0)
    expect(section(page, "Runs")).to_contain_text("an earlier run was still going")
    expect(page.get_by_role("button", name=re.compile("Run now|Resume|Backfill|Delete"))).to_have_count(0)
    expect(page.get_by_role("link", name=re.compile("Edit|Tokens"))).to_have_count(0)

    why = section(page, "Why did it not run at…")
    for asked, verdict in [
        ("2001-01-01 02:00", "The job did not exist yet"),
        (f"{local:%H：%M：%S}", "An earlier run was still going"),
    ]:
        why.get_by_role("textbox").fill(asked)
        page.keyboard.press("Enter")
        expect(why.get_by_role("heading")).to_have_text(verdict)
    expect(why.get_by_role("listitem").first).to_contain_text(f"{local:%Y-%m-%d %H:%M:%S}")
    expect(why).to_contain_text("Revision then2")
    expect(why).to_contain_text("Edited · ada")
    expect(section(page, "Changes").locator("ins").first).to_have_text("1s")
    expect(button(why, "Run this due time now")).to_have_count(0)
    answer = page.url

    why.get_by_role("link", name=blocker).click()
    expect(section(page, "Output")).to_contain_text("settling")
    page.go_back()
    with page.expect_request("**/v1/audit?*kind=job&action=resumed*"):
        why.get_by_role("link", name="What else was missed then?").click()
    expect(section(page, "Missed while paused").get_by_role("row").last).to_contain_text("night/settlegrace")
    expect(page.get_by_role("row").filter(has_text="night/ledger")).to_contain_text("exit status 3")
    expect(page.get_by_role("row").filter(has_text="night/settle").last).to_contain_text("Skipped")

    # The address holds the question, so an operator can take over from it.
    sign_out(page)
    sign_in(page, answer, cluster.token("operator"))
    button(why, "Run this due time now").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 due time will run.")
    confirm(page, "Run")
    expect(why.get_by_role("heading")).to_have_text("It ran")
    button(why, "Run this due time now").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 due time has already run")
    expect(button(page.get_by_role("dialog"), "Run")).to_be_disabled()
    page.keyboard.press("Escape")
    why.get_by_role("link", name="See its output").click()
    expect(section(page, "Output")).to_contain_text(f"settling {due:%Y-%m-%dT%H:%M:%S}")
