// A job's timers: finding, setting and cancelling them.

import { ask } from "../dialogs.js";
import { Paged, may } from "../live.js";
import { json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  badge,
  bound,
  card,
  command,
  empty,
  field,
  loaded,
  pager,
  runLink,
  searchBox,
  segments,
  stamp,
  table,
  zoneList,
} from "../parts.js";

const ROWS = 10;

/** @param {import("./job.js").Subject} subject */
export function timersCard({ route, namespace, reload }) {
  const filter = { prefix: "" };
  /** @type {Paged<Listed<Api["Timer"]>>} */
  const timers = new Paged(`${route}/timers`, () => ({ ...filter, namespace, limit: ROWS }));
  let searched = false;
  /**
   * @param {string} method
   * @param {string} key
   * @param {object} [body]
   */
  const write = (method, key, body) =>
    json(method, route + path`/timers/${key}`, { query: { namespace }, body }).then(reload);

  /** @param {Job} job */
  const set = (job) => {
    const form = { kind: "once", key: "", in: "", cron: "", timezone: "", payload: "" };
    const once = () => field(t("Due in"), h("input", { required: true, placeholder: "30m", ...bound(form, "in") }));
    const recurring = () =>
      h(
        "div.pair",
        { key: "recurring" },
        field(
          t("Cron expression"),
          h("input.mono", { required: true, placeholder: "0 9 * * *", ...bound(form, "cron") }),
        ),
        field(t("Time zone"), h("input", { list: "zones", placeholder: job.timezone, ...bound(form, "timezone") })),
        zoneList(),
      );
    ask({
      title: t("Set a timer"),
      body: () => [
        field(
          t("Key"),
          h("input", { required: true, ...bound(form, "key") }),
          t("A key that exists already is moved."),
        ),
        segments(
          t("Schedule"),
          form.kind,
          [
            ["once", t("Once")],
            ["recurring", t("Recurring")],
          ],
          (kind) => (form.kind = kind),
        ),
        form.kind === "once" ? once() : recurring(),
        field(t("Payload"), h("textarea.mono", bound(form, "payload"))),
      ],
      confirm: t("Set timer"),
      act() {
        const { kind, key, cron, timezone, payload } = form;
        return write(
          "PUT",
          key,
          kind === "once" ? { in: form.in, payload } : { cron, timezone: timezone || undefined, payload },
        );
      },
    });
  };
  /** @param {string} key */
  const cancel = (key) =>
    ask({
      title: t("Cancel timer"),
      body: () => h("p", null, t("Timer {key} will not fire.", { key })),
      confirm: t("Cancel timer"),
      grave: true,
      act: () => write("DELETE", key),
    });
  const search = () => {
    searched = true;
    return timers.turn([]);
  };
  /**
   * @param {Api["Timer"][]} items
   * @param {string | null} [zone]
   */
  const list = (items, zone) =>
    table(items, (timer) => timer.key, [
      [
        t("Key"),
        "fill",
        (timer) => [
          h("bdi.name", null, timer.key),
          timer.cron && h("p.hint", null, h("code", null, timer.cron), " · ", timer.timezone),
          timer.payload && h("p.hint.clip", null, timer.payload),
        ],
      ],
      [t("Due"), "", (timer) => stamp(timer.at, zone)],
      [t("State"), "", (timer) => badge(timer.state)],
      [
        "",
        "number",
        (timer) =>
          timer.state === "pending" && may.manage()
            ? command(t("Cancel"), () => cancel(timer.key), "small")
            : timer.run && runLink(timer.run),
      ],
    ]);
  /** @param {Job} job */
  const view = (job) => {
    const scheduled = job.cron || job.every || job.delay || job.at || job.after;
    if (scheduled && !timers.value?.items.length && !filter.prefix && !searched) return null;
    return card(
      t("Timers"),
      [
        h("span.hint", null, t("{count} pending", { count: job.status.pending_timers })),
        searchBox(t("Key starts with"), filter, "prefix", search),
        may.manage() && command(t("Set a timer"), () => set(job)),
      ],
      loaded(timers, ({ items }) => (items.length ? list(items, job.timezone) : empty(t("No timers")))),
      pager(timers),
    );
  };
  return { load: () => timers.load(), view };
}
