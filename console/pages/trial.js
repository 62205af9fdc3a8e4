// Sending a trial message to the destinations of alerts, and saying what each answered.

import { ask, refusal } from "../dialogs.js";
import { may, write } from "../live.js";
import { asProblem } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, command } from "../parts.js";
import { destinationLine } from "./alerts.js";

/** The node waits up to a minute for each destination, and for all of them at once. */
const PATIENCE = 75_000;

/**
 * @param {string} subject The job or namespace, as the page names it.
 * @param {string} route
 * @param {string} namespace
 * @param {() => Promise<Api["NotifyList"] | null | undefined>} own Reads its own destinations. With none, a default's are tried.
 */
export function trialButton(subject, route, namespace, own) {
  const title = `${t("Send a trial alert")}: ${subject}`;
  let isSending = false;
  /** @param {AbortSignal} closed */
  const act = async (closed) => {
    isSending = true;
    try {
      const destinations = [(await own()) ?? []].flat();
      /** @type {Api["Trials"]} */
      const { items } = await write("POST", route, { query: { namespace }, signal: AbortSignal.timeout(PATIENCE) });
      if (!closed.aborted) ask({ title, body: () => outcomes(items, destinations) });
    } catch (error) {
      throw asProblem(error).code === "conflict" ? refusal(t("Nobody would be told: no destination is set.")) : error;
    } finally {
      isSending = false;
    }
  };
  const body = () => [
    h("p", null, t("Each destination gets one message, which says that it is a trial.")),
    h("p.hint", { role: "status" }, isSending && t("Waiting for their answers, for up to a minute…")),
  ];
  return (
    may.maintain() && command(t("Send a trial alert"), () => ask({ title, body, confirm: t("Send"), act }), "small")
  );
}

/**
 * @param {Api["Trial"][]} trials
 * @param {Api["Notify"][]} destinations
 */
const outcomes = (trials, destinations) =>
  h(
    "ol.stack.trials",
    { role: "alert" },
    trials.map(({ format, error }, index) =>
      h(
        "li",
        null,
        error ? badge("failed", t("Not delivered")) : badge("succeeded", t("Delivered")),
        destinations.length === trials.length
          ? destinationLine({ ...destinations[index], format })
          : h("div", null, `${t("Destination {count}", { count: index + 1 })} · ${format}`),
        error && h("p.note", { lang: "en" }, error),
      ),
    ),
  );
