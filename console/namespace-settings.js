// Reading and writing the settings of namespaces.

import { readAll, session, write } from "./live.js";

/** The settings of every namespace that does not say otherwise. */
export const OTHERS = "*";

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
const clusterAlerts = async () =>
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
 * An empty change writes nothing.
 * @param {string} name
 * @param {(now: Api["Namespace"]) => Record<string, unknown>} change An undefined value goes back to its default.
 */
export async function changeSettings(name, change) {
  const now = (await settingsIn(name)).get(name) ?? {};
  const changed = change(now);
  if (Object.keys(changed).length === 0) return;
  await write("POST", "/v1/apply", { body: { namespaces: [{ ...now, ...changed, name }] } });
}
