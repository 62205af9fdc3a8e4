// The alerts of a namespace's jobs that have none of their own.

import { ask, invalid, refusal } from "../dialogs.js";
import { same } from "../job-draft.js";
import { may, readAll, session, write } from "../live.js";
import { asProblem } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, command, segments } from "../parts.js";
import { destinationLabels, destinationLine, destinations } from "./alerts.js";
import { trialButton } from "./trial.js";

/** The settings of every namespace that does not say otherwise. */
export const OTHERS = "*";

/** @param {string} name */
export const namespaceTitle = (name) => (name === OTHERS ? t("Defaults for all") : name);

/** @param {string} namespace */
export async function settingsIn(namespace) {
  /** @type {Api["Namespace"][]} */
  const all = await readAll("/v1/namespace-settings", { namespace });
  return new Map(all.map((settings) => [settings.name ?? "", settings]));
}

/**
 * The cluster's default destinations. A token for one namespace cannot read them, and gets undefined.
 * @returns {Promise<Api["Notify"][] | undefined>}
 */
export const clusterAlerts = async () =>
  session.me.namespace ? undefined : [(await settingsIn(OTHERS)).get(OTHERS)?.notify ?? []].flat();

/**
 * The destinations of a namespace's jobs that have none of their own, if the reader may know them.
 * @param {string} namespace
 */
export async function alertsIn(namespace) {
  const notify = (await settingsIn(namespace)).get(namespace)?.notify;
  return notify ? [notify].flat() : clusterAlerts();
}

/**
 * Applying settings replaces them all, so those that were not changed are sent as they stand by then.
 * @param {string} name
 * @param {(now: Api["Namespace"]) => Record<string, unknown>} change An undefined value goes back to its default.
 */
export async function changeSettings(name, change) {
  const now = (await settingsIn(name)).get(name) ?? {};
  await write("POST", "/v1/apply", { body: { namespaces: [{ ...now, ...change(now), name }] } });
}

/**
 * @param {string} name
 * @param {Api["Namespace"]["notify"]} shown
 * @param {() => Promise<unknown>} reload
 */
function edit(name, shown, reload) {
  const own = [shown ?? []].flat();
  const first = { mode: own.length || name === OTHERS ? "own" : shown ? "nobody" : "inherit", list: own };
  const form = { ...first };
  let faulty = "";
  const labels = Object.entries(destinationLabels()).flatMap(([field, label]) => [
    [field, label],
    [`namespaces.notify.${field}`, label],
  ]);
  /** @param {Api["Namespace"]} now */
  const change = (now) => {
    if (same(form, first)) return {};
    const notify = form.mode === "nobody" ? [] : form.mode === "own" && form.list.length ? form.list : undefined;
    if (!notify && form.mode === "own" && name !== OTHERS)
      throw invalid("", t("Add a destination, or choose otherwise."));
    // One's own list may be there from a try whose answer was lost.
    if (!same(now.notify, shown) && !same([now.notify].flat(), [notify].flat())) {
      shown = now.notify;
      throw refusal(t("Someone has changed these alerts meanwhile. Confirm again to replace theirs."));
    }
    return { notify };
  };
  const act = async () => {
    faulty = "";
    try {
      await changeSettings(name, change);
    } catch (error) {
      faulty = asProblem(error).field?.replace(/^namespaces\./, "") ?? "";
      throw error;
    } finally {
      await reload();
    }
  };
  const modes = () =>
    segments(
      t("Alerts"),
      form.mode,
      [
        ["inherit", t("The cluster's")],
        ["own", t("Its own")],
        ["nobody", t("Tell nobody")],
      ],
      (mode) => (form.mode = mode),
    );
  ask({
    title: `${t("Default alerts")}: ${name === OTHERS ? t("The whole cluster") : name}`,
    labels: Object.fromEntries(labels),
    body: () => [
      h("p", null, t("They cover every job that has no alerts of its own, even one that an application declares.")),
      name !== OTHERS && modes(),
      form.mode === "own" && destinations(form.list, (list) => (form.list = list), faulty),
    ],
    confirm: t("Save"),
    act,
  });
}

/**
 * Who is told, as a cell of the list of namespaces.
 * @param {string} name
 * @param {Api["Namespace"]["notify"]} notify
 * @param {Api["Notify"][] | undefined} inherited
 */
export function defaultAlerts(name, notify, inherited) {
  if (notify || name === OTHERS) return whoIsTold([notify ?? []].flat());
  return h("div.row", null, h("span.quiet", null, t("The cluster's")), inherited?.length === 0 && whoIsTold([]));
}

/** @param {Api["Notify"][]} list */
export const whoIsTold = (list) => (list.length ? list.map(destinationLine) : badge("late", t("Nobody is told")));

/**
 * @param {string} name
 * @param {Api["Namespace"]["notify"]} notify
 * @param {Api["Notify"][] | undefined} inherited
 * @param {() => Promise<unknown>} reload
 */
export const defaultAlertTools = (name, notify, inherited, reload) => [
  (notify ? [notify].flat() : inherited)?.length !== 0 &&
    trialButton(namespaceTitle(name), "/v1/notify/test", name, async () => (await settingsIn(name)).get(name)?.notify),
  may.define() && command(t("Change"), () => edit(name, notify, reload), "small"),
];
