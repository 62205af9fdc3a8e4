// Writing an edited job without overwriting anyone, and saying what stood in the way.

import { invalid } from "../dialogs.js";
import { changeSince } from "../job-draft.js";
import { find, read, write } from "../live.js";
import { asProblem, json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { notice } from "../parts.js";
import { diff } from "./changes.js";

/** @typedef {{ change: "deleted" | "replaced" | "edited", by: string, read: Job, theirs: Job | null }} Clash */

/**
 * @param {{ namespace?: string, name: string }} key
 * @param {Record<string, any>} body
 * @param {Job | null} stored The job that the edit started from, if it is not new.
 * @param {boolean} mayHaveSaved Whether an earlier try got no answer.
 * @returns {Promise<{ saved: Job } | { clash: Clash }>}
 */
export async function saveJob({ namespace, name }, body, stored, mayHaveSaved) {
  const route = path`/v1/jobs/${name}`;
  /** The node fills in defaults, so only it can tell whether it holds this very job. */
  const isStoredAlready = async () => {
    const file = { jobs: [{ ...body, name, namespace }], dry_run: true };
    return (await json("POST", "/v1/apply", { query: { namespace }, body: file })).jobs[0].effect === "unchanged";
  };
  for (;;) {
    /** @type {Job | null} */
    const theirs = await find(route, { namespace });
    const change = stored ? changeSince(stored, theirs) : theirs && "taken";
    if (theirs && change && mayHaveSaved && (await isStoredAlready())) return { saved: theirs };
    if (change === "taken") throw invalid("name", t("A job of this name exists already."));
    if (stored && change) return { clash: { change, by: await author(stored, theirs), read: stored, theirs } };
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
 * Who last wrote or deleted the job.
 * @param {Job} job
 * @param {Job | null} theirs
 * @returns {Promise<string>}
 */
async function author({ namespace, name }, theirs) {
  /** @type {Listed<Api["AuditEntry"]>} */
  const { items } = await read("/v1/audit", { namespace, job: name });
  const actions = theirs ? ["created", "edited"] : ["deleted"];
  return items.find((entry) => actions.includes(entry.action))?.by ?? t("Someone");
}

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
