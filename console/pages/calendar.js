// One calendar, a month at a time. Only the days that were clicked are written, over whatever it holds by then.

import { WEEKDAYS, daysFrom, daysOf, edited, holds, monthAfter, ruleOf, weekdayOf, weeksOf } from "../calendar-days.js";
import { ask, attempt, toast } from "../dialogs.js";
import { civil, jobName } from "../format.js";
import { Resource, may, read, write } from "../live.js";
import { address, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { settings, t } from "../open/settings.js";
import { command, heading, loaded } from "../parts.js";
import { showQuery } from "../query.js";

/** @import { Days, Edits } from "../calendar-days.js" */

const [FIRST_MONTH, LAST_MONTH] = ["1970-01", "2100-12"];
const A_MONDAY = "2024-01-01";

/**
 * @param {string} day
 * @param {Intl.DateTimeFormatOptions} options
 */
const spelled = (day, options) => new Date(day).toLocaleDateString(settings.language, { ...options, timeZone: "UTC" });

/** @param {string} name Such as `mon`. */
export const weekdayName = (name) => spelled(daysFrom(A_MONDAY, 7)[WEEKDAYS.indexOf(name)], { weekday: "short" });

/** @param {string} text */
const isMonth = (text) => /^\d{4}-(0[1-9]|1[0-2])$/.test(text) && text >= FIRST_MONTH && text <= LAST_MONTH;

const today = () => civil(Date.now()).slice(0, 10);

/**
 * @param {Record<string, string>} query
 * @param {string} namespace
 * @param {string} name
 * @returns {Page}
 */
export function calendarPage({ month = "" }, namespace, name) {
  const [route, query] = [path`/v1/calendars/${name}`, { namespace }];
  if (!isMonth(month)) month = today().slice(0, 7);
  /** @type {Edits} */
  const edits = { weekdays: new Map(), days: new Map() };
  /** @type {Resource<Days>} */
  const calendar = new Resource(async () => daysOf(await read(route, query)));
  const unsaved = () => edits.weekdays.size + edits.days.size > 0;
  const discard = () => [edits.weekdays, edits.days].forEach((each) => each.clear());

  /** @param {string} chosen */
  const turn = (chosen) => isMonth(chosen) && showQuery({ month: (month = chosen) });
  let isSaving = false;
  const send = async () => {
    const stored = await read(route, query);
    const { weekdays, add, remove } = edited(daysOf(stored), edits);
    const body = { ...stored, weekdays: [...weekdays], add: [...add], remove: [...remove] };
    await write("PUT", route, { query, body });
    await calendar.load();
    discard();
    toast(t("Saved"));
  };
  const save = async () => {
    isSaving = true;
    await attempt(send, { weekdays: t("Usual days"), add: t("Added") });
    isSaving = false;
  };
  const remove = () =>
    ask({
      title: t("Delete {job}", { job: jobName(namespace, name) }),
      body: () => h("p", null, t("A calendar cannot be brought back. It can be deleted only if no job uses it.")),
      confirm: t("Delete"),
      destructive: true,
      async act() {
        await write("DELETE", route, { query });
        discard();
        location.hash = "#/calendars";
      },
    });

  /** @param {Days} stored */
  const grid = (stored) => {
    const [days, now] = [edited(stored, edits), today()];
    /** @param {string} day */
    const toggle = (day) => {
      const wanted = !holds(days, day);
      const rule = wanted === days.weekdays.has(weekdayOf(day)) ? "usual" : wanted ? "add" : "remove";
      if (edits.days.has(day) && wanted === holds({ ...stored, weekdays: days.weekdays }, day)) edits.days.delete(day);
      else edits.days.set(day, rule);
    };
    /** @param {string} name */
    const weekday = (name) =>
      h(
        "th",
        { scope: "col" },
        h(
          "label",
          null,
          h("input", {
            type: "checkbox",
            disabled: !may.define(),
            checked: days.weekdays.has(name),
            onchange: ({ target: { checked } }) =>
              checked === stored.weekdays.has(name) ? edits.weekdays.delete(name) : edits.weekdays.set(name, checked),
          }),
          weekdayName(name),
        ),
      );
    /** @param {string} day */
    const cell = (day) =>
      h(
        "button",
        {
          key: day,
          class: `${ruleOf(days, day)} ${edits.days.has(day) ? "unsaved" : ""}`,
          disabled: !may.define(),
          "aria-label": day,
          "aria-pressed": String(holds(days, day)),
          "aria-current": day === now && "date",
          onclick: () => toggle(day),
        },
        h("span", null, Number(day.slice(8))),
        h("small", null, { add: t("Added"), remove: t("Holiday"), usual: "" }[ruleOf(days, day)]),
      );
    const week = (/** @type {string[]} */ days) =>
      h(
        "tr",
        null,
        days.map((day) => h("td", null, day && cell(day))),
      );
    return h(
      "table.month",
      { "aria-labelledby": "month", inert: isSaving },
      h("thead", null, h("tr", null, WEEKDAYS.map(weekday))),
      h("tbody", null, weeksOf(month).map(week)),
    );
  };
  /**
   * @param {number} months
   * @param {string} label
   * @param {string} sign
   */
  const step = (months, label, sign) =>
    h("button", { "aria-label": label, "data-repeats": true, onclick: () => turn(monthAfter(month, months)) }, sign);
  /** @param {Days} stored */
  const body = (stored) => [
    heading(
      h("bdi", null, jobName(namespace, name)),
      may.define()
        ? t("Jobs fire on the filled days. Click a day to change it, or tick the usual days of the week.")
        : t("Jobs fire on the filled days."),
      h("a.button", { href: address("#/jobs", { namespace, calendar: name }) }, t("Its jobs")),
      may.define() && command(t("Delete"), remove, "danger-text"),
    ),
    h(
      "section.card",
      null,
      h(
        "header",
        null,
        h("h2", { id: "month", "aria-live": "polite" }, spelled(`${month}-01`, { year: "numeric", month: "long" })),
        h(
          "div.row",
          null,
          step(-12, t("Previous year"), "«"),
          step(-1, t("Previous month"), "‹"),
          h("button", { onclick: () => turn(today().slice(0, 7)) }, t("Today")),
          step(1, t("Next month"), "›"),
          step(12, t("Next year"), "»"),
        ),
      ),
      grid(stored),
    ),
    unsaved() &&
      h(
        "footer.card.row.saving",
        null,
        command(t("Save"), save, "primary"),
        h("button", { disabled: isSaving, onclick: discard }, t("Discard")),
        h("p.hint", null, t("Saving reschedules the jobs that use this calendar.")),
      ),
  ];
  return {
    title: () => jobName(namespace, name),
    load: () => calendar.load(),
    events: { namespace },
    unsaved,
    view: () => loaded(calendar, body),
  };
}
