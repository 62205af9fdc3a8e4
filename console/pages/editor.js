// Creating and editing a job, as a form or as JSON, with its schedule said in words as it is typed.

import { explain, toast } from "../dialogs.js";
import { jobName, usable } from "../format.js";
import { Resource, cluster, may, read, scope } from "../live.js";
import { Problem, asProblem, json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { card, empty, heading, jobAddress, loaded, notice, segments, soon } from "../parts.js";
import { cronWords, nextTimes, timing, trigger } from "../schedule.js";
import { Form } from "./form.js";

const REPEATING = ["start", "end", "calendar"];
const PROCESS = ["env", "dir", "user", "stdin"];
/**
 * By kind, the other fields that go with it.
 * @type {Record<string, string[]>}
 */
const TRIGGERS = {
  cron: ["dialect", "jitter", ...REPEATING],
  every: ["jitter", ...REPEATING],
  delay: REPEATING,
  at: ["jitter"],
  after: [],
};
/** @type {Record<string, string[]>} */
const ACTIONS = { shell: PROCESS, command: PROCESS, http: [], handler: ["xxl"] };

/**
 * Drops what belongs only to the kinds that were not chosen. The form keeps it, in case they are again.
 * @param {Record<string, any>} job
 * @param {Record<string, string[]>} kinds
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
    draft.trigger = Object.keys(TRIGGERS).find((kind) => kind in job) ?? "";
    draft.action = Object.keys(ACTIONS).find((kind) => kind in job) ?? draft.action;
  };
  /** @type {Resource<Job | null>} */
  const original = new Resource(async () => {
    const stored = name ? await read(path`/v1/jobs/${name}`, { namespace }) : null;
    const job = structuredClone(stored) ?? {
      namespace: scope() === "*" ? "default" : scope(),
      cron: "0 2 * * *",
      timezone: cluster.value?.timezone,
    };
    for (const reported of ["status", "revision", "next_at", "paused"]) delete job[reported];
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
   * @param {"trigger" | "action"} part
   * @param {string} label
   * @param {[string, string][]} options
   */
  const kinds = (part, label, options) =>
    segments(label, draft[part], options, (kind) => {
      draft[part] = kind;
      form.changed(part);
    });
  /** @param {{ target: HTMLTextAreaElement }} event */
  const typeJson = ({ target }) => {
    draft.json = target.value;
    form.changed("json");
  };
  const sections = () => [
    h("section.card", null, h("div.fields", null, identity(form, Boolean(name)))),
    card(
      t("Schedule"),
      kinds("trigger", t("Schedule"), [
        ["cron", "Cron"],
        ["every", t("Interval")],
        ["delay", t("Delay")],
        ["at", t("Once")],
        ["after", t("After jobs")],
        ["", t("None")],
      ]),
      h("div.fields", null, triggerFields(form, draft.trigger, preview.error ? null : preview.value?.cron)),
    ),
    card(
      t("Action"),
      may.define() &&
        kinds("action", t("Action"), [
          ["shell", "Shell"],
          ["command", t("Command")],
          ["http", "HTTP"],
          ["handler", t("Handler")],
        ]),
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

/**
 * @param {Form} form
 * @param {boolean} exists
 */
const identity = (form, exists) => [
  form.text("name", t("Name"), { required: true, disabled: exists }),
  form.text("namespace", t("Namespace"), { disabled: exists, placeholder: "default" }),
  form.text("description", t("Description"), { tag: "textarea", rows: 1 }),
  !exists && form.flag("paused", t("Create it paused")),
];

/**
 * @param {Form} form
 * @param {string} kind
 * @param {Api["CronReading"] | null} [reading]
 */
function triggerFields(form, kind, reading) {
  const zone = usable(form.job.timezone ?? cluster.value?.timezone);
  const takes = (/** @type {string} */ name) => TRIGGERS[kind]?.includes(name);
  return [
    kind === "cron" &&
      form.text("cron", t("Cron expression"), {
        class: "mono",
        required: true,
        hint: reading ? cronWords(reading) : t("Five fields from the minute, or six or seven from the second."),
      }),
    kind === "every" && form.text("every", t("Interval"), { required: true, placeholder: "90s" }),
    kind === "delay" && form.text("delay", t("Wait after each run"), { required: true, placeholder: "5m" }),
    kind === "at" && form.time("at", t("Due"), zone),
    kind === "after" && form.list("after", t("Parents"), t("It fires once all of these have succeeded.")),
    form.text("timezone", t("Time zone"), { list: "zones", placeholder: cluster.value?.timezone }),
    takes("dialect") &&
      form.choice("dialect", t("Dialect"), {
        "": "",
        unix: t("Sunday is 0 or 7."),
        quartz: t("Sunday is 1."),
        spring: t("Monday is 1."),
      }),
    takes("calendar") && form.text("calendar", t("Calendar"), { placeholder: t("Every day") }),
    takes("start") && [form.time("start", t("Not before"), zone), form.time("end", t("Not after"), zone)],
    takes("jitter") && form.text("jitter", t("Jitter"), { placeholder: "0s" }),
    h(
      "datalist",
      { id: "zones", key: "zones" },
      Intl.supportedValuesOf("timeZone").map((value) => h("option", { value })),
    ),
  ];
}

/**
 * @param {Form} form
 * @param {string} kind
 */
function actionFields(form, kind) {
  const area = { tag: "textarea", class: "mono", rows: 1 };
  const secretHint = t("For a secret, give the name of its file in the worker's secrets folder.");
  if (kind === "http") {
    return [
      form.text("http.url", "URL", { class: "mono", required: true, placeholder: "https://" }),
      form.text("http.method", t("Method"), { placeholder: "POST" }),
      form.table("http.headers", t("Headers"), secretHint, true),
      form.text("http.body", t("Body"), area),
    ];
  }
  if (kind === "handler") {
    return [
      form.text("handler.group", t("Group"), { required: true }),
      form.job.xxl?.glue
        ? form.text("xxl.source", t("Script"), area)
        : form.text("handler.name", t("Handler"), { required: true }),
      form.text("handler.param", t("Parameter"), area),
    ];
  }
  return [
    kind === "shell"
      ? form.text("shell", t("Script"), { ...area, rows: 3, required: true })
      : form.list("command", t("Program and arguments")),
    form.table("env", t("Environment"), secretHint, true),
    form.text("dir", t("Working folder"), { placeholder: "~" }),
    form.text("user", t("Run as")),
    form.text("stdin", t("Standard input"), area),
  ];
}

/** @param {Form} form */
const placementFields = (form) => [
  form.choice("placement", t("Placement"), {
    spread: t("Evenly over the workers."),
    oldest: t("On the worker that has been up longest."),
    every: t("Once on each worker."),
    hash: t("On a worker that follows from the job's name."),
    "least-busy": t("On the worker with the least to do."),
  }),
  form.number("per_worker", t("Most at once on a worker"), t("No limit")),
  Array.isArray(form.job.shards)
    ? form.list("shards", t("Shard parameters"))
    : [
        form.number("shards", t("Shards"), "1"),
        h(
          "button.link",
          { type: "button", key: "parameters", onclick: () => form.set("shards", [""]) },
          t("Give each shard a parameter"),
        ),
      ],
  form.table("selector", t("Labels that a worker must have")),
];

/** @param {Form} form */
const policyFields = (form) => [
  form.choice("overlap", t("If the last run is still going"), {
    queue: t("Wait in order."),
    latest: t("Only the newest waits."),
    skip: t("Skip the new one."),
    replace: t("Stop the old one."),
    allow: t("Run both at once."),
  }),
  form.text("timeout", t("Timeout"), { placeholder: t("Default") }),
  form.text("grace", t("Start up to this late"), { placeholder: "30s" }),
  form.choice("missed", t("If it is later than that"), {
    latest: t("Run only the newest."),
    all: t("Run them all."),
    skip: t("Skip them all."),
  }),
  form.number("retries", t("Retries"), "0"),
  form.text("backoff", t("Wait before the first retry"), { placeholder: "1s" }),
  form.number("concurrency", t("Timers running at once"), "256"),
  form.number("rate", t("Timers started a second"), t("No limit")),
  form.text("lease", t("A silent worker is lost after"), { placeholder: "10s" }),
  form.flag("failover", t("Start a lost attempt again on another worker")),
];
