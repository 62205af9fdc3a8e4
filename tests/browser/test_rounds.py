"""Pipelines: the graph of a round, what can be asked of it, and a run whose shards come from a result."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Locator, Page, expect

from nodes import Cluster
from steps import button, confirm, lose_the_answer, section, sign_in, sign_out

UNANSWERED = "This node does not answer. The change may or may not have been made."

# Gives the name of each box that an arrow or another box enters, or that does not hold its text.
FLAWED_BOXES = """graph => {
  const boxes = [...graph.querySelectorAll(".box")];
  const points = [...graph.querySelectorAll(":scope > svg path")].flatMap((path) =>
    Array.from({ length: path.getTotalLength() }, (_, along) =>
      path.getPointAtLength(along).matrixTransform(path.getScreenCTM())));
  return boxes.filter((box) => {
    const { left, right, top, bottom } = box.getBoundingClientRect();
    const overlaps = (other) => other.left < right && other.right > left && other.top < bottom && other.bottom > top;
    return box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight
      || points.some(({ x, y }) => x > left + 1 && x < right - 1 && y > top + 1 && y < bottom - 1)
      || boxes.some((other) => other !== box && overlaps(other.getBoundingClientRect()));
  }).map((box) => box.firstChild.textContent);
}"""


def step(page: Page, job: str) -> Locator:
    return section(page, "Steps").get_by_role("link").filter(has=page.get_by_text(job, exact=True))


def apply(cluster: Cluster, namespace: str, jobs: list[dict[str, Any]]) -> None:
    cluster.call("POST", f"/v1/jobs?namespace={namespace}", jobs)


def give(result: object) -> str:
    return f"echo '{json.dumps(result)}' > $QUORATE_RESULT"


def test_a_round_is_watched_as_it_fails_and_is_mended(cluster: Cluster, page: Page, tmp_path: Path) -> None:
    gate, mended = tmp_path / "gate", tmp_path / "mended"
    apply(
        cluster,
        "mend",
        [
            {"name": "extract", "shell": give(["a", "b", "c"])},
            {
                "name": "rates",
                "after": ["extract"],
                "shell": f"until [ -e {gate} ]; do sleep 0.1; done; [ -e {mended} ]",
            },
            {"name": "invoice", "after": ["extract", "rates"], "shards_from": "extract", "shell": ":"},
            {"name": "clean-up", "after": ["rates"], "when": "failed", "shell": ":"},
        ],
    )
    run = cluster.run("extract", "mend")["id"]
    scripts: list[str] = []
    page.on("request", lambda request: scripts.append(request.url))
    sign_in(page, f"{cluster.urls[1]}/#/runs/{run}", cluster.token("read", "mend"))
    link = page.get_by_role("link", name="See the round")
    expect(link).to_be_visible()
    assert not [url for url in scripts if "dagre" in url]
    link.click()
    expect(step(page, "extract")).to_contain_text("Succeeded")
    expect(step(page, "rates")).to_contain_text("Running")
    expect(step(page, "invoice")).to_have_text("invoiceWaitingWaits for rates")
    gate.touch()
    expect(step(page, "invoice")).to_have_text("invoiceSkippedits parents did not end as it requires")
    expect(step(page, "clean-up")).to_contain_text("Succeeded")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Failed")
    expect(section(page, "Steps")).to_contain_text("Did not succeed: rates")
    expect(page.get_by_role("button", name=re.compile("Re-run|Backfill|Trigger"))).to_have_count(0)

    sign_out(page)
    sign_in(page, page.url, cluster.token("operator", "mend"))
    step(page, "invoice").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("mend/invoice")
    expect(page.get_by_role("button", name="Re-run")).to_have_count(0)
    page.get_by_role("link", name="Explain").click()
    section(page, "Why did it not run at…").get_by_role("link", name="See the round").click()
    mended.touch()
    button(page, "Re-run round").click()
    confirm(page, "Re-run")
    expect(step(page, "invoice")).to_contain_text("3 shards")
    expect(step(page, "invoice").get_by_role("img")).to_have_accessible_name("Succeeded 3")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    expect(button(page, "Re-run round")).to_have_count(0)
    assert len(cluster.finished(run)["shards"][0]["attempts"]) == 1


def test_rounds_are_triggered_backfilled_and_leafed_through(cluster: Cluster, page: Page) -> None:
    # The schedule has ended, so only what this test asks for runs.
    end = datetime.now(UTC) - timedelta(days=3)
    first, second, third = (f"{end - timedelta(days=days):%Y-%m-%d}" for days in (3, 2, 1))
    apply(
        cluster,
        "leaf",
        [
            {"name": "load", "cron": "0 2 * * *", "timezone": "UTC", "end": end.isoformat(), "shell": ":"},
            {"name": "report", "after": ["load"], "shell": ":"},
            {"name": "clean-up", "after": ["report"], "when": "failed", "shell": ":"},
        ],
    )
    sign_in(page, f"{cluster.urls[0]}/#/jobs/leaf/report", cluster.token("operator", "leaf"))
    page.get_by_role("link", name="Latest round").click()
    due, dialog = page.locator(".heading time"), page.get_by_role("dialog")

    page.route("**/trigger?*", lose_the_answer, times=1)
    button(page, "Trigger a round").click()
    dialog.get_by_label("Due").fill(f"{third}T02:00")
    button(dialog, "Run now").click()
    expect(dialog.get_by_role("alert")).to_have_text(UNANSWERED)
    confirm(page, "Run now")
    expect(due).to_have_text(f"{third} 02:00:00")
    expect(step(page, "clean-up")).to_have_text("clean-upNot needed")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Succeeded")
    expect(button(page, "Re-run round")).to_have_count(0)
    assert len(cluster.call("GET", "/v1/jobs/load/runs?namespace=leaf")["items"]) == 1

    button(page, "Backfill rounds").click()
    dialog.get_by_label("From").fill(f"{first}T00:00")
    dialog.get_by_label("Through").fill(f"{second}T12:00")
    expect(dialog).to_contain_text("2 due times will run")
    confirm(page, "Run")
    page.get_by_label("Due").fill(f"{second} 02:00")
    button(page, "Go").click()
    expect(due).to_have_text(f"{second} 02:00:00")
    expect(step(page, "report")).to_contain_text("Succeeded")
    for name, day in [("Earlier", first), ("Later", second), ("Later", third)]:
        button(page, name).click()
        expect(due).to_have_text(f"{day} 02:00:00")
    button(page, "Later").click()
    expect(page.get_by_text("There is no later round")).to_be_visible()

    page.get_by_role("link", name="Overview").click()
    expect(section(page, "Needs attention")).to_contain_text("Nothing is failing or late")


@pytest.mark.parametrize("width", [1280, 360])
def test_no_arrow_crosses_a_box_and_no_name_is_cut(cluster: Cluster, page: Page, width: int) -> None:
    long, markup, namespace = "reconcile-" + "w" * 120, "<img src=x onerror=alert(1)>", f"drawn-{width}"
    parents = {
        "root": [],
        long: ["root"],
        "constructor": ["root"],
        markup: ["constructor"],
        "对账": [long, markup, "root"],
        "last": ["root", "constructor", "对账"],
    }
    apply(cluster, namespace, [{"name": name, "after": after or None, "shell": ":"} for name, after in parents.items()])
    cluster.run("root", namespace)
    page.set_viewport_size({"width": width, "height": 800})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/{namespace}/last", cluster.admin)
    for title, link in [("Dependencies", "Latest round"), ("Steps", f"{namespace}/last")]:
        graph = section(page, title).locator(".graph")
        expect(graph.get_by_text("Succeeded")).to_have_count(len(parents))
        expect(graph.locator("> svg path")).to_have_count(sum(map(len, parents.values())))
        assert sorted(graph.locator("bdi").all_inner_texts()) == sorted(parents)
        assert graph.evaluate(FLAWED_BOXES) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.get_by_role("link", name=link).click()


def test_a_chain_with_a_clean_up_fits_a_phone(cluster: Cluster, page: Page) -> None:
    parents = {"extract": [], "rates": [], "settle": ["extract", "rates"], "invoice": ["settle"], "report": ["invoice"]}
    parents["clean-up"] = list(parents)
    apply(cluster, "slim", [{"name": name, "after": after or None, "shell": ":"} for name, after in parents.items()])
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in(page, f"{cluster.urls[0]}/#/jobs/slim/report/round", cluster.admin)
    steps = section(page, "Steps")
    expect(steps.locator(".graph > svg path")).to_have_count(9)
    assert steps.locator(".graph").evaluate(FLAWED_BOXES) == []
    assert steps.locator(".scroll").evaluate("frame => frame.scrollWidth - frame.clientWidth") == 0


def test_a_round_that_is_too_large_for_arrows_still_shows_every_step(cluster: Cluster, page: Page) -> None:
    children = [{"name": f"child-{index}", "after": ["root"], "shell": ":"} for index in range(100)]
    apply(cluster, "large", [{"name": "root", "shell": ":"}, *children])
    sign_in(page, f"{cluster.urls[0]}/#/jobs/large/root/round", cluster.admin)
    expect(section(page, "Steps")).to_contain_text("This is too large for arrows.")
    expect(section(page, "Steps").get_by_role("link", name="Has not run")).to_have_count(101)


def test_a_fan_out_is_paged_and_filtered_and_one_shard_runs_again(cluster: Cluster, page: Page) -> None:
    merchants = [f"m{index}" for index in range(12)]
    # A browser would round this number if it parsed it.
    script = f"echo try $QUORATE_ATTEMPT; {give(2**63 + 1)}; [ $QUORATE_SHARD_PARAM:$QUORATE_ATTEMPT != m11:1 ]"
    child = {"name": "bill", "after": ["list"], "shards_from": "list", "shell": script}
    apply(cluster, "fan", [{"name": "list", "shell": give(merchants)}, child])
    run = cluster.run("list", "fan")["id"]
    sign_in(page, f"{cluster.urls[2]}/#/jobs/fan/list/round?run={run}", cluster.token("operator", "fan"))
    expect(step(page, "bill").get_by_role("img", name="Succeeded 11")).to_be_visible()
    step(page, "bill").click()
    expect(page.get_by_role("main")).to_contain_text("11 of 12 shards succeeded")
    shards = section(page, "Shards by state")
    expect(shards.locator("tbody bdi")).to_have_text(merchants[:10])
    button(shards, "3").click()
    button(shards, "Next").click()
    expect(shards.locator("tbody bdi")).to_have_text(merchants[10:])
    expect(section(page, "Shard 3 · m3")).to_contain_text("Succeeded")
    button(shards, "Failed 1").click()
    expect(shards.locator("tbody bdi")).to_have_text(["m11"])

    page.get_by_text("Inputs", exact=True).click()
    expect(section(page, "Inputs")).to_contain_text('"m11"')
    page.get_by_text("Results", exact=True).click()
    expect(section(page, "Results")).to_contain_text(re.compile(rf"{2**63 + 1}\s*,null]"))
    button(shards, "11").click()
    button(section(page, "Shard 11 · m11"), "Re-run this shard").click()
    confirm(page, "Re-run")
    expect(section(page, "Output")).to_have_text("try 2")
    expect(shards).to_contain_text("No shard matches")
    expect(section(page, "Results")).to_contain_text('"succeeded"')
    expect(section(page, "Results")).not_to_contain_text("null")
    [billed] = cluster.call("GET", "/v1/jobs/bill/runs?namespace=fan")["items"]
    assert [len(shard["attempts"]) for shard in cluster.finished(billed["id"])["shards"]] == [1] * 11 + [2]


def test_a_result_that_gives_no_shards_is_explained(cluster: Cluster, page: Page) -> None:
    child = {"name": "bill", "after": ["list"], "shards_from": "list", "when": "finished", "shell": ":"}
    apply(cluster, "unfit", [{"name": "list", "shell": give({"not": "an array"})}, child])
    run = cluster.run("list", "unfit")["id"]
    sign_in(page, f"{cluster.urls[0]}/#/jobs/unfit/list/round?run={run}", cluster.admin)
    expect(step(page, "list")).to_contain_text("a result was missing, malformed or too large")
    expect(step(page, "bill")).to_contain_text("Skipped")
    expect(step(page, "bill")).to_contain_text("its parents did not end as it requires")


def test_the_form_sets_a_child_s_fields_and_a_later_edit_keeps_them(cluster: Cluster, page: Page) -> None:
    cluster.call("PUT", "/v1/pools/orders-db", {"size": 3})
    child = {"name": "child", "after": ["a", "b"], "http": {"url": f"{cluster.urls[0]}/"}, "retries": 2}
    apply(cluster, "form", [{"name": "a", "shell": ":"}, {"name": "b", "shell": ":"}, child])
    sign_in(page, f"{cluster.urls[0]}/#/jobs/form/child/edit", cluster.admin)
    page.get_by_label("Run when the parents have").select_option("finished")
    page.get_by_label("Take shards from").select_option("b")
    page.get_by_label("Keep the response's body as the result").check()
    page.get_by_label("Pool").fill("unheard-of")
    button(page, "Save").click()
    expect(page.locator(".at-fault")).to_contain_text("unheard-of")
    page.get_by_label("Pool").fill("orders-db")
    button(page, "Save").click()
    expect(section(page, "Schedule")).to_contain_text("After a and b, however they end")
    expect(section(page, "Definition")).to_contain_text("shards_fromb")

    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Description").fill("edited")
    button(page, "Save").click()
    expect(section(page, "Changes").locator(".diff").first).to_have_text("descriptionedited")
    job = cluster.call("GET", "/v1/jobs/child?namespace=form")
    kept = [job["when"], job["shards_from"], job["pool"], job["http"]["result"], job["retries"]]
    assert kept == ["finished", "b", "orders-db", True, 2]

    page.get_by_role("link", name="Edit").click()
    button(section(page, "Schedule"), "None").click()
    button(page, "Save").click()
    expect(section(page, "Schedule")).to_contain_text("By hand or by timers")
    page.get_by_role("link", name="Namespaces").click()
    expect(section(page, "Pools").get_by_role("row").filter(has_text="orders-db")).to_contain_text("0 / 3")
