// The audit log: who changed what, and who did what by hand.

import { exportButton } from "../csv.js";
import { jobName } from "../format.js";
import { Paged, scope } from "../live.js";
import { address } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { empty, heading, loaded, pager, searchBox, stamp, table, zoneNote } from "../parts.js";
import { showQuery } from "../query.js";
import { changeName, targetName, windowChangeName } from "../terms.js";
import { timeInput } from "./runs.js";

const ROWS = 50;
/** @type {Record<string, (entry: Api["AuditEntry"]) => import("../csv.js").Cell>} */
const COLUMNS = {
  at: (entry) => entry.at,
  by: (entry) => entry.by,
  action: (entry) => entry.action,
  kind: (entry) => entry.kind,
  namespace: (entry) => entry.namespace,
  target: (entry) => entry.target,
  detail: (entry) => entry.detail,
};

/**
 * @param {string} namespace
 * @param {string} job
 */
export const auditAddress = (namespace, job) => address("#/audit", { job: jobName(namespace, job) });

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function auditPage({ job = "", since = "", page = "" }) {
  const filter = { job, since };
  const query = () => {
    // A job is typed as the list shows it: with its namespace in front, unless that goes without saying.
    const [job, named] = filter.job.trim().split("/").reverse();
    const namespace = named || (job && scope() === "*" ? "default" : scope());
    return { namespace, job, since: filter.since };
  };
  /** @type {Paged<Listed<Api["AuditEntry"]>>} */
  const entries = new Paged("/v1/audit", () => ({ ...query(), limit: ROWS }), page);
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    showQuery(Object.assign(filter, change));
    return entries.turn([]);
  };
  return {
    title: () => t("Audit"),
    load: () => entries.load(),
    view: () => [
      heading(t("Audit"), null, zoneNote(), exportButton("audit", "/v1/audit", query(), COLUMNS)),
      h(
        "section.card",
        null,
        h(
          "header",
          null,
          searchBox(t("A job's whole name"), filter, "job", () => narrow({})),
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
const action = ({ kind, action }) =>
  (kind === "namespace" && ["paused", "resumed"].includes(action) ? windowChangeName : changeName)(action);

/** @param {Api["AuditEntry"]} entry */
function target({ kind, namespace, target, detail }) {
  const isCluster = kind === "cluster" || (kind === "namespace" && target === "*");
  const name = namespace && kind !== "namespace" ? jobName(namespace, target) : target;
  return [
    h("span.quiet", null, targetName(isCluster ? "cluster" : kind), " "),
    !isCluster && h("bdi.name", null, name),
    detail && h("p.note", null, detail),
  ];
}

/** @param {Api["AuditEntry"][]} entries */
const list = (entries) =>
  table(entries, (entry) => entries.indexOf(entry), [
    [t("When"), "", (entry) => stamp(entry.at)],
    [t("Who"), "short", (entry) => h("bdi", null, entry.by)],
    [t("What"), "", action],
    [t("Target"), "fill inline", target],
  ]);
