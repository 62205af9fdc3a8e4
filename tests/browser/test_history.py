"""Deleted jobs, the audit log, and what history has given up."""

from typing import Any

from playwright.sync_api import Page, Route, expect

from nodes import Cluster
from steps import button, confirm, section, sign_in, sign_out


def test_a_deleted_job_comes_back_and_the_audit_log_says_who(cluster: Cluster, page: Page) -> None:
    job = {"name": "gone", "namespace": "attic", "shell": ":"}
    cluster.call("POST", "/v1/apply", {"jobs": [job], "set": "attic.toml"})
    cluster.call("PUT", "/v1/jobs/gone/timers/one?namespace=attic", {"in": "1d"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/attic/gone", cluster.token("admin", name="sweeper"))
    expect(section(page, "Definition")).to_contain_text("attic.toml")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("1 pending timer will not fire.")
    confirm(page, "Delete")

    page.get_by_role("link", name="Deleted jobs").click()
    row = page.get_by_role("row").filter(has_text="attic/gone")
    expect(row).to_contain_text("sweeper")
    button(row, "Undelete").click()
    confirm(page, "Undelete")
    expect(button(page, "Resume")).to_be_visible()
    expect(section(page, "Changes")).to_contain_text("Undeleted")

    page.get_by_role("link", name="Audit").click()
    expect(page.get_by_role("row").filter(has_text="Signed in").first).to_contain_text("sweeper")
    page.get_by_role("searchbox").press_sequentially("Attic/gone")
    expect(page.get_by_role("row")).to_have_count(5)
    sign_out(page)
    sign_in(page, f"{cluster.urls[1]}/#/audit", cluster.token("read", "attic"))
    page.get_by_role("searchbox").press_sequentially("gone")
    expect(page.get_by_role("row").filter(has_text="attic/gone")).to_contain_text(
        ["Paused", "Undeleted", "Deleted", "Created"]
    )
    page.get_by_role("searchbox").fill("never")
    expect(page.get_by_role("main")).to_contain_text("No entry matches")


def test_a_reader_finds_who_issued_a_token_and_who_deleted_a_job(cluster: Cluster, page: Page) -> None:
    keeper, rows = cluster.token("admin", name="keeper"), page.locator("tbody tr")
    issued = cluster.call("POST", "/v1/tokens", {"name": "suspect", "role": "admin"}, keeper)["token"]
    cluster.call("PUT", "/v1/jobs/suspect-s-job", {"shell": ":"}, keeper)
    cluster.call("DELETE", "/v1/jobs/suspect-s-job", token=issued)
    cluster.call("POST", "/v1/jobs?namespace=noise", [{"name": f"n{index}", "shell": ":"} for index in range(60)])
    sign_in(page, f"{cluster.urls[0]}/#/audit", cluster.token("read"))
    page.get_by_role("searchbox").press_sequentially("suspect")
    expect(rows).to_have_count(3)
    page.get_by_label("Target", exact=True).select_option("Token")
    expect(rows).to_contain_text(["keeperCreatedToken suspect"])
    expect(rows).to_have_count(1)
    page.get_by_label("Target", exact=True).select_option("Any target")
    page.get_by_label("What").select_option("Deleted")
    page.reload()
    expect(rows).to_contain_text(["suspectDeletedJob suspect-s-job"])
    expect(rows).to_have_count(1)


def test_a_list_of_runs_says_since_when_it_is_complete(cluster: Cluster, page: Page) -> None:
    def with_gap(route: Route) -> None:
        answer: dict[str, Any] = {"items": [], "next": None, "complete_since": "2020-06-01T12:00:00Z"}
        route.fulfill(json=answer)

    cluster.call("PUT", "/v1/jobs/trimmed", {"shell": ":"})
    page.route("**/runs?*", with_gap)
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/trimmed", cluster.admin)
    expect(section(page, "Runs")).to_contain_text("complete only since 2020-06-01 12:00:00")
    page.get_by_role("navigation").get_by_role("link", name="Runs").click()
    expect(page.get_by_role("main")).to_contain_text("complete only since 2020-06-01 08:00:00")
