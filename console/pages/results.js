// What a run got from its parents, and what it gave. The JSON is never parsed, which would round large numbers.

import { Resource, isCutOff, stream } from "../live.js";
import { Problem, address } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { loaded } from "../parts.js";

/** Inputs may have a megabyte for each parent. The download has it all. */
const CHARACTERS = 50_000;
const PATIENCE = 15_000;

/**
 * A pane that reads its text only while it is open.
 * @param {string} route Of the run.
 * @param {"inputs" | "results"} name
 */
export function jsonPane(route, name) {
  const text = new Resource(() => beginning(`${route}/${name}`));
  let [isOpen, shown, wanted] = [false, "", ""];
  /** @param {string} version The text is read again when this changes. */
  const load = async (version) => {
    wanted = version;
    if (!isOpen || (shown === wanted && !text.error)) return;
    shown = wanted;
    await text.load();
  };
  /** @param {{ target: HTMLDetailsElement }} event */
  const ontoggle = ({ target }) => {
    isOpen = target.open;
    return load(wanted);
  };
  /** @param {string} title */
  const view = (title) =>
    h(
      "details.card",
      { key: name, ontoggle },
      h("summary.padded", null, title),
      isOpen &&
        loaded(text, (text) =>
          h(
            "div.output",
            null,
            h("pre", { tabindex: 0, role: "region", "aria-label": title }, text.slice(0, CHARACTERS)),
            h(
              "div.row",
              null,
              text.length > CHARACTERS && h("span.hint", null, t("Only the beginning is shown")),
              h(
                "a.last",
                { href: address(`${route}/${name}`, { stale: isCutOff() }), download: `${name}.json` },
                t("Download"),
              ),
            ),
          ),
        ),
    );
  return { load, view };
}

/**
 * All of an answer, or a little more than is shown.
 * @param {string} route
 */
async function beginning(route) {
  const reader = await stream(route, {}, AbortSignal.timeout(PATIENCE));
  let text = "";
  try {
    while (text.length <= CHARACTERS) {
      const piece = await reader.read();
      if (piece.done) return text;
      text += piece.value;
    }
    await reader.cancel();
    return text;
  } catch {
    throw new Problem({ code: "unreachable", detail: t("This node does not answer.") });
  }
}
