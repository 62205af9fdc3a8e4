// Controls that edit a job in place. Each writes only its own field, and only when it is typed in, so
// whatever the form does not know or was not asked to change goes back exactly as it came.

import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { timeInput } from "./runs.js";

export class Form {
  /** @type {Record<string, any>} */
  job = {};
  /** @type {{ field?: string | null, message: string } | undefined} */
  fault;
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
    this.#rows.clear();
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
   * What is not a whole number goes to the node as text, and comes back with the reason.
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
      oninput: ({ target: { value } }) => this.set(name, /^\d+$/.test(value) ? Number(value) : value),
    });
  }

  /**
   * @template {JobField & keyof Api["Job"]} Field
   * @param {Field} name
   * @param {string} label
   * @param {Record<Api["Job"][Field] & string, string> & Record<string, string>} meanings Of each value, the default first.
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
   * @param {string} zone
   * @returns {Tree<Field>}
   */
  time(name, label, zone) {
    return this.#field(
      name,
      label,
      h("input", { id: `field-${name}`, ...timeInput(this.get(name), zone, (time) => this.set(name, time)) }),
      zone,
    );
  }

  /**
   * @template {JobField} Field
   * @param {Field} name
   * @param {string} label
   * @param {string} [hint]
   * @returns {Tree<Field>}
   */
  list(name, label, hint) {
    /** @type {string[]} */
    const items = Array.isArray(this.get(name)) ? this.get(name) : [];
    const rows = items.map((item, index) => [
      cell(`${label} ${index + 1}`, item, (text) => this.set(name, items.with(index, text))),
    ]);
    const store = (/** @type {string[]} */ changed) => this.set(name, changed);
    return this.#field(name, label, editableRows(name, items, "", rows, store), hint);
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
      const filled = changed.filter(([key, value]) => key || value);
      this.set(name, filled.length ? Object.fromEntries(filled) : "");
    };
    const rows = pairs.map(([key, value], index) => [
      cell(
        t("Name"),
        key,
        (text) => store(pairs.with(index, [text, value])),
        key && pairs.findIndex(([other]) => other === key) < index ? t("This name is given twice.") : "",
      ),
      (secrets ? textOrSecret : plainValue)(value, (changed) => store(pairs.with(index, [key, changed]))),
    ]);
    return this.#field(name, label, editableRows(name, pairs, ["", ""], rows, store), hint);
  }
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
    updated: (area) => area.setCustomValidity(fault),
  });
}

/**
 * @param {unknown} value
 * @param {(value: unknown) => unknown} set
 */
const plainValue = (value, set) => cell(t("Value"), value, set);

/**
 * Switching empties the cell: a password must not become a secret's name, which every role can read.
 * @param {any} value
 * @param {(value: unknown) => unknown} set
 * @returns {Child}
 */
function textOrSecret(value, set) {
  const isSecret = typeof value?.secret === "string";
  return [
    isSecret ? cell(t("Secret's file"), value.secret, (secret) => set({ secret })) : plainValue(value, set),
    h(
      "label.row",
      null,
      h("input", {
        type: "checkbox",
        checked: isSecret,
        onchange: ({ target }) => set(target.checked ? { secret: "" } : ""),
      }),
      t("Secret"),
    ),
  ];
}

/**
 * @template T
 * @param {string} name
 * @param {T[]} items
 * @param {NoInfer<T>} blank
 * @param {Child[][]} rows The cells of each item.
 * @param {(items: T[]) => unknown} store
 */
const editableRows = (name, items, blank, rows, store) =>
  h(
    "div.rows",
    { role: "group", "aria-labelledby": `label-${name}` },
    rows.map((cells, index) =>
      h(
        "div",
        { key: index },
        cells,
        h(
          "button",
          { type: "button", "aria-label": t("Remove"), onclick: () => store(items.toSpliced(index, 1)) },
          "×",
        ),
      ),
    ),
    h("button.small", { type: "button", onclick: () => store([...items, blank]) }, t("Add")),
  );
