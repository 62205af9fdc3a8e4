// The frame around every page, and the way from an address to a page.

import { dismiss, overlays, toast } from "./dialogs.js";
import { Resource, cluster, keepFresh, may, read, session, watchCluster } from "./live.js";
import { asProblem, json } from "./open/api.js";
import { h, mount, redraw } from "./open/dom.js";
import { preferences, remember, settings, t } from "./open/settings.js";
import { auditPage } from "./pages/audit.js";
import { clusterPage, quorum } from "./pages/cluster.js";
import { deletedPage } from "./pages/deleted.js";
import { editorPage } from "./pages/editor.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { overviewPage } from "./pages/overview.js";
import { roundPage } from "./pages/round.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { tokensPage } from "./pages/tokens.js";
import { badge, empty, notice } from "./parts.js";

/** @type {[RegExp, (query: Record<string, string>, ...parts: string[]) => Page][]} */
const ROUTES = [
  [/^\/?$/, overviewPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/new$/, editorPage],
  [/^\/jobs\/deleted$/, deletedPage],
  [/^\/jobs\/([^/]+)\/([^/]+)$/, jobPage],
  [/^\/jobs\/([^/]+)\/([^/]+)\/edit$/, editorPage],
  [/^\/jobs\/([^/]+)\/([^/]+)\/round$/, roundPage],
  [/^\/runs$/, runsPage],
  [/^\/runs\/([^/]+)$/, runPage],
  [/^\/cluster$/, clusterPage],
  [/^\/audit$/, auditPage],
  [/^\/tokens$/, tokensPage],
];

/** @type {Page} */
const nowhere = {
  title: () => t("Not found"),
  load: async () => {},
  view: () => empty(t("There is no such page"), h("a", { href: "#/" }, t("Overview"))),
};

/** @type {Resource<Listed<string>>} */
const namespaces = new Resource(() => read("/v1/namespaces", { limit: 1000 }));
let current = { page: nowhere, visit: 0, ending: new AbortController() };

function pageAtAddress() {
  const [route, search] = location.hash.slice(1).split(/\?(.*)/);
  const query = Object.fromEntries(new URLSearchParams(search));
  for (const [pattern, page] of ROUTES) {
    const parts = route.match(pattern)?.slice(1);
    try {
      if (parts) return page(query, ...parts.map(decodeURIComponent));
    } catch (error) {
      if (!(error instanceof URIError)) throw error;
    }
  }
  return nowhere;
}

function visit() {
  dismiss();
  current.ending.abort();
  current.page.close?.();
  current = { page: pageAtAddress(), visit: current.visit + 1, ending: new AbortController() };
  keepFresh(current.page, current.ending.signal);
  namespaces.load();
  scrollTo(0, 0);
  redraw();
}

/** @param {HashChangeEvent} event */
function navigate({ oldURL }) {
  if (current.page.unsaved?.() && !confirm(t("Leave without saving?"))) history.pushState(null, "", oldURL);
  else visit();
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key !== "/" || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (location.hash.split("?")[0] === "#/jobs") document.querySelector("input")?.focus();
  else location.hash = "#/jobs?search=";
}

async function signOut() {
  const problem = await json("DELETE", "/v1/session").catch(asProblem);
  if (problem?.code === "unreachable") return toast(problem.message, "failed");
  if (problem)
    alert(
      t(
        "This browser has forgotten the session, but the cluster could not record its end. If someone may have copied it, revoke the token.",
      ),
    );
  location.reload();
}

function namespacePicker() {
  const names = [...new Set([...(namespaces.value?.items ?? []), settings.namespace])].filter(Boolean);
  if (session.me.namespace) return h("code.tag", { title: t("Namespace") }, session.me.namespace);
  if (names.length < 2 && !settings.namespace) return null;
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => {
    remember("namespace", target.value);
    if (!current.page.unsaved?.()) visit();
  };
  return h(
    "select",
    { "aria-label": t("Namespace"), value: settings.namespace, onchange },
    h("option", { value: "" }, t("All namespaces")),
    names.map((name) => h("option", { key: name, value: name }, name)),
  );
}

function bar() {
  const section = location.hash.split(/[/?]/)[1] ?? "";
  const link = (/** @type {string} */ name, /** @type {string} */ text) =>
    h("a", { href: `#/${name}`, "aria-current": name === section && "page" }, text);
  const { state, brief } = quorum();
  return h(
    "header.bar",
    null,
    h("button.skip", { onclick: () => document.querySelector("main")?.focus() }, t("Skip to content")),
    h(
      "a.brand",
      { href: "#/", "aria-label": "Quorate" },
      h("img", { src: "/console/open/icon.svg", alt: "" }),
      h("span", null, "Quorate"),
    ),
    h(
      "nav",
      null,
      link("", t("Overview")),
      link("jobs", t("Jobs")),
      link("runs", t("Runs")),
      link("cluster", t("Cluster")),
      link("audit", t("Audit")),
      may.govern() && link("tokens", t("Tokens")),
    ),
    h("div.row", null, namespacePicker(), h("a.pulse", { href: "#/cluster" }, badge(state, brief))),
    h(
      "button.account",
      { popovertarget: "account", "aria-label": t("Account and settings") },
      h("bdi", null, session.me.name),
    ),
    h(
      "div.card.menu",
      { id: "account", popover: true },
      h("p.hint", null, t("Role: {role}", { role: session.me.role })),
      preferences(),
      h("button", { onclick: signOut }, t("Sign out")),
    ),
  );
}

function banner() {
  const node = cluster.value?.node;
  if (cluster.error?.code === "unauthorized")
    return notice("late", t("Your session has ended. Sign in from another tab, and you can go on here."));
  if (cluster.error)
    return notice(
      "failed",
      t("This node does not answer, so what you see is no longer live. Any other node serves the same console."),
    );
  if (cluster.value?.has_quorum !== false) return null;
  return notice("failed", [
    h("strong", null, t("Node {node} has no quorum.", { node }), " "),
    t(
      "This is its last copy, which may be out of date, and nothing can be changed here. Unless a majority of the nodes still reach each other, nothing fires.",
    ),
  ]);
}

function frame() {
  const { page, visit } = current;
  document.title = `${page.title()} · Quorate`;
  /** @param {HTMLElement} main */
  const created = (main) => visit > 1 && !main.contains(document.activeElement) && main.focus({ preventScroll: true });
  return [
    bar(),
    h("div.banner", { role: "alert" }, banner()),
    h("main", { key: visit, tabindex: -1, created }, page.view()),
    overlays(),
  ];
}

/** @param {Api["Token"]} me */
export async function start(me) {
  session.me = me;
  await cluster.load();
  addEventListener("hashchange", navigate);
  addEventListener("keydown", shortcut);
  addEventListener("beforeunload", (event) => current.page.unsaved?.() && event.preventDefault());
  visit();
  mount(frame);
  watchCluster();
  // Relative times move on by themselves.
  setInterval(() => document.hidden || redraw(), 1000);
}
