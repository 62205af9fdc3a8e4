// One job, on one page: how it is doing, why, what it is, and who changed it.

import { civil, jobName, listed, withTimesIn } from "../format.js";
import { ACTIONS, STATE_FIELDS, kindOf } from "../job-fields.js";
import { Paged, Resource, may, read } from "../live.js";
import { alertsIn } from "../namespace-settings.js";
import { address, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  badge,
  card,
  command,
  empty,
  facts,
  heading,
  jobAddress,
  loaded,
  notice,
  pager,
  runLink,
  tags,
  zoneNote,
} from "../parts.js";
import { showQuery } from "../query.js";
import { cronWords, nextTimes, timing, trigger } from "../schedule.js";
import { hostOf } from "./alerts.js";
import { calendarAddress } from "./calendars.js";
import { changesCard } from "./changes.js";
import { whoIsTold } from "./default-alerts.js";
import { graphCard } from "./graph.js";
import { isInMaintenance } from "./maintenance.js";
import { orders } from "./orders.js";
import { exportRuns, gapNotice, stateFilter, timeline } from "./runs.js";
import { timersCard } from "./timers.js";
import { trialButton } from "./trial.js";
import { whyCard } from "./why.js";

const ROWS = 10;
const NEXT_TIMES = 5;
/** These have a place of their own, as do the action and the state. Every other field is listed as it comes. */
export const OWN_PLACE = /** @satisfies {(keyof Job)[]} */ ([
  "name",
  "namespace",
  "description",
  "cron",
  "every",
  "delay",
  "at",
  "after",
  "timezone",
  "notify",
]);
const UNLISTED = [...OWN_PLACE, ...Object.keys(ACTIONS), ...STATE_FIELDS];

/**
 * What the parts of the page share.
 * @typedef {{ namespace: string, name: string, route: string, reload: () => Promise<unknown> }} Subject
 */

/**
 * @param {Record<string, string>} query
 * @param {string} namespace
 * @param {string} name
 * @returns {Page}
 */
export function jobPage(query, namespace, name) {
  const route = path`/v1/jobs/${name}`;
  let { state = "" } = query;
  /** @type {Resource<Job>} */
  const job = new Resource(() => read(route, { namespace }));
  /** @type {Paged<Api["RunPage"]>} */
  const runs = new Paged(`${route}/runs`, () => ({ namespace, state, limit: ROWS }), query.page ?? "");
  /** @type {Resource<Api["Next"]>} */
  const next = new Resource(() => read(`${route}/next`, { namespace, count: NEXT_TIMES }));
  /** @type {Resource<Api["Preview"] | null>} */
  const reading = new Resource(async () => (job.value?.cron ? read("/v1/preview", timing(job.value)) : null));
  const defaults = new Resource(async () => (ownAlerts(job.value).length ? undefined : alertsIn(namespace)));

  const reload = async () => {
    const revision = job.value?.revision;
    await job.load();
    if (!job.value) return;
    const unread = job.value.revision !== revision || reading.error;
    await Promise.all(
      [runs, next, why, timers, graph, changes, defaults, ...(unread ? [reading] : [])].map((part) => part.load()),
    );
  };
  const subject = { namespace, name, route, reload };
  const [order, why, timers] = [orders(subject), whyCard(subject, query.at), timersCard(subject)];
  const [graph, changes] = [graphCard(subject), changesCard(subject)];

  /** @param {string} chosen */
  const narrow = (chosen) => {
    showQuery({ state: (state = chosen) });
    return runs.turn([]);
  };
  /** @param {string} zone */
  const runsCard = (zone) =>
    card(
      t("Runs"),
      [zoneNote(zone), stateFilter(state, narrow)],
      gapNotice(runs.value, zone),
      loaded(runs, ({ items }) =>
        items.length ? timeline(items, zone) : empty(state ? t("No run matches") : t("No runs yet")),
      ),
      h(
        "footer.row.across",
        null,
        h(
          "div.row",
          null,
          h("a.button", { href: `${jobAddress(namespace, name)}/trend` }, t("Last 90 days")),
          exportRuns(`${route}/runs`, { namespace, state }),
        ),
        pager(runs),
      ),
    );
  /** @param {Job} job */
  const scheduleCard = (job) =>
    card(
      t("Schedule"),
      job.cron && trigger(job),
      h(
        "p.words.padded",
        null,
        job.cron ? reading.value?.cron && cronWords(reading.value.cron, job.calendar) : trigger(job),
      ),
      job.paused
        ? h("p.padded.quiet", null, t("It has no next time while it is paused."))
        : next.value && next.value.times.length > 0 && nextTimes(next.value.times, next.value.timezone),
      !job.paused && isInMaintenance(namespace) && h("footer.hint", null, t("Nothing starts until maintenance ends.")),
    );
  /** @param {Job} job */
  const body = (job) => [
    heading(
      [h("bdi", null, jobName(namespace, name)), job.paused && badge("paused")],
      job.description,
      buttons(job, subject, order),
    ),
    notices(job, order),
    h(
      "div.split",
      null,
      h(
        "div.stack",
        null,
        why.view(job, graph.isConnected()),
        runsCard(job.timezone ?? "UTC"),
        graph.view(),
        timers.view(job),
        changes.view(job),
      ),
      h(
        "div.stack",
        null,
        scheduleCard(job),
        alertsCard(job, defaults.value, subject),
        definition(job, next.value?.shards ?? []),
      ),
    ),
  ];
  return {
    title: () => jobName(namespace, name),
    events: { namespace, job: name },
    load: reload,
    view: () => loaded(job, body),
  };
}

/**
 * @param {Job} job
 * @param {Subject} subject
 * @param {ReturnType<typeof orders>} order
 */
const buttons = (job, { namespace, name }, order) => [
  may.operate() && [
    command(t("Run now"), () => order.trigger(job), "primary"),
    job.paused ? command(t("Resume"), order.resume) : command(t("Pause"), order.pause),
    (job.cron || job.every || job.at || job.after) && command(t("Backfill"), () => order.backfill(job)),
  ],
  may.edit(job) && [
    h("a.button", { href: `${jobAddress(namespace, name)}/edit` }, t("Edit")),
    h("a.button", { href: address("#/jobs/new", { copy: `${namespace}/${name}` }) }, t("Copy")),
    command(t("Delete"), () => order.remove(job), "danger-text"),
  ],
];

/**
 * @param {string} warning
 * @param {string | null} [zone]
 */
const warningText = (warning, zone) =>
  withTimesIn(warning, zone).replace(/^(the default )?notify(?:\[(\d+)\])?(?=:)/, (_, isDefault, index = 0) =>
    [isDefault ? t("Default alerts") : t("Alerts"), t("Destination {count}", { count: Number(index) + 1 })].join(" · "),
  );

/**
 * @param {Job} job
 * @param {ReturnType<typeof orders>} order
 */
function notices({ status, timezone }, order) {
  /** @param {Api["Hold"]} hold */
  const held = (hold) =>
    notice(
      "lost",
      [
        t("Shard {shard} is held: its attempt on {worker} was lost, and may still be running.", {
          shard: hold.shard,
          worker: hold.worker,
        }),
        " ",
        runLink(hold.run),
      ],
      may.operate() && command(t("Release"), () => order.release(hold), "small"),
    );
  return h(
    "div.stack",
    null,
    status.broken && notice("failed", t("The schedule cannot be evaluated")),
    status.paused_at &&
      notice(
        "paused",
        t("Paused by {who} at {time}. Nothing fires until it is resumed.", {
          who: status.paused_by,
          time: civil(status.paused_at, timezone),
        }),
      ),
    status.warnings?.map((warning) => notice("late", warningText(warning, timezone))),
    status.holds.map(held),
    status.backfill_queued > 0 &&
      notice(
        "pending",
        t("{count} due time waits for backfill.|{count} due times wait for backfill.", {
          count: status.backfill_queued,
        }),
        may.operate() && command(t("Cancel backfill"), order.cancelBackfill, "small"),
      ),
  );
}

/** @param {Job | undefined} job */
const ownAlerts = (job) => [job?.notify ?? []].flat();

/**
 * @param {Job} job
 * @param {Api["Notify"][] | undefined} defaults
 * @param {Subject} subject
 */
function alertsCard(job, defaults, { namespace, name, route }) {
  const own = ownAlerts(job);
  const current = async () => (await read(route, { namespace })).notify;
  return card(
    t("Alerts"),
    trialButton(jobName(namespace, name), `${route}/notify/test`, namespace, current),
    h(
      "div.padded.stack",
      null,
      own.length
        ? whoIsTold(own)
        : [
            defaults && whoIsTold(defaults),
            h(
              "p.hint",
              null,
              t("It has none of its own."),
              " ",
              h("a", { href: address("#/namespaces", { search: namespace }) }, t("See the default alerts")),
            ),
          ],
    ),
  );
}

/**
 * By kind of action: the text that stands for it, and its remaining fields, which join the list.
 * @type {Record<import("../job-fields.js").ActionKind, (job: Job) => { text?: string | null, more?: object }>}
 */
const ACTION_VIEWS = {
  shell: ({ shell }) => ({ text: shell }),
  command: ({ command }) => ({ text: JSON.stringify(command) }),
  http: ({ http }) => {
    const { url, method, ...more } = http ?? {};
    return { text: `${method} ${url}`, more };
  },
  handler: ({ handler }) => {
    const { group, name, ...more } = handler ?? {};
    return { text: [group, name].filter(Boolean).join("/"), more };
  },
};

/**
 * @param {Job} job
 * @param {string} name
 * @param {any} value
 */
function shown(job, name, value) {
  if (name === "calendar") return h("a", { href: calendarAddress(job.namespace ?? "", value) }, value);
  if (name === "proxy" && typeof value === "string") return hostOf(value);
  if (Array.isArray(value) && value.every((each) => typeof each !== "object")) return value.join(", ");
  return value && typeof value === "object" ? tags(value) : String(value);
}

/**
 * Fields keep the names that they have in a job file.
 * @param {Job} job
 * @param {Api["Placed"][]} shards
 */
function definition(job, shards) {
  const kind = kindOf(job, ACTIONS) ?? "handler";
  const { text, more } = ACTION_VIEWS[kind](job);
  const rest = Object.entries({ ...more, ...job }).filter(([name]) => !UNLISTED.includes(name));
  const workers = [...new Set(shards.flatMap((shard) => shard.worker ?? []))];
  return card(
    t("Definition"),
    h("span.hint", null, t("Revision {revision}", { revision: job.revision })),
    h(
      "div.padded.stack",
      null,
      h("div", null, h("p.hint", null, kind), h("pre.script", { tabindex: 0 }, text)),
      facts(
        [t("Would run on"), listed(workers)],
        [t("Set"), job.status.set],
        [t("Runs are kept for"), job.status.keep],
        ...rest.map(([name, value]) => /** @type {[string, Child]} */ ([name, shown(job, name, value)])),
      ),
    ),
  );
}
