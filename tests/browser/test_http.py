"""HTTP jobs: callbacks, and the settings that may hold a password."""

from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import Page, expect

from nodes import Cluster, until
from steps import button, retype, save, section, sign_in


@pytest.fixture
def receiver() -> Iterator[tuple[str, list[str]]]:
    """Its URL, and the callback of each call that it has accepted."""
    callbacks: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            callbacks.append(self.headers["Quorate-Callback"])
            self.send_response(202)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/", callbacks
        server.shutdown()


def test_a_callback_job_awaits_its_callback(cluster: Cluster, page: Page, receiver: tuple[str, list[str]]) -> None:
    (url, callbacks), main, timeout = receiver, page.get_by_role("main"), page.get_by_label("Timeout")
    sign_in(page, f"{cluster.urls[0]}/#/jobs/new", cluster.admin)
    page.locator("#field-name").fill("settle")
    button(section(page, "Schedule"), "None").click()
    button(section(page, "Action"), "HTTP").click()
    page.get_by_label("URL").fill(url)
    expect(page.get_by_label("Proxy")).to_be_hidden()
    page.get_by_label("An attempt ends with").select_option("callback")
    expect(timeout).to_have_attribute("placeholder", "1d")
    save(page, "Create")

    for state in ("failed", "cancelled"):
        run = cluster.call("POST", "/v1/jobs/settle/trigger")["id"]
        page.goto(f"{cluster.urls[0]}/#/runs/{run}")
        expect(main).to_contain_text("It awaits a callback until")
        expect(main).not_to_contain_text("may not have arrived")
        if state == "failed":
            assert page.request.post(until(lambda: callbacks).pop(), data={"state": state}).ok
            expect(main).to_contain_text("the receiver said that it failed")
        else:
            cluster.call("POST", f"/v1/runs/{run}/cancel")
            expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
        expect(main).not_to_contain_text("It awaits")
        expect(page.locator("main .note")).not_to_contain_text("HTTP 202")

    for complete, old, new in [("response", "1d", "1m"), ("callback", "1m", "1d")]:
        page.goto(f"{cluster.urls[0]}/#/jobs/default/settle/edit")
        expect(timeout).to_have_value(old)
        page.get_by_label("An attempt ends with").select_option(complete)
        save(page)
        assert cluster.call("GET", "/v1/jobs/settle")["timeout"] == new

    # A timeout that was typed as JSON is no default.
    page.get_by_role("link", name="Edit").click()
    button(page, "JSON").click()
    document = page.get_by_role("textbox", name="JSON")
    document.fill(document.input_value().replace('"timeout": "1d"', '"timeout": "6h"'))
    button(page, "Form").click()
    page.get_by_label("An attempt ends with").select_option("response")
    expect(timeout).to_have_value("6h")


def test_a_proxy_and_headers_are_edited_and_their_passwords_are_not_shown(cluster: Cluster, page: Page) -> None:
    cluster.call(
        "PUT", "/v1/jobs/routed", {"http": {"url": "https://127.0.0.1:9/"}, "notify": {"url": "http://127.0.0.1:9/"}}
    )
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/routed/edit", cluster.admin)
    action, alerts = section(page, "Action"), section(page, "Alerts")
    action.locator("summary").click()
    retype(page.get_by_label("Statuses that count"), "200,404 ")
    retype(page.get_by_label("Proxy"), "http://ada:hunter2@127.0.0.1:9")
    for label in ("Signing key", "Certificates to trust", "Client certificate"):
        retype(action.get_by_label(label), "key")
    alerts.locator("summary").click()
    alerts.get_by_label("Secret").last.check()
    retype(alerts.get_by_label("Signing key"), "key")
    button(alerts, "Add").click()
    # A header may have the name of a field that is safe to show.
    page.keyboard.type("from\nhunter3\nsecret\nhunter4\n")
    save(page)
    expect(section(page, "Changes").locator(".diff")).to_contain_text("http.proxy")
    assert "hunter" not in page.get_by_role("main").inner_html()
    job, key = cluster.call("GET", "/v1/jobs/routed"), {"secret": "key"}
    assert [job["http"][name] for name in ("success", "sign", "ca", "client_cert")] == [[200, 404], key, key, key]
    assert job["http"]["proxy"] == "http://ada:hunter2@127.0.0.1:9"
    assert (job["notify"]["sign"], job["notify"]["headers"]) == (key, {"from": "hunter3", "secret": "hunter4"})
