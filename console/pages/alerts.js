// Where alerts go: as a line that gives no password away, and as controls that edit a list of destinations.

import { alternatives } from "../format.js";
import { drawing, h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { field, secretToggle } from "../parts.js";
import { occasionName } from "../terms.js";
import { foldedFields, tableOf, tableRows } from "./form.js";

/** @typedef {Api["Notify"]} Destination */

const MOST_DESTINATIONS = 8;
/** What other roles get in place of a URL. */
const HIDDEN = "**hidden**";
/** @type {Api["Occasion"][]} */
const OCCASIONS = ["failed", "lost", "skipped", "late", "recovered", "cancelled", "succeeded"];
/**
 * The rows that each table of headers was typed as, where names may be empty or repeat.
 * @type {WeakMap<object, [string, unknown][]>}
 */
const typedRows = new WeakMap();

/**
 * A page may be on a shared screen, so it leaves out all of a URL that may be a password.
 * @param {string} url
 */
export const hostOf = (url) => url.match(/^[^/]*\/\/(?:[^/]*@)?([^/?#]*)/)?.[1] ?? "…";

/** @param {Pick<Destination, "url" | "format" | "to" | "on" | "finish_within">} destination */
export function destinationLine({ url, format, to, on, finish_within }) {
  const place =
    typeof url !== "string" ? url.secret : url === HIDDEN ? t("An address that only admins see") : hostOf(url);
  const parts = [
    format,
    to?.join(", ") ?? place,
    on && t("when a run {does}", { does: alternatives(on.map(occasionName)) }),
    finish_within && t("late after {span}", { span: finish_within }),
  ];
  return h("p", null, parts.filter(Boolean).join(" · "));
}

/** The label of each field of a destination. */
export const destinationLabels = () => ({
  url: "URL",
  format: t("Format"),
  on: t("Tell when a run"),
  finish_within: t("Late after"),
  from: t("Sender"),
  to: t("Recipients"),
  sign: t("Signing key"),
  headers: t("Headers"),
});

/**
 * Each control writes only its own field, so a destination keeps those that are not known here.
 * @param {Api["NotifyList"] | null | undefined} notify
 * @param {(list: Destination[]) => unknown} store
 * @param {string} faulty The field that the node refused, such as `notify[1].url`.
 */
export function destinations(notify, store, faulty) {
  const list = [notify ?? []].flat();
  const [, faultyIndex = "0", faultyName] = faulty.match(/^notify(?:\[(\d+)\])?\.(\w+)/) ?? [];
  /**
   * Adding or removing one draws them all anew, so the focus is given a place.
   * @param {{ target: HTMLElement }} event
   * @param {Destination[]} changed
   */
  const rearrange = async ({ target }, changed) => {
    const frame = target.closest(".destinations");
    store(changed);
    await drawing();
    const place = changed.length > list.length ? "fieldset:last-of-type input" : ":scope > button";
    /** @type {HTMLElement | null | undefined} */ (frame?.querySelector(place))?.focus();
  };
  const one = (/** @type {Destination} */ destination, /** @type {number} */ index) =>
    h(
      "fieldset.fields",
      { key: `${index} of ${list.length}` },
      h("legend", null, t("Destination {count}", { count: index + 1 })),
      controls(
        destination,
        index,
        (changed) => store(list.with(index, changed)),
        index === Number(faultyIndex) ? faultyName : undefined,
      ),
      h(
        "div.whole",
        null,
        h(
          "button.small.danger-text",
          { type: "button", onclick: (event) => rearrange(event, list.toSpliced(index, 1)) },
          t("Remove"),
        ),
      ),
    );
  return h(
    "div.destinations",
    null,
    list.map(one),
    list.length < MOST_DESTINATIONS &&
      h(
        "button.small",
        { type: "button", onclick: (event) => rearrange(event, [...list, { url: "" }]) },
        t("Add a destination"),
      ),
  );
}

/**
 * @param {Destination} destination
 * @param {number} index
 * @param {(destination: Destination) => unknown} store
 * @param {string} [faulty]
 */
function controls(destination, index, store, faulty) {
  const { url, format, on, finish_within, from, to, sign, headers } = destination;
  const labels = destinationLabels();
  /** @param {Partial<Destination>} change An undefined value is left out of the JSON. */
  const set = (change) => store({ ...destination, ...change });
  /**
   * @param {string} name
   * @param {string} shown
   * @param {(text: string) => unknown} type
   * @returns {Props}
   */
  const typed = (name, shown, type) => ({
    spellcheck: "false",
    autocomplete: "off",
    "aria-invalid": name === faulty && "true",
    // What is stored is tidied, and showing that in mid-word would undo a keystroke.
    updated: (control) => control !== document.activeElement && control.value !== shown && (control.value = shown),
    oninput: ({ target }) => type(target.value),
  });
  /** @param {"url" | "sign"} name */
  const credential = (name) => {
    const value = destination[name] ?? "";
    const isSecret = typeof value !== "string";
    const give = (/** @type {Api["TextOrSecret"]} */ given) =>
      set({ [name]: given || (name === "url" ? "" : undefined) });
    const props = typed(name, isSecret ? value.secret : value, (text) => give(isSecret ? { secret: text } : text));
    return h(
      "div.whole.credential",
      { key: name },
      field(
        labels[name],
        h("input.mono", {
          required: name === "url" || isSecret,
          placeholder: isSecret && t("Secret's file"),
          ...props,
        }),
      ),
      secretToggle(isSecret, give),
    );
  };
  const told = on ?? OCCASIONS.slice(0, finish_within ? 4 : 2);
  /** @param {Api["Occasion"]} occasion */
  const tick = (occasion) =>
    h(
      "label.row",
      null,
      h("input", {
        type: "checkbox",
        checked: told.includes(occasion),
        onchange: ({ target }) =>
          set({ on: target.checked ? [...told, occasion] : told.filter((each) => each !== occasion) }),
      }),
      occasionName(occasion),
    );
  const formats = { "": t("By the URL"), webhook: "Webhook", email: t("E-mail"), slack: "Slack" };
  const robots = { dingtalk: t("DingTalk"), wecom: t("WeCom"), feishu: t("Feishu") };
  const text = typeof url === "string" ? url : "";
  const isMail = format ? format === "email" : /^\s*smtp/i.test(text);
  const isSigned = /dingtalk|feishu|larksuite/.test(format ?? hostOf(text));
  const isWebhook = format ? format === "webhook" : !isMail && !isSigned && !/slack|weixin/.test(hostOf(text));
  const lines = (/** @type {string} */ text) => text.split("\n").flatMap((line) => line.trim() || []);
  return [
    credential("url"),
    field(
      labels.format,
      h(
        "select",
        {
          value: format ?? "",
          "aria-invalid": faulty === "format" && "true",
          onchange: ({ target }) => set({ format: target.value || undefined }),
        },
        Object.entries({ ...formats, ...robots }).map(([value, name]) => h("option", { value }, name)),
      ),
    ),
    field(
      labels.finish_within,
      h("input", {
        placeholder: t("Never late"),
        ...typed("finish_within", finish_within ?? "", (text) =>
          set({ finish_within: text.normalize("NFKC") || undefined }),
        ),
      }),
      t("Counted from the due time, such as 4h."),
    ),
    h(
      "div.whole.field",
      { role: "group", "aria-label": labels.on },
      h("strong", null, labels.on),
      h("div.ticks", null, OCCASIONS.map(tick)),
    ),
    Boolean(isMail || from || to) &&
      h(
        "div.whole.pair",
        { key: "mail" },
        field(
          labels.from,
          h(
            "input",
            typed("from", from ?? "", (text) => set({ from: text || undefined })),
          ),
        ),
        field(
          labels.to,
          h("textarea", {
            rows: 1,
            ...typed("to", [to ?? []].flat().join("\n"), (text) => set({ to: text.trim() ? lines(text) : undefined })),
          }),
          t("One on each line."),
        ),
      ),
    isSigned && credential("sign"),
    Boolean(!isMail || headers || sign) &&
      foldedFields(
        isWebhook ? t("Headers and signing") : labels.headers,
        { isUsed: Boolean(headers || (sign && !isSigned)), isAtFault: faulty === "headers" || faulty === "sign" },
        [
          headerRows(`notify-${index}-headers`, headers, (headers) => set({ headers }), faulty === "headers"),
          Boolean(isWebhook || (sign && !isSigned)) && credential("sign"),
        ],
      ),
  ];
}

/**
 * @param {string} name
 * @param {Destination["headers"]} headers
 * @param {(headers: Destination["headers"]) => unknown} set
 * @param {boolean} isAtFault
 */
function headerRows(name, headers, set, isAtFault) {
  /** @param {[string, unknown][]} pairs */
  const store = (pairs) => {
    const table = tableOf(pairs) ?? {};
    typedRows.set(table, pairs);
    set(pairs.length ? table : undefined);
  };
  return h(
    "div.whole.field",
    { class: isAtFault && "at-fault" },
    h("strong", { id: `label-${name}` }, t("Headers")),
    tableRows(name, headers ? (typedRows.get(headers) ?? Object.entries(headers)) : [], store, true),
  );
}
