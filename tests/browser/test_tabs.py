"""Several tabs, which share one cookie and six connections; and a console that loads only in part."""

from pathlib import Path

from playwright.sync_api import Page, expect

from nodes import Cluster
from steps import button, confirm, section, sign_in, switch_to


def test_a_tab_never_acts_in_a_name_that_it_does_not_show(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/jobs/shared?namespace=tabs", {"shell": ":"})
    cluster.call("PUT", "/v1/jobs/elsewhere", {"shell": ":"})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/tabs/shared", cluster.token("admin", name="first"))
    page.get_by_label("Namespace").select_option("tabs")
    expect(button(page, "Pause")).to_be_visible()
    # With this held back, only the write itself can notice.
    page.route("**/v1/cluster", lambda _: None)
    switch_to(page, cluster.token("operator", name="second"))
    button(page, "Pause").click()
    expect(page.get_by_text("Nothing was changed: this browser is now signed in as second.")).to_be_visible()
    expect(button(page, "Account and settings")).to_have_text("second")
    expect(page.get_by_label("Namespace")).to_have_value("")
    expect(button(page, "Delete")).to_have_count(0)
    assert not cluster.call("GET", "/v1/jobs/shared?namespace=tabs")["paused"]

    page.get_by_label("Namespace").select_option("tabs")
    cluster.call("DELETE", "/v1/jobs/shared?namespace=tabs")
    page.get_by_role("link", name="Jobs", exact=True).click()
    # Leaving the empty namespace draws the page afresh, which would drop what is being typed.
    expect(page.get_by_label("Namespace").locator("option:checked", has_text="tabs")).to_have_count(0)
    page.get_by_role("searchbox").first.press_sequentially("elsewhere")
    expect(page.get_by_role("link", name="elsewhere", exact=True)).to_be_visible()


def test_six_tabs_follow_an_output_and_its_text_can_be_selected(cluster: Cluster, page: Page, tmp_path: Path) -> None:
    script = f"for word in one two three; do echo $word; until [ -e {tmp_path}/$word ]; do sleep 0.1; done; done"
    cluster.call("PUT", "/v1/jobs/talkative", {"shell": script})
    address = f"{cluster.urls[0]}/#/runs/{cluster.call('POST', '/v1/jobs/talkative/trigger')['id']}"
    sign_in(page, address, cluster.admin)
    output = section(page, "Output")
    expect(output).to_have_text("one")
    for _ in range(5):
        tab = page.context.new_page()
        tab.goto(address)
        expect(section(tab, "Output")).to_have_text("one")
    expect(page.get_by_text("Paused while other tabs are in use")).to_be_visible()
    (tmp_path / "one").touch()
    expect(section(tab, "Output")).to_have_text("one two")

    output.click()
    expect(output).to_have_text("one two")
    output.dblclick(position={"x": 20, "y": 18})
    (tmp_path / "two").touch()
    expect(section(tab, "Output")).to_have_text("one two three")
    expect(page.get_by_text("Paused while text is selected")).to_be_visible()
    assert page.evaluate("getSelection().toString()") == "one"
    button(page, "Cancel run").click()
    confirm(page, "Cancel run")
    page.evaluate("getSelection().empty()")
    expect(output).to_have_text("one two three")


def test_a_script_that_fails_to_load_leaves_no_blank_page(cluster: Cluster, page: Page) -> None:
    sign_in(page, cluster.urls[0], cluster.admin)
    # A tab of its own, since the browser logs these failures.
    tab = page.context.new_page()
    tab.route("**/open/dom.js", lambda route: route.abort(), times=1)
    tab.goto(cluster.urls[0])
    expect(tab.get_by_text("The console did not load")).to_be_visible()
    tab.route("**/pages/why.js", lambda route: route.abort(), times=1)
    tab.reload()
    button(tab, "Reload").click()
    expect(tab.get_by_role("navigation")).to_be_visible()
    expect(tab.get_by_text("did not load")).to_have_count(0)


def test_an_unexpected_error_is_shown_and_stops_nothing(cluster: Cluster, page: Page) -> None:
    sign_in(page, cluster.urls[0], cluster.admin)
    # A tab of its own, since the browser logs these errors.
    tab = page.context.new_page()
    tab.route("**/v1/tokens?*", lambda route: route.fulfill(json={}), times=1)
    tab.goto(f"{cluster.urls[0]}/#/tokens")
    expect(tab.get_by_role("main")).to_contain_text("TypeError")
    cluster.token("read", name="0-after-the-error")
    expect(tab.get_by_role("main")).to_contain_text("0-after-the-error")
    cluster.call("DELETE", "/v1/tokens/0-after-the-error")

    question = "{ title: 'Broken', body: () => null, confirm: 'Go', act: async () => null.field }"
    tab.evaluate(f"async () => (await import('/console/dialogs.js')).ask({question})")
    button(tab, "Go").click()
    expect(tab.get_by_role("dialog")).to_contain_text("TypeError")
    expect(button(tab, "Go")).to_be_enabled()
