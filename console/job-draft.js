// A job's definition between being read and being written back.

import { STATE_FIELDS } from "./job-fields.js";

/** @typedef {Record<string, any>} Table */

/** These hold only ASCII, though a Chinese keyboard types its digits and signs in full width. */
const ASCII_FIELDS = ["cron", "every", "delay", "timezone", "jitter", "timeout", "grace", "backoff", "lease"];

/**
 * @param {unknown} one
 * @param {unknown} other
 */
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/**
 * @param {Table} table
 * @param {string[]} names
 * @returns {Table}
 */
export const without = (table, names) =>
  Object.fromEntries(Object.entries(table).filter(([name]) => !names.includes(name)));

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
 * A job is read with every default filled in. These are the fields that may hold a value only because of its action.
 * @param {Table} job
 */
export function impliedByAction(job) {
  const defaults = job.http ? { timeout: "1m" } : job.xxl ? { per_worker: 1, lease: "45s" } : {};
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

/** @param {unknown} value */
const isTable = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);

/**
 * Their value, with what mine changed of the value that both started from.
 * @param {any} start
 * @param {any} mine
 * @param {any} theirs
 * @returns {any}
 */
export function merged(start, mine, theirs) {
  if (![start ?? {}, mine, theirs].every(isTable)) return same(start, mine) ? theirs : mine;
  const fields = Object.keys({ ...theirs, ...mine }).map((name) => [
    name,
    merged(start?.[name], mine[name], theirs[name]),
  ]);
  return Object.fromEntries(fields.filter(([, value]) => value !== undefined));
}
