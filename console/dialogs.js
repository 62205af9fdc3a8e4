// Asking before a write, and saying how it went.

import { Problem, asProblem } from "./open/api.js";
import { h, redraw } from "./open/dom.js";
import { t } from "./open/settings.js";
import { icon } from "./parts.js";

const TOAST_TIME = 6000;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => Child} body
 * @property {string} [confirm] Without it there is nothing to decide, and the one button closes.
 * @property {(closed: AbortSignal) => Promise<unknown>} [act] If it fails the dialog stays, with the cause.
 * @property {Record<string, string>} [labels] What the dialog calls the API's fields.
 * @property {() => boolean} [ready]
 * @property {boolean} [destructive]
 */

/** @type {(Question & { id: number, busy: boolean, error: string, closing: AbortController }) | undefined} */
let open;
let asked = 0;
/** @type {Element | null} */
let opener = null;
/** @type {{ state: string, text: string } | undefined} */
let said;
let fading = 0;

/** @param {Question} question */
export function ask(question) {
  if (!open) opener = document.activeElement;
  open = { ...question, id: ++asked, busy: false, error: "", closing: new AbortController() };
  redraw();
}

export const dismiss = () => document.querySelector("dialog")?.close();

/** A browser loses the focus if one dialog led to another, or if the button that opened it has gone. */
function returnFocus() {
  if (document.activeElement !== document.body && !document.activeElement?.closest("dialog")) return;
  const place = opener instanceof HTMLElement && opener.isConnected ? opener : document.querySelector("main");
  place?.focus({ preventScroll: true });
}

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

/**
 * What a dialog throws when things no longer stand as it showed them.
 * @param {string} detail
 */
export const refusal = (detail) => new Problem({ code: "conflict", detail });

/**
 * What a dialog has told its reader of something that others may change.
 * @template T
 */
export class Shown {
  /** @param {T} value */
  constructor(value) {
    this.value = value;
  }

  /**
   * Takes the present value. If the change calls for a warning, this confirmation is refused and the next goes ahead.
   * @param {T} now
   * @param {(before: T) => string | false | null | undefined} warn
   */
  recheck(now, warn) {
    const warning = warn(this.value);
    this.value = now;
    if (warning) throw refusal(warning);
  }
}

/**
 * @param {string} field
 * @param {string} detail
 */
export const invalid = (field, detail) => new Problem({ code: "invalid", field, detail });

/**
 * A field such as `notify[1].url` or `env.HOME`, by its own label or by that of the field which holds it.
 * @param {string} field
 * @param {Record<string, string>} labels
 */
function labelOf(field, labels) {
  const path = field.replace(/\[\d+\]/g, "");
  const [known] = Object.keys(labels)
    .filter((name) => path === name || path.startsWith(`${name}.`))
    .sort((one, other) => other.length - one.length);
  const index = field.match(/\[(\d+)\]/)?.[1];
  return known && [labels[known], path.slice(known.length + 1), index && `(${+index + 1})`].filter(Boolean).join(" ");
}

/**
 * A node's message is written for the API and the command line. This has the names that the page shows.
 * @param {unknown} error
 * @param {Record<string, string>} [labels] By field.
 */
export function explain(error, labels = {}) {
  const { code, field, message } = asProblem(error);
  if (code === "no_quorum") return t("Nothing was changed: this node has no quorum.");
  if (code === "outcome_unknown")
    return t("The leader did not answer, so this may or may not have been done. It is safe to try again.");
  const text = message
    .replace(/; [^;]*on the command line\)$/, "")
    .replace(/`([\w.]+)`/g, (quoted, name) => (Object.hasOwn(labels, name) ? `“${labels[name]}”` : quoted));
  const label = field && labelOf(field, labels);
  return label ? `${label}: ${text.replace(/^\S+: /, "")}` : text;
}

/**
 * For a write that needs no question.
 * @param {() => Promise<unknown>} write
 * @param {Record<string, string>} [labels]
 */
export const attempt = (write, labels) => write().catch((error) => toast(explain(error, labels), "failed"));

/** @param {NonNullable<typeof open>} question */
function dialog(question) {
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (question.busy) return;
    [question.busy, question.error] = [true, ""];
    try {
      await question.act?.(question.closing.signal);
      if (open === question) dismiss();
    } catch (error) {
      question.error = explain(error, question.labels);
      if (open !== question || !document.querySelector("dialog")?.open) toast(question.error, "failed");
    }
    question.busy = false;
  };
  // A button that is disabled while it works would lose the focus, which a second confirmation needs.
  const state = { disabled: question.ready?.() === false, "aria-disabled": question.busy && "true" };
  return h(
    "dialog.card",
    {
      key: question.id,
      "aria-labelledby": "question",
      created: (element) => element.showModal(),
      onclose: () => {
        question.closing.abort();
        if (open !== question) return;
        open = undefined;
        returnFocus();
      },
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
        question.confirm &&
          h("button", { class: question.destructive ? "danger" : "primary", ...state }, question.confirm),
      ),
    ),
  );
}

export const overlays = () => [
  h("div.toasts", { role: "status" }, said && h("p.card", null, icon(said.state), said.text)),
  open && dialog(open),
];
