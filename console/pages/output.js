// An attempt's output, as it is written.

import { isCutOff, stream } from "../live.js";
import { Problem, address } from "../open/api.js";
import { h, redraw } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, notice } from "../parts.js";
import { mayStream } from "../tabs.js";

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
    /** The text on the page, which stands still while part of it is selected. */
    drawn: "",
    pane: /** @type {HTMLElement | undefined} */ (undefined),
    /** Whether more may have been written, which it does not read because other tabs have the streams. */
    paused: false,
    cut: false,
    ended: false,
    error: "",
    atEnd: true,
    stop: new AbortController(),
  });
  let [shown, isRunning] = [blank(), false];

  /** @param {typeof shown} output */
  const fill = async (output) => {
    const { signal } = output.stop;
    let [pending, text] = [0, ""];
    const releaseStream = () => {
      if (mayStream() || !isRunning || output.paused || output.ended) return;
      output.paused = true;
      output.stop.abort();
    };
    addEventListener("streams", releaseStream, { signal });
    output.paused = isRunning && !mayStream();
    try {
      const reader = await stream(`${route}/logs`, { ...output.source, follow: !output.paused }, signal);
      for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
        text += piece.value;
        output.cut ||= text.length > CHARACTERS;
        output.text = text = text.slice(-CHARACTERS);
        pending ||= setTimeout(() => {
          pending = 0;
          redraw();
        }, REDRAW_PACE);
      }
    } catch (error) {
      if (!signal.aborted) output.error = error instanceof Problem ? error.message : t("The output broke off.");
    }
    output.ended = true;
    redraw();
  };
  /**
   * @param {Query} [source]
   * @param {Partial<typeof shown>} [kept]
   */
  const restart = (source, kept) => {
    shown.stop.abort();
    shown = { ...blank(source), ...kept };
    if (source) fill(shown);
  };

  /** @param {Api["Attempt"]} attempt */
  const view = (attempt) => {
    const output = shown;
    const selection = getSelection();
    const isSelected = Boolean(selection?.type === "Range" && output.pane?.contains(selection.anchorNode));
    if (!isSelected) output.drawn = output.text.replace(TERMINAL_CODES, "");
    const text = output.drawn;
    return h(
      "div.output",
      null,
      h(
        "div.row",
        null,
        h("h3", null, t("Output")),
        attempt.state === "running" &&
          (output.paused
            ? badge("paused", t("Paused while other tabs are in use. Click here to go on."))
            : !output.ended &&
              (isSelected ? badge("paused", t("Paused while text is selected")) : badge("running", t("Live")))),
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
          updated: (pane) => {
            output.pane = pane;
            if (output.atEnd && !isSelected) pane.scrollTop = pane.scrollHeight;
          },
        },
        text || (output.ended && !output.paused ? t("No output") : t("Waiting for output")),
      ),
    );
  };
  /**
   * @param {Query | undefined} source
   * @param {boolean} running Whether its attempt is.
   */
  const follow = (source, running) => {
    isRunning = running;
    const { text, drawn, pane, atEnd } = shown;
    if (address("", source) !== address("", shown.source)) restart(source);
    else if (shown.paused && (mayStream() || !running)) restart(source, { text, drawn, pane, atEnd });
  };
  return { view, follow };
}
