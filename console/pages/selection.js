// Choosing many jobs, and pausing, resuming or deleting them one by one.

import { ask, attempt, explain, toast } from "../dialogs.js";
import { between, jobName, keyOf } from "../format.js";
import { find, inTurns, may, newestAuditEntry, pages, readAll, session, write } from "../live.js";
import { asProblem, isOutcomeUnknown, path } from "../open/api.js";
import { h, redraw } from "../open/dom.js";
import { t } from "../open/settings.js";
import { command } from "../parts.js";

const MOST_JOBS = 10_000;
const NAMES_SHOWN = 200;

/** @typedef {{ namespace: string, name: string }} Key */
/**
 * A list gives no revisions. So a job is chosen as of the audit log's newest entry then, whose time is the cluster's.
 * @typedef {Key & { asOf: Promise<string | undefined> }} Chosen
 */
/** @typedef {"pause" | "resume" | "delete"} Order */

/**
 * @param {() => Query} query What the list is narrowed to.
 * @param {() => Promise<unknown>} reload
 */
export function selection(query, reload) {
  /** @type {Map<string, Chosen>} */
  let chosen = new Map();
  /**
   * @param {Key[]} jobs
   * @param {Chosen["asOf"]} asOf
   */
  const choose = (jobs, asOf) => {
    for (const { namespace, name } of jobs) {
      const key = keyOf({ namespace, name });
      if (!chosen.has(key)) chosen.set(key, { namespace, name, asOf });
    }
  };
  /** @param {Key[]} jobs */
  const unchoose = (jobs) => jobs.forEach((job) => chosen.delete(keyOf(job)));
  const chooseAll = async () => {
    const [before, found, asOf] = [chosen, /** @type {Key[]} */ ([]), auditTime()];
    for await (const page of pages("/v1/overview/jobs", query())) {
      found.push(...page.items);
      if (found.length >= MOST_JOBS && page.next)
        return toast(t("More than {count} jobs match. Narrow the search.", { count: MOST_JOBS }), "failed");
    }
    if (chosen === before) choose(found, asOf);
  };
  /**
   * @param {Key[]} jobs
   * @param {string} label
   */
  const tick = (jobs, label) =>
    h("input", {
      type: "checkbox",
      "aria-label": label,
      checked: jobs.every((job) => chosen.has(keyOf(job))),
      onchange: ({ target }) => (target.checked ? choose(jobs, auditTime()) : unchoose(jobs)),
    });
  /** @param {Order} order */
  const give = (order) =>
    confirmOrder(order, [...chosen.values()], (finished) => {
      unchoose(finished);
      return reload();
    });
  /**
   * @param {Key[]} shown
   * @param {boolean} hasMore Whether the list has other pages.
   */
  const bar = (shown, hasMore) =>
    h(
      "div.row.selection",
      { role: "group", "aria-label": t("Selection") },
      h(
        "label.row",
        null,
        tick(shown, t("Select this page")),
        chosen.size ? t("{count} selected", { count: chosen.size }) : h("span.quiet", null, t("Select this page")),
      ),
      hasMore && h("button.link", { onclick: () => attempt(chooseAll) }, t("Select all that match")),
      chosen.size > 0 &&
        h(
          "div.row.last",
          null,
          command(t("Pause"), () => give("pause"), "small"),
          command(t("Resume"), () => give("resume"), "small"),
          may.manage() && command(t("Delete"), () => give("delete"), "small danger-text"),
        ),
    );
  return {
    bar,
    box: (/** @type {Key} */ job) => tick([job], t("Select {job}", { job: jobName(job.namespace, job.name) })),
    clear: () => (chosen = new Map()),
    /** @param {Key[]} jobs */
    keepOnly(jobs) {
      const keys = new Set(jobs.map(keyOf));
      chosen = new Map([...chosen].filter(([key]) => keys.has(key)));
    },
  };
}

/** The time of the newest entry in the audit log, or undefined if it cannot be read. */
const auditTime = () =>
  newestAuditEntry({ namespace: session.me.namespace ?? "*" }).then(
    (entry) => entry?.at ?? new Date(0).toISOString(),
    () => undefined,
  );

/** @param {Chosen} job */
async function mayHaveChanged({ namespace, name, asOf }) {
  const since = await asOf;
  if (!since) return true;
  /** @type {Api["AuditEntry"][]} */
  const entries = await readAll("/v1/audit", { namespace, job: name, kind: "job", since });
  return entries.some(
    ({ action, at }) => ["created", "edited", "undeleted"].includes(action) && between(since, at) > 0,
  );
}

/**
 * @param {Order} order
 * @param {Chosen} chosen
 * @returns {Promise<"done" | "already" | "stopped" | "changed">}
 */
async function carryOut(order, chosen) {
  const { namespace, name } = chosen;
  const [route, query] = [path`/v1/jobs/${name}`, { namespace }];
  /** @type {Job | null} */
  const job = await find(route, query);
  if (order === "delete") {
    if (job && (await mayHaveChanged(chosen))) return "changed";
    if (job) await write("DELETE", route, { query, headers: { "If-Match": `"${job.revision}"` } });
    return job ? "done" : "already";
  }
  if (job && Boolean(job.paused) === (order === "pause")) return "already";
  // As with `quorate resume --group`, a job that was imported switched off is resumed only by itself.
  if (order === "resume" && job?.handler?.stopped) return "stopped";
  await write("POST", `${route}/${order}`, { query });
  return "done";
}

/**
 * @param {Order} order
 * @param {Chosen[]} jobs
 * @param {(finished: Key[]) => Promise<unknown>} finish Gets the jobs that now stand as asked, or must be chosen anew.
 */
function confirmOrder(order, jobs, finish) {
  const count = jobs.length;
  const [title, confirm, consequence] = {
    pause: [
      t("Pause {count} job|Pause {count} jobs", { count }),
      t("Pause"),
      t("Nothing fires until they are resumed."),
    ],
    resume: [t("Resume {count} job|Resume {count} jobs", { count }), t("Resume"), t("They fire again from now on.")],
    delete: [
      t("Delete {count} job|Delete {count} jobs", { count }),
      t("Delete"),
      t("Their waiting runs are cancelled, and their timers do not fire. For 30 days you can bring them back."),
    ],
  }[order];
  /** @type {Key[]} */
  const settled = [];
  /** @type {Map<Key, string>} */
  const failures = new Map();
  /** @type {Key[]} */
  const changed = [];
  let [done, unknown] = [0, 0];

  /** @param {AbortSignal} closed */
  const act = async (closed) => {
    const me = session.me;
    let [waiting, isStuck] = [jobs, false];
    while (waiting.length > 0 && !isStuck) {
      /** @type {Chosen[]} */
      const parents = [];
      let outage = "";
      await inTurns(waiting, async (job) => {
        if (outage || closed.aborted || session.me !== me) return failures.set(job, t("Not tried."));
        try {
          const outcome = await carryOut(order, job);
          if (outcome === "stopped")
            return failures.set(job, t("It was imported switched off. Resume it on its page."));
          if (outcome === "changed") {
            changed.push(job);
            return failures.set(job, t("It may have changed since you selected it. Check it, and select it again."));
          }
          done += Number(outcome === "done");
          settled.push(job);
          failures.delete(job);
        } catch (error) {
          const { code } = asProblem(error);
          failures.set(job, explain(error));
          unknown += Number(isOutcomeUnknown(error));
          // A parent can go once its children have.
          if (code === "conflict") parents.push(job);
          if (["unreachable", "unanswered", "no_quorum", "unauthorized"].includes(code)) outage = code;
        }
        redraw();
      });
      [waiting, isStuck] = [parents, parents.length === waiting.length];
    }
    await finish([...settled, ...changed]);
    const summary = t("Done: {done}. Were so already: {already}. Not done: {count}.", {
      done,
      already: settled.length - done,
      count: failures.size - unknown,
    });
    if (!failures.size) return toast(summary);
    const doubt = unknown > 0 && [" ", t("May or may not be done: {count}.", { count: unknown })];
    ask({ title, body: () => [h("p", { role: "alert" }, summary, doubt), names([...failures.keys()], failures)] });
  };
  ask({
    title,
    body: () => [
      h("p", null, consequence),
      names(jobs),
      settled.length > 0 && h("progress", { max: count, value: settled.length, "aria-label": title }),
    ],
    confirm,
    destructive: order === "delete",
    act,
  });
}

/**
 * @param {Key[]} jobs
 * @param {Map<Key, string>} [notes]
 */
const names = (jobs, notes) =>
  h(
    "ul.scroll.names",
    { tabindex: 0 },
    jobs
      .slice(0, NAMES_SHOWN)
      .map((job) =>
        h("li", null, h("bdi.name", null, jobName(job.namespace, job.name)), h("p.note", null, notes?.get(job))),
      ),
    jobs.length > NAMES_SHOWN && h("li.quiet", null, t("and {count} more", { count: jobs.length - NAMES_SHOWN })),
  );
