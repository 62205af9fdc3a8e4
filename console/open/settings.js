// The reader's language and theme, which this browser remembers.

import { chinese } from "./chinese.js";
import { h } from "./dom.js";

/** @typedef {keyof typeof chinese} Phrase */

export const settings = {
  language: localStorage.getItem("language") ?? (navigator.language.startsWith("zh") ? "zh-CN" : "en"),
  theme: localStorage.getItem("theme") ?? "system",
  /** Empty for all. */
  namespace: localStorage.getItem("namespace") ?? "",
};

/**
 * @param {keyof typeof settings} name
 * @param {string} value
 */
export function remember(name, value) {
  settings[name] = value;
  localStorage.setItem(name, value);
  applySettings();
}

export function applySettings() {
  document.documentElement.lang = settings.language;
  document.documentElement.dataset.theme = settings.theme;
}

export const inChinese = () => settings.language === "zh-CN";

/**
 * A phrase in the reader's language. Its type makes the checker refuse one that has no translation.
 * English may give two forms, as `{count} job|{count} jobs`.
 * @param {Phrase} phrase
 * @param {Record<string, string | number | null | undefined>} [values]
 */
export function t(phrase, values = {}) {
  const forms = (inChinese() ? chinese[phrase] : phrase).split("|");
  return forms[values.count === 1 ? 0 : forms.length - 1].replace(/\{(\w+)\}/g, (_, name) =>
    name === "count" ? Number(values.count).toLocaleString(settings.language) : String(values[name] ?? ""),
  );
}

export function preferences() {
  /**
   * @param {"language" | "theme"} name
   * @param {string} label
   * @param {Record<string, string>} options
   */
  const choice = (name, label, options) =>
    h(
      "select",
      { "aria-label": label, value: settings[name], onchange: (event) => remember(name, event.target.value) },
      Object.entries(options).map(([value, text]) => h("option", { value }, text)),
    );
  return [
    choice("language", t("Language"), { en: "English", "zh-CN": "中文" }),
    choice("theme", t("Theme"), { system: t("System theme"), light: t("Light"), dark: t("Dark") }),
  ];
}
