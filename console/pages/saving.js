// Writing an edited job without overwriting anyone, and saying what stood in the way.

import { invalid } from "../dialogs.js";
import { changeSince } from "../job-draft.js";
import { find, may, newestAuditEntry, write } from "../live.js";
import { asProblem, json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { notice } from "../parts.js";
import { diff } from "./changes.js";

/** @typedef {{ change: "deleted" | "replaced" | "edited", by: string, read: Job, theirs: Job | null }} Clash */
/** @typedef {{ paths: string[], read: Job, theirs: Job }} Conflicts */

/**
 * @param {{ namespace?: string, name: string }} key
 * @param {Record<string, any>} draft
 * @param {Job | null} stored The job that the edit started from, if it is not new.
 * @param {object} options
 * @param {boolean} options.mayHaveSaved Whether an earlier try got no answer.
 * @param {boolean} options.keepsAlerts Whether the job's alerts stay as they stand, whoever is signed in by now.
 * @returns {Promise<{ saved: Job } | { clash: Clash }>}
 */
export async function saveJob({ namespace, name }, draft, stored, { mayHaveSaved, keepsAlerts }) {
  const route = path`/v1/jobs/${name}`;
  /**
   * The node fills in defaults, so only it can tell whether it holds this very job.
   * @param {object} body
   */
  const isStoredAlready = async (body) => {
    const file = { jobs: [{ ...body, name, namespace }], dry_run: true };
    return (await json("POST", "/v1/apply", { query: { namespace }, body: file })).jobs[0].effect === "unchanged";
  };
  for (;;) {
    /** @type {Job | null} */
    const theirs = await find(route, { namespace });
    // An admin who leaves `notify` out removes it. Other roles keep it that way, and read it with its URLs hidden.
    const body = keepsAlerts ? { ...draft, notify: may.define() ? theirs?.notify : undefined } : draft;
    const read = stored && keepsAlerts && theirs ? withAlertsOf(stored, theirs) : stored;
    const change = read ? changeSince(read, theirs) : theirs && "taken";
    if (theirs && change && mayHaveSaved && (await isStoredAlready(body))) return { saved: theirs };
    if (change === "taken") throw invalid("name", t("A job of this name exists already."));
    if (read && change) return { clash: { change, by: await author(read, change), read, theirs } };
    try {
      /** @type {Record<string, string>} */
      const headers = theirs ? { "If-Match": `"${theirs.revision}"` } : { "If-None-Match": "*" };
      return { saved: await write("PUT", route, { query: { namespace }, headers, body }) };
    } catch (error) {
      if (asProblem(error).code !== "precondition_failed") throw error;
    }
  }
}

/**
 * @param {Job} job
 * @param {Job} other
 * @returns {Job}
 */
const withAlertsOf = (job, other) => ({ ...job, notify: other.notify });

/**
 * Who made the change. The clash is worth telling even if the audit log cannot be read.
 * @param {Job} job
 * @param {Clash["change"]} change
 */
async function author({ namespace, name }, change) {
  const action = change === "replaced" ? "created" : change;
  const entry = await newestAuditEntry({ namespace, job: name, kind: "job", action }).catch(() => undefined);
  return entry?.by ?? t("Someone");
}

/** @param {Conflicts} conflicts */
export const conflictNotice = ({ paths, read, theirs }) =>
  h(
    "div.card.padded.stack",
    { role: "alert" },
    notice(
      "late",
      t("You both changed {fields}, where the draft has only one of the two changes. Their edit is shown below.", {
        fields: paths.join(", "),
      }),
    ),
    diff(read, theirs),
  );

/**
 * @param {Clash} clash
 * @param {(clash: Clash) => unknown} resolve
 */
export function clashNotice(clash, resolve) {
  const { change, by: who, read, theirs } = clash;
  const [text, choice] = {
    edited: [t("{who} edited this job meanwhile, as shown below.", { who }), t("Add my changes to theirs")],
    replaced: [
      t("This job was deleted meanwhile, and {who} made another of the same name.", { who }),
      t("Replace it with mine"),
    ],
    deleted: [t("{who} deleted this job meanwhile.", { who }), t("Create it again")],
  }[change];
  return h(
    "div.card.padded.stack",
    { role: "alert", created: (box) => box.scrollIntoView({ block: "center" }) },
    notice(
      "late",
      [text, " ", t("Nothing was saved, and your draft is kept.")],
      h("button", { type: "button", onclick: () => resolve(clash) }, choice),
    ),
    theirs && diff(read, theirs),
  );
}
