// Creating and editing a job, as a form or as JSON, with its schedule said in words as it is typed.

import { explain, toast } from "../dialogs.js";
import { jobName } from "../format.js";
import { ACTIONS, STATE_FIELDS, TRIGGERS, kindOf } from "../job-fields.js";
import { Resource, cluster, may, read, scope } from "../live.js";
import { Problem, asProblem, json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { card, empty, heading, jobAddress, loaded, notice, segments, soon } from "../parts.js";
import { cronWords, nextTimes, timing, trigger } from "../schedule.js";
import { Form } from "./form.js";
import { actionFields, identityFields, placementFields, policyFields, triggerFields } from "./sections.js";

/** @import { ActionKind, TriggerKind } from "../job-fields.js" */

/**
 * Drops what belongs only to the kinds that were not chosen. The form keeps it, in case they are again.
 * @param {Record<string, any>} job
 * @param {Record<string, readonly string[]>} kinds
 * @param {string} chosen
 */
function only(job, kinds, chosen) {
  const foreign = Object.entries(kinds)
    .flat(2)
    .filter((name) => name !== chosen && !kinds[chosen]?.includes(name));
  return Object.fromEntries(Object.entries(job).filter(([name]) => !foreign.includes(name)));
}

/**
 * @param {Record<string, string>} _query
 * @param {string} [namespace]
 * @param {string} [name] Left out for a new job.
 * @returns {Page}
 */
export function editorPage(_query, namespace, name) {
  const draft = {
    trigger: "cron",
    action: may.define() ? "shell" : "handler",
    json: /** @type {string | null} */ (null),
    dirty: false,
    busy: false,
  };
  const form = new Form((field) => {
    draft.dirty = true;
    if (form.fault?.field?.startsWith(field)) form.fault = undefined;
    // Five fields have one dialect, and more have others.
    if (field === "cron" && (form.job.dialect === "unix") !== (form.job.cron ?? "").trim().split(/\s+/).length <= 5)
      delete form.job.dialect;
    soon(() => preview.load());
  });
  /** @returns {Record<string, any>} */
  const written = () =>
    draft.json === null ? only(only(form.job, TRIGGERS, draft.trigger), ACTIONS, draft.action) : parsed(draft.json);
  /** @type {Resource<Api["Preview"] | null>} */
  const preview = new Resource(async () => {
    const job = written();
    return job.cron || job.every || job.at ? read("/v1/preview", { ...timing(job), count: 7 }) : null;
  });
  /** @param {Record<string, any>} job */
  const adopt = (job) => {
    form.start(job);
    draft.trigger = kindOf(job, TRIGGERS) ?? "";
    draft.action = kindOf(job, ACTIONS) ?? draft.action;
  };
  /** @type {Resource<Job | null>} */
  const original = new Resource(async () => {
    const stored = name ? await read(path`/v1/jobs/${name}`, { namespace }) : null;
    const job = structuredClone(stored) ?? {
      namespace: scope() === "*" ? "default" : scope(),
      cron: "0 2 * * *",
      timezone: cluster.value?.timezone,
    };
    for (const field of STATE_FIELDS) delete job[field];
    adopt(job);
    preview.load();
    return stored;
  });

  /** @param {SubmitEvent} event */
  const save = async (event) => {
    event.preventDefault();
    [draft.busy, form.fault] = [true, undefined];
    try {
      const body = written();
      if (!name && !body.name) throw new Problem({ code: "invalid", field: "name", detail: t("A job needs a name.") });
      /** @type {Record<string, string>} */
      const headers = original.value ? { "If-Match": `"${original.value.revision}"` } : { "If-None-Match": "*" };
      const saved = await json("PUT", path`/v1/jobs/${name ?? body.name}`, {
        query: { namespace: namespace ?? body.namespace },
        headers,
        body,
      });
      draft.dirty = false;
      toast(t("Saved as revision {revision}", { revision: saved.revision }));
      location.hash = jobAddress(saved.namespace, saved.name);
    } catch (error) {
      const { code, field } = asProblem(error);
      const clash = name
        ? t("Someone changed this job while you were editing it. Copy what you need, and reload the page.")
        : t("A job of this name exists already.");
      form.fault =
        code === "precondition_failed"
          ? { field: name ? null : "name", message: clash }
          : { field, message: explain(error) };
    }
    draft.busy = false;
  };
  /** @param {string} mode */
  const switchTo = (mode) => {
    try {
      const job = written();
      if (mode === "form" && draft.json !== null) adopt(job);
      [draft.json, form.fault] = [mode === "json" ? JSON.stringify(job, null, 2) : null, undefined];
    } catch (error) {
      form.fault = { message: explain(error) };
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
    card(t("Policies"), null, h("div.fields", null, policyFields(form))),
  ];
  const title = () => (name && namespace ? t("Edit {job}", { job: jobName(namespace, name) }) : t("New job"));
  const body = () =>
    h(
      "form.stack",
      { onsubmit: save },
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
        null,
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
          card(t("Preview"), null, previewOf(preview, draft.json === null ? written() : undefined)),
        ),
      ),
      h(
        "footer.card.row.saving",
        null,
        h("button.primary", { disabled: draft.busy || !may.writeNow() }, name ? t("Save") : t("Create")),
        h("a.button", { href: name && namespace ? jobAddress(namespace, name) : "#/jobs" }, t("Cancel")),
        h("p.fault", { role: "alert" }, form.fault?.message),
      ),
    );
  return {
    title,
    load: () => (original.value === undefined ? original : preview).load(),
    events: { namespace: namespace ?? scope(), job: name },
    unsaved: () => draft.dirty,
    view: () =>
      loaded(original, (job) =>
        (job ? may.edit(job) : may.manage()) ? body() : empty(t("Your role may not do this")),
      ),
  };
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
 * @param {Api["Job"]} [job]
 */
function previewOf({ value, error }, job) {
  if (error) return h("p.fault.padded", null, error.message);
  const words = value?.cron ? cronWords(value.cron) : job && !job.cron && trigger(job);
  const times =
    value && (value.times.length ? nextTimes(value.times, value.timezone) : empty(t("It will never fire again")));
  return [h("p.words.padded", { "aria-live": "polite" }, words), times];
}
