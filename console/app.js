// The frame around every page, and the way from an address to a page.

import { dismiss, overlays, toast } from "./dialogs.js";
import {
  Resource,
  checkIdentity,
  cluster,
  identity,
  isSlow,
  keepFresh,
  may,
  read,
  session,
  watchCluster,
} from "./live.js";
import { asProblem, json } from "./open/api.js";
import { h, mount, redraw } from "./open/dom.js";
import { preferences, remember, settings, t } from "./open/settings.js";
import { auditPage } from "./pages/audit.js";
import { calendarPage } from "./pages/calendar.js";
import { calendarsPage } from "./pages/calendars.js";
import { clusterPage, quorum } from "./pages/cluster.js";
import { deletedPage } from "./pages/deleted.js";
import { editorPage } from "./pages/editor.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { maintenanceBanner, watchMaintenance } from "./pages/maintenance.js";
import { namespacesPage } from "./pages/namespaces.js";
import { overviewPage } from "./pages/overview.js";
import { roundPage } from "./pages/round.js";
import { runPage } from "./pages/run.js";
import { runsPage } from "./pages/runs.js";
import { tokensPage } from "./pages/tokens.js";
import { trendPage } from "./pages/trend.js";
import { badge, empty, forgetTyping, notice } from "./parts.js";
import { here, showQuery } from "./query.js";
import { shareStreams } from "./tabs.js";

/** @type {[RegExp, (query: Record<string, string>, ...parts: string[]) => Page][]} */
const ROUTES = [
  [/^\/?$/, overviewPage],
  [/^\/jobs$/, jobsPage],
  [/^\/jobs\/new$/, editorPage],
  [/^\/jobs\/deleted$/, deletedPage],
  [/^\/jobs\/([^/]+)\/([^/]+)$/, jobPage],
  [/^\/jobs\/([^/]+)\/([^/]+)\/edit$/, editorPage],
  [/^\/jobs\/([^/]+)\/([^/]+)\/round$/, roundPage],
  [/^\/jobs\/([^/]+)\/([^/]+)\/trend$/, trendPage],
  [/^\/runs$/, runsPage],
  [/^\/runs\/([^/]+)$/, runPage],
  [/^\/calendars$/, calendarsPage],
  [/^\/calendars\/([^/]+)\/([^/]+)$/, calendarPage],
  [/^\/namespaces$/, namespacesPage],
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
let hasSwitched = false;

function pageAtAddress() {
  const { route, query } = here();
  for (const [pattern, page] of ROUTES) {
    const parts = route.slice(1).match(pattern)?.slice(1);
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
  forgetTyping();
  current.ending.abort();
  current.page.close?.();
  current = { page: pageAtAddress(), visit: current.visit + 1, ending: new AbortController() };
  keepFresh(current.page, current.ending.signal);
  loadNamespaces();
  scrollTo(0, 0);
  redraw();
}

/** @param {string} namespace */
function narrowTo(namespace) {
  remember("namespace", namespace);
  if (current.page.unsaved?.()) return;
  showQuery({ page: "", namespace: "" });
  visit();
}

/** A namespace that has lost its last job would leave every list empty. */
async function loadNamespaces() {
  const { namespace } = settings;
  await namespaces.load();
  const { value, error } = namespaces;
  const isGone = value && !error && !value.next && !value.items.includes(namespace);
  if (namespace && namespace === settings.namespace && isGone) narrowTo("");
}

/** What this browser remembers of a session belongs to one person. */
function adoptSession() {
  if (localStorage.getItem("reader") !== identity(session.me)) remember("namespace", "");
  localStorage.setItem("reader", identity(session.me));
  sessionStorage.setItem("session", session.me.expires_at ?? "");
}

function switched() {
  hasSwitched = true;
  settings.namespace = "";
  adoptSession();
  if (current.page.unsaved?.()) dismiss();
  else visit();
}

/**
 * By the second click of two, something else may be under the pointer: Resume, the next row, or a dialog's button.
 * @param {MouseEvent | KeyboardEvent} event
 */
function dropRepeat(event) {
  const isRepeat = event instanceof KeyboardEvent ? event.repeat && event.key === "Enter" : event.detail > 1;
  if (!isRepeat || !(event.target instanceof Element) || !event.target.closest("a, button:not([data-repeats])")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** @param {HashChangeEvent} event */
function navigate({ oldURL }) {
  hasSwitched = false;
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
  // Another call may find the session gone, and reload the page, before this one is answered.
  sessionStorage.removeItem("session");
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
  return h(
    "select",
    { "aria-label": t("Namespace"), value: settings.namespace, onchange: ({ target }) => narrowTo(target.value) },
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
      link("calendars", t("Calendars")),
      link("namespaces", t("Namespaces")),
      link("cluster", t("Cluster")),
      link("audit", t("Audit")),
      may.administerCluster() && link("tokens", t("Tokens")),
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
  if (isSlow()) return notice("late", t("This node is slow to answer, so what you see may be out of date."));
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
    h(
      "div.switched",
      { role: "alert" },
      hasSwitched &&
        notice(
          "late",
          t("Another tab signed in as {name}, so this one now acts in that name too.", { name: session.me.name }),
        ),
    ),
    maintenanceBanner(),
    h("main", { key: visit, tabindex: -1, created }, page.view()),
    overlays(),
  ];
}

/** @param {Api["Caller"]} me */
export async function start(me) {
  session.me = me;
  adoptSession();
  shareStreams();
  await cluster.load();
  addEventListener("switched", switched);
  addEventListener("focus", () => checkIdentity().catch(asProblem));
  addEventListener("click", dropRepeat, true);
  addEventListener("keydown", dropRepeat, true);
  addEventListener("hashchange", navigate);
  addEventListener("keydown", shortcut);
  addEventListener("beforeunload", (event) => current.page.unsaved?.() && event.preventDefault());
  visit();
  mount(frame);
  watchCluster();
  watchMaintenance();
  // Relative times move on by themselves.
  setInterval(() => document.hidden || redraw(), 1000);
}
