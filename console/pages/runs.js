// Runs as a timeline: those of one job, or of all jobs in a window.

import { between, civil, duration, instant } from "../format.js";
import { Paged, scope } from "../live.js";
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
  showQuery,
  stamp,
  table,
  tone,
  zoneNote,
} from "../parts.js";
import { causeName, ending } from "../terms.js";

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

/** @param {Run} run */
export const took = (run) => (run.started_at ? between(run.started_at, run.finished_at) : 0);

/** @param {Run} run */
export const shardTotal = (run) => run.shard_counts?.total ?? run.shards.length;

/** @param {Run} run */
export const origin = (run) => [causeName(run.cause), run.timer ?? run.triggered_by].filter(Boolean).join(": ");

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
    h("p.note", null, [account(run, zone), run.cause !== "schedule" && origin(run)].filter(Boolean).join(" · ")),
  ];
  return table(runs, (run) => run.id, [
    [t("Due"), "", (run) => h("a", { href: runAddress(run.id) }, stamp(run.scheduled_at, zone))],
    [t("State"), "", runBadge],
    [zone ? t("Detail") : t("Job"), "fill inline", detail],
    [
      t("Late by"),
      "number quiet roomy",
      (run) => run.started_at && run.cause === "schedule" && duration(between(run.scheduled_at, run.started_at)),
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
 * The props of an input for an instant, which it shows in a zone.
 * @param {string | null | undefined} time
 * @param {string | null | undefined} zone
 * @param {(time: string) => unknown} set
 * @returns {Props}
 */
export function timeInput(time, zone, set) {
  /** @param {HTMLInputElement} input */
  const updated = (input) => {
    // While it is half typed its value is empty, and setting that would wipe the rest.
    if (input !== document.activeElement && !input.validity.badInput)
      input.value = time && Date.parse(time) ? civil(time, zone) : "";
  };
  return {
    type: "datetime-local",
    step: 1,
    min: "1970-01-02T00:00",
    max: "9999-12-01T00:00",
    updated,
    oninput: ({ target }) => set(target.value && target.validity.valid ? instant(target.value, zone) : ""),
  };
}

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function runsPage({ state = "", since = "", until = "" }) {
  const filter = { state, since, until };
  /** @type {Paged<Api["RunPage"]>} */
  const runs = new Paged("/v1/runs", () => ({ ...filter, namespace: scope(), limit: ROWS }));
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    showQuery(Object.assign(filter, change));
    return runs.turn([]);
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
    load: () => runs.load(),
    view: () => [
      heading(t("Runs"), null, zoneNote()),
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
