// Choosing many jobs, and pausing, resuming or deleting them one by one.

import { ask, attempt, explain, toast } from "../dialogs.js";
import { jobName } from "../format.js";
import { find, inTurns, may, pages, session, write } from "../live.js";
import { asProblem, path } from "../open/api.js";
import { h, redraw } from "../open/dom.js";
import { t } from "../open/settings.js";
import { command } from "../parts.js";

const MOST_JOBS = 10_000;
const NAMES_SHOWN = 200;

/** @typedef {{ namespace: string, name: string }} Key */
/** @typedef {"pause" | "resume" | "delete"} Order */

/** @param {Key} job */
export const keyOf = (job) => `${job.namespace}/${job.name}`;

/**
 * @param {() => Query} query What the list is narrowed to.
 * @param {() => Promise<unknown>} reload
 */
export function selection(query, reload) {
  /** @type {Map<string, Key>} */
  let chosen = new Map();
  /**
   * @param {Key[]} jobs
   * @param {boolean} isChosen
   */
  const choose = (jobs, isChosen) => {
    for (const { namespace, name } of jobs) {
      if (isChosen) chosen.set(keyOf({ namespace, name }), { namespace, name });
      else chosen.delete(keyOf({ namespace, name }));
    }
  };
  const chooseAll = async () => {
    const [before, found] = [chosen, /** @type {Key[]} */ ([])];
    for await (const page of pages("/v1/overview/jobs", query())) {
      found.push(...page.items);
      if (found.length >= MOST_JOBS && page.next)
        return toast(t("More than {count} jobs match. Narrow the search.", { count: MOST_JOBS }), "failed");
    }
    if (chosen === before) choose(found, true);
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
      onchange: ({ target }) => choose(jobs, target.checked),
    });
  /** @param {Order} order */
  const give = (order) =>
    confirmOrder(order, [...chosen.values()], (settled) => {
      choose(settled, false);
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
          may.manage() && command(t("Delete"), () => give("delete"), "small wary"),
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

/**
 * @param {Order} order
 * @param {Key} key
 * @returns {Promise<"done" | "already" | "stopped">}
 */
async function carryOut(order, { namespace, name }) {
  const [route, query] = [path`/v1/jobs/${name}`, { namespace }];
  /** @type {Job | null} */
  const job = await find(route, query);
  if (order === "delete") {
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
 * @param {Key[]} jobs
 * @param {(settled: Key[]) => Promise<unknown>} finish Gets the jobs that now stand as asked.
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
  let done = 0;

  /** @param {AbortSignal} closed */
  const act = async (closed) => {
    const me = session.me;
    let [waiting, isStuck] = [jobs, false];
    while (waiting.length > 0 && !isStuck) {
      /** @type {Key[]} */
      const parents = [];
      let outage = "";
      await inTurns(waiting, async (job) => {
        if (outage || closed.aborted || session.me !== me) return failures.set(job, t("Not tried."));
        try {
          const outcome = await carryOut(order, job);
          if (outcome === "stopped")
            return failures.set(job, t("It was imported switched off. Resume it on its page."));
          done += Number(outcome === "done");
          settled.push(job);
          failures.delete(job);
        } catch (error) {
          const { code } = asProblem(error);
          failures.set(job, explain(error));
          // A parent can go once its children have.
          if (code === "conflict") parents.push(job);
          if (["unreachable", "no_quorum", "unauthorized"].includes(code)) outage = code;
        }
        redraw();
      });
      [waiting, isStuck] = [parents, parents.length === waiting.length];
    }
    await finish(settled);
    const summary = t("Done: {done}. Were so already: {already}. Not done: {count}.", {
      done,
      already: settled.length - done,
      count: failures.size,
    });
    if (!failures.size) return toast(summary);
    ask({ title, body: () => [h("p", { role: "alert" }, summary), names([...failures.keys()], failures)] });
  };
  ask({
    title,
    body: () => [
      h("p", null, consequence),
      names(jobs),
      settled.length > 0 && h("progress", { max: count, value: settled.length, "aria-label": title }),
    ],
    confirm,
    grave: order === "delete",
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
