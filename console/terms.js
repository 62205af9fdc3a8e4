// The API's codes in words. A code that this console does not know is shown as it is.

import { t } from "./open/settings.js";

/** @typedef {import("./open/settings.js").Phrase} Phrase */

/** @param {Record<string, Phrase>} phrases */
const glossary = (phrases) => (/** @type {string} */ code) => (Object.hasOwn(phrases, code) ? t(phrases[code]) : code);

export const stateName = glossary({
  not_run: "Has not run",
  waiting: "Waiting",
  pending: "Pending",
  running: "Running",
  succeeded: "Succeeded",
  failed: "Failed",
  lost: "Lost",
  cancelled: "Cancelled",
  skipped: "Skipped",
  failing: "Failing",
  late: "Late",
  skipping: "Skipping",
  paused: "Paused",
  silent: "No alerts",
  fired: "Fired",
  expired: "Expired",
  up: "Up",
  draining: "Draining",
  down: "Down",
});

export const reasonName = glossary({
  overlap: "an earlier run was still going",
  missed: "too late to start",
  no_worker: "no worker could run it",
  paused: "the job was paused",
  job_changed: "the job was changed",
  backlog: "too many runs were waiting",
  declined: "its handler chose not to do the work",
  expired: "its timer expired",
  timer_changed: "its timer was moved or cancelled",
  timeout: "timed out",
  exit: "exited with an error",
  http_status: "bad HTTP status",
  error: "could not start, or threw",
  worker_lost: "its worker was lost",
  worker_stopped: "its worker shut down",
  by_hand: "by hand",
  replaced: "replaced by a newer run",
  parent: "its parents did not end as it requires",
  bad_result: "a result was missing, malformed or too large",
  callback: "the receiver said that it failed",
});

export const occasionName = glossary({
  failed: "fails",
  lost: "is lost",
  skipped: "is skipped",
  late: "is late",
  recovered: "succeeds after an alert",
  cancelled: "is cancelled",
  succeeded: "succeeds",
});

export const causeName = glossary({
  schedule: "Schedule",
  after: "After its parents",
  manual: "By hand",
  timer: "Timer",
  backfill: "Backfill",
});

/** @type {Record<string, Phrase>} */
export const CHANGES = {
  created: "Created",
  edited: "Edited",
  paused: "Paused",
  resumed: "Resumed",
  calendar_changed: "Calendar changed",
  cursor_repaired: "Schedule repaired",
  triggered: "Run by hand",
  cancelled: "Run cancelled",
  rerun: "Run again",
  released: "Holds released",
  backfilled: "Backfilled",
  backfill_cancelled: "Backfill cancelled",
  deleted: "Deleted",
  undeleted: "Undeleted",
  timers_set: "Timers set",
  timers_cancelled: "Timers cancelled",
  timers_replayed: "Timers replayed",
  revoked: "Revoked",
  signed_in: "Signed in",
  signed_out: "Signed out",
  joined: "Joined",
  restored: "Restored from a backup",
  forgotten: "Forgotten",
  removed: "Removed",
  removal_requested: "Removal requested",
  leadership_transferred: "Leadership transferred",
  backed_up: "Backed up",
  notify_tested: "Trial alert sent",
};
export const changeName = glossary(CHANGES);

/** A namespace is paused and resumed by its maintenance window. */
export const windowChangeName = glossary({ paused: "Maintenance began", resumed: "Maintenance ended" });

/** @type {Record<string, Phrase>} */
export const TARGETS = {
  job: "Job",
  calendar: "Calendar",
  namespace: "Namespace",
  pool: "Pool",
  token: "Token",
  node: "Node",
  worker: "Worker",
  cluster: "Cluster",
};
export const targetName = glossary(TARGETS);

export const verdictName = glossary({
  ran: "It ran",
  running: "It is running",
  pending: "It is about to start",
  not_due_yet: "It is not due yet",
  not_scheduled: "That is not a scheduled time",
  calendar: "The calendar leaves that day out",
  out_of_bounds: "That is outside the job's start and end",
  not_created: "The job did not exist yet",
  paused: "The job was paused",
  maintenance: "It fell in a maintenance window",
  overlap: "An earlier run was still going",
  held: "A lost attempt may still have been running",
  no_worker: "No worker could run it",
  parent_failed: "A parent did not succeed",
  not_needed: "No parent failed",
  parent_pending: "It waits for its parents",
  no_quorum: "The cluster had no quorum",
  too_late: "It was too late to start",
  backlog: "Too many runs were waiting",
  declined: "Its handler chose not to do the work",
  job_changed: "The job was changed while it waited",
  broken: "The schedule cannot be evaluated",
  cancelled: "It was cancelled",
  outcome_unknown: "Its worker was lost, so the outcome is unknown",
  history_expired: "History no longer holds it",
});

export const pastName = glossary({
  not_run: "Has not run",
  ran: "Has already run",
  unknown: "May have run",
  under_way: "Under way",
});

export const roleName = glossary({
  read: "Reads everything but secrets",
  operator: "Also runs, pauses and cancels",
  app: "Also serves handlers, and manages their jobs and timers",
  worker: "Only runs what it is assigned",
  admin: "Does everything",
});

/**
 * Why a run, shard or attempt ended as it did, with the code that it ended with.
 * @param {string | null | undefined} reason
 * @param {Api["Attempt"]} [attempt]
 */
export function ending(reason, attempt) {
  if (reason === "exit" && attempt?.signal) return t("signal {code}", { code: attempt.signal });
  if (reason === "exit" && attempt?.exit_code) return t("exit status {code}", { code: attempt.exit_code });
  // A call may be accepted, and its attempt still fail or be cancelled.
  const isByStatus = reason ? reason === "http_status" || reason === "error" : attempt?.state !== "cancelled";
  if (attempt?.http_status && isByStatus) return `HTTP ${attempt.http_status}`;
  return reason ? reasonName(reason) : "";
}
