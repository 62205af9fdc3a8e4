"""Calendars, namespaces and pools."""

from typing import Any

from playwright.sync_api import Page, Route, expect

from nodes import Cluster, until
from steps import button, confirm, hold, release, retype, section, sign_in


def test_a_calendar_is_made_and_its_days_are_changed_in_a_month_view(cluster: Cluster, page: Page) -> None:
    route, dialog = "/v1/calendars/trading?namespace=market", page.get_by_role("dialog")
    sign_in(page, f"{cluster.urls[0]}/#/calendars", cluster.admin)
    button(page, "New calendar").click()
    dialog.get_by_label("Name", exact=True).press_sequentially("trading")
    retype(dialog.get_by_label("Namespace"), "market")
    confirm(page, "Create")
    expect(page.get_by_role("heading", level=1)).to_have_text("market/trading")
    job = {"cron": "0 2 * * *", "calendar": "trading", "start": "2096-02-01T00:00:00Z", "shell": ":"}
    cluster.call("POST", "/v1/jobs?namespace=market", [job | {"name": "close"}, {"name": "other", "shell": ":"}])

    page.goto(f"{cluster.urls[0]}/#/calendars/market/trading?month=2096-01")
    button(page, "Next month").click()
    # It has 29 days, from a Wednesday.
    expect(page.locator(".month button")).to_have_count(29)
    expect(page.locator(".month tbody tr").first.get_by_role("cell")).to_have_text(["", "", "1", "2", "3", "4", "5"])
    for day in ("01", "02", "04", "06", "06"):
        button(page, f"2096-02-{day}").click()
    page.get_by_label("Fri").uncheck()
    cluster.call("PUT", route, {"weekdays": ["mon-fri"], "remove": ["2096-12-24..2096-12-26"]})
    held = hold(page, "PUT", f"**{route}")
    button(page, "Save").click()
    expect(page.locator(".month")).to_have_attribute("inert", "")
    # Only the command that is under way waits.
    assert button(page, "Delete").is_enabled() and not button(page, "Save").is_enabled()
    release(page, held)
    expect(button(page, "Save")).to_have_count(0)
    saved = cluster.call("GET", route)
    assert (saved["weekdays"], saved["add"]) == (["mon", "tue", "wed", "thu"], ["2096-02-04"])
    assert saved["remove"] == ["2096-02-01..2096-02-02", "2096-12-24..2096-12-26"]

    button(page, "Delete").click()
    button(dialog, "Delete").click()
    expect(dialog.get_by_role("alert")).to_contain_text('job "market/close" still uses')
    confirm(page, "Close")
    page.get_by_role("link", name="Its jobs").click()
    expect(page.locator("tbody tr .name")).to_have_text(["market/close"])
    page.get_by_role("link", name="close").click()
    expect(page.locator(".words")).to_have_text("At 02:00, only on the days of calendar trading")
    expect(section(page, "Schedule").get_by_role("row").nth(1)).to_contain_text("2096-02-04")


def test_a_new_namespace_never_changes_one_that_exists(cluster: Cluster, page: Page) -> None:
    dialog, kept = page.get_by_role("dialog"), {"name": "has-settings", "keep": "400d"}
    cluster.call("POST", "/v1/apply", {"namespaces": [kept]})
    cluster.call("PUT", "/v1/jobs/any?namespace=has-jobs", {"shell": ":"})
    sign_in(page, f"{cluster.urls[0]}/#/namespaces", cluster.admin)
    for name in ("has-settings", "has-jobs", "has-nothing"):
        button(page, "New namespace").click()
        dialog.get_by_label("Name").press_sequentially(name)
        dialog.get_by_label("Runs are kept for").press_sequentially("1d")
        if name == "has-nothing":
            confirm(page, "Save")
        else:
            button(dialog, "Save").click()
            expect(dialog.get_by_role("alert")).to_have_text("That name is taken.")
            confirm(page, "Close")
    found = [each for each in cluster.call("GET", "/v1/namespace-settings")["items"] if each["name"].startswith("has-")]
    assert found == [{"name": "has-nothing", "keep": "1d"}, kept]

    # A search needs no call.
    page.route("**/v1/namespace-settings?*", lambda _: None)
    page.get_by_role("searchbox").press_sequentially("has-j")
    expect(section(page, "Namespaces").locator("tbody .name")).to_have_text(["has-jobs"])


def test_namespaces_and_pools_show_their_use_and_keep_unknown_settings(cluster: Cluster, page: Page) -> None:
    dialog, sent = page.get_by_role("dialog"), []
    cluster.call("POST", "/v1/apply", {"namespaces": [{"name": "limited", "keep": "400d", "slots": 5}]})
    cluster.call("PUT", "/v1/jobs/any?namespace=unbounded", {"shell": ":"})

    def from_a_newer_node(route: Route) -> None:
        answer = route.fetch().json()
        route.fulfill(json=answer | {"items": [item | {"novelty": [1]} for item in answer["items"]]})

    def to_a_newer_node(route: Route) -> None:
        body: Any = route.request.post_data_json
        sent.append(body["namespaces"][0].pop("novelty"))
        route.continue_(post_data=body)

    page.route("**/v1/namespace-settings?*", from_a_newer_node)
    page.route("**/v1/apply", to_a_newer_node)
    sign_in(page, f"{cluster.urls[0]}/#/namespaces?search=limited", cluster.admin)
    button(page, "New pool").click()
    dialog.get_by_label("Name").press_sequentially("narrow")
    dialog.get_by_label("Most attempts at once").press_sequentially("2")
    confirm(page, "Create")
    cluster.call("PUT", "/v1/jobs/wide?namespace=limited", {"shell": "sleep 600", "shards": 3, "pool": "narrow"})
    run = cluster.call("POST", "/v1/jobs/wide/trigger?namespace=limited")["id"]
    pool = section(page, "Pools").get_by_role("row").filter(has_text="narrow")
    namespace = section(page, "Namespaces").get_by_role("row").filter(has_text="limited")
    expect(pool).to_contain_text("2 / 2")
    expect(namespace.get_by_role("cell")).to_contain_text(["limited", "1", "2 / 5", "400d"])

    button(pool, "Edit").click()
    retype(dialog.get_by_label("Most attempts at once"), "3")
    confirm(page, "Save")
    expect(pool).to_contain_text("3 / 3")
    cluster.call("POST", f"/v1/runs/{run}/cancel")

    button(namespace, "Edit").click()
    retype(dialog.get_by_label("Runs are kept for"), "30d")
    cluster.call("POST", "/v1/apply", {"namespaces": [{"name": "limited", "keep": "400d", "slots": 7}]})
    confirm(page, "Save")
    assert sent == [[1]]
    [settings] = cluster.call("GET", "/v1/namespace-settings?namespace=limited")["items"]
    assert settings == {"name": "limited", "keep": "30d", "slots": 7}
    button(namespace, "Edit").click()
    confirm(page, "Save")
    assert sent == [[1]]
    page.unroute_all(behavior="wait")

    button(namespace, "Edit").click()
    retype(dialog.get_by_label("Runs are kept for"), "20d")
    cluster.call(
        "POST", "/v1/apply", {"namespaces": [{"name": "limited", "keep": "500d"}, {"name": "*", "slots": 9000}]}
    )
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("(Runs are kept for: 500d). Confirm again")
    assert cluster.call("GET", "/v1/namespace-settings?namespace=limited")["items"][0]["keep"] == "500d"
    confirm(page, "Save")
    page.reload()
    page.get_by_role("banner").get_by_label("Namespace").select_option("limited")
    expect(namespace.get_by_role("cell")).to_contain_text(["limited", "1", "/ 9,000", "20d"])
    cluster.call("POST", "/v1/apply", {"namespaces": [{"name": "*"}]})

    pool.get_by_role("link").click()
    expect(page.locator("tbody tr .name")).to_have_text(["limited/wide"])
    cluster.call("DELETE", "/v1/jobs/wide?namespace=limited")
    page.go_back()
    button(pool, "Delete").click()
    confirm(page, "Delete")
    until(lambda: "narrow" not in [pool["name"] for pool in cluster.call("GET", "/v1/pools")["items"]])
