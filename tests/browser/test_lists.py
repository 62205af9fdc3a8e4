"""Finding, selecting and exporting what the lists hold."""

import csv
from pathlib import Path

from playwright.sync_api import Page, expect

from nodes import Cluster
from steps import button, confirm, lose_the_answer, retype, section, sign_in


def test_jobs_are_selected_by_group_or_search_and_the_list_keeps_its_place(cluster: Cluster, page: Page) -> None:
    jobs = [{"name": f"bulk-{index:02}", "handler": {"group": "orders", "name": "work"}} for index in range(52)]
    others = [
        {"name": "off", "handler": {"group": "orders", "name": "work", "stopped": True}, "paused": True},
        {"name": "parent", "handler": {"group": "orders-2", "name": "work"}},
        {"name": "parent-s-child", "after": ["parent"], "shell": ":"},
    ]
    cluster.call("POST", "/v1/jobs?namespace=bulk", [*jobs, *others])
    sign_in(page, f"{cluster.urls[0]}/#/jobs", cluster.admin)
    rows, dialog, search = page.locator("tbody tr"), page.get_by_role("dialog"), page.get_by_role("searchbox").first
    selection = page.get_by_role("group", name="Selection")

    def paused() -> int:
        return int(cluster.call("GET", "/v1/overview/jobs?namespace=bulk")["counts"]["paused"])

    search.press_sequentially("Bulk/")
    expect(rows.first).to_contain_text("bulk/bulk-00")
    button(page, "Next").click()
    page.get_by_role("link", name="bulk-50").click()
    expect(section(page, "Definition")).to_be_visible()
    page.go_back()
    page.get_by_role("link", name="bulk-51").click()
    button(page, "Delete").click()
    confirm(page, "Delete")
    expect(search).to_have_value("Bulk/")
    expect(rows).to_contain_text(["bulk-50", "off", "parent", "parent-s-child"])

    retype(search, "orders-2")
    expect(rows).to_have_count(1)
    retype(search, "")
    page.get_by_role("searchbox", name="Group").press_sequentially("orders")
    expect(button(page, "All 52")).to_be_visible()
    button(page, "Select all that match").click()
    button(selection, "Pause").click()
    expect(dialog).to_contain_text("Pause 52 jobs")
    confirm(page, "Pause")
    expect(page.get_by_text("Done: 51. Were so already: 1. Not done: 0.")).to_be_visible()
    assert paused() == 52

    page.get_by_label("Select bulk/bulk-00").check()
    button(page, "Next").click()
    page.get_by_label("Select bulk/off").check()
    button(selection, "Resume").click()
    button(dialog, "Resume").click()
    expect(dialog).to_contain_text("bulk/offIt was imported switched off.")
    assert paused() == 51
    confirm(page, "Close")

    retype(page.get_by_role("searchbox", name="Group"), "")
    # The old rows are still there to be ticked when the new ones are asked for.
    page.route("**/v1/overview/jobs?search=bulk%2Fparent&*", lambda _: None)
    search.press_sequentially("bulk/parent")
    page.get_by_label("Select this page").check()
    expect(selection).to_contain_text("selected")
    page.unroute_all()
    expect(rows).to_contain_text(["bulk/parent", "bulk/parent-s-child"])
    expect(selection).not_to_contain_text("selected")
    with page.expect_response("**/v1/audit?*"):
        page.get_by_label("Select this page").check()
    child = "/v1/jobs/parent-s-child?namespace=bulk"
    cluster.call("DELETE", child)
    cluster.call("PUT", child, {"after": ["parent"], "shell": "echo another"})
    button(selection, "Delete").click()
    button(dialog, "Delete").click()
    expect(dialog).to_contain_text("bulk/parent-s-childIt may have changed since you selected it.")
    assert cluster.call("GET", child)["shell"] == "echo another"
    confirm(page, "Close")

    page.route("**/v1/jobs/parent/pause?*", lose_the_answer)
    button(selection, "Pause").click()
    button(dialog, "Pause").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Not done: 0. May or may not be done: 1.")
    confirm(page, "Close")
    page.get_by_label("Select this page").check()
    button(selection, "Delete").click()
    confirm(page, "Delete")
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_a_token_gets_a_listed_namespace_and_an_emptied_page_turns_back(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/any?namespace=listed", {"shell": ":"})
    fillers = [f"a-{index}" for index in range(50 - len(cluster.call("GET", "/v1/tokens")["items"]))]
    for name in fillers:
        cluster.token("read", name=name)
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, f"{cluster.urls[0]}/#/tokens", cluster.admin)
    button(page, "New token").click()
    page.get_by_label("Name", exact=True).press_sequentially("zz-last")
    page.get_by_role("dialog").get_by_role("combobox", name="Namespace").select_option("listed")
    button(page, "Create").click()
    expect(button(page, "Copy")).to_be_visible()
    confirm(page, "Close")
    button(page, "Next").click()
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(1)
    expect(rows.get_by_text("listed").first).to_be_visible()
    button(page, "Revoke").click()
    confirm(page, "Revoke")
    expect(rows).to_have_count(50)
    for name in fillers:
        cluster.call("DELETE", f"/v1/tokens/{name}")


def test_an_export_has_every_row_and_no_cell_that_a_spreadsheet_would_evaluate(cluster: Cluster, page: Page) -> None:
    names = ["=1+1", "007", '对账, "月末"']
    jobs = [{"name": name, "shell": ":", "description": "\t@SUM(A1)\nnext"} for name in names]
    cluster.call("POST", "/v1/jobs?namespace=sheet", [*jobs, *({"name": f"z{n}", "shell": ":"} for n in range(60))])
    run = cluster.run("007", "sheet")

    def export(link: str) -> list[dict[str, str]]:
        page.get_by_role("link", name=link, exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(link)
        button(page, "Export as CSV").click()
        with page.expect_download() as download:
            confirm(page, "Download")
        assert Path(download.value.path()).read_bytes().startswith(b"\xef\xbb\xbf")
        with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    sign_in(page, cluster.urls[0], cluster.token("read", "sheet"))
    rows = export("Jobs")
    assert len(rows) == 63
    assert [row["name"] for row in rows if row["description"] == "'\t@SUM(A1)\nnext"] == ["'007", "'=1+1", names[2]]
    [row] = export("Runs")
    assert (row["id"], row["scheduled_at"], row["shards"]) == (f"'{run['id']}", run["scheduled_at"], "1")
    assert {row["action"] for row in export("Audit")} == {"created", "triggered"}
