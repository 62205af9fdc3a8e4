"""Default alerts, trial messages, and the jobs that would fail in silence."""

import json
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any

import pytest
from playwright.sync_api import Locator, Page, expect

from nodes import Cluster
from steps import button, confirm, in_chinese, retype, section, sign_in, sign_out


class Webhook(ThreadingHTTPServer):
    """It takes every message but those to /gone."""

    def __init__(self) -> None:
        self.received: list[tuple[str, Any]] = []
        received = self.received

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                received.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
                self.send_response(410 if self.path.startswith("/gone") else 204)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"


@pytest.fixture
def webhook() -> Iterator[Webhook]:
    with Webhook() as server:
        Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def row(page: Page, card: str, name: str) -> Locator:
    return section(page, card).get_by_role("row").filter(has_text=name)


def settings(cluster: Cluster) -> dict[str, Any]:
    return {item.pop("name"): item for item in cluster.call("GET", "/v1/namespace-settings")["items"]}


def test_a_default_for_the_cluster_ends_the_silence(own_cluster: Cluster, page: Page, webhook: Webhook) -> None:
    cluster, dialog, url = own_cluster, page.get_by_role("dialog"), f"http://{webhook.host}/all?key=hunter2"
    jobs: list[dict[str, Any]] = [
        {"name": "mute"},
        {"name": "quiet", "namespace": "sandbox"},
        {"name": "loud", "notify": {"url": url}},
    ]
    cluster.call("POST", "/v1/apply", {"jobs": [job | {"shell": ":"} for job in jobs]})
    sign_in(page, cluster.urls[0], cluster.admin)
    page.get_by_role("link", name="2 jobs would fail in silence.").click()
    expect(page.locator("tbody .name")).to_have_text(["mute", "sandbox/quiet"])
    expect(button(page, "No alerts 2")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("link", name="mute").click()
    expect(section(page, "Alerts")).to_contain_text("Nobody is told")
    button(page, "Send a trial alert").click()
    button(dialog, "Send").click()
    expect(dialog.get_by_role("alert")).to_have_text("Nobody would be told: no destination is set.")
    confirm(page, "Close")

    page.get_by_role("link", name="Overview").click()
    page.get_by_role("link", name="Set default alerts").click()
    everyone = row(page, "Default alerts", "Defaults for all")
    expect(everyone).to_contain_text("Nobody is told")
    expect(row(page, "Default alerts", "sandbox")).to_contain_text("The cluster'sNobody is told")
    expect(button(page, "Send a trial alert")).to_have_count(0)
    button(everyone, "Change").click()
    button(dialog, "Add a destination").click()
    page.keyboard.type(url)
    button(dialog, "Add a destination").click()
    button(dialog, "Remove").last.click()
    expect(button(dialog, "Add a destination")).to_be_focused()
    dialog.get_by_label("Late after").press_sequentially("soon")
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Late after")
    expect(dialog.get_by_label("Late after")).to_have_attribute("aria-invalid", "true")
    retype(dialog.get_by_label("Late after"), "4h")
    confirm(page, "Save")
    expect(everyone).to_contain_text(f"{webhook.host} · late after 4h")
    button(row(page, "Default alerts", "sandbox"), "Change").click()
    button(dialog, "Tell nobody").click()
    confirm(page, "Save")

    for name in ("Defaults for all", "sandbox"):
        button(row(page, "Namespaces", name), "Edit").click()
        dialog.get_by_label("Runs are kept for").press_sequentially("30d")
        confirm(page, "Save")
    assert settings(cluster) == {
        "*": {"keep": "30d", "notify": {"url": url, "finish_within": "4h"}},
        "sandbox": {"keep": "30d", "notify": []},
    }
    assert "hunter2" not in page.content()

    in_chinese(page)
    button(row(page, "默认告警", "沿用集群设置"), "发送测试告警").click()
    button(dialog, "发送").click()
    expect(dialog.get_by_role("listitem")).to_have_text(["已送达接收方 1 · webhook"])
    assert [(path, message["trial"]) for path, message in webhook.received] == [("/all?key=hunter2", True)]
    confirm(page, "关闭")
    page.goto(f"{cluster.urls[0]}/#/")
    expect(page.get_by_role("link", name="有 1 个任务失败时无人知晓。")).to_be_visible()
    for job, told in [("default/mute", webhook.host), ("sandbox/quiet", "无人接收")]:
        page.goto(f"{cluster.urls[0]}/#/jobs/{job}")
        expect(section(page, "告警")).to_contain_text(told)


def test_a_namespace_s_alerts_replace_nobody_s_change_unseen(cluster: Cluster, page: Page, webhook: Webhook) -> None:
    dialog, own = page.get_by_role("dialog"), row(page, "Default alerts", "watched")
    first, theirs = ({"url": f"http://{webhook.host}/{path}"} for path in ("hunter2", "theirs"))
    cluster.call("POST", "/v1/apply", {"namespaces": [{"name": "watched", "notify": first}]})
    sign_in(page, f"{cluster.urls[0]}/#/namespaces", cluster.token("admin", "watched"))
    button(own, "Change").click()
    dialog.get_by_label("is skipped").check()
    cluster.call("POST", "/v1/apply", {"namespaces": [{"name": "watched", "notify": theirs, "slots": 3}]})
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Someone has changed these alerts")
    assert settings(cluster)["watched"]["notify"] == theirs
    confirm(page, "Save")
    assert settings(cluster)["watched"] == {"slots": 3, "notify": first | {"on": ["failed", "lost", "skipped"]}}

    sign_out(page)
    sign_in(page, page.url, cluster.token("read", "watched"))
    expect(own).to_contain_text("An address that only admins see · when a run fails, is lost, or is skipped")
    expect(own.get_by_role("button")).to_have_count(0)
    sign_out(page)
    sign_in(page, page.url, cluster.token("admin", "watched"))
    button(own, "Change").click()
    button(dialog, "The cluster's").click()
    confirm(page, "Save")
    assert settings(cluster)["watched"] == {"slots": 3}


def test_a_trial_says_what_each_of_a_job_s_destinations_answered(
    cluster: Cluster, page: Page, webhook: Webhook
) -> None:
    dialog, notify = page.get_by_role("dialog"), [{"url": f"http://{webhook.host}/{path}"} for path in ("here", "gone")]
    cluster.call("PUT", "/v1/jobs/tried", {"shell": ":", "notify": notify})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/default/tried", cluster.token("operator", name="tester"))
    button(section(page, "Alerts"), "Send a trial alert").click()
    button(dialog, "Send").dblclick()
    expect(dialog.get_by_role("listitem")).to_contain_text(["Delivered", "Not delivered"])
    expect(dialog.get_by_role("listitem").last).to_contain_text("410")
    assert sorted(path for path, _ in webhook.received) == ["/gone", "/here"]
    confirm(page, "Close")
    page.goto(f"{cluster.urls[0]}/#/audit?job=tried")
    expect(page.get_by_role("row").nth(1)).to_contain_text("testerTrial alert sent")
