// "Why did it not run at 02:00?", and what to do about it.

import { explain } from "../dialogs.js";
import { HOUR, between, civil, duration, listed } from "../format.js";
import { Resource, may, read } from "../live.js";
import { address } from "../open/api.js";
import { h, redraw } from "../open/dom.js";
import { inChinese, t } from "../open/settings.js";
import {
  bound,
  command,
  facts,
  icon,
  roundAddress,
  runAddress,
  runBadge,
  runLink,
  shownState,
  stamp,
} from "../parts.js";
import { showQuery } from "../query.js";
import { changeName, verdictName } from "../terms.js";
import { orders } from "./orders.js";
import { MISSED, account } from "./runs.js";

/** With these answers, there is no due time that could be run now. */
const NOTHING_TO_RUN = [
  "not_scheduled",
  "not_due_yet",
  "calendar",
  "out_of_bounds",
  "pending",
  "running",
  "broken",
  "parent_pending",
  "parent_failed",
  "not_needed",
];

/**
 * @param {import("./job.js").Subject} subject
 * @param {string} [asked] Empty for the last due time.
 */
export function whyCard(subject, asked) {
  const form = { at: asked ?? "" };
  /** @type {Resource<Api["Why"]>} */
  const why = new Resource(() => read(`${subject.route}/why`, { namespace: subject.namespace, at: asked }));
  const load = async () => {
    if (asked === undefined) return;
    const here = location.hash;
    await why.load();
    // "02:00" and "the last" move on with the clock, and neither the answer nor its link may.
    if (why.value && !why.error && here === location.hash) {
      if (form.at === asked) form.at = civil(why.value.at, why.value.timezone);
      if (asked !== why.value.at) showQuery({ at: (asked = why.value.at) });
      redraw();
    }
  };
  /** @param {string} at */
  const put = (at) => {
    form.at = asked = at;
    showQuery({ at });
    return load();
  };
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    return put(form.at.normalize("NFKC").trim());
  };
  /**
   * @param {Job} job
   * @param {boolean} hasRounds Whether it has a parent or a child.
   */
  const view = (job, hasRounds) =>
    h(
      "section.card.why",
      { "aria-labelledby": "why" },
      h(
        "form.row",
        { onsubmit },
        h("label", { id: "why", for: "why-at" }, t("Why did it not run at…")),
        h("input", {
          id: "why-at",
          placeholder: t("02:00, or empty for the last due time"),
          autocomplete: "off",
          ...bound(form, "at"),
        }),
        h("button", null, t("Explain")),
      ),
      h(
        "div",
        { "aria-live": "polite" },
        why.error
          ? h("p.fault.padded", null, explain(why.error, { at: t("Due") }))
          : why.value && answer(why.value, job, hasRounds, subject, put),
      ),
    );
  return { load, view };
}

/**
 * Each step after the first says how long it came after the plan.
 * @param {string | null | undefined} zone
 * @param {[name: string, time: string | null | undefined][]} steps
 */
export function milestones(zone, ...steps) {
  const planned = steps[0][1];
  /** @param {string} time */
  const offset = (time) => {
    const gap = between(planned ?? time, time);
    return `${gap < 0 ? "−" : "+"}${duration(Math.abs(gap))}`;
  };
  const step = (/** @type {typeof steps[0]} */ [name, time], /** @type {number} */ index) =>
    h(
      "li",
      { class: time && "reached" },
      h("span.hint", null, name, " ", time && index > 0 && offset(time)),
      time ? stamp(time, zone) : h("span.quiet", null, "–"),
    );
  return h("ol.milestones", null, steps.map(step));
}

/**
 * @param {Api["Why"]} why
 * @param {Job} job
 */
function verdict({ code, run }, { when }) {
  if (code === "ran" && run?.state === "failed") return t("It ran, and failed");
  return run?.reason === "parent" && when === "failed" ? t("It was not needed") : verdictName(code);
}

/**
 * @param {Api["Why"]} why
 * @param {Job} job
 * @param {boolean} hasRounds
 * @param {import("./job.js").Subject} subject
 * @param {(at: string) => unknown} put
 */
function answer(why, job, hasRounds, subject, put) {
  const { run, outage, last_edit: edit, timezone: zone } = why;
  const state =
    (run && shownState(run)) ??
    (["paused", "maintenance"].includes(why.code) ? "paused" : NOTHING_TO_RUN.includes(why.code) ? "pending" : "late");
  const near = (/** @type {string | null | undefined} */ time) =>
    time && h("button.link", { onclick: () => put(time) }, stamp(time, zone));
  const [since, until] = [-HOUR, HOUR].map((gap) => new Date(Date.parse(why.at) + gap).toISOString());
  const round = run && !run.through ? { run: run.id } : { at: why.at };
  const runnable =
    may.operate() && (job.cron || job.every || job.at || job.after) && !NOTHING_TO_RUN.includes(why.code);
  return h(
    "div.answer.padded.stack",
    null,
    h(
      "div",
      null,
      h("h3", null, icon(state), verdict(why, job)),
      h("p", { lang: "en", class: inChinese() && "hint" }, why.answer),
    ),
    why.planned_at &&
      milestones(
        zone,
        [t("Planned"), why.planned_at],
        [t("Committed"), why.committed_at],
        [t("Started"), why.started_at],
        [t("Finished"), why.finished_at],
      ),
    facts(
      [t("Result"), run && [runBadge(run), " ", h("span.quiet", null, account(run, zone))]],
      [t("By"), why.by],
      [t("Stood in its way"), why.blocked_by && runLink(why.blocked_by)],
      [t("Parents"), listed(why.parents)],
      [t("No quorum"), outage && [stamp(outage.from, zone), " – ", outage.to ? stamp(outage.to, zone) : t("now")]],
      [t("Due time before"), near(why.previous_at)],
      [t("Due time after"), near(why.next_at)],
      [t("Revision then"), why.revision],
      [t("Last edit"), edit && [changeName(edit.what), " · ", edit.by, " · ", stamp(edit.at, zone)]],
    ),
    h(
      "div.row",
      null,
      runnable && command(t("Run this due time now"), () => orders(subject).backfill(job, why.at)),
      run && h("a.button", { href: runAddress(run.id) }, run.started_at ? t("See its output") : t("See the run")),
      hasRounds && h("a.button", { href: roundAddress(why.namespace, why.job, round) }, t("See the round")),
      h("a.button", { href: address("#/runs", { state: MISSED, since, until }) }, t("What else was missed then?")),
    ),
  );
}
