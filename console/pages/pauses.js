// The jobs that a pause kept from firing in a window. A paused job makes no runs, so no list of runs has them.

import { between, keyOf } from "../format.js";
import { find, inTurns, read, scope } from "../live.js";
import { path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, card, jobAddress, jobLink, stamp, table } from "../parts.js";

const MOST_JOBS = 50;
const MOST_PAUSES = 5;

/** @typedef {{ missed: Api["Why"][], isCut: boolean }} Pauses */

/**
 * @param {string} since
 * @param {string} until
 * @returns {Promise<Pauses>}
 */
export async function missedByPauses(since, until) {
  /** @type {[Api["JobSummaries"], ...Listed<Api["AuditEntry"]>[]]} */
  const [paused, ...audit] = await Promise.all([
    read("/v1/overview/jobs", { namespace: scope(), state: "paused", limit: MOST_JOBS }),
    ...["paused", "resumed"].map((action) =>
      read("/v1/audit", { namespace: scope(), since, kind: "job", action, limit: 1000 }),
    ),
  ]);
  const acts = audit
    .flatMap((page) => page.items)
    .map(({ namespace, target, action, at }) => ({ namespace: namespace ?? "", name: target, action, at }));
  // A job that was paused then is either paused still, or has been resumed since.
  const suspects = [...new Map([...acts, ...paused.items].map((job) => [keyOf(job), job])).values()];
  /** @type {Api["Why"][]} */
  const missed = [];
  await inTurns(suspects.slice(0, MOST_JOBS), async ({ namespace, name }) => {
    const route = path`/v1/jobs/${name}`;
    const own = acts.filter((act) => keyOf(act) === keyOf({ namespace, name }) && act.action === "paused");
    const starts = [since, ...own.map((act) => act.at).reverse()].slice(0, MOST_PAUSES);
    for (const start of starts) {
      const after = new Date(Date.parse(start) - 1).toISOString();
      const at = (await find(`${route}/next`, { namespace, after, count: 1 }))?.times[0];
      if (!at || between(at, until) < 0 || between(at) < 0) return;
      const why = await read(`${route}/why`, { namespace, at });
      if (why.code === "paused") return missed.push(why);
    }
  });
  missed.sort((one, other) => between(one.at, other.at));
  return { missed, isCut: [paused, ...audit].some((page) => page.next) || suspects.length > MOST_JOBS };
}

/** @param {Pauses | null} pauses */
export const pausesCard = (pauses) =>
  pauses &&
  (pauses.missed.length > 0 || pauses.isCut) &&
  card(
    t("Missed while paused"),
    pauses.isCut && h("span.hint", null, t("There may be more.")),
    table(pauses.missed, (why) => `${why.namespace}/${why.job}`, [
      [t("First due"), "", ({ namespace, job, at }) => h("a", { href: jobAddress(namespace, job, { at }) }, stamp(at))],
      [t("State"), "", () => badge("paused")],
      [t("Job"), "fill inline", (why) => [jobLink(why.namespace, why.job), h("p.note", null, why.by)]],
    ]),
  );
