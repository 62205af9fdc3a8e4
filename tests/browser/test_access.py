"""Signing in and out, and what the cookie is good for."""

import os
import subprocess
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

from playwright.sync_api import Page, expect

from nodes import BINARY, Cluster, reserve_port
from steps import button, confirm, section, sign_in, sign_out

SOURCES = Path(__file__).parents[2] / "console"


def test_a_stranger_gets_only_the_sign_in_page(cluster: Cluster) -> None:
    files = [file for file in SOURCES.rglob("*") if file.suffix in (".js", ".css", ".svg")]
    assert files
    for file in files:
        route = f"/console/{file.relative_to(SOURCES)}"
        assert cluster.send("GET", route, {})[0] == (200 if file.parent.name == "open" else 401), route
        assert cluster.send("GET", route, cluster.bearer())[0] == 200, route
    status, headers, _ = cluster.send("GET", "/", {})
    assert (status, headers["X-Content-Type-Options"]) == (200, "nosniff")
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


def test_only_what_a_browser_loads_is_served_and_with_its_type(cluster: Cluster) -> None:
    for route, content_type in [
        ("/", "text/html; charset=utf-8"),
        ("/console/app.js", "text/javascript; charset=utf-8"),
        ("/console/styles/all.css", "text/css; charset=utf-8"),
        ("/console/open/icon.svg", "image/svg+xml"),
        ("/console/vendor/dagre.esm.js.LEGAL.txt", "text/plain; charset=utf-8"),
    ]:
        assert cluster.send("GET", route, cluster.bearer())[1].get_all("Content-Type") == [content_type]
    for route in ["/console/types.d.ts", "/console/open/index.html", "/console/open/../app.js"]:
        assert cluster.send("GET", route, cluster.bearer())[0] == 404, route
        assert cluster.send("GET", route, {})[0] == 401, route


def test_the_cookie_works_on_any_node_from_its_own_page_until_sign_out(cluster: Cluster, page: Page) -> None:
    page.goto(cluster.urls[0])
    page.get_by_label("Token").fill("令牌")
    button(page, "Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("That token is not this cluster's")
    sign_in(page, cluster.urls[0], f" {cluster.admin} ")
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")
    assert cluster.admin[-32:] not in cookie["value"] + page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert cluster.send("GET", "/v1/me", cluster.bearer(cookie["value"]))[0] == 401

    copy = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    own = {"Origin": cluster.urls[0], "Quorate-Console": "1"}
    for headers, status in [
        ({"Origin": cluster.urls[0]}, 403),
        ({"Quorate-Console": "1"}, 403),
        (own | {"Origin": cluster.urls[1]}, 403),
        (own | {"Origin": "null"}, 403),
        (own, 201),
    ]:
        assert cluster.send("PUT", "/v1/jobs/by-cookie", copy | headers, {"shell": ":"})[0] == status, headers
    assert cluster.send("POST", "/v1/session", copy | own)[0] == 403
    _, answer, _ = cluster.send("POST", "/v1/session", cluster.bearer() | {"Origin": "https://cron.example"})
    other, *attributes = answer["Set-Cookie"].split("; ")
    assert "Secure" in attributes

    page.goto(f"{cluster.urls[2]}/#/cluster")
    expect(section(page, "Nodes")).to_contain_text("As n3 sees them")
    sign_out(page)
    expect(page.get_by_role("alert")).to_have_count(0)
    assert [cluster.send("GET", "/v1/me", copy, node=node)[0] for node in range(3)] == [401] * 3
    assert cluster.send("GET", "/v1/me", {"Cookie": other})[0] == 200
    assert cluster.send("POST", "/v1/session", cluster.bearer(cluster.token("worker")))[0] == 403


def test_a_token_is_issued_and_revoking_it_ends_its_session(cluster: Cluster, page: Page) -> None:
    sign_in(page, f"{cluster.urls[0]}/#/tokens", cluster.admin)
    button(page, "New token").click()
    page.get_by_label("Name", exact=True).fill("brief")
    page.get_by_role("combobox", name="Role").select_option("admin")
    button(page, "Create").click()
    token = page.get_by_role("dialog", name="brief").get_by_role("textbox").input_value()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(page, "Copy").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == token
    confirm(page, "Close")
    sign_out(page)
    sign_in(page, page.url.replace(cluster.urls[0], cluster.urls[1]), token)
    button(page.get_by_role("row").filter(has_text="brief"), "Revoke").click()
    confirm(page, "Revoke")
    expect(button(page, "Sign in")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("its token was revoked")


def test_the_link_of_quorate_dev_signs_in(page: Page, tmp_path: Path) -> None:
    with ExitStack() as stack:
        port = reserve_port(stack, (0, 1, 2, 100, 101, 102))
        settings = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
        command: list[str | Path] = [BINARY, "dev", "--port", str(port)]
        dev = stack.enter_context(subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True))
        stack.callback(dev.terminate)
        assert dev.stdout
        welcome = takewhile(lambda line: "Ctrl-C" not in line, dev.stdout)
        page.goto(next(line.strip() for line in welcome if "#token=" in line))
        expect(section(page, "Fires next")).to_contain_text("heartbeat")
        expect(page).to_have_url(f"http://127.0.0.1:{port + 2}/#/")
