// Who did what to a job, with each edit as a diff.

import { STATE_FIELDS } from "../job-fields.js";
import { Resource, read } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { card, loaded, runLink, stamp } from "../parts.js";
import { changeName } from "../terms.js";
import { hostOf } from "./alerts.js";

const AT_FIRST = 5;
/** The fields of a destination that can hold no password. */
const OPEN_TO_ALL = /\]\.(format|on|finish_within|from|to|url\.secret|sign\.secret)$/;

/** @param {import("./job.js").Subject} subject */
export function changesCard({ route, namespace }) {
  let limit = AT_FIRST;
  // An edit's result is the next one's `before`, so the list always starts at the newest.
  /** @type {Resource<Listed<Api["Change"]>>} */
  const changes = new Resource(() => read(`${route}/changes`, { namespace, limit }));
  const more = () => {
    limit = Math.min(4 * limit, 1000);
    return changes.load();
  };
  /**
   * @param {Api["Change"][]} items
   * @param {Job} job
   */
  const list = (items, job) => {
    const known = items.filter((change) => change.revision <= (job.revision ?? 0));
    return h(
      "ol.changes",
      null,
      known.map((change, index) =>
        entry(change, known.slice(0, index).findLast((later) => later.before)?.before ?? job, job.timezone),
      ),
    );
  };
  return {
    load: () => changes.load(),
    view: (/** @type {Job} */ job) =>
      card(
        t("Changes"),
        null,
        loaded(changes, ({ items }) => list(items, job)),
        changes.value?.next && h("footer.row", null, h("button.small", { onclick: more }, t("Show more"))),
      ),
  };
}

/**
 * @param {Api["Change"]} change
 * @param {Api["Job"]} after
 * @param {string | null} [zone]
 */
function entry({ what, by, at, run, from, through, before, revision }, after, zone) {
  return h(
    "li",
    null,
    h(
      "p",
      null,
      h("strong", null, changeName(what)),
      h("bdi", null, by),
      run && runLink(run),
      from && h("span", null, stamp(from, zone), through && [" – ", stamp(through, zone)]),
      before && h("span.hint", null, t("Revision {revision}", { revision })),
      h("span.quiet.last", null, stamp(at, zone)),
    ),
    before && diff(before, after),
  );
}

/**
 * Each plain value under its dotted name, as lines.
 * @param {object} table
 * @returns {[string, string[]][]}
 */
const flattened = (table, prefix = "") =>
  Object.entries(table).flatMap(([name, value]) => {
    if (!prefix && name === "notify")
      return [value].flat().flatMap((destination, index) => flattened(destination, `notify[${index}].`));
    if (value && typeof value === "object" && !Array.isArray(value)) return flattened(value, `${prefix}${name}.`);
    return [[prefix + name, (typeof value === "string" ? value : JSON.stringify(value)).split("\n")]];
  });

/**
 * @param {string} name
 * @param {string} line
 */
function masked(name, line) {
  if (name === "http.proxy") return hostOf(line);
  if (!name.startsWith("notify[") || OPEN_TO_ALL.test(name)) return line;
  return name.endsWith("].url") ? `${hostOf(line)}/…` : "…";
}

/**
 * @param {object} before
 * @param {object} after
 */
export function diff(before, after) {
  const [old, now] = [before, after].map(
    (job) => new Map(flattened(job).filter(([name]) => !STATE_FIELDS.includes(name.split(".")[0]))),
  );
  const rows = [...new Set([...old.keys(), ...now.keys()])].flatMap((name) => {
    const [gone, come] = differing(old.get(name) ?? [], now.get(name) ?? []);
    return gone.length + come.length
      ? [
          h("dt", null, name),
          h(
            "dd",
            null,
            gone.map((line) => h("del", null, masked(name, line))),
            come.map((line) => h("ins", null, masked(name, line))),
          ),
        ]
      : [];
  });
  return rows.length ? h("dl.diff", null, rows) : h("p.hint", null, t("Only hidden values changed."));
}

/**
 * Both sides, without the lines that they start and end with in common.
 * @param {string[]} old
 * @param {string[]} now
 */
function differing(old, now) {
  const shortest = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shortest && old[head] === now[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  return [old, now].map((lines) => lines.slice(head, lines.length - tail));
}
