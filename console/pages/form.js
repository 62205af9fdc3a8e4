// Controls that edit a job in place. Each writes only its own field, and only when it is typed in, so
// whatever the form does not know or was not asked to change goes back exactly as it came.

import { instant, isKnownZone, usable, wholeNumber } from "../format.js";
import { cluster } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { secretToggle, timeInput } from "../parts.js";

/** @typedef {Api["Job"] & { "http.complete": Api["Completion"] }} Choosable */

const BLANK = { text: "", typed: true };
/** @type {{ name: string, row: number } | undefined} */
let toFocus;

export class Form {
  /** @type {Record<string, any>} */
  job = {};
  /** @type {{ field?: string | null, message: string } | undefined} */
  fault;
  /**
   * Of the fields that have been drawn, for errors.
   * @type {Record<string, string>}
   */
  labels = {};
  /**
   * Lists as they are being typed, where rows may be blank.
   * @type {Map<string, { text: string, typed: boolean }[]>}
   */
  #lists = new Map();
  /**
   * The times of day that were typed, which hold in whatever zone is typed after them.
   * @type {Map<string, string>}
   */
  #clocks = new Map();
  /**
   * Tables as they are being typed, where names may be empty or repeat.
   * @type {Map<string, [string, unknown][]>}
   */
  #rows = new Map();

  /** @param {(name: string) => void} changed */
  constructor(changed) {
    this.changed = changed;
  }

  /** @param {Record<string, any>} job */
  start(job) {
    this.job = job;
    for (const typed of [this.#rows, this.#lists, this.#clocks]) typed.clear();
  }

  /** @returns {string} */
  zone() {
    return this.job.timezone ?? cluster.value?.timezone ?? "UTC";
  }

  /** Whether the times that were typed mean what they say. They do not in a zone that the browser lacks. */
  canReadClocks() {
    return this.#clocks.size === 0 || isKnownZone(this.zone());
  }

  /** @param {string} name Such as `http.url`. */
  get(name) {
    const [outer, inner] = name.split(".");
    return inner ? this.job[outer]?.[inner] : this.job[outer];
  }

  /**
   * @param {string} name
   * @param {unknown} value An empty one leaves the field to its default.
   */
  set(name, value) {
    const [outer, inner] = name.split(".");
    const table = inner ? (this.job[outer] ??= {}) : this.job;
    if (value === "" || (Array.isArray(value) && !value.length)) delete table[inner ?? outer];
    else table[inner ?? outer] = value;
    for (const [time, clock] of this.#clocks) this.job[time] = instant(clock, this.zone());
    this.changed(name);
  }

  /** @param {string} name */
  #isAtFault(name) {
    const field = this.fault?.field ?? "";
    return field === name || field.startsWith(`${name}.`) || field.startsWith(`${name}[`);
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {Child} control
   * @param {string} [hint]
   * @returns {Tree<Field>}
   */
  #field(name, label, control, hint) {
    this.labels[name] = label;
    return h(
      "div.field",
      { key: name, class: this.#isAtFault(name) && "at-fault" },
      h("div.row", null, h("label", { id: `label-${name}`, for: `field-${name}` }, label), h("code.hint", null, name)),
      control,
      this.#isAtFault(name) ? h("p.fault", null, this.fault?.message) : hint && h("p.hint", null, hint),
    );
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {Props & { tag?: string, hint?: string, options?: Child }} [props]
   * @returns {Tree<Field>}
   */
  text(name, label, { tag = "input", hint, options, ...props } = {}) {
    const value = String(this.get(name) ?? "");
    const control = h(
      tag,
      {
        id: `field-${name}`,
        spellcheck: "false",
        autocomplete: "off",
        value,
        oninput: ({ target }) => this.set(name, target.value),
        ...props,
      },
      options,
    );
    return this.#field(name, label, control, hint);
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {string} placeholder
   * @returns {Tree<Field>}
   */
  number(name, label, placeholder) {
    return this.text(name, label, {
      placeholder,
      inputmode: "numeric",
      oninput: ({ target: { value } }) => this.set(name, wholeNumber(value)),
    });
  }

  /**
   * @template {keyof Choosable & JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {Record<Choosable[Field] & string, string> & Record<string, string>} meanings Of each value, the default first.
   * @returns {Tree<Field>}
   */
  choice(name, label, meanings) {
    const value = this.get(name) ?? Object.keys(meanings)[0];
    const options = Object.keys({ ...meanings, [value]: "" }).map((each) =>
      h("option", { value: each }, each || t("Automatic")),
    );
    return this.text(name, label, { tag: "select", value, options, hint: meanings[value] });
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @returns {Tree<Field>}
   */
  flag(name, label) {
    return h(
      "label.row.whole",
      { key: name },
      h("input", {
        type: "checkbox",
        checked: Boolean(this.get(name)),
        onchange: ({ target }) => this.set(name, target.checked),
      }),
      label,
    );
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @returns {Tree<Field>}
   */
  time(name, label) {
    const props = timeInput(this.get(name), this.zone(), (time, clock) => {
      if (clock) this.#clocks.set(name, clock);
      else this.#clocks.delete(name);
      this.set(name, time);
    });
    return this.#field(name, label, h("input", { id: `field-${name}`, ...props }), usable(this.zone()));
  }

  /**
   * A field whose controls are made elsewhere.
   * @template {JobField} Field
   * @param {Field} name
   * @param {Record<string, string>} labels Of the fields within it.
   * @param {(value: any, set: (value: unknown) => void, faulty: string) => Child} controls
   * @returns {Tree<Field>}
   */
  custom(name, labels, controls) {
    for (const [inner, label] of Object.entries(labels)) this.labels[`${name}.${inner}`] = this.labels[inner] = label;
    return h(
      "div.whole.stack",
      { key: name },
      controls(this.get(name), (value) => this.set(name, value), this.fault?.field ?? ""),
      this.#isAtFault(name) && h("p.fault", null, this.fault?.message),
    );
  }

  /** @param {string} name */
  hasList(name) {
    return Array.isArray(this.get(name)) || Boolean(this.#lists.get(name)?.length);
  }

  /** @param {string} name Its value stays until a row is filled in. */
  startList(name) {
    this.#lists.set(name, [BLANK]);
    toFocus = { name, row: 0 };
  }

  /**
   * A row that is left blank is no item, but an empty item that the job came with stays.
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {string} [hint]
   * @param {boolean} [verbatim] Whether an item may be spaces or several lines. Otherwise each line is an item.
   * @returns {Tree<Field>}
   */
  list(name, label, hint, verbatim = false) {
    const items = this.#lists.get(name) ?? [this.get(name) ?? []].flat().map((text) => ({ text, typed: false }));
    /** @param {typeof items} changed */
    const store = (changed) => {
      this.#lists.set(name, changed);
      const filled = changed.filter(({ text, typed }) => !typed || (verbatim ? text : text.trim()));
      const texts = filled.map(({ text }) => text);
      if (texts.length || typeof this.get(name) !== "number") this.set(name, texts);
    };
    const rows = items.map((item, index) => [
      cell(`${label} ${index + 1}`, item.text, (text) => {
        const lines = verbatim || item.text.includes("\n") ? [text] : text.split("\n");
        if (lines.length > 1) toFocus = { name, row: index + lines.length - 1 };
        store(items.toSpliced(index, 1, ...lines.map((text) => ({ text, typed: true }))));
      }),
    ]);
    return this.#field(name, label, editableRows(name, items, BLANK, rows, store), hint);
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {string} [hint]
   * @param {boolean} [secrets] Whether a value may be `{ secret }`.
   * @returns {Tree<Field>}
   */
  table(name, label, hint, secrets = false) {
    const pairs = this.#rows.get(name) ?? Object.entries(this.get(name) ?? {});
    /** @param {[string, unknown][]} changed */
    const store = (changed) => {
      this.#rows.set(name, changed);
      this.set(name, tableOf(changed) ?? "");
    };
    return this.#field(name, label, tableRows(name, pairs, store, secrets), hint);
  }

  /**
   * @template {JobField} Field
   * @param {Field} name Of a field that takes only `{ secret }`.
   * @param {string} label
   * @param {string} hint
   * @returns {Tree<Field>}
   */
  secret(name, label, hint) {
    return this.text(name, label, {
      class: "mono",
      hint,
      placeholder: t("Secret's file"),
      value: this.get(name)?.secret ?? "",
      oninput: ({ target: { value } }) => this.set(name, value && { secret: value }),
    });
  }

  /**
   * @template {JobField} Field
   * @param {Field} name Of a field that takes text or `{ secret }`.
   * @param {string} label
   * @param {string} example
   * @returns {Tree<Field>}
   */
  credential(name, label, example) {
    const value = this.get(name) ?? "";
    const isSecret = typeof value !== "string";
    const input = h("input.mono", {
      id: `field-${name}`,
      spellcheck: "false",
      autocomplete: "off",
      placeholder: isSecret ? t("Secret's file") : example,
      value: isSecret ? value.secret : value,
      oninput: ({ target }) => this.set(name, isSecret ? { secret: target.value } : target.value),
    });
    const toggle = secretToggle(isSecret, (blank) => this.set(name, blank));
    return this.#field(name, label, h("div.credential", null, input, toggle));
  }

  /**
   * @template {JobField} Field
   * @param {Field} name Of a list of numbers, which is typed on one line.
   * @param {string} label
   * @param {string} placeholder
   * @param {string} hint
   * @returns {Tree<Field>}
   */
  numbers(name, label, placeholder, hint) {
    const shown = [this.get(name) ?? []].flat().join(", ");
    return this.text(name, label, {
      placeholder,
      hint,
      // What is stored is tidied, and showing that in mid-word would undo a keystroke.
      value: undefined,
      updated: (control) => control !== document.activeElement && (control.value = shown),
      oninput: ({ target }) => this.set(name, (target.value.match(/[^\s,，、]+/g) ?? []).map(wholeNumber)),
    });
  }

  /**
   * Fields that few jobs need.
   * @template {Tree} Control
   * @param {string} label
   * @param {Control[]} controls
   * @returns {Tree<NonNullable<Control["edits"]>>}
   */
  folded(label, controls) {
    const names = controls.map(({ props }) => props.key);
    const [isUsed, isAtFault] = [names.some((name) => this.get(name)), names.some((name) => this.#isAtFault(name))];
    return foldedFields(label, { isUsed, isAtFault }, controls);
  }
}

/**
 * It starts open if it is used, and opens at a fault.
 * @param {string} label
 * @param {{ isUsed: boolean, isAtFault: boolean }} state
 * @param {Child} fields
 */
export const foldedFields = (label, { isUsed, isAtFault }, fields) =>
  h(
    "details.whole",
    {
      key: "folded",
      created: (details) => (details.open = isUsed || isAtFault),
      updated: (details) => (details.open ||= isAtFault),
    },
    h("summary", null, label),
    h("div.fields", null, fields),
  );

/**
 * The table that rows stand for, unless all are blank.
 * @param {[string, any][]} pairs
 */
export function tableOf(pairs) {
  const filled = pairs.filter(([key, value]) => key || value);
  return filled.length ? Object.fromEntries(filled) : undefined;
}

/**
 * @param {string} name The element `label-NAME` labels the rows.
 * @param {[string, unknown][]} pairs
 * @param {(pairs: [string, unknown][]) => unknown} store
 * @param {boolean} secrets Whether a value may be `{ secret }`.
 */
export function tableRows(name, pairs, store, secrets) {
  const rows = pairs.map(([key, value], index) => [
    cell(
      t("Name"),
      key,
      (text) => store(pairs.with(index, [text, value])),
      key && pairs.findIndex(([other]) => other === key) < index ? t("This name is given twice.") : "",
    ),
    (secrets ? textOrSecret : plainValue)(value, (changed) => store(pairs.with(index, [key, changed]))),
  ]);
  return editableRows(name, pairs, ["", ""], rows, store);
}

/**
 * Enter goes to the next cell, or starts a row. Shift and Enter break a line.
 * @template T
 * @param {string} name
 * @param {T[]} items
 * @param {NoInfer<T>} blank
 * @param {Child[][]} rows The cells of each item.
 * @param {(items: T[]) => unknown} store
 */
function editableRows(name, items, blank, rows, store) {
  /** @param {number} row */
  const insert = (row) => {
    toFocus = { name, row };
    store(items.toSpliced(row, 0, blank));
  };
  /** @type {(row: number) => (event: KeyboardEvent) => void} */
  const onkeydown = (row) => (event) => {
    const { key, shiftKey, isComposing, target } = event;
    if (key !== "Enter" || shiftKey || isComposing || !(target instanceof HTMLTextAreaElement)) return;
    event.preventDefault();
    if (target.nextElementSibling instanceof HTMLTextAreaElement) target.nextElementSibling.focus();
    else insert(row + 1);
  };
  /** @param {HTMLElement} group */
  const updated = (group) => {
    if (toFocus?.name !== name) return;
    group.children[toFocus.row]?.querySelector("textarea")?.focus();
    toFocus = undefined;
  };
  const remove = (/** @type {number} */ row) =>
    h("button", { type: "button", "aria-label": t("Remove"), onclick: () => store(items.toSpliced(row, 1)) }, "×");
  return h(
    "div.rows",
    { role: "group", "aria-labelledby": `label-${name}`, updated },
    rows.map((cells, row) => h("div", { key: row, onkeydown: onkeydown(row) }, cells, remove(row))),
    h("button.small", { type: "button", onclick: () => insert(items.length) }, t("Add")),
  );
}

/**
 * A value that is not text can be changed only as JSON. A text area keeps line breaks, which an input drops.
 * @param {string} label
 * @param {unknown} value
 * @param {(text: string) => unknown} set
 */
function cell(label, value, set, fault = "") {
  const plain = typeof value === "string";
  return h("textarea.mono", {
    rows: 1,
    "aria-label": label,
    spellcheck: "false",
    readonly: !plain,
    value: plain ? value : JSON.stringify(value),
    oninput: ({ target }) => set(target.value),
    updated: (area) => {
      area.setCustomValidity(fault);
      // Pasted lines move to rows of their own, which may leave this one's value as it was before.
      if (plain && area.value !== value.replace(/\r\n?/g, "\n")) area.value = value;
    },
  });
}

/**
 * @param {unknown} value
 * @param {(value: unknown) => unknown} set
 */
const plainValue = (value, set) => cell(t("Value"), value, set);

/**
 * @param {any} value
 * @param {(value: unknown) => unknown} set
 * @returns {Child}
 */
function textOrSecret(value, set) {
  const isSecret = typeof value?.secret === "string";
  return [
    isSecret ? cell(t("Secret's file"), value.secret, (secret) => set({ secret })) : plainValue(value, set),
    secretToggle(isSecret, set),
  ];
}
