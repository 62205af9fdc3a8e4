// The controls in each section of the job form. tests/browser/fields.ts reads from these functions'
// return types which fields have a control, so leave those types to be inferred.

import { httpTimeout } from "../job-draft.js";
import { TRIGGERS } from "../job-fields.js";
import { cluster } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { zoneList } from "../parts.js";
import { cronWords } from "../schedule.js";
import { destinationLabels, destinations } from "./alerts.js";

/** @typedef {import("./form.js").Form} Form */

/**
 * @param {Form} form
 * @param {boolean} exists
 */
export const identityFields = (form, exists) => [
  form.text("name", t("Name"), { required: true, disabled: exists }),
  form.text("namespace", t("Namespace"), { disabled: exists, list: "namespaces", placeholder: "default" }),
  form.text("description", t("Description"), { tag: "textarea", rows: 1 }),
  !exists && form.flag("paused", t("Create it paused")),
];

/**
 * @param {Form} form
 * @param {string} kind
 * @param {Api["CronReading"] | null} [reading]
 */
export function triggerFields(form, kind, reading) {
  /** @type {Record<string, readonly string[]>} */
  const triggers = TRIGGERS;
  const takes = (/** @type {JobField} */ name) => triggers[kind]?.includes(name);
  return [
    kind === "cron" &&
      form.text("cron", t("Cron expression"), {
        class: "mono",
        required: true,
        hint: reading
          ? cronWords(reading, form.job.calendar)
          : t("Five fields from the minute, or six or seven from the second."),
      }),
    kind === "every" && form.text("every", t("Interval"), { required: true, placeholder: "90s" }),
    kind === "delay" && form.text("delay", t("Wait after each run"), { required: true, placeholder: "5m" }),
    kind === "at" && form.time("at", t("Due")),
    kind === "after" && parentFields(form),
    form.text("timezone", t("Time zone"), { list: "zones", placeholder: cluster.value?.timezone }),
    takes("dialect") &&
      form.choice("dialect", t("Dialect"), {
        "": "",
        unix: t("Sunday is 0 or 7."),
        quartz: t("Sunday is 1."),
        spring: t("Monday is 1."),
      }),
    takes("calendar") && form.text("calendar", t("Calendar"), { list: "calendars", placeholder: t("Every day") }),
    takes("start") && [form.time("start", t("Not before")), form.time("end", t("Not after"))],
    takes("jitter") && form.text("jitter", t("Jitter"), { placeholder: "0s" }),
    zoneList(),
  ];
}

/** @param {Form} form */
function parentFields(form) {
  const { after, shards_from } = form.job;
  const parents = new Set([after, shards_from].flat().filter(Boolean));
  return [
    form.list("after", t("Parents"), t("It runs once for each round of these jobs.")),
    form.choice("when", t("Run when the parents have"), {
      succeeded: t("All succeeded."),
      failed: t("All ended, and one failed or was lost."),
      finished: t("All ended, in any way."),
    }),
    form.text("shards_from", t("Take shards from"), {
      tag: "select",
      options: ["", ...parents].map((value) => h("option", { key: value, value }, value || t("None"))),
      hint: t("One shard for each string in that parent's result."),
    }),
  ];
}

/**
 * @param {Form} form
 * @param {string} kind
 */
export function actionFields(form, kind) {
  const area = { tag: "textarea", class: "mono", rows: 1 };
  const secretHint = t("For a secret, give the name of its file in the worker's secrets folder.");
  if (kind === "http") {
    return [
      form.text("http.url", "URL", { class: "mono", required: true, placeholder: "https://" }),
      form.text("http.method", t("Method"), { placeholder: "POST" }),
      form.table("http.headers", t("Headers"), secretHint, true),
      form.text("http.body", t("Body"), area),
      form.choice("http.complete", t("An attempt ends with"), {
        response: t("The response to the call."),
        callback: t("A later post from your service to the URL in the Quorate-Callback header."),
      }),
      (form.get("http.complete") !== "callback" || Boolean(form.get("http.result"))) &&
        form.flag("http.result", t("Keep the response's body as the result")),
      form.folded(t("Statuses, signing, certificates and proxy"), [
        form.numbers("http.success", t("Statuses that count as success"), "200–299", t("Such as 200, 404.")),
        form.secret("http.sign", t("Signing key"), t("Calls are signed as Standard Webhooks specifies.")),
        form.secret("http.ca", t("Certificates to trust"), t("In PEM. They take the place of the system's.")),
        form.secret("http.client_cert", t("Client certificate"), t("In PEM, with its private key.")),
        form.credential("http.proxy", t("Proxy"), "http://proxy:3128"),
      ]),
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
      : form.list("command", t("Program and arguments"), undefined, true),
    form.table("env", t("Environment"), secretHint, true),
    form.text("dir", t("Working folder"), { placeholder: "~" }),
    form.text("user", t("Run as")),
    form.text("stdin", t("Standard input"), area),
  ];
}

/** @param {Form} form */
export const placementFields = (form) => [
  form.choice("placement", t("Placement"), {
    spread: t("Evenly over the workers."),
    oldest: t("On the worker that has been up longest."),
    every: t("Once on each worker."),
    hash: t("On a worker that follows from the job's name."),
    "least-busy": t("On the worker with the least to do."),
  }),
  form.number("per_worker", t("Most at once on a worker"), t("No limit")),
  form.text("pool", t("Pool"), { list: "pools", hint: t("Its attempts share that pool's limit with other jobs.") }),
  form.hasList("shards")
    ? form.list("shards", t("Shard parameters"))
    : [
        form.number("shards", t("Shards"), "1"),
        h(
          "button.link",
          { type: "button", key: "parameters", onclick: () => form.startList("shards") },
          t("Give each shard a parameter"),
        ),
      ],
  form.table("selector", t("Labels that a worker must have")),
];

/** @param {Form} form */
export const alertFields = (form) => [form.custom("notify", destinationLabels(), destinations)];

/**
 * @param {Form} form
 * @param {string} action
 */
export const policyFields = (form, action) => [
  form.choice("overlap", t("If the last run is still going"), {
    queue: t("Wait in order."),
    latest: t("Only the newest waits."),
    skip: t("Skip the new one."),
    replace: t("Stop the old one."),
    allow: t("Run both at once."),
  }),
  form.text("timeout", t("Timeout"), { placeholder: action === "http" ? httpTimeout(form.job) : t("No limit") }),
  form.text("grace", t("Start up to this late"), { placeholder: "30s" }),
  form.choice("missed", t("If it is later than that"), {
    latest: t("Run only the newest."),
    all: t("Run them all."),
    skip: t("Skip them all."),
  }),
  form.number("retries", t("Retries"), "0"),
  form.text("backoff", t("Wait before the first retry"), { placeholder: "1s" }),
  form.number("concurrency", form.job.shards_from ? t("Shards running at once") : t("Timers running at once"), "256"),
  form.number("rate", t("Timers started a second"), t("No limit")),
  form.text("lease", t("A silent worker is lost after"), { placeholder: "10s" }),
  form.flag("failover", t("Start a lost attempt again on another worker")),
  form.flag("metrics", t("Give it metrics of its own")),
];
