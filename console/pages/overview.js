// What is wrong now, what has been happening, and what comes next.

import { columns, outcomeColumns } from "../charts.js";
import { between, civil, duration, keyOf, number } from "../format.js";
import { Resource, may, read, scope } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  ago,
  badge,
  card,
  empty,
  heading,
  icon,
  jobAddress,
  jobLink,
  loaded,
  notice,
  runAddress,
  segments,
  strip,
  table,
  tone,
} from "../parts.js";
import { showQuery } from "../query.js";
import { ending, stateName } from "../terms.js";
import { quorum } from "./cluster.js";
import { firstJob } from "./jobs.js";
import { beginButton, nextRun } from "./maintenance.js";

const WINDOWS = ["5m", "1h", "6h", "24h"];

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function overviewPage({ window: span = "1h" }) {
  /** @type {Resource<Api["Overview"]>} */
  const overview = new Resource(() => read("/v1/overview", { namespace: scope(), window: span }));
  const pointer = {};
  /** @param {string} chosen */
  const choose = (chosen) => {
    showQuery({ window: (span = chosen) });
    return overview.load();
  };
  /** @param {Api["Overview"]} value */
  const body = (value) => [
    tiles(value.counts),
    silence(value.counts.silent),
    value.counts.all === 0
      ? h("section.card", null, firstJob())
      : [
          h("div.split", null, attention(value), upcoming(value.upcoming)),
          charts(
            value,
            pointer,
            segments(
              t("Window"),
              span,
              WINDOWS.map((each) => [each, each]),
              choose,
            ),
          ),
        ],
  ];
  return {
    title: () => t("Overview"),
    load: () => overview.load(),
    view: () => [heading(t("Overview"), null, beginButton()), loaded(overview, body)],
  };
}

/** @param {Api["JobCounts"]} counts */
function tiles(counts) {
  const { state, brief, detail } = quorum();
  /** @param {"failing" | "late" | "skipping" | "running" | "paused"} name */
  const tile = (name) =>
    h(
      "a.card.tile",
      { href: `#/jobs?state=${name}`, class: counts[name] ? tone(name) : "none" },
      h("span", null, icon(name), stateName(name)),
      h("b", null, number(counts[name])),
      h("small", null, t("of {count} job|of {count} jobs", { count: counts.all })),
    );
  return h(
    "div.tiles",
    null,
    h(
      "a.card.tile.wide",
      { href: "#/cluster", class: tone(state) },
      h("span", null, icon(state), t("Cluster")),
      h("b", null, brief),
      h("small", null, detail),
    ),
    /** @type {const} */ (["failing", "late", "skipping", "running", "paused"]).map(tile),
  );
}

/** @param {number} count Of the jobs whose failure nobody would be told of. */
const silence = (count) =>
  count > 0 &&
  notice(
    "late",
    [
      h(
        "a",
        { href: "#/jobs?state=silent" },
        t("{count} job would fail in silence.|{count} jobs would fail in silence.", { count }),
      ),
      " ",
      t("No alert would tell anyone."),
    ],
    may.define() && h("a.button.small", { href: "#/namespaces" }, t("Set default alerts")),
  );

/** @param {Api["JobSummary"]} job */
function trouble({ namespace, name, trouble, trouble_run: run, trouble_at: at }) {
  if (!at) return t("The schedule cannot be evaluated");
  if (trouble === "failing" && run) return [h("a", { href: runAddress(run.id) }, ending(run.reason)), " · ", ago(at)];
  const href = jobAddress(namespace, name, { at });
  if (trouble === "late") return h("a", { href }, t("waiting for {span}", { span: duration(between(at)) }));
  return [h("a", { href }, ending(run?.reason)), " · ", ago(at)];
}

/** @param {Api["Overview"]} overview */
function attention({ troubled, counts }) {
  const count = counts.failing + counts.late + counts.skipping;
  return card(
    t("Needs attention"),
    count > troubled.length && h("a", { href: "#/jobs?state=failing,late,skipping" }, t("All {count}", { count })),
    troubled.length
      ? table(troubled, keyOf, [
          [t("State"), "", (job) => badge(job.trouble ?? "")],
          [t("Job"), "fill", (job) => [jobLink(job.namespace, job.name), h("p.hint.clip", null, trouble(job))]],
          [t("Recent runs"), "roomy", (job) => strip(job.recent)],
        ])
      : empty(t("Nothing is failing or late"), icon("succeeded")),
  );
}

/** @param {Api["JobSummary"][]} jobs */
const upcoming = (jobs) =>
  card(
    t("Fires next"),
    null,
    jobs.length
      ? table(jobs, keyOf, [
          [t("Job"), "fill", (job) => jobLink(job.namespace, job.name)],
          [t("When"), "number quiet", nextRun],
        ])
      : empty(t("Nothing is scheduled")),
  );

/**
 * @param {Api["Overview"]} overview
 * @param {{ index?: number }} pointer
 * @param {Child} windows
 */
function charts({ series: steps, step_ms, incomplete_through: dropped }, pointer, windows) {
  const shared = {
    steps,
    pointer,
    name: (/** @type {Api["Step"]} */ step) => civil(step.from).slice(11),
    tick: (/** @type {Api["Step"]} */ step) => civil(step.from).slice(11, 16),
    incomplete: (/** @type {Api["Step"]} */ step) => Boolean(dropped) && between(step.from, dropped) >= 0,
  };
  const runs = outcomeColumns({ ...shared, label: t("Runs") });
  const lateness = columns({
    ...shared,
    label: t("Lateness"),
    scale: duration,
    stack: ({ lateness }) =>
      lateness
        ? [
            ["busy", lateness.median_ms],
            ["faint", lateness.worst_ms - lateness.median_ms],
          ]
        : [],
    legend: (some) => {
      const known = some.flatMap((step) => step.lateness ?? []);
      const medians = known.map((each) => each.median_ms).sort((a, b) => a - b);
      const figure = (/** @type {number} */ value) => (known.length ? duration(value) : "–");
      return [
        ["busy", t("Typical"), figure(medians[(medians.length - 1) >> 1])],
        ["faint", t("Worst"), figure(Math.max(...known.map((each) => each.worst_ms)))],
      ];
    },
  });
  return card(
    t("Activity"),
    windows,
    h(
      "div.pair.padded",
      null,
      h("div", null, h("h3", null, t("Runs per {span}", { span: duration(step_ms) })), runs),
      h("div", null, h("h3", null, t("From due time to start")), lateness),
    ),
    dropped &&
      h(
        "footer.hint",
        null,
        t("History has dropped some runs up to {time}, so the shaded part counts too few.", { time: civil(dropped) }),
      ),
  );
}
