"""What a person does on any page."""

from playwright.sync_api import Locator, Page, expect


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


def sign_out(page: Page) -> None:
    button(page, "Account and settings").click()
    button(page, "Sign out").click()
    expect(button(page, "Sign in")).to_be_visible()
