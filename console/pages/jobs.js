// The list of jobs. The node searches and filters, so the page holds one screenful however many there are.

import { exportButton } from "../csv.js";
import { between, keyOf, number } from "../format.js";
import { Paged, may, scope } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  badge,
  empty,
  filterChip,
  heading,
  jobLink,
  loaded,
  pager,
  runBadge,
  searchBox,
  segments,
  strip,
  table,
} from "../parts.js";
import { here, showQuery } from "../query.js";
import { trigger } from "../schedule.js";
import { stateName } from "../terms.js";
import { nextRun } from "./maintenance.js";
import { selection } from "./selection.js";

const ROWS = 50;
const STATES = /** @type {const} */ (["failing", "late", "skipping", "running", "paused", "silent"]);

/** @type {Record<string, (job: Api["JobSummary"]) => import("../csv.js").Cell>} */
const COLUMNS = {
  namespace: (job) => job.namespace,
  name: (job) => job.name,
  description: (job) => job.description,
  cron: (job) => job.cron,
  every: (job) => job.every,
  delay: (job) => job.delay,
  at: (job) => job.at,
  after: (job) => job.after.join("\n"),
  timezone: (job) => job.timezone,
  paused: (job) => job.paused,
  trouble: (job) => job.trouble,
  next_at: (job) => job.next_at,
};

let lastAddress = "#/jobs";

/** The list as it was last seen, with its search and its page. */
export const jobsAddress = () => lastAddress;

const newJob = () => may.manage() && h("a.button.primary", { href: "#/jobs/new" }, t("New job"));

export const firstJob = () =>
  empty(
    t("There are no jobs yet"),
    h("p", null, t("Create one here, or apply a job file:")),
    h("code.tag", null, "quorate apply jobs.toml"),
    newJob(),
  );

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function jobsPage(query) {
  const { search = "", state = "", group = "", namespace = "", pool = "", calendar = "" } = query;
  const filter = { search, state, group, namespace, pool, calendar };
  const wanted = () => ({
    ...filter,
    search: filter.search.trim(),
    group: filter.group.trim(),
    namespace: filter.namespace || scope(),
  });
  /** @type {Paged<Api["JobSummaries"]>} */
  const jobs = new Paged("/v1/overview/jobs", () => ({ ...wanted(), limit: ROWS }), query.page ?? "");
  const chosen = selection(wanted, () => jobs.load());
  /**
   * The rows of the filter before this one, while they are still shown.
   * @type {Api["JobSummaries"] | undefined}
   */
  let outdated;
  const narrow = (state = filter.state) => {
    showQuery(Object.assign(filter, { state }));
    chosen.clear();
    outdated = jobs.value;
    return jobs.turn([]);
  };
  /**
   * @param {keyof Api["JobCounts"]} name
   * @param {string} text
   */
  const counted = (name, text) => [text, jobs.value && h("small", null, number(jobs.value.counts[name]))];
  /**
   * @param {"namespace" | "pool" | "calendar"} name
   * @param {string} label
   */
  const chip = (name, label) =>
    filterChip(label, filter[name], () => {
      filter[name] = "";
      return narrow();
    });
  const filters = () =>
    h(
      "header",
      { created: (header) => "search" in query && header.querySelector("input").focus() },
      h(
        "div.row.filters",
        null,
        searchBox(t("Search names and descriptions"), filter, "search", narrow),
        searchBox(t("Group"), filter, "group", narrow),
        chip("namespace", t("Namespace")),
        chip("pool", t("Pool")),
        chip("calendar", t("Calendar")),
      ),
      segments(
        t("State"),
        filter.state,
        [
          ["", counted("all", t("All"))],
          ...STATES.map((name) => /** @type {[string, Child]} */ ([name, counted(name, stateName(name))])),
        ],
        narrow,
      ),
    );
  /** @param {Api["JobSummaries"]} page */
  const rows = (page) => {
    const { items, next } = page;
    if (outdated && outdated !== page) {
      // What was ticked among the old rows may now be out of sight. Any load may be the one that brings the new.
      chosen.keepOnly(items);
      outdated = undefined;
    }
    const hasMore = Boolean(next) || jobs.cursors.length > 0;
    if (items.length) return [may.operate() && chosen.bar(items, hasMore), list(items, chosen.box)];
    return Object.values(filter).some(Boolean) ? empty(t("No job matches")) : firstJob();
  };
  return {
    title: () => t("Jobs"),
    load: () => jobs.load(),
    view: () => {
      if (here().route === "#/jobs") lastAddress = location.hash;
      return [
        heading(
          t("Jobs"),
          null,
          exportButton("jobs", "/v1/overview/jobs", wanted(), COLUMNS),
          h("a.button", { href: "#/jobs/deleted" }, t("Deleted jobs")),
          newJob(),
        ),
        h("section.card", null, filters(), loaded(jobs, rows), pager(jobs)),
      ];
    },
  };
}

/** @param {Api["JobSummary"]} job */
function standing(job) {
  if (job.trouble) return badge(job.trouble);
  if (job.running || job.paused) return badge(job.running ? "running" : "paused");
  const [last] = job.recent
    .filter((run) => run.state !== "pending")
    .sort((one, other) => between(one.scheduled_at, other.scheduled_at));
  return last ? runBadge(last) : h("span.quiet", null, t("No runs yet"));
}

/**
 * @param {Api["JobSummary"][]} jobs
 * @param {(job: Api["JobSummary"]) => Child} box
 */
const list = (jobs, box) =>
  table(jobs, keyOf, [
    may.operate() && ["", "tick", box],
    [
      t("Job"),
      "fill",
      (job) => [jobLink(job.namespace, job.name), job.description && h("p.hint.clip", null, job.description)],
    ],
    [t("State"), "", standing],
    [t("Schedule"), "roomy short", trigger],
    [t("Recent runs"), "roomy", (job) => strip(job.recent)],
    [t("Next run"), "number quiet roomy", (job) => (job.paused ? t("Paused") : nextRun(job) || "–")],
  ]);
