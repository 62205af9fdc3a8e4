// Runs as a timeline: those of one job, or of all jobs in a window.

import { exportButton } from "../csv.js";
import { between, civil, duration } from "../format.js";
import { Paged, Resource, scope } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  empty,
  heading,
  jobLink,
  loaded,
  notice,
  pager,
  runAddress,
  runBadge,
  segments,
  stamp,
  table,
  timeInput,
  tone,
  zoneNote,
} from "../parts.js";
import { showQuery } from "../query.js";
import { causeName, ending } from "../terms.js";
import { missedByPauses, pausesCard } from "./pauses.js";

export const MISSED = "failed,lost,skipped,cancelled";
const ROWS = 40;

/**
 * @param {string} chosen
 * @param {(states: string) => unknown} choose
 */
export const stateFilter = (chosen, choose) =>
  segments(
    t("State"),
    chosen,
    [
      ["", t("All")],
      ["pending,running", t("Unfinished")],
      ["failed,lost", t("Failed")],
      ["skipped", t("Skipped")],
      [MISSED, t("Not succeeded")],
    ],
    choose,
  );

/**
 * How long at least one attempt was under way, so without the waits before retries and re-runs.
 * @param {Run} run
 */
export function took(run) {
  if (run.shards.length < shardTotal(run)) return run.started_at ? between(run.started_at, run.finished_at) : 0;
  const spans = run.shards
    .flatMap((shard) => shard.attempts)
    .map(({ started_at, finished_at }) => [Date.parse(started_at), finished_at ? Date.parse(finished_at) : Date.now()])
    .sort(([one], [other]) => one - other);
  let [total, reached] = [0, -Infinity];
  for (const [start, end] of spans) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

/** @param {Run} run */
export const shardTotal = (run) => run.shard_counts?.total ?? run.shards.length;

/** @param {Run} run */
export function origin({ cause, timer, triggered_by: who }) {
  if (cause === "manual" && who) return t("Started by {who}", { who });
  return [causeName(cause), timer ?? who].filter(Boolean).join(": ");
}

/**
 * @param {string} route
 * @param {Query} query
 */
export function exportRuns(route, query) {
  /** @type {Record<string, (run: Run) => import("../csv.js").Cell>} */
  const columns = {
    id: (run) => run.id,
    namespace: (run) => run.namespace,
    job: (run) => run.job,
    scheduled_at: (run) => run.scheduled_at,
    state: (run) => run.state,
    reason: (run) => run.reason,
    cause: (run) => run.cause,
    triggered_by: (run) => run.triggered_by,
    timer: (run) => run.timer,
    started_at: (run) => run.started_at,
    finished_at: (run) => run.finished_at,
    took_ms: (run) => run.finished_at && took(run),
    shards: shardTotal,
    revision: (run) => run.revision,
    skipped_through: (run) => run.through,
    skipped_count: (run) => run.count,
    error: (run) => run.error,
  };
  return exportButton("runs", route, query, columns);
}

/**
 * @param {Run} run
 * @param {string} [zone]
 */
export function account(run, zone) {
  const worst = run.shards.find((shard) => shard.state === run.state);
  const total = shardTotal(run);
  const done = run.shard_counts?.succeeded ?? run.shards.filter((shard) => shard.state === "succeeded").length;
  const tries = Math.max(0, ...run.shards.map((shard) => shard.attempts.length));
  const day = civil(run.scheduled_at, zone).slice(0, 11);
  const through = run.through && run.through !== run.scheduled_at && civil(run.through, zone).replace(day, "");
  return [
    ending(run.reason, worst?.attempts.at(-1)),
    through &&
      (run.count
        ? t("{count} due times, through {time}", { count: run.count, time: through })
        : t("through {time}", { time: through })),
    total > 1 && t("{done} of {count} shards succeeded", { done, count: total }),
    tries > 1 && t("{count} attempts", { count: tries }),
  ]
    .filter(Boolean)
    .join(" · ");
}

/**
 * @param {Run[]} runs
 * @param {string} [zone] Given for the runs of one job.
 */
export function timeline(runs, zone) {
  const longest = Math.max(1, ...runs.map(took));
  /** @param {Run} run */
  const length = (run) =>
    run.started_at &&
    h(
      "span.length",
      null,
      duration(took(run)),
      h("span", null, h("i", { class: tone(run.state), style: { width: `${(100 * took(run)) / longest}%` } })),
    );
  /** @param {Run} run */
  const detail = (run) => [
    !zone && jobLink(run.namespace, run.job),
    h(
      "p.note",
      null,
      [account(run, zone), run.cause !== "schedule" && run.reason !== "parent" && origin(run)]
        .filter(Boolean)
        .join(" · "),
    ),
  ];
  return table(runs, (run) => run.id, [
    [t("Due"), "", (run) => h("a", { href: runAddress(run.id) }, stamp(run.scheduled_at, zone))],
    [t("State"), "", runBadge],
    [zone ? t("Detail") : t("Job"), "fill inline", detail],
    [
      t("Late by"),
      "number quiet roomy",
      (run) =>
        run.started_at &&
        run.cause === "schedule" &&
        duration(between(run.planned_at ?? run.scheduled_at, run.started_at)),
    ],
    [t("Took"), "number roomy", length],
  ]);
}

/**
 * Says that history has given up runs, on a page that goes back as far as those.
 * @param {Api["RunPage"] | undefined} page
 * @param {string} [zone]
 */
export function gapNotice(page, zone) {
  const since = page?.complete_since;
  if (!since || (page.next && page.items.every((run) => between(since, run.scheduled_at) >= 0))) return null;
  return notice(
    "late",
    t("History is complete only since {time}. Some earlier runs are gone.", { time: civil(since, zone) }),
  );
}

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function runsPage({ state = "", since = "", until = "", page = "" }) {
  const filter = { state, since, until };
  /** @type {Paged<Api["RunPage"]>} */
  const runs = new Paged("/v1/runs", () => ({ ...filter, namespace: scope(), limit: ROWS }), page);
  const pauses = new Resource(async () =>
    filter.state === MISSED && filter.since && filter.until ? missedByPauses(filter.since, filter.until) : null,
  );
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    showQuery(Object.assign(filter, change));
    pauses.value = undefined;
    return Promise.all([runs.turn([]), pauses.load()]);
  };
  /**
   * @param {"since" | "until"} name
   * @param {string} label
   */
  const bound = (name, label) =>
    h(
      "label.row.hint",
      null,
      label,
      h(
        "input",
        timeInput(filter[name], null, (time) => narrow({ [name]: time })),
      ),
    );
  return {
    title: () => t("Runs"),
    load: () => Promise.all([runs.load(), pauses.value === undefined && pauses.load()]),
    view: () => [
      heading(t("Runs"), null, zoneNote(), exportRuns("/v1/runs", { ...filter, namespace: scope() })),
      pauses.error ? notice("late", pauses.error.message) : pausesCard(pauses.value ?? null),
      h(
        "section.card",
        null,
        h(
          "header",
          null,
          stateFilter(filter.state, (state) => narrow({ state })),
          h("div.row", null, bound("since", t("From")), bound("until", t("Through"))),
        ),
        gapNotice(runs.value),
        loaded(runs, ({ items }) => (items.length ? timeline(items) : empty(t("No run matches")))),
        pager(runs),
      ),
    ],
  };
}
