// An attempt's output, as it is written.

import { isCutOff, stream } from "../live.js";
import { Problem, address } from "../open/api.js";
import { h, redraw } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, notice } from "../parts.js";

/** More than this makes a page slow. The download has it all. */
const CHARACTERS = 200_000;
const REDRAW_PACE = 100;
// eslint-disable-next-line no-control-regex -- A terminal's colour and cursor codes, which mean nothing here.
const TERMINAL_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;

/** @param {string} route Of the run. */
export function outputPane(route) {
  /** @param {Query} [source] */
  const blank = (source) => ({
    source,
    text: "",
    cut: false,
    ended: false,
    error: "",
    atEnd: true,
    stop: new AbortController(),
  });
  let shown = blank();

  /** @param {typeof shown} output */
  const fill = async (output) => {
    let pending = 0;
    try {
      const reader = await stream(`${route}/logs`, { ...output.source, follow: true }, output.stop.signal);
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        const text = output.text + piece.value;
        output.cut ||= text.length > CHARACTERS;
        output.text = text.slice(-CHARACTERS);
        pending ||= setTimeout(() => {
          pending = 0;
          redraw();
        }, REDRAW_PACE);
      }
    } catch (error) {
      output.error = error instanceof Problem ? error.message : t("The output broke off.");
    }
    output.ended = true;
    redraw();
  };
  /** @param {Query} [source] */
  const restart = (source) => {
    shown.stop.abort();
    shown = blank(source);
    if (source) fill(shown);
  };

  /** @param {Api["Attempt"]} attempt */
  const view = (attempt) => {
    const output = shown;
    const text = output.text.replace(TERMINAL_CODES, "");
    return h(
      "div.output",
      null,
      h(
        "div.row",
        null,
        h("h3", null, t("Output")),
        !output.ended && attempt.state === "running" && badge("running", t("Live")),
        output.cut && h("span.hint", null, t("Only the end is shown")),
        h(
          "a.last",
          { href: address(`${route}/logs`, { ...output.source, stale: isCutOff() }), download: "output.txt" },
          t("Download"),
        ),
      ),
      output.error &&
        notice("late", output.error, h("button.small", { onclick: () => restart(output.source) }, t("Try again"))),
      h(
        "pre",
        {
          tabindex: 0,
          role: "region",
          "aria-label": t("Output"),
          class: !text && "quiet",
          onscroll: ({ target }) => (output.atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8),
          updated: (pane) => output.atEnd && (pane.scrollTop = pane.scrollHeight),
        },
        text || (output.ended ? t("No output") : t("Waiting for output")),
      ),
    );
  };
  return {
    view,
    follow: (/** @type {Query | undefined} */ source) =>
      address("", source) !== address("", shown.source) && restart(source),
  };
}
