"""What the console says while the cluster is down."""

from playwright.sync_api import Page, expect

from nodes import Cluster
from steps import button, section, sign_in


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

    cluster.start(1)
    expect(banner).to_be_empty()
    expect(button(page, "Run now")).to_be_enabled()
    cluster.kill(0)
    expect(banner).to_contain_text("This node does not answer")
