// Which days a calendar holds, and what an edit makes of them. A day is written `2027-02-05`.

import { DAY } from "./format.js";

export const WEEKDAYS = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/** @typedef {"add" | "remove" | "usual"} Rule */
/** @typedef {{ weekdays: Set<string>, add: Set<string>, remove: Set<string> }} Days */
/** @typedef {{ weekdays: Map<string, boolean>, days: Map<string, Rule> }} Edits */

/** @param {number} time */
const dayAt = (time) => new Date(time).toISOString().slice(0, 10);

/**
 * @param {string} first
 * @param {number} count
 */
export const daysFrom = (first, count) =>
  Array.from({ length: count }, (_, index) => dayAt(Date.parse(first) + index * DAY));

/** @param {string} day */
export const weekdayOf = (day) => WEEKDAYS[(new Date(day).getUTCDay() + 6) % 7];

/**
 * @param {string} month As `2027-02`.
 * @param {number} months
 */
export const monthAfter = (month, months) =>
  dayAt(Date.UTC(Number(month.slice(0, 4)), Number(month.slice(5)) - 1 + months)).slice(0, 7);

/**
 * A month's weeks from Monday, with empty text for the days of other months.
 * @param {string} month
 */
export function weeksOf(month) {
  const days = daysFrom(`${month}-01`, 31).filter((day) => day.startsWith(month));
  const cells = [...Array(WEEKDAYS.indexOf(weekdayOf(days[0]))).fill(""), ...days];
  return Array.from({ length: Math.ceil(cells.length / 7) }, (_, week) =>
    WEEKDAYS.map((_, index) => /** @type {string} */ (cells[7 * week + index] ?? "")),
  );
}

/**
 * @param {Api["Calendar"]} calendar As the node gives it.
 * @returns {Days}
 */
export function daysOf({ weekdays, add, remove }) {
  const expand = (/** @type {string} */ range) => {
    const [first, last = first] = range.split("..");
    return daysFrom(first, (Date.parse(last) - Date.parse(first)) / DAY + 1);
  };
  return { weekdays: new Set(weekdays), add: new Set(add?.flatMap(expand)), remove: new Set(remove?.flatMap(expand)) };
}

/**
 * @param {Days} days
 * @param {string} day
 * @returns {Rule}
 */
export const ruleOf = ({ add, remove }, day) => (add.has(day) ? "add" : remove.has(day) ? "remove" : "usual");

/**
 * @param {Days} days
 * @param {string} day
 */
export const holds = ({ weekdays, add, remove }, day) =>
  add.has(day) || (!remove.has(day) && weekdays.has(weekdayOf(day)));

/**
 * @param {Days} days
 * @param {Edits} edits
 * @returns {Days}
 */
export function edited(days, edits) {
  const [add, remove] = [new Set(days.add), new Set(days.remove)];
  for (const [day, rule] of edits.days) {
    add.delete(day);
    remove.delete(day);
    if (rule !== "usual") ({ add, remove })[rule].add(day);
  }
  const weekdays = WEEKDAYS.filter((name) => edits.weekdays.get(name) ?? days.weekdays.has(name));
  return { weekdays: new Set(weekdays), add, remove };
}
