"""With no pointer, and with the width of a phone."""

from playwright.sync_api import Locator, Page, expect

from nodes import Cluster
from steps import button, in_chinese, section, sign_in

MOST_STOPS = 150
# Gives how far the page, and each table in it, can be scrolled sideways.
OVERHANGS = """() => [document.documentElement, ...document.querySelectorAll(".scroll")]
  .map((box) => box.scrollWidth - box.clientWidth).filter(Boolean)"""


def tab_to(control: Locator) -> None:
    expect(control).to_be_enabled()
    for _ in range(MOST_STOPS):
        if control.evaluate("control => control === document.activeElement"):
            return
        control.page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {control}")


def press(control: Locator) -> None:
    tab_to(control)
    control.page.keyboard.press("Enter")


def test_a_job_is_made_and_deleted_and_the_focus_is_never_lost(cluster: Cluster, page: Page) -> None:
    dialog, keys = page.get_by_role("dialog"), page.keyboard
    sign_in(page, f"{cluster.urls[0]}/#/jobs", cluster.token("admin", "typed"))
    press(page.get_by_role("link", name="New job").first)
    tab_to(page.locator("#field-name"))
    keys.type("by-keys")
    tab_to(page.get_by_label("Script", exact=True))
    keys.type("true")
    tab_to(page.get_by_label("Timeout"))
    keys.type("1h\n")
    press(button(page, "Delete"))
    keys.press("Escape")
    expect(button(page, "Delete")).to_be_focused()

    keys.press("Enter")
    cluster.call("PUT", "/v1/jobs/by-keys?namespace=typed", {"shell": "echo edited"})
    press(button(dialog, "Delete"))
    expect(dialog.get_by_role("alert")).to_contain_text("Confirm again")
    expect(button(dialog, "Delete")).to_be_focused()
    keys.press("Enter")
    expect(page.get_by_text("There are no jobs yet")).to_be_visible()

    # The button that opened this dialog is gone by the time that it closes.
    cluster.call("POST", "/v1/pause?namespace=typed")
    press(button(page, "End maintenance"))
    press(button(dialog, "End maintenance"))
    expect(dialog).to_have_count(0)
    expect(page.get_by_role("main")).to_be_focused()


def test_the_focus_comes_back_from_a_dialog_that_led_to_another(cluster: Cluster, page: Page) -> None:
    sign_in(page, f"{cluster.urls[0]}/#/tokens", cluster.admin)
    press(button(page, "New token"))
    page.keyboard.type("by-keys\n")
    expect(button(page, "Copy")).to_be_visible()
    page.keyboard.press("Escape")
    expect(button(page, "New token")).to_be_focused()


def test_no_list_hides_a_column_beyond_a_phone_s_edge(cluster: Cluster, page: Page) -> None:
    name, token = "a-name-that-is-longer-than-a-phone-is-wide", cluster.token("admin", "phone", "ada@example.com")
    cluster.call("POST", "/v1/jobs", [{"name": each, "shell": ":"} for each in (name, "gone")], token)
    cluster.call("DELETE", "/v1/jobs/gone", token=token)
    for key, wait in [("fired", "0s"), ("pending", "1h")]:
        cluster.call("PUT", f"/v1/jobs/{name}/timers/{key}", {"in": wait}, token)
    notify = {"url": "https://hooks.example.com/a", "on": ["failed", "recovered"]}
    cluster.call("POST", "/v1/apply", {"namespaces": [{"name": "phone", "notify": notify}]})
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/phone/{name}", token)
    expect(section(page, "Timers")).to_contain_text("Fired · Succeeded")
    cluster.call("POST", "/v1/pause", {"for": "1h"}, token)
    pages = {"jobs": name, f"jobs/phone/{name}": "pending", "jobs/deleted": "ada@example.com"}
    pages |= {"namespaces": "hooks.example.com", "audit": "ada@example.com"}
    for language in ("en", "zh-CN"):
        if language != "en":
            in_chinese(page)
        for address, text in pages.items():
            page.goto(f"{cluster.urls[0]}/#/{address}")
            expect(page.get_by_role("main").get_by_text(text).locator("visible=true").first).to_be_visible()
            expect(page.locator(".loading")).to_have_count(0)
            assert page.evaluate(OVERHANGS) == [], (language, address)
    cluster.call("POST", "/v1/resume", token=token)
