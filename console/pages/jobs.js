// The list of jobs. The node searches and filters, so the page holds one screenful however many there are.

import { number } from "../format.js";
import { Paged, may, scope } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  ago,
  badge,
  empty,
  heading,
  jobLink,
  loaded,
  pager,
  runBadge,
  searchBox,
  segments,
  showQuery,
  strip,
  table,
} from "../parts.js";
import { trigger } from "../schedule.js";
import { stateName } from "../terms.js";

const ROWS = 50;
const STATES = /** @type {const} */ (["failing", "late", "skipping", "running", "paused"]);

/** @param {Api["JobSummary"]} job */
export const keyOf = (job) => `${job.namespace}/${job.name}`;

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
  const filter = { search: query.search ?? "", state: query.state ?? "" };
  /** @type {Paged<Api["JobSummaries"]>} */
  const jobs = new Paged("/v1/overview/jobs", () => ({
    ...filter,
    search: filter.search.trim(),
    namespace: scope(),
    limit: ROWS,
  }));
  const narrow = (state = filter.state) => {
    showQuery(Object.assign(filter, { state }));
    return jobs.turn([]);
  };
  /**
   * @param {keyof Api["JobCounts"]} name
   * @param {string} text
   */
  const counted = (name, text) => [text, jobs.value && h("small", null, number(jobs.value.counts[name]))];
  const filters = () =>
    h(
      "header",
      { created: (header) => "search" in query && header.firstChild.focus() },
      searchBox(t("Search names and descriptions"), filter, "search", narrow),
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
  const rows = ({ items }) => {
    if (items.length) return list(items);
    return filter.search || filter.state || jobs.cursors.length ? empty(t("No job matches")) : firstJob();
  };
  return {
    title: () => t("Jobs"),
    load: () => jobs.load(),
    view: () => [
      heading(t("Jobs"), null, h("a.button", { href: "#/jobs/deleted" }, t("Deleted jobs")), newJob()),
      h("section.card", null, filters(), loaded(jobs, rows), pager(jobs)),
    ],
  };
}

/** @param {Api["JobSummary"]} job */
function standing(job) {
  if (job.trouble) return badge(job.trouble);
  if (job.running || job.paused) return badge(job.running ? "running" : "paused");
  const last = job.recent.find((run) => run.state !== "pending");
  return last ? runBadge(last) : h("span.quiet", null, t("No runs yet"));
}

/** @param {Api["JobSummary"][]} jobs */
const list = (jobs) =>
  table(jobs, keyOf, [
    [
      t("Job"),
      "fill",
      (job) => [jobLink(job.namespace, job.name), job.description && h("p.hint.clip", null, job.description)],
    ],
    [t("State"), "", standing],
    [t("Schedule"), "roomy short", trigger],
    [t("Recent runs"), "", (job) => strip(job.recent)],
    [t("Next run"), "number quiet roomy", (job) => (job.paused ? t("Paused") : job.next_at ? ago(job.next_at) : "–")],
  ]);
