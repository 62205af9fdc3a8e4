// The deleted jobs that can be brought back.

import { ask } from "../dialogs.js";
import { jobName, number } from "../format.js";
import { Paged, may, scope, write } from "../live.js";
import { path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { ago, command, empty, heading, jobAddress, loaded, pager, stamp, table, zoneNote } from "../parts.js";
import { auditAddress } from "./audit.js";

const ROWS = 50;

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function deletedPage({ page = "" }) {
  /** @type {Paged<Listed<Api["DeletedJob"]>>} */
  const jobs = new Paged("/v1/deleted-jobs", () => ({ namespace: scope(), limit: ROWS }), page);
  return {
    title: () => t("Deleted jobs"),
    load: () => jobs.load(),
    view: () => [
      heading(t("Deleted jobs"), t("A deleted job is kept for 30 days, with its timers and history."), zoneNote()),
      h(
        "section.card",
        null,
        loaded(jobs, ({ items }) => (items.length ? list(items) : empty(t("There are no deleted jobs")))),
        pager(jobs),
      ),
    ],
  };
}

/** @param {Api["DeletedJob"]} job */
const undelete = ({ namespace, name, id }) =>
  ask({
    title: t("Undelete {job}", { job: jobName(namespace, name) }),
    body: () => h("p", null, t("It comes back paused, with its timers and history.")),
    confirm: t("Undelete"),
    act: async () => {
      await write("POST", path`/v1/jobs/${name}/undelete`, { query: { namespace }, body: { id } });
      location.hash = jobAddress(namespace, name);
    },
  });

/** @param {Api["DeletedJob"][]} jobs */
const list = (jobs) =>
  table(jobs, (job) => job.id, [
    [
      t("Job"),
      "fill",
      ({ namespace, name, deleted_at, deleted_by }) => [
        h("a.name", { href: auditAddress(namespace, name) }, h("bdi", null, jobName(namespace, name))),
        h("p.hint.narrow", null, ago(deleted_at), " · ", h("bdi", null, deleted_by)),
      ],
    ],
    [t("Pending timers"), "number roomy", (job) => number(job.pending_timers)],
    [t("Deleted"), "quiet roomy short", (job) => [ago(job.deleted_at), " · ", h("bdi", null, job.deleted_by)]],
    [t("Kept until"), "quiet roomy", (job) => stamp(job.kept_until)],
    may.manage() && ["", "number", (job) => command(t("Undelete"), () => undelete(job), "small")],
  ]);
