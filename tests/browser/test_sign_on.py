"""Single sign-on against a real provider, npm's oidc-provider, from the console and the command line."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Page, Route, expect

from nodes import BINARY, PATIENCE, Cluster, reserve_port
from steps import button, sign_in, sign_out

# `scripts/check console` installs tests/oidc-provider here.
INSTALLED = Path(__file__).parents[2] / "target/oidc-provider"
SIGN_ON = "Sign in with 127.0.0.1"
SETTINGS = """
console_url = "{console}"

[oidc]
issuer = "http://127.0.0.1:{port}"
client_id = "quorate"
client_secret_file = "oidc.secret"
roles = [
  {{ group = "platform", role = "admin" }},
  {{ group = "staff", role = "read" }},
  {{ group = "billing", role = "operator", namespace = "billing" }},
]
"""


class Company(Cluster):
    """Three nodes and their provider, which sends browsers back to the first node."""

    def __init__(self, folder: Path) -> None:
        self.provider_port = 0
        super().__init__(folder)
        self.start_provider()
        self.callback(self.stop_provider)

    def start(self, index: int) -> None:
        self.provider_port = self.provider_port or reserve_port(self)
        secret = self.folder / "oidc.secret"
        # A node that has started may be reading it, and must not find it empty.
        if not secret.exists():
            secret.write_text("a secret: 100% +&\n")
        with (self.folder / f"{index}.toml").open("a") as file:
            file.write(SETTINGS.format(console=self.urls[0], port=self.provider_port))
        super().start(index)

    def start_provider(self) -> None:
        command = ["node", "provider.js", str(self.provider_port), f"{self.urls[0]}/v1/oidc/callback"]
        self.provider = subprocess.Popen(command, cwd=INSTALLED, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.provider.stdout and b"listening\n" in self.provider.stdout

    def stop_provider(self) -> None:
        self.provider.kill()
        self.provider.communicate()


@pytest.fixture(scope="module")
def company(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Company]:
    with Company(tmp_path_factory.mktemp("company")) as company:
        company.call("PUT", "/v1/jobs/settle?namespace=billing", {"shell": ":"})
        yield company


def sign_on(page: Page, account: str, name: str = SIGN_ON) -> None:
    expect(button(page, name)).to_be_focused()
    page.keyboard.press("Enter")
    type_account(page, account)


def type_account(page: Page, account: str) -> None:
    page.get_by_label("Account", exact=True).press_sequentially(account)
    page.keyboard.press("Enter")


def acts(company: Company, person: str) -> list[str]:
    entries = company.call("GET", "/v1/audit")["items"]
    return [f"{entry['action']} {entry['target']}" for entry in reversed(entries) if entry["by"] == person]


def test_a_person_signs_on_from_any_node_and_acts_under_their_name(company: Company, page: Page) -> None:
    page.goto(f"{company.urls[1]}/#/jobs/billing/settle")
    sign_on(page, "clerk")
    expect(button(page, "All namespaces read")).to_be_focused()
    page.keyboard.press("Tab")
    expect(button(page, "billing operator")).to_be_focused()
    page.keyboard.press("Enter")
    expect(button(page, "Account and settings")).to_have_text("clerk@example.com")
    expect(page).to_have_url(f"{company.urls[0]}/#/jobs/billing/settle")
    assert page.evaluate("sessionStorage.getItem('sign-on')") is None

    page.goto(f"{company.urls[2]}/#/jobs/billing/settle")
    button(page, "Pause").click()
    expect(button(page, "Resume")).to_be_visible()
    [cookie] = [cookie for cookie in page.context.cookies() if cookie["name"].startswith("quorate_session")]
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    sign_out(page)
    copy = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert [company.send("GET", "/v1/me", copy, node=node)[0] for node in range(3)] == [401] * 3
    name = "clerk@example.com"
    assert acts(company, name)[-3:] == [f"signed_in {name}", "paused settle", f"signed_out {name}"]
    sign_in(page, f"{company.urls[0]}/#/audit?search=clerk&action=signed_out", company.admin)
    expect(page.get_by_role("row").nth(1)).to_contain_text(f"{name}Signed out")
    expect(page.locator("tbody")).not_to_contain_text("Token")


def test_who_cancels_or_is_in_no_listed_group_gets_nothing(company: Company, page: Page) -> None:
    page.goto(f"{company.urls[0]}/v1/oidc/callback?code=stray&state=console.stray")
    expect(page.get_by_role("alert")).to_contain_text("This tab did not begin that sign-in")
    button(page, SIGN_ON).click()
    button(page, "Cancel").click()
    expect(page.get_by_role("alert")).to_contain_text("access_denied")
    page.get_by_label("Language").select_option("zh-CN")
    page.reload()
    sign_on(page, "guest", "通过 127.0.0.1 登录")
    expect(page.get_by_role("alert")).to_have_text("登录失败：guest@example.com is in no group that has a role here")
    assert not any(cookie["name"].startswith("quorate") for cookie in page.context.cookies())


@pytest.mark.parametrize(
    ("account", "cause"),
    [
        ("wrong-issuer", "Invalid issuer"),
        ("wrong-audience", "Invalid audiences"),
        ("wrong-nonce", "Invalid nonce"),
        ("wrong-signature", "Signature verification failed"),
        ("expired", "Expired"),
    ],
)
def test_a_wrong_id_token_signs_nobody_in(company: Company, page: Page, account: str, cause: str) -> None:
    page.goto(company.urls[0])
    sign_on(page, account)
    expect(page.get_by_role("alert")).to_contain_text(f"the ID token is not valid: {cause}")
    assert not any(cookie["name"].startswith("quorate") for cookie in page.context.cookies())
    assert acts(company, f"{account}@example.com") == []

    page.context.clear_cookies()
    sign_on(page, "re-signed")
    expect(page.get_by_role("link", name="Tokens")).to_be_visible()


def test_tokens_outlast_the_provider_and_its_new_keys_are_taken(company: Company, page: Page) -> None:
    def stop_provider_first(route: Route) -> None:
        company.stop_provider()
        route.continue_()

    page.route("**/v1/oidc/finish", stop_provider_first, times=1)
    page.goto(company.urls[0])
    sign_on(page, "admin")
    expect(page.get_by_role("alert")).to_contain_text("the sign-in provider cannot be used, but tokens still work")
    sign_in(page, company.urls[0], company.admin)
    sign_out(page)

    company.start_provider()
    sign_on(page, "admin")
    expect(page.get_by_role("link", name="Tokens")).to_be_visible()


@pytest.mark.parametrize("options", [[], ["--paste"]])
def test_the_command_line_signs_on(company: Company, page: Page, tmp_path: Path, options: list[str]) -> None:
    home = {"HOME": str(tmp_path)}

    def quorate(*arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([BINARY, *arguments], env=home, capture_output=True, text=True, check=False)

    command: list[str | Path] = [BINARY, "login", "--server", company.urls[1], *options]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=home, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as login:
        try:
            assert login.stderr
            page.route("**/favicon.ico", lambda route: route.fulfill(status=204))
            page.goto(next(line.strip() for line in login.stderr if line.startswith("http")))
            type_account(page, "clerk")
            shown = page.get_by_text("Paste the line below" if options else "Go back to the terminal").inner_text()
            summary, errors = login.communicate(shown.split()[-1] if options else None, PATIENCE)
        finally:
            login.kill()
    assert "read in all namespaces\n  operator in billing" in summary, errors

    assert "has the role read" in quorate("trigger", "settle").stderr
    run = quorate("trigger", "settle", "--namespace", "billing").stdout.strip()
    assert company.finished(run)["triggered_by"] == "clerk@example.com"
    assert quorate("logout").stdout == "Signed out clerk@example.com.\n"
