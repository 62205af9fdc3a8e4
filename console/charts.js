// Columns over time. The legend gives totals, or the figures of the column that is pointed at.

import { number } from "./format.js";
import { h } from "./open/dom.js";
import { t } from "./open/settings.js";

/**
 * @template Step
 * @typedef {object} Chart
 * @property {string} label
 * @property {Step[]} steps
 * @property {(step: Step) => [kind: string, size: number][]} stack From the bottom up.
 * @property {(steps: Step[]) => [kind: string, name: string, figure: string][]} legend
 * @property {(value: number) => string} scale
 * @property {(step: Step) => string} name Of the step that is pointed at.
 * @property {(step: Step) => string} tick
 * @property {(step: Step) => boolean} incomplete
 * @property {{ index?: number }} pointer Shared by charts that show the same steps.
 */

/**
 * The least round number that holds the value, and whose half is whole.
 * @param {number} value
 */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * ([2, 4, 6, 8, 10].find((digit) => digit * power >= value) ?? 10);
}

/**
 * @template Step
 * @param {Chart<Step>} chart
 */
export function columns({ label, steps, stack, legend, scale, name, tick, incomplete, pointer }) {
  const top = ceiling(Math.max(...steps.map((step) => stack(step).reduce((sum, [, size]) => sum + size, 0))));
  const pointed = pointer.index === undefined ? undefined : steps[pointer.index];
  /** @param {KeyboardEvent} event */
  const onkeydown = ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (move) pointer.index = Math.max(0, Math.min(steps.length - 1, (pointer.index ?? steps.length) + move));
  };
  const leave = () => (pointer.index = undefined);
  /**
   * @param {Step} step
   * @param {number} index
   */
  const column = (step, index) =>
    h(
      "div",
      {
        class: `${step === pointed ? "pointed" : ""} ${incomplete(step) ? "incomplete" : ""}`,
        onpointerenter: () => (pointer.index = index),
      },
      stack(step).map(
        ([kind, size]) => size > 0 && h("i", { class: kind, style: { height: `${(100 * size) / top}%` } }),
      ),
    );
  return h(
    "figure.chart",
    null,
    h(
      "figcaption",
      null,
      legend(pointed ? [pointed] : steps).map(([kind, text, figure]) =>
        h("span", null, h("i", { class: kind }), text, h("b", null, figure)),
      ),
      h("span.hint", null, pointed ? name(pointed) : ""),
    ),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2].map((value) => h("span", null, scale(value))),
      h("span", null, "0"),
    ),
    h(
      "div.plot",
      { role: "img", "aria-label": label, tabindex: 0, onkeydown, onblur: leave, onpointerleave: leave },
      steps.map(column),
    ),
    h(
      "div.axis",
      { "aria-hidden": "true" },
      [0, 1, 2].map((third) => h("span", null, tick(steps[(third * steps.length) / 3]))),
      h("span", null, t("now")),
    ),
  );
}

/** @typedef {"failed" | "skipped" | "succeeded" | "unfinished"} Outcome */

/**
 * Runs, stacked by their outcome.
 * @template {Record<Outcome, number>} Step
 * @param {Omit<Chart<Step>, "stack" | "legend" | "scale">} chart
 */
export function outcomeColumns(chart) {
  /** @type {[Outcome, string, string][]} */
  const kinds = [
    ["failed", "bad", t("Failed")],
    ["skipped", "warn", t("Skipped")],
    ["succeeded", "good", t("Succeeded")],
    ["unfinished", "busy", t("Unfinished")],
  ];
  return columns({
    ...chart,
    scale: number,
    stack: (step) => kinds.map(([outcome, kind]) => [kind, step[outcome]]),
    legend: (steps) =>
      kinds.map(([outcome, kind, text]) => [kind, text, number(steps.reduce((sum, step) => sum + step[outcome], 0))]),
  });
}
