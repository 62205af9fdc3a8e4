// A job's definition between being read and being written back.

import { ACTIONS, STATE_FIELDS, TRIGGERS, kindOf } from "./job-fields.js";
import { isTable, same, without } from "./values.js";

/** @import { Table } from "./values.js" */

/** These hold only ASCII, though a Chinese keyboard types its digits and signs in full width. */
const ASCII_FIELDS = ["cron", "every", "delay", "timezone", "jitter", "timeout", "grace", "backoff", "lease"];

/** @param {Table} job */
export const definitionOf = (job) => structuredClone(without(job, STATE_FIELDS));

/**
 * How a job has changed since it was read. A pause is no change, and revisions start again when a name is reused.
 * @param {Job} read
 * @param {Job | null} now
 */
export function changeSince(read, now) {
  if (!now) return "deleted";
  if (now.status.created_at !== read.status.created_at) return "replaced";
  return same(definitionOf(read), definitionOf(now)) ? undefined : "edited";
}

/**
 * Drops what belongs only to the kinds that were not chosen. The form keeps it, in case they are again.
 * @param {Table} job
 * @param {Record<string, readonly string[]>} kinds
 * @param {string} chosen
 */
export function only(job, kinds, chosen) {
  const all = Object.entries(kinds).flat(2);
  return without(
    job,
    all.filter((name) => name !== chosen && !kinds[chosen]?.includes(name)),
  );
}

/**
 * An HTTP job's default, as the API writes it.
 * @param {Table} job
 */
export const httpTimeout = (job) => (job.http?.complete === "callback" ? "1d" : "1m");

/**
 * A job is read with every default filled in. These are the fields that may hold a value only because of its action.
 * @param {Table} job
 */
export function impliedByAction(job) {
  const defaults = job.http ? { timeout: httpTimeout(job) } : job.xxl ? { per_worker: 1, lease: "45s" } : {};
  return Object.entries(defaults).flatMap(([name, value]) => (job[name] === value ? name : []));
}

/**
 * @param {Table} job
 * @returns {Table}
 */
export const inAscii = (job) =>
  Object.fromEntries(
    Object.entries(job).map(([name, value]) => [
      name,
      ASCII_FIELDS.includes(name) && typeof value === "string" ? value.normalize("NFKC") : value,
    ]),
  );

/**
 * Their job, with what mine changed of the job that both started from. `conflicts` has the path of each value, such as
 * `env.HOME`, that could take only one of the two changes. Mine is taken, unless they chose another kind of trigger or
 * action, which has no place for it.
 * @param {Table} start
 * @param {Table} mine
 * @param {Table} theirs
 */
export function merge(start, mine, theirs) {
  /** @type {string[]} */
  const conflicts = [];
  const [base, ours, other] = [start, mine, theirs].map(packed);
  const both = unpacked(mergedValue(base, ours, other, [], conflicts));
  /** @param {Record<string, readonly string[]>} kinds */
  const kind = (kinds) => kindOf(kindOf(mine, kinds) === kindOf(start, kinds) ? theirs : mine, kinds) ?? "";
  const job = only(only(both, TRIGGERS, kind(TRIGGERS)), ACTIONS, kind(ACTIONS));
  const dropped = Object.keys(both).filter((name) => !(name in job) && !same(both[name], start[name]));
  return { job, conflicts: [...new Set([...conflicts, ...dropped])] };
}

/**
 * A list is merged whole. So is an expression with its dialect, which numbers its weekdays, and a lone destination.
 * @param {Table} job
 * @returns {Table}
 */
const packed = ({ cron, dialect, notify, ...rest }) => ({ ...rest, cron: [cron, dialect], notify: [notify] });

/** @param {Table} job */
const unpacked = ({ cron: [cron, dialect], notify: [notify], ...rest }) =>
  defined(Object.entries({ ...rest, cron, dialect, notify }));

/**
 * @param {[string, unknown][]} fields
 * @returns {Table}
 */
const defined = (fields) => Object.fromEntries(fields.filter(([, value]) => value !== undefined));

/**
 * @param {any} start
 * @param {any} mine
 * @param {any} theirs
 * @param {string[]} path
 * @param {string[]} conflicts Gets the paths that both changed.
 * @returns {any}
 */
function mergedValue(start, mine, theirs, path, conflicts) {
  if (same(start, mine)) return theirs;
  if (same(start, theirs) || same(mine, theirs)) return mine;
  if (![start, mine, theirs].every((value) => isTable(value ?? {}))) {
    conflicts.push(path.join("."));
    return mine;
  }
  const table = defined(
    Object.keys({ ...theirs, ...mine }).map((name) => [
      name,
      mergedValue(start?.[name], mine?.[name], theirs?.[name], [...path, name], conflicts),
    ]),
  );
  return Object.keys(table).length ? table : undefined;
}
