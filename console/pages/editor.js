// Creating and editing a job, as a form or as JSON, with its schedule said in words as it is typed.

import { explain, invalid, toast } from "../dialogs.js";
import { jobName } from "../format.js";
import { definitionOf, impliedByAction, inAscii, merge, only } from "../job-draft.js";
import { ACTIONS, TRIGGERS, kindOf } from "../job-fields.js";
import { Resource, cluster, may, read, scope, session } from "../live.js";
import { Problem, asProblem, isOutcomeUnknown, path } from "../open/api.js";
import { h, keepingFocus } from "../open/dom.js";
import { t } from "../open/settings.js";
import { card, empty, heading, jobAddress, loaded, notice, segments, soon, suggestions } from "../parts.js";
import { cronWords, nextTimes, timing, trigger } from "../schedule.js";
import { same, without } from "../values.js";
import { destinationLine } from "./alerts.js";
import { Form } from "./form.js";
import { jobsAddress } from "./jobs.js";
import { clashNotice, conflictNotice, saveJob } from "./saving.js";
import { actionFields, alertFields, identityFields, placementFields, policyFields, triggerFields } from "./sections.js";

/** @import { ActionKind, TriggerKind } from "../job-fields.js" */

const MOST_SUGGESTIONS = 1000;

/**
 * Only an admin may read or set `notify`. Anyone else keeps it by leaving it out.
 * @param {Job} job
 * @param {boolean} withAlerts
 */
const editable = (job, withAlerts) => without(definitionOf(job), withAlerts ? [] : ["notify"]);

/**
 * It starts paused, since it would at once repeat the work of the job that it came from.
 * @param {string} key As `namespace/name`.
 */
async function copyOf(key) {
  const [namespace, name = ""] = key.split("/");
  const job = editable(await read(path`/v1/jobs/${name}`, { namespace }), may.define());
  // Executors take two jobs with one id for the same job.
  delete job.xxl?.id;
  return { ...job, name: `${name}-copy`, paused: true };
}

const blankJob = () => ({
  namespace: scope() === "*" ? "default" : scope(),
  cron: "0 2 * * *",
  timezone: cluster.value?.timezone,
});

/**
 * @param {Record<string, string>} query With `copy`, a new job starts from that one.
 * @param {string} [namespace]
 * @param {string} [name] Left out for a new job.
 * @returns {Page}
 */
export function editorPage(query, namespace, name) {
  // A sign-in in another tab can change the role while the draft is open.
  const hasAlerts = may.define();
  const mayEditAlerts = () => hasAlerts && may.define();
  let isClosed = false;
  const draft = {
    trigger: "cron",
    action: may.define() ? "shell" : "handler",
    /** The fields that go when another kind of action or completion is chosen, unless they have been typed in. */
    implied: /** @type {string[]} */ ([]),
    json: /** @type {string | null} */ (null),
    dirty: false,
    busy: false,
    mayHaveSaved: false,
    /** For a paused job that was deleted and is made again. */
    startsPaused: false,
    conflicts: /** @type {import("./saving.js").Conflicts | undefined} */ (undefined),
    clash: /** @type {import("./saving.js").Clash | undefined} */ (undefined),
  };
  const dropImplied = () => {
    for (const field of draft.implied.splice(0)) delete form.job[field];
  };
  const form = new Form((field) => {
    if (field === "http.complete") dropImplied();
    draft.dirty = true;
    if (field === "trigger" || form.fault?.field?.startsWith(field)) form.fault = undefined;
    draft.implied = draft.implied.filter((each) => each !== field);
    soon(() => preview.load());
  });
  /** @returns {Record<string, any>} */
  const written = () =>
    draft.json === null
      ? inAscii(only(only(form.job, TRIGGERS, draft.trigger), ACTIONS, draft.action))
      : parsed(draft.json);
  /** The node would take a job with its trigger left empty, as one that never fires. */
  const checkForm = () => {
    if (draft.json !== null) return;
    if (draft.trigger && !form.job[draft.trigger])
      throw invalid(draft.trigger, t("Fill this in, or choose another schedule."));
    if (!form.canReadClocks()) throw invalid("timezone", t("This browser does not know that zone."));
  };
  /** @type {Resource<Api["Preview"] | null>} */
  const preview = new Resource(async () => {
    const job = written();
    return job.cron || job.every || job.at ? read("/v1/preview", { ...timing(job), count: 7 }) : null;
  });
  /** @type {Resource<[Listed<string>, Listed<Api["Calendar"]>, Listed<Api["Pool"]>]>} */
  const names = new Resource(() => {
    const all = { namespace: session.me.namespace ?? "*", limit: MOST_SUGGESTIONS };
    return Promise.all([
      read("/v1/namespaces", all),
      read("/v1/calendars", all),
      read("/v1/pools", { limit: all.limit }),
    ]);
  });
  const knownNames = () => {
    const [namespaces, calendars, pools] = names.value ?? [];
    const near = calendars?.items.filter(
      (calendar) => calendar.namespace === (form.job.namespace ?? session.me.namespace ?? "default"),
    );
    return [
      suggestions("namespaces", namespaces?.items),
      suggestions(
        "calendars",
        near?.map((calendar) => calendar.name ?? ""),
      ),
      suggestions(
        "pools",
        pools?.items.map((pool) => pool.name),
      ),
    ];
  };
  /** @param {Record<string, any>} job */
  const adopt = (job) => {
    form.start(job);
    draft.implied = impliedByAction(job).filter((field) => draft.implied.includes(field));
    draft.trigger = kindOf(job, TRIGGERS) ?? "";
    draft.action = kindOf(job, ACTIONS) ?? draft.action;
  };
  /** @type {Resource<Job | null>} */
  const original = new Resource(async () => {
    const stored = name ? await read(path`/v1/jobs/${name}`, { namespace }) : null;
    adopt(stored ? editable(stored, hasAlerts) : query.copy ? await copyOf(query.copy) : blankJob());
    draft.implied = impliedByAction(form.job);
    preview.load();
    names.load();
    return stored;
  });

  const send = async () => {
    [draft.busy, draft.clash, form.fault] = [true, undefined, undefined];
    try {
      checkForm();
      const stored = original.value ?? null;
      /** @type {Record<string, any>} */
      const body = { ...(draft.startsPaused && !stored && { paused: true }), ...written() };
      if (!name && !body.name) throw invalid("name", t("Fill this in."));
      const key = { namespace: namespace ?? body.namespace, name: name ?? body.name };
      const keepsAlerts = !!stored && !mayEditAlerts() && same(body.notify, editable(stored, hasAlerts).notify);
      const outcome = await saveJob(key, body, stored, { mayHaveSaved: draft.mayHaveSaved, keepsAlerts });
      if ("clash" in outcome) {
        draft.clash = outcome.clash;
        if (isClosed) toast(t("Nothing was saved: the job has changed meanwhile."), "failed");
      } else {
        draft.dirty = false;
        toast(t("Saved as revision {revision}", { revision: outcome.saved.revision }));
        if (!isClosed) location.hash = jobAddress(outcome.saved.namespace ?? "", key.name);
      }
    } catch (error) {
      const problem = asProblem(error);
      draft.mayHaveSaved ||= isOutcomeUnknown(problem);
      form.fault = { field: problem.field, message: explain(problem, form.labels) };
      if (isClosed) toast(form.fault.message, "failed");
      else requestAnimationFrame(focusFault);
    }
    draft.busy = false;
  };
  const save = () => draft.busy || keepingFocus(send);
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    return save();
  };
  /** @param {import("./saving.js").Clash} clash */
  const resolve = ({ change, read, theirs }) => {
    if (change !== "edited" || !theirs) {
      [original.value, draft.startsPaused] = [theirs, Boolean(read.paused)];
      return save();
    }
    try {
      const { job, conflicts } = merge(editable(read, hasAlerts), written(), editable(theirs, hasAlerts));
      adopt(job);
      if (draft.json !== null) draft.json = JSON.stringify(form.job, null, 2);
      [original.value, draft.clash] = [theirs, undefined];
      draft.conflicts = conflicts.length ? { paths: conflicts, read, theirs } : undefined;
      if (!draft.conflicts) toast(t("The draft now has both changes. Check it, and save."));
      return preview.load();
    } catch (error) {
      form.fault = { message: explain(error) };
    }
  };
  /** @param {string} mode */
  const switchTo = (mode) => {
    try {
      // As JSON, a trigger that was left empty would pass for none.
      if (mode === "json") checkForm();
      const job = written();
      if (mode === "form" && draft.json !== null) adopt(job);
      [draft.json, form.fault] = [mode === "json" ? JSON.stringify(job, null, 2) : null, undefined];
    } catch (error) {
      form.fault = { field: asProblem(error).field, message: explain(error, form.labels) };
    }
  };
  /**
   * @template {"trigger" | "action"} Part
   * @param {Part} part
   * @param {string} label
   * @param {Record<Part extends "action" ? ActionKind : TriggerKind | "", string>} options The label of each kind.
   */
  const kinds = (part, label, options) =>
    segments(label, draft[part], Object.entries(options), (kind) => {
      if (part === "action" && kind !== draft.action) dropImplied();
      draft[part] = kind;
      form.changed(part);
    });
  /** @param {{ target: HTMLTextAreaElement }} event */
  const typeJson = ({ target }) => {
    draft.json = target.value;
    form.changed("json");
  };
  const sections = () => [
    h("section.card", null, h("div.fields", null, identityFields(form, Boolean(name)))),
    card(
      t("Schedule"),
      kinds("trigger", t("Schedule"), {
        cron: "Cron",
        every: t("Interval"),
        delay: t("Delay"),
        at: t("Once"),
        after: t("After jobs"),
        "": t("None"),
      }),
      h("div.fields", null, triggerFields(form, draft.trigger, preview.error ? null : preview.value?.cron)),
    ),
    card(
      t("Action"),
      may.define() &&
        kinds("action", t("Action"), {
          shell: "Shell",
          command: t("Command"),
          http: "HTTP",
          handler: t("Handler"),
        }),
      h("div.fields", null, actionFields(form, draft.action)),
    ),
    card(t("Workers"), null, h("div.fields", null, placementFields(form))),
    card(t("Policies"), null, h("div.fields", null, policyFields(form, draft.action))),
    card(
      t("Alerts"),
      null,
      mayEditAlerts()
        ? h(
            "div.fields",
            null,
            h("p.hint.whole", null, t("With no destination here, the default alerts of its namespace cover it.")),
            alertFields(form),
          )
        : h(
            "div.padded",
            null,
            [original.value?.notify ?? []].flat().map(destinationLine),
            h("p.hint", null, t("Only an admin can change alerts. Saving keeps them as they are.")),
          ),
    ),
  ];
  const title = () => (name && namespace ? t("Edit {job}", { job: jobName(namespace, name) }) : t("New job"));
  const body = () =>
    h(
      "form.stack",
      { onsubmit },
      heading(
        title(),
        null,
        segments(
          t("Edit as"),
          draft.json === null ? "form" : "json",
          [
            ["form", t("Form")],
            ["json", "JSON"],
          ],
          switchTo,
        ),
      ),
      original.value?.status.from_file &&
        notice("late", t("This job came from a file. Applying that file again will undo what you change here.")),
      h(
        "div.split",
        { inert: draft.busy },
        h(
          "div.stack",
          null,
          draft.json === null
            ? sections()
            : h("textarea.mono.document", {
                "aria-label": "JSON",
                spellcheck: "false",
                value: draft.json,
                oninput: typeJson,
              }),
        ),
        h(
          "div.sticky",
          null,
          card(t("Preview"), null, previewOf(preview, form.labels, draft.json === null ? written() : undefined)),
        ),
      ),
      knownNames(),
      draft.conflicts && conflictNotice(draft.conflicts),
      draft.clash && clashNotice(draft.clash, resolve),
      h(
        "footer.card.row.saving",
        null,
        h(
          "button.primary",
          { disabled: !may.writeNow(), "aria-disabled": draft.busy && "true" },
          name ? t("Save") : t("Create"),
        ),
        h("a.button", { href: name && namespace ? jobAddress(namespace, name) : jobsAddress() }, t("Cancel")),
        h("p.fault", { role: "alert" }, form.fault?.message),
      ),
    );
  return {
    title,
    load: () => (original.value === undefined ? original : preview).load(),
    events: { namespace: namespace ?? scope(), job: name },
    unsaved: () => draft.dirty,
    close: () => (isClosed = true),
    view: () =>
      loaded(original, (job) =>
        (job ? may.edit(job) : may.manage()) ? body() : empty(t("Your role may not do this")),
      ),
  };
}

/** The field that was refused may be a screen away from the button. */
function focusFault() {
  const control = document.querySelector("[aria-invalid], .at-fault :is(input, select, textarea, button)");
  if (control instanceof HTMLElement) control.focus();
}

/** @param {string} text */
function parsed(text) {
  try {
    return { ...JSON.parse(text) };
  } catch (error) {
    throw new Problem({ code: "invalid", detail: String(error) });
  }
}

/**
 * @param {Resource<Api["Preview"] | null>} preview
 * @param {Record<string, string>} labels
 * @param {Api["Job"]} [job]
 */
function previewOf({ value, error }, labels, job) {
  if (error) return h("p.fault.padded", null, explain(error, labels));
  const words = value?.cron ? cronWords(value.cron, job?.calendar) : job && !job.cron && trigger(job);
  const times =
    value && (value.times.length ? nextTimes(value.times, value.timezone) : empty(t("It will never fire again")));
  return [h("p.words.padded", { "aria-live": "polite" }, words), times];
}
