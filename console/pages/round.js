// One round: how each connected job stands for one due time, and what can be asked of them all.

import { diagram } from "../diagram.js";
import { attempt, toast } from "../dialogs.js";
import { DAY, HOUR, MINUTE, civil, jobName, listed } from "../format.js";
import { Resource, may, read } from "../live.js";
import { path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  badge,
  bound,
  command,
  heading,
  jobAddress,
  jobLink,
  loaded,
  notice,
  roundAddress,
  runAddress,
  runBadge,
  shownState,
  stamp,
  tone,
  zoneNote,
} from "../parts.js";
import { ending } from "../terms.js";
import { orders } from "./orders.js";
import { shardCounts } from "./shards.js";

const ON_COURSE = ["waiting", "pending", "running", "succeeded"];
/** The search for the next round looks this far, and then further. */
const SEARCH_SPANS = [MINUTE, HOUR, DAY, 32 * DAY, Infinity];
const SEARCH_PAGES = 20;

/**
 * @param {Record<string, string>} query With neither `at` nor `run`, it follows the latest round.
 * @param {string} namespace
 * @param {string} name
 * @returns {Page}
 */
export function roundPage({ at = "", run = "" }, namespace, name) {
  const route = path`/v1/jobs/${name}`;
  const form = { at: "" };
  /** @type {Resource<Api["Round"]>} */
  const round = new Resource(async () => {
    const value = await read(`${route}/round`, { namespace, at, run });
    // "02:00" moves on with the clock, and the round that it found may not.
    if (at) at = value.scheduled_at;
    return value;
  });
  /** @type {Resource<Job>} */
  const job = new Resource(() => read(route, { namespace }));
  const reload = () => Promise.all([round.load(), job.value ?? job.load()]);
  const order = orders({ namespace, name, route, reload }, true);
  const draw = diagram();

  /** @param {Query} [query] */
  const go = (query) => (location.hash = roundAddress(namespace, name, query));
  /**
   * @param {string} due
   * @param {1 | -1} direction
   */
  const move = (due, direction) =>
    attempt(async () => {
      const here = location.hash;
      const found = await nearestRound(route, namespace, Date.parse(due), direction);
      if (here !== location.hash) return;
      if (found) go(found);
      else toast(direction < 0 ? t("There is no earlier round") : t("There is no later round"), "pending");
    });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    go({ at: form.at.normalize("NFKC").trim() });
  };
  /** @param {string | undefined} due */
  const navigation = (due) =>
    h(
      "header",
      null,
      h(
        "div.row",
        null,
        h("button", { disabled: !due, onclick: () => due && move(due, -1) }, t("Earlier")),
        h("button", { disabled: !due, onclick: () => due && move(due, 1) }, t("Later")),
        h("button", { disabled: !at && !run, onclick: () => go() }, t("Latest")),
      ),
      h(
        "form.row",
        { onsubmit },
        h("input", {
          "aria-label": t("Due"),
          placeholder: due ? civil(due, round.value?.timezone) : "02:00",
          autocomplete: "off",
          ...bound(form, "at"),
        }),
        h("button", null, t("Go")),
      ),
    );
  /** @param {Api["Round"] | undefined} round */
  const buttons = (round) => {
    // A skip may stand for many due times, so only a run that started is sure to name this round.
    const started = round?.steps.filter((step) => step.started_at) ?? [];
    const id = (started.find((step) => step.job === name) ?? started[0])?.run;
    const isMendable = round?.steps.some(hasGoneWrong);
    const shown = job.value;
    return (
      shown && [
        id && isMendable && command(t("Re-run round"), () => order.rerun(id), "primary"),
        command(t("Backfill rounds"), () => order.backfill(shown, undefined, round?.scheduled_at)),
        command(t("Trigger a round"), () => order.trigger(shown)),
      ]
    );
  };
  return {
    title: () => `${jobName(namespace, name)} · ${t("Round")}`,
    load: reload,
    events: { namespace },
    restless: () => Boolean(round.value?.steps.some((step) => step.state === "running")),
    view: () => [
      heading(
        [jobLink(namespace, name), h("span.quiet", null, t("Round")), round.value && badge(round.value.state)],
        round.value && [stamp(round.value.scheduled_at, round.value.timezone), " · ", zoneNote(round.value.timezone)],
        may.operate() && buttons(round.value),
      ),
      h(
        "section.card.round",
        { "aria-label": t("Steps") },
        navigation(round.value?.scheduled_at),
        loaded(round, (round) => [failures(round), draw(boxes(round))]),
      ),
    ],
  };
}

/** @param {Api["Round"]["steps"][number]} step */
const hasGoneWrong = ({ state, reason }) => !ON_COURSE.includes(state) && reason !== "parent";

/**
 * In a wide graph or on a phone, the box that failed may be out of sight.
 * @param {Api["Round"]} round
 */
function failures({ steps }) {
  const jobs = steps.filter(({ state }) => state === "failed" || state === "lost").map((step) => step.job);
  return jobs.length > 0 && notice("failed", t("Did not succeed: {jobs}", { jobs: listed(jobs) }));
}

/**
 * @param {Api["Round"]} round
 * @returns {import("../diagram.js").Box[]}
 */
function boxes(round) {
  // A step that was skipped although all went well before it is a clean-up, or comes after one.
  const wentWell = new Set();
  return round.steps.map((step) => {
    const isUnneeded = step.reason === "parent" && step.after.every((parent) => wentWell.has(parent));
    if (isUnneeded || step.state === "succeeded") wentWell.add(step.job);
    const note = (/** @type {Child} */ text) => text && h("span.hint", null, text);
    return {
      name: step.job,
      after: step.after,
      props: {
        href: step.run ? runAddress(step.run) : jobAddress(round.namespace, step.job, { at: step.scheduled_at }),
        class: `${tone(shownState(step))} ${step.run ? "" : "absent"}`,
        "aria-current": step.job === round.job && "true",
      },
      body: [
        h("bdi", null, step.job),
        isUnneeded ? badge(shownState(step), t("Not needed")) : runBadge(step),
        note(!isUnneeded && ending(step.reason)),
        note(step.waits_for.length > 0 && t("Waits for {jobs}", { jobs: listed(step.waits_for) })),
        note(step.scheduled_at !== round.scheduled_at && dueNote(step.scheduled_at, round)),
        // After a re-run, the time between these two is mostly a wait, so it is not given as a duration.
        note(
          step.started_at &&
            `${brief(step.started_at, round)} – ${step.finished_at ? brief(step.finished_at, round) : t("now")}`,
        ),
        step.shard_counts && step.shard_counts.total !== 1 && shardCounts(step.shard_counts),
      ],
    };
  });
}

/**
 * @param {string} time
 * @param {Api["Round"]} round
 */
const dueNote = (time, round) => t("Due {time}", { time: brief(time, round) });

/**
 * Without its date, if that is the round's.
 * @param {string} time
 * @param {Api["Round"]} round
 */
const brief = (time, { scheduled_at, timezone }) =>
  civil(time, timezone).replace(civil(scheduled_at, timezone).slice(0, 11), "");

/**
 * The query for the nearest round in that direction of which the job has a run or a skip. A job's runs are
 * listed in the order in which they were made, and after a backfill that is not the order of their due times.
 * @param {string} route
 * @param {string} namespace
 * @param {number} due
 * @param {1 | -1} direction
 * @returns {Promise<Query | undefined>}
 */
async function nearestRound(route, namespace, due, direction) {
  const distance = (/** @type {string} */ time) => direction * (Date.parse(time) - due);
  const end = (/** @type {number} */ gap) => gap < Infinity && new Date(due + direction * gap).toISOString();
  for (const span of SEARCH_SPANS) {
    const [since, until] = direction > 0 ? [end(1), end(span)] : [end(span), end(1)];
    /** @type {Run[]} */
    const runs = [];
    for (let pages = 0, cursor = ""; pages === 0 || (cursor && pages < SEARCH_PAGES); pages++) {
      const page = await read(`${route}/runs`, { namespace, since, until, cursor });
      runs.push(...page.items);
      cursor = page.next;
    }
    const [nearest] = runs
      .flatMap((run) => [run.scheduled_at, run.through ?? run.scheduled_at].map((at) => ({ at, run })))
      .filter(({ at }) => distance(at) > 0)
      .sort((a, b) => distance(a.at) - distance(b.at));
    if (nearest) return nearest.run.through ? { at: nearest.at } : { run: nearest.run.id };
  }
}
