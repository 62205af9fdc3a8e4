"""What the console says while the cluster is down."""

import signal

from playwright.sync_api import Page, expect

from nodes import Cluster, until
from steps import button, confirm, section, sign_in


def test_a_node_without_a_quorum_says_so_and_still_shows_its_copy(own_cluster: Cluster, page: Page) -> None:
    cluster, banner = own_cluster, page.locator(".banner")
    sign_in(page, cluster.urls[0], cluster.admin)
    expect(page.get_by_text("There are no jobs yet")).to_be_visible()
    cluster.call("PUT", "/v1/jobs/report", {"shell": "echo done"})
    token = cluster.token("operator")
    cluster.run("report")
    cluster.kill(2)
    expect(page.get_by_text("no further failure tolerated")).to_be_visible()
    cluster.kill(1)
    expect(banner).to_contain_text("Node n1 has no quorum")

    # Whoever is paged now must still get in.
    page.context.clear_cookies()
    expect(button(page, "Sign in")).to_be_visible()
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/report", token)
    expect(banner).to_contain_text("may be out of date")
    expect(section(page, "Runs").get_by_role("row").nth(1)).to_contain_text("Succeeded")
    expect(button(page, "Run now")).to_be_disabled()

    page.get_by_role("link", name="Cluster").click()
    expect(section(page, "Workers").get_by_role("row").filter(has_text="n2")).to_contain_text("Unreachable")
    page.go_back()

    cluster.start(1)
    expect(banner).to_be_empty()
    expect(button(page, "Run now")).to_be_enabled()
    cluster.processes[0].send_signal(signal.SIGSTOP)
    expect(banner).to_contain_text("This node is slow to answer", timeout=10_000)
    cluster.kill(0)
    expect(banner).to_contain_text("This node does not answer")


def test_a_node_that_comes_back_while_the_question_is_open_is_not_removed(own_cluster: Cluster, page: Page) -> None:
    cluster, row = own_cluster, section(page, "Nodes").get_by_role("row").filter(has_text="n3")

    def reachable() -> list[bool]:
        return [node["reachable"] for node in cluster.call("GET", "/v1/cluster")["nodes"]]

    cluster.kill(2)
    sign_in(page, f"{cluster.urls[0]}/#/cluster", cluster.admin)
    button(row, "Remove").click()
    cluster.start(2)
    until(lambda: all(reachable()))
    button(page.get_by_role("dialog"), "Remove").click()
    expect(page.get_by_role("dialog")).to_contain_text("n3 is back, so it was not removed.")
    assert len(reachable()) == 3

    cluster.kill(2)
    until(lambda: not all(reachable()) and cluster.call("GET", "/v1/jobs"))
    confirm(page, "Remove")
    # Two nodes survive no failure.
    expect(page.locator(".pulse .warn").first).to_have_text("2 of 2 nodes")
