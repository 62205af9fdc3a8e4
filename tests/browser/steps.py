"""What a person does on any page."""

import re

from playwright.sync_api import Locator, Page, Route, expect

from nodes import until


def sign_in(page: Page, address: str, token: str) -> None:
    page.goto(address)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation")).to_be_visible()


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def section(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def confirm(page: Page, name: str) -> None:
    button(page.get_by_role("dialog"), name).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def retype(control: Locator, text: str) -> None:
    """Key by key, so that the page sees every half-typed value."""
    control.press("ControlOrMeta+a")
    control.press("Backspace")
    control.press_sequentially(text)


def type_time(control: Locator, time: str) -> None:
    """`time` is as `2099-01-05 09:00`. The browser has American fields, each of which leads to the next when full."""
    year, month, day, hour, minute = re.findall(r"\d+", time)
    control.focus()
    control.press_sequentially(f"{month}{day}{year}{int(hour) % 12 or 12:02}{minute}00{'AP'[int(hour) // 12]}")


def save(page: Page, name: str = "Save") -> None:
    button(page, name).click()
    expect(section(page, "Definition")).to_be_visible()


def lose_the_answer(route: Route) -> None:
    route.fetch()
    route.abort()


def hold(page: Page, method: str, address: str) -> list[Route]:
    """Such calls wait in the list until the test lets them go on."""
    held: list[Route] = []
    page.route(address, lambda call: held.append(call) if call.request.method == method else call.fallback())
    return held


def release(page: Page, held: list[Route]) -> None:
    until(lambda: page.evaluate("true") and held).pop().continue_()


def switch_to(page: Page, token: str) -> None:
    """As a sign-in in another tab does."""
    origin = page.evaluate("location.origin")
    assert page.request.post(f"{origin}/v1/session", headers={"Authorization": f"Bearer {token}", "Origin": origin}).ok


def sign_out(page: Page) -> None:
    button(page, "Account and settings").click()
    button(page, "Sign out").click()
    expect(button(page, "Sign in")).to_be_visible()


def in_chinese(page: Page) -> None:
    button(page, "Account and settings").click()
    page.get_by_label("Language").select_option("中文")
    page.keyboard.press("Escape")
