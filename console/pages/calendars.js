// The list of calendars.

import { ask, refusal } from "../dialogs.js";
import { jobName, listed } from "../format.js";
import { Paged, find, may, scope, write } from "../live.js";
import { path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { bound, command, empty, field, heading, loaded, pager, table } from "../parts.js";
import { weekdayName } from "./calendar.js";

const ROWS = 50;

/**
 * @param {string} namespace
 * @param {string} name
 */
export const calendarAddress = (namespace, name) => path`#/calendars/${namespace}/${name}`;

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function calendarsPage({ page = "" }) {
  /** @type {Paged<Listed<Api["Calendar"]>>} */
  const calendars = new Paged("/v1/calendars", () => ({ namespace: scope(), limit: ROWS }), page);
  const purpose = () => t("A job that names a calendar fires only on its days.");
  return {
    title: () => t("Calendars"),
    load: () => calendars.load(),
    view: () => [
      heading(t("Calendars"), purpose(), may.define() && command(t("New calendar"), create, "primary")),
      h(
        "section.card",
        null,
        loaded(calendars, ({ items }) => (items.length ? list(items) : empty(t("There are no calendars")))),
        pager(calendars),
      ),
    ],
  };
}

function create() {
  const form = { name: "", namespace: scope() === "*" ? "default" : scope() };
  ask({
    title: t("New calendar"),
    labels: { name: t("Name"), namespace: t("Namespace") },
    body: () => [
      h(
        "div.pair",
        null,
        field(t("Name"), h("input", { required: true, ...bound(form, "name") })),
        field(t("Namespace"), h("input", { required: true, ...bound(form, "namespace") })),
      ),
      h("p.hint", null, t("It starts with Monday to Friday.")),
    ],
    confirm: t("Create"),
    async act() {
      const [route, query] = [path`/v1/calendars/${form.name}`, { namespace: form.namespace }];
      if (await find(route, query)) throw refusal(t("That name is taken."));
      const made = await write("PUT", route, { query, body: { weekdays: ["mon-fri"] } });
      location.hash = calendarAddress(made.namespace, made.name);
    },
  });
}

/** @param {Api["Calendar"]} calendar */
const usualDays = ({ weekdays }) => listed((weekdays ?? []).map(weekdayName));

/** @param {Api["Calendar"]} calendar */
const link = ({ namespace, name }) =>
  h(
    "a.name",
    { href: calendarAddress(namespace ?? "", name ?? "") },
    h("bdi", null, jobName(namespace ?? "", name ?? "")),
  );

/** @param {Api["Calendar"][]} calendars */
const list = (calendars) =>
  table(calendars, ({ namespace, name }) => `${namespace}/${name}`, [
    [t("Name"), "fill", (calendar) => [link(calendar), h("p.hint.narrow", null, usualDays(calendar))]],
    [t("Usual days"), "fill roomy", usualDays],
  ]);
