// The audit log: who changed what, and who did what by hand.

import { exportButton } from "../csv.js";
import { jobName, withTimesIn } from "../format.js";
import { Paged, scope } from "../live.js";
import { address } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { empty, filterChip, heading, loaded, pager, searchBox, stamp, table, timeInput, zoneNote } from "../parts.js";
import { showQuery } from "../query.js";
import { CHANGES, TARGETS, changeName, targetName, windowChangeName } from "../terms.js";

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
export function auditPage({ job = "", search = "", kind = "", action = "", since = "", page = "" }) {
  const filter = { job, search, kind, action, since };
  const query = () => {
    // A link gives a job as the list shows it: with its namespace in front, unless that goes without saying.
    const [job, named] = filter.job.split("/").reverse();
    const namespace = named || (job && scope() === "*" ? "default" : scope());
    return { ...filter, namespace, job, search: filter.search.trim() };
  };
  /** @type {Paged<Listed<Api["AuditEntry"]>>} */
  const entries = new Paged("/v1/audit", () => ({ ...query(), limit: ROWS }), page);
  /** @param {Partial<typeof filter>} change */
  const narrow = (change) => {
    showQuery(Object.assign(filter, change));
    return entries.turn([]);
  };
  /**
   * @param {"kind" | "action"} name
   * @param {string} label
   * @param {string} any What the choice of none reads.
   * @param {Record<string, import("../open/settings.js").Phrase>} names
   */
  const choice = (name, label, any, names) =>
    h(
      "select",
      { "aria-label": label, value: filter[name], onchange: ({ target }) => narrow({ [name]: target.value }) },
      h("option", { value: "" }, any),
      Object.entries(names).map(([value, phrase]) => h("option", { value }, t(phrase))),
    );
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
          h(
            "div.row.filters",
            null,
            searchBox(t("Search people and targets"), filter, "search", () => narrow({})),
            choice("action", t("What"), t("Any action"), CHANGES),
            choice("kind", t("Target"), t("Any target"), TARGETS),
            filterChip(t("Job"), filter.job, () => narrow({ job: "" })),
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
const action = ({ kind, action }) =>
  (kind === "namespace" && ["paused", "resumed"].includes(action) ? windowChangeName : changeName)(action);

/** @param {Api["AuditEntry"]} entry */
function target({ by, action, kind, namespace, target, detail }) {
  // The log files a person's own sign-in under a token of their name, which they do not have.
  if (["signed_in", "signed_out"].includes(action) && target === by) return detail && h("p.note", null, detail);
  const isCluster = kind === "cluster" || (kind === "namespace" && target === "*");
  const name = namespace && kind !== "namespace" ? jobName(namespace, target) : target;
  return [
    h("span.quiet", null, targetName(isCluster ? "cluster" : kind), " "),
    !isCluster && h("bdi.name", null, name),
    detail && h("p.note", null, withTimesIn(detail)),
  ];
}

/** @param {Api["AuditEntry"][]} entries */
const list = (entries) =>
  table(entries, (entry) => entries.indexOf(entry), [
    [t("When"), "", (entry) => stamp(entry.at)],
    [t("Who"), "short roomy", (entry) => h("bdi", { title: entry.by }, entry.by)],
    [t("What"), "roomy", action],
    [t("Target"), "fill inline roomy", target],
    [
      t("What"),
      "fill narrow",
      (entry) => [h("p", null, action(entry), " · ", h("bdi", null, entry.by)), h("div.target", null, target(entry))],
    ],
  ]);
