// What an operator can ask of a job or of its rounds, each with the question that comes first.

import { Shown, ask, attempt, explain, refusal, toast } from "../dialogs.js";
import { DAY, SECOND, jobName, usable } from "../format.js";
import { changeSince } from "../job-draft.js";
import { Resource, find, read, write } from "../live.js";
import { idempotent, json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  badge,
  bound,
  field,
  loaded,
  notice,
  roundAddress,
  runAddress,
  soon,
  stamp,
  table,
  timeInput,
} from "../parts.js";
import { pastName } from "../terms.js";
import { jobsAddress } from "./jobs.js";
import { isInMaintenance } from "./maintenance.js";

const TIMES_SHOWN = 50;

/**
 * @param {import("./job.js").Subject} subject
 * @param {true} [round] Makes a trigger, a backfill and a re-run act on whole rounds.
 */
export function orders({ namespace, name, route, reload }, round) {
  const job = jobName(namespace, name);
  /**
   * @param {string} order
   * @param {Call} [call]
   */
  const post = (order, call) => write("POST", `${route}/${order}`, { ...call, query: { namespace } });
  return {
    pause: () => attempt(() => post("pause").then(reload)),
    resume: () => attempt(() => post("resume").then(reload)),
    cancelBackfill: () => attempt(() => write("DELETE", `${route}/backfill`, { query: { namespace } }).then(reload)),

    /** @param {Job} shown */
    trigger({ timezone: zone }) {
      const [form, headers] = [{ at: "", payload: "" }, idempotent()];
      ask({
        title: round ? t("Trigger a round of {job}", { job }) : t("Run {job} now", { job }),
        labels: { at: t("Due"), payload: t("Payload") },
        body: () => [
          isInMaintenance(namespace) && notice("late", t("Nothing starts until maintenance ends.")),
          round && [
            h("p", null, t("Every connected job runs, in order, even if it has run for that due time.")),
            field(
              t("Due"),
              h(
                "input",
                timeInput(form.at, zone, (time) => (form.at = time)),
              ),
              t("In {zone}. Empty for now.", { zone: usable(zone) }),
            ),
          ],
          field(
            t("Payload"),
            h("textarea.mono", bound(form, "payload")),
            t("Optional. The attempt gets it as QUORATE_PAYLOAD, or as the HTTP body."),
          ),
        ],
        confirm: t("Run now"),
        async act() {
          const body = { round, at: form.at || undefined, payload: form.payload || null };
          /** @type {Run} */
          const run = await post("trigger", { headers, body });
          location.hash = round ? roundAddress(namespace, run.job, { run: run.id }) : runAddress(run.id);
        },
      });
    },

    /** @param {string} run */
    rerun(run) {
      const headers = idempotent();
      ask({
        title: t("Re-run round"),
        body: () => h("p", null, t("The steps that did not succeed run again, in order and with the same due time.")),
        confirm: t("Re-run"),
        act: () => write("POST", path`/v1/runs/${run}/rerun`, { headers, body: { round } }).then(reload),
      });
    },

    /** @param {Api["Hold"]} hold */
    release: ({ run, shard, attempt: number }) =>
      ask({
        title: t("Release shard {shard}", { shard }),
        body: () =>
          h(
            "p",
            null,
            t("Do this only if you know that the lost attempt is dead. If it is not, two attempts will run at once."),
          ),
        confirm: t("Release"),
        destructive: true,
        async act() {
          /** @type {Job} */
          const { status } = await read(route, { namespace });
          const holds = status.holds.filter((hold) => hold.shard === shard);
          // The reader has vouched for one attempt, and not for one that was lost since.
          const isShown = holds.some((hold) => hold.run === run && hold.attempt === number);
          const released = isShown ? (await post("release", { body: { shard } })).count : 0;
          await reload();
          if (!released) throw refusal(t("Nothing was released: that hold has ended meanwhile."));
        },
      }),

    /** @param {Job} first */
    remove(first) {
      const shown = new Shown(first);
      ask({
        title: t("Delete {job}", { job }),
        body: () => [
          shown.value.status.pending_timers > 0 &&
            notice(
              "late",
              t("{count} pending timer will not fire.|{count} pending timers will not fire.", {
                count: shown.value.status.pending_timers,
              }),
            ),
          h("p", null, t("Its waiting runs are cancelled, and running attempts finish.")),
          h("p", null, t("For 30 days you can bring it back from Deleted jobs, with its timers and history.")),
        ],
        confirm: t("Delete"),
        destructive: true,
        async act() {
          /** @type {Job | null} */
          const now = await find(route, { namespace });
          if (now)
            shown.recheck(now, (before) => {
              const change = changeSince(before, now);
              const hasNewTimers = before.status.pending_timers === 0 && now.status.pending_timers > 0;
              if (change === "replaced")
                return t("Another job has taken this name meanwhile. Confirm again to delete that one.");
              return (
                (change || hasNewTimers) &&
                t("This job has changed meanwhile. Confirm again to delete it as it is now.")
              );
            });
          if (now) await write("DELETE", route, { query: { namespace }, headers: { "If-Match": `"${now.revision}"` } });
          else toast(t("It was deleted already."));
          location.hash = jobsAddress();
        },
      });
    },

    /**
     * @param {Job} shown
     * @param {string} [only] One due time, in place of a range.
     * @param {string} [first] Where the range starts, until it is changed.
     */
    backfill({ timezone: zone, status }, only, first) {
      const now = Date.now() - (Date.now() % SECOND);
      const range = {
        from:
          only ?? first ?? new Date(Math.max(now - DAY, Math.min(now, Date.parse(status.created_at)))).toISOString(),
        through: only ?? new Date(now).toISOString(),
        again: false,
        round,
      };
      const headers = idempotent();
      /** @type {Resource<Api["Backfilled"]>} */
      const plan = new Resource(() =>
        json("POST", `${route}/backfill`, { query: { namespace }, body: { ...range, dry_run: true } }),
      );
      /** @param {Partial<typeof range>} change */
      const revise = (change) => {
        Object.assign(range, change);
        plan.value = plan.error = undefined;
        soon(() => plan.load());
      };
      /**
       * @param {"from" | "through"} end
       * @param {string} label
       */
      const bound = (end, label) =>
        field(
          label,
          h("input", { required: true, ...timeInput(range[end], zone, (time) => time && revise({ [end]: time })) }),
          usable(zone),
        );
      const again = () =>
        h(
          "label.row",
          null,
          h("input", {
            type: "checkbox",
            checked: range.again,
            onchange: (event) => revise({ again: event.target.checked }),
          }),
          t("Also run those that have already run"),
        );
      const labels = { from: t("From"), through: t("Through") };
      plan.load();
      ask({
        labels,
        title: only ? t("Run this due time now") : t(round ? "Backfill rounds of {job}" : "Backfill {job}", { job }),
        body: () => [
          !only && h("div.pair", null, bound("from", t("From")), bound("through", t("Through"))),
          again(),
          plan.error ? h("p.fault", null, explain(plan.error, labels)) : loaded(plan, (value) => preview(value, zone)),
        ],
        confirm: t("Run"),
        ready: () => Boolean(plan.value?.count),
        act: async () => {
          const { count } = await post("backfill", { headers, body: range });
          toast(t("{count} due time was queued.|{count} due times were queued.", { count }));
          await reload();
        },
      });
    },
  };
}

/**
 * @param {Api["Backfilled"]} plan
 * @param {string | null} [zone]
 */
function preview({ times, count }, zone) {
  const ran = times.filter(({ past }) => past === "ran" || past === "unknown").length;
  const rows = times.toSorted((a, b) => Number(b.will_run) - Number(a.will_run)).slice(0, TIMES_SHOWN);
  return [
    ran > 0 &&
      notice(
        "late",
        t("{count} due time has already run, or may have.|{count} due times have already run, or may have.", {
          count: ran,
        }),
      ),
    h(
      "p",
      null,
      count
        ? t("{count} due time will run.|{count} due times will run, one at a time and oldest first.", { count })
        : t("Nothing will run."),
    ),
    rows.length > 0 &&
      table(rows, (time) => time.scheduled_at, [
        [t("Due"), "", (time) => stamp(time.scheduled_at, zone)],
        [t("State"), "fill", (time) => badge(time.state ?? "pending", pastName(time.past))],
        ["", "number", (time) => time.will_run && t("Will run")],
      ]),
  ];
}
