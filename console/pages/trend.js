// A job's outcomes and durations, day by day. They are counted here, from its runs, as the pages of those come in.

import { daysFrom } from "../calendar-days.js";
import { columns, outcomeColumns } from "../charts.js";
import { DAY, between, civil, duration, instant, jobName } from "../format.js";
import { Resource, pages, read } from "../live.js";
import { path } from "../open/api.js";
import { h, redraw } from "../open/dom.js";
import { t } from "../open/settings.js";
import { card, heading, jobLink, loaded, notice, zoneNote } from "../parts.js";
import { exportRuns, took } from "./runs.js";

const DAYS = 90;
const MOST_RUNS = 200_000;

/** @import { Outcome } from "../charts.js" */
/** @typedef {Record<Outcome, number> & { date: string, start: number, end: number, lengths: number[] }} Day */

/** @type {Record<Api["RunState"], Outcome>} */
const OUTCOMES = {
  failed: "failed",
  lost: "failed",
  skipped: "skipped",
  cancelled: "skipped",
  succeeded: "succeeded",
  pending: "unfinished",
  running: "unfinished",
};

/**
 * @param {string | null | undefined} zone
 * @returns {Day[]}
 */
function lastDays(zone) {
  const first = new Date(Date.parse(civil(Date.now(), zone).slice(0, 10)) - (DAYS - 1) * DAY).toISOString();
  const dates = daysFrom(first, DAYS + 1);
  const starts = dates.map((date) => Date.parse(instant(`${date}T00:00`, zone)));
  const none = { failed: 0, skipped: 0, succeeded: 0, unfinished: 0 };
  return dates
    .slice(0, DAYS)
    .map((date, index) => ({ ...none, date, start: starts[index], end: starts[index + 1], lengths: [] }));
}

/**
 * A skipped stretch keeps only its ends, so its due times are taken to lie evenly between them.
 * @param {Day[]} days
 * @param {Run} run
 */
function add(days, run) {
  const [first, last] = [run.scheduled_at, run.through ?? run.scheduled_at].map(Date.parse);
  const count = run.count ?? 1;
  const before = (/** @type {number} */ time) =>
    time <= first ? 0 : time > last ? count : Math.ceil(((time - first) * (count - 1)) / (last - first));
  for (const day of days) {
    if (day.end <= first || day.start > last) continue;
    day[OUTCOMES[run.state]] += before(day.end) - before(day.start);
    if (run.finished_at && run.state !== "cancelled") day.lengths.push(took(run));
  }
}

/**
 * @param {Record<string, string>} _query
 * @param {string} namespace
 * @param {string} name
 * @returns {Page}
 */
export function trendPage(_query, namespace, name) {
  const route = path`/v1/jobs/${name}`;
  const pointer = {};
  let isClosed = false;
  /** @type {Resource<Job>} */
  const job = new Resource(() => read(route, { namespace }));
  /** `partial` is the time up to which some runs are not counted, or not yet. */
  const trend = { days: /** @type {Day[]} */ ([]), runs: 0, partial: Infinity, gone: "" };
  /**
   * Where the count goes on after an error.
   * @type {string | null | undefined}
   */
  let cursor;
  const counting = new Resource(async () => {
    if (trend.days.length === 0) trend.days = lastDays(job.value?.timezone);
    for await (const page of pages(`${route}/runs`, { namespace, since: since(), cursor })) {
      cursor = page.next;
      /** @type {Run[]} */
      const runs = page.items;
      for (const run of runs) add(trend.days, run);
      trend.runs += runs.length;
      trend.gone = page.complete_since ?? "";
      // Runs come in the order in which they were made, and none is due much later than that.
      trend.partial = page.next ? Math.min(trend.partial, ...runs.map((run) => Date.parse(run.committed_at))) : 0;
      redraw();
      if (isClosed || trend.runs >= MOST_RUNS) break;
    }
    return true;
  });
  const since = () => new Date(trend.days[0].start).toISOString();
  const load = async () => {
    if (!job.value) await job.load();
    if (job.value && !counting.value) await counting.load();
  };

  const status = () => {
    if (counting.error) return notice("failed", counting.error.message);
    if (!counting.value) return notice("pending", t("Counting: {count} runs so far.", { count: trend.runs }));
    if (trend.partial) return notice("late", t("Only the newest {count} runs are counted.", { count: trend.runs }));
    const time = trend.gone && civil(trend.gone, job.value?.timezone);
    return time && notice("late", t("History is complete only since {time}. Some earlier runs are gone.", { time }));
  };
  const charts = () => {
    const shared = {
      steps: trend.days,
      pointer,
      name: (/** @type {Day} */ day) => day.date,
      tick: (/** @type {Day} */ day) => day.date.slice(5),
      incomplete: (/** @type {Day} */ { start }) =>
        start <= trend.partial || (Boolean(trend.gone) && between(new Date(start).toISOString(), trend.gone) > 0),
    };
    const outcomes = outcomeColumns({ ...shared, label: t("Outcomes") });
    const lengths = columns({
      ...shared,
      label: t("Durations"),
      scale: duration,
      stack: (day) => {
        const [median = 0, longest = 0] = spread([day]);
        return [
          ["busy", median],
          ["faint", longest - median],
        ];
      },
      legend: (days) => {
        const [median, longest] = spread(days).map(duration);
        return [
          ["busy", t("Typical"), median ?? "–"],
          ["faint", t("Longest"), longest ?? "–"],
        ];
      },
    });
    return [
      card(t("Outcomes"), null, h("div.padded", null, outcomes)),
      card(t("Durations"), null, h("div.padded", null, lengths)),
    ];
  };
  return {
    title: () => `${jobName(namespace, name)} · ${t("Last 90 days")}`,
    load,
    events: { namespace, job: name },
    close: () => (isClosed = true),
    view: () =>
      loaded(job, ({ timezone }) => {
        const isReady = trend.days.length > 0;
        return [
          heading(
            [jobLink(namespace, name), h("span.quiet", null, t("Last 90 days"))],
            zoneNote(timezone),
            isReady && exportRuns(`${route}/runs`, { namespace, since: since() }),
          ),
          isReady && [status(), charts()],
        ];
      }),
  };
}

/**
 * The last answer for the days that start with each day. A page is drawn every second, and there may be many runs.
 * @type {WeakMap<Day, Map<number, { size: number, figures: number[] }>>}
 */
const spreads = new WeakMap();

/**
 * The median and the longest duration, or nothing if no run has ended.
 * @param {Day[]} days
 */
function spread(days) {
  const size = days.reduce((sum, day) => sum + day.lengths.length, 0);
  const known = spreads.get(days[0]) ?? new Map();
  if (known.get(days.length)?.size !== size) {
    const sorted = Float64Array.from(days.flatMap((day) => day.lengths)).sort();
    const figures = size ? [sorted[(size - 1) >> 1], sorted[size - 1]] : [];
    spreads.set(days[0], known.set(days.length, { size, figures }));
  }
  return /** @type {number[]} */ (known.get(days.length).figures);
}
