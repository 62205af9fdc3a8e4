// Asking before a write, and saying how it went.

import { asProblem } from "./open/api.js";
import { h, redraw } from "./open/dom.js";
import { t } from "./open/settings.js";
import { icon } from "./parts.js";

const TOAST_TIME = 6000;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => Child} body
 * @property {string} [confirm] Without it there is nothing to decide, and the one button closes.
 * @property {() => Promise<unknown>} [act] If it fails the dialog stays, with the cause.
 * @property {() => boolean} [ready]
 * @property {boolean} [grave]
 */

/** @type {(Question & { id: number, busy: boolean, error: string }) | undefined} */
let open;
let asked = 0;
/** @type {{ state: string, text: string } | undefined} */
let said;
let fading = 0;

/** @param {Question} question */
export function ask(question) {
  open = { ...question, id: ++asked, busy: false, error: "" };
  redraw();
}

/** Closing the element, and not just dropping it, gives the focus back to where it came from. */
export const dismiss = () => document.querySelector("dialog")?.close();

/**
 * @param {string} text
 * @param {string} [state]
 */
export function toast(text, state = "succeeded") {
  said = { state, text };
  clearTimeout(fading);
  fading = setTimeout(() => {
    said = undefined;
    redraw();
  }, TOAST_TIME);
  redraw();
}

/** @param {unknown} error */
export function explain(error) {
  const { code, message } = asProblem(error);
  if (code === "no_quorum") return t("Nothing was changed: this node has no quorum.");
  if (code === "outcome_unknown")
    return t("The leader did not answer, so this may or may not have been done. It is safe to try again.");
  return message;
}

/**
 * For a write that needs no question.
 * @param {() => Promise<unknown>} write
 */
export const attempt = (write) => write().catch((error) => toast(explain(error), "failed"));

/** @param {NonNullable<typeof open>} question */
function dialog(question) {
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    [question.busy, question.error] = [true, ""];
    try {
      await question.act?.();
      if (open === question) dismiss();
    } catch (error) {
      question.error = explain(error);
    }
    question.busy = false;
  };
  const disabled = question.busy || question.ready?.() === false;
  return h(
    "dialog.card",
    {
      key: question.id,
      "aria-labelledby": "question",
      created: (element) => element.showModal(),
      onclose: () => open === question && (open = undefined),
    },
    h(
      "form",
      { onsubmit },
      h("h2", { id: "question" }, question.title),
      question.body(),
      question.error && h("p.fault", { role: "alert" }, question.error),
      h(
        "footer.row",
        null,
        h("button", { type: "button", onclick: dismiss }, t("Close")),
        question.confirm && h("button", { class: question.grave ? "grave" : "primary", disabled }, question.confirm),
      ),
    ),
  );
}

export const overlays = () => [
  h("div.toasts", { role: "status" }, said && h("p.card", null, icon(said.state), said.text)),
  open && dialog(open),
];
