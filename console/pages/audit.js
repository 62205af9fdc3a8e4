// The audit log: who changed what, and who did what by hand.

import { jobName } from "../format.js";
import { Paged, scope } from "../live.js";
import { address } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { empty, heading, loaded, pager, searchBox, showQuery, stamp, table, zoneNote } from "../parts.js";
import { changeName, targetName } from "../terms.js";
import { timeInput } from "./runs.js";

const ROWS = 50;

/**
 * @param {string} namespace
 * @param {string} job
 */
export const auditAddress = (namespace, job) => address("#/audit", { namespace, job });

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function auditPage({ namespace = "", job = "", since = "" }) {
  const filter = { namespace, job, since };
  /** @type {Paged<Listed<Api["AuditEntry"]>>} */
  const entries = new Paged("/v1/audit", () => {
    const job = filter.job.trim();
    // A job's name means something only within one namespace.
    const namespace = job ? filter.namespace || (scope() === "*" ? "default" : scope()) : scope();
    return { namespace, job, since: filter.since, limit: ROWS };
  });
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    showQuery(Object.assign(filter, change));
    return entries.turn([]);
  };
  return {
    title: () => t("Audit"),
    load: () => entries.load(),
    view: () => [
      heading(t("Audit"), null, zoneNote()),
      h(
        "section.card",
        null,
        h(
          "header",
          null,
          searchBox(t("A job's whole name"), filter, "job", () =>
            narrow({ namespace: filter.job && filter.namespace }),
          ),
          h(
            "label.row.hint",
            null,
            t("From"),
            h(
              "input",
              timeInput(filter.since, null, (since) => narrow({ since })),
            ),
          ),
        ),
        loaded(entries, ({ items }) => (items.length ? list(items) : empty(t("No entry matches")))),
        pager(entries),
      ),
    ],
  };
}

/** @param {Api["AuditEntry"]} entry */
function target({ kind, namespace, target, detail }) {
  const name = namespace && kind !== "namespace" ? jobName(namespace, target) : target;
  return [
    h("span.quiet", null, targetName(kind), " "),
    kind !== "cluster" && h("bdi.name", null, name),
    detail && h("p.note", null, detail),
  ];
}

/** @param {Api["AuditEntry"][]} entries */
const list = (entries) =>
  table(entries, (entry) => entries.indexOf(entry), [
    [t("When"), "", (entry) => stamp(entry.at)],
    [t("Who"), "short", (entry) => h("bdi", null, entry.by)],
    [t("What"), "", (entry) => changeName(entry.action)],
    [t("Target"), "fill inline", target],
  ]);
