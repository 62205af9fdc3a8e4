// Which of a job's fields belong together. The names are checked against the OpenAPI file, and
// tests/browser/fields.ts checks that no trigger or action is missing here.

const REPEATING = /** @type {const} */ (["start", "end", "calendar"]);
const PROCESS = /** @type {const} */ (["env", "dir", "user", "stdin"]);

/**
 * The field that chooses each kind of trigger or action, and the other fields that go with it.
 * @typedef {{ [Kind in keyof Api["Job"]]?: readonly (keyof Api["Job"])[] }} Kinds
 */

/** @satisfies {Kinds} */
export const TRIGGERS = {
  cron: ["dialect", "jitter", ...REPEATING],
  every: ["jitter", ...REPEATING],
  delay: REPEATING,
  at: ["jitter"],
  after: ["when", "shards_from"],
};

/** @satisfies {Kinds} */
export const ACTIONS = { shell: PROCESS, command: PROCESS, http: [], handler: ["xxl"] };

/** @typedef {keyof typeof TRIGGERS} TriggerKind */
/** @typedef {keyof typeof ACTIONS} ActionKind */

/**
 * These change without an edit, so they are not part of a job's definition.
 * @type {string[]}
 */
export const STATE_FIELDS = /** @satisfies {(keyof Job)[]} */ (["status", "revision", "next_at", "paused"]);

/**
 * The kind of trigger or action that a job has, if any.
 * @template {Kinds} T
 * @param {object} job
 * @param {T} kinds
 */
export const kindOf = (job, kinds) =>
  /** @type {keyof T | undefined} */ (Object.keys(kinds).find((kind) => kind in job));
