// The alerts of a namespace's jobs that have none of their own.

import { Shown, ask, invalid } from "../dialogs.js";
import { may } from "../live.js";
import { OTHERS, changeSettings, settingsIn } from "../namespace-settings.js";
import { asProblem } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, command, segments } from "../parts.js";
import { same } from "../values.js";
import { destinationLabels, destinationLine, destinations } from "./alerts.js";
import { trialButton } from "./trial.js";

/** @param {string} name */
export const namespaceTitle = (name) => (name === OTHERS ? t("Defaults for all") : name);

/**
 * @param {string} name
 * @param {Api["Namespace"]["notify"]} stored
 * @param {() => Promise<unknown>} reload
 */
function edit(name, stored, reload) {
  const [shown, own] = [new Shown(stored), [stored ?? []].flat()];
  const first = { mode: own.length || name === OTHERS ? "own" : stored ? "nobody" : "inherit", list: own };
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
    const isMine = same([now.notify].flat(), [notify].flat());
    const warning = t("Someone has changed these alerts meanwhile. Confirm again to replace theirs.");
    shown.recheck(now.notify, (before) => !same(now.notify, before) && !isMine && warning);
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
