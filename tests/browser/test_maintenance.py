"""The maintenance window: its banner, and who may begin and end one."""

from datetime import datetime
from zoneinfo import ZoneInfo

from playwright.sync_api import Page, expect

from nodes import Cluster, until
from steps import button, confirm, in_chinese, lose_the_answer, retype, section, sign_in, sign_out


def test_the_cluster_is_stopped_and_every_page_says_by_whom_and_until_when(own_cluster: Cluster, page: Page) -> None:
    cluster, dialog, banner = own_cluster, page.get_by_role("dialog"), page.get_by_role("status", name="Maintenance")
    cluster.call("PUT", "/v1/jobs/held?namespace=billing", {"shell": ":", "every": "1s"})
    sign_in(page, cluster.urls[0], cluster.token("operator", name="grace"))
    button(page, "Begin maintenance").click()
    expect(dialog.get_by_label("What stops")).to_have_value("*")
    dialog.get_by_label("For how long").press_sequentially("a while")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("For how long, from now: ")
    retype(dialog.get_by_label("For how long"), "２h")
    confirm(page, "Begin maintenance")
    [window] = cluster.call("GET", "/v1/pause")["windows"]
    end = f"{datetime.fromisoformat(window['until']).astimezone(ZoneInfo('America/New_York')):%Y-%m-%d %H:%M:%S}"
    run = cluster.call("POST", "/v1/jobs/held/trigger?namespace=billing")["id"]
    expect(section(page, "Fires next")).to_contain_text("billing/heldIn maintenance")
    until(lambda: cluster.call("GET", "/v1/jobs/held/why?namespace=billing")["code"] == "maintenance")
    page.get_by_role("link", name="held").first.click()
    button(page, "Explain").click()
    expect(page.get_by_role("heading", name="It fell in a maintenance window")).to_be_visible()
    button(page, "Run now").click()
    expect(dialog).to_contain_text("Nothing starts until maintenance ends.")
    page.goto(f"{cluster.urls[0]}/#/runs/{run}")
    expect(section(page, "Shard 0")).to_contain_text("Nothing starts until maintenance ends.")
    for address in ["jobs", "jobs/billing/held", f"runs/{run}", "calendars", "namespaces", "cluster", "audit"]:
        page.goto(f"{cluster.urls[0]}/#/{address}")
        expect(banner).to_contain_text(
            f"The cluster is in maintenance, and nothing starts. Begun by grace, until {end}"
        )
    expect(page.get_by_role("row").filter(has_text="Maintenance began")).to_contain_text(
        "graceMaintenance beganCluster"
    )
    assert cluster.call("GET", f"/v1/runs/{run}")["state"] == "pending"

    for token in (cluster.token("operator", "billing"), cluster.token("app"), cluster.token("read")):
        sign_out(page)
        sign_in(page, f"{cluster.urls[1]}/#/namespaces", token)
        expect(banner).to_contain_text("Begun by grace")
        expect(section(page, "Maintenance windows")).to_contain_text("The whole cluster")
        expect(button(page, "End maintenance")).to_have_count(0)
    expect(button(page, "Begin maintenance")).to_have_count(0)

    sign_out(page)
    sign_in(page, cluster.urls[0], cluster.admin)
    in_chinese(page)
    banner = page.get_by_role("status", name="维护")
    expect(banner).to_contain_text(f"集群正在维护，不会启动任何运行。 由 grace 发起，持续到 {end}")
    button(banner, "结束维护").click()
    confirm(page, "结束维护")
    expect(banner).to_be_empty()
    assert cluster.finished(run)["state"] == "succeeded"


def test_a_window_that_someone_else_changed_is_not_changed_unseen(cluster: Cluster, page: Page) -> None:
    dialog, card = page.get_by_role("dialog"), section(page, "Maintenance windows")
    pause, other = "/v1/pause?namespace=serviced", cluster.token("operator", name="night-shift")
    me = cluster.token("operator", "serviced", "day-shift")
    sign_in(page, f"{cluster.urls[0]}/#/namespaces", me)
    button(card, "Begin maintenance").click()
    button(dialog, "Begin maintenance").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Fill this in, or tick")
    dialog.get_by_label("For how long").press_sequentially("1h")
    theirs = cluster.call("POST", pause, token=other)["windows"]
    button(dialog, "Begin maintenance").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Someone has begun or changed this window")
    expect(dialog).to_contain_text("Begun by night-shift, until someone ends it.")
    assert cluster.call("GET", pause)["windows"] == theirs
    confirm(page, "Begin maintenance")
    expect(page.get_by_role("status", name="Maintenance")).to_contain_text(
        "Namespace serviced is in maintenance, and nothing in it starts. Begun by day-shift, until 2"
    )

    timed = cluster.call("GET", pause)["windows"]
    button(card, "Change the end").click()
    confirm(page, "Save")
    assert cluster.call("GET", pause)["windows"] == timed

    button(card, "Change the end").click()
    dialog.get_by_label("For how long").press_sequentially("2h")
    cluster.call("POST", pause, {"for": "5h"}, me)
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Someone has begun or changed this window")
    page.route(f"**{pause}", lambda call: lose_the_answer(call) if call.request.method == "POST" else call.fallback())
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("may or may not have been made")
    page.unroute_all()
    dialog.get_by_label("Until someone ends it").check()
    confirm(page, "Save")
    expect(card).to_contain_text("By hand")
    button(card, "End maintenance").click()
    cluster.call("POST", pause, {"for": "3h"}, other)
    button(dialog, "End maintenance").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Confirm again to end it.")
    assert cluster.call("GET", pause)["windows"]
    cluster.call("POST", "/v1/resume?namespace=serviced", token=other)
    confirm(page, "End maintenance")
    expect(page.get_by_text("It had ended already.")).to_be_visible()
