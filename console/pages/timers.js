// A job's timers: finding and cancelling them.

import { Shown, ask, refusal, toast } from "../dialogs.js";
import { civil } from "../format.js";
import { Paged, Resource, find, may, read, write } from "../live.js";
import { idempotent, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, card, command, empty, facts, loaded, pager, runLink, searchBox, stamp, table } from "../parts.js";
import { stateName } from "../terms.js";
import { timerDialog } from "./timer-dialog.js";

const ROWS = 10;

/** @param {import("./job.js").Subject} subject */
export function timersCard(subject) {
  const { route, namespace, reload } = subject;
  const filter = { prefix: "" };
  /** @type {Paged<Listed<Api["Timer"]>>} */
  const timers = new Paged(`${route}/timers`, () => ({ ...filter, namespace, limit: ROWS }));
  /**
   * The states of the listed timers' runs, by id. A success is final, so it is not read again.
   * @type {Resource<Map<string, string | undefined>>}
   */
  const outcomes = new Resource(async () => {
    const known = outcomes.value;
    /** @type {(id: string) => Promise<[string, string | undefined]>} */
    const outcome = async (id) => [
      id,
      known?.get(id) === "succeeded" ? "succeeded" : (await find(path`/v1/runs/${id}`))?.state,
    ];
    const fired = (timers.value?.items ?? []).flatMap(({ state, run }) => (state === "fired" && run) || []);
    return new Map(await Promise.all(fired.map(outcome)));
  });
  let searched = false;

  /**
   * @param {Api["Timer"]} timer
   * @param {string} zone
   */
  const cancel = ({ key, at, cron }, zone) => {
    const due = new Shown(at);
    ask({
      title: t("Cancel timer"),
      body: () => h("p", null, t("Timer {key} will not fire.", { key })),
      confirm: t("Cancel timer"),
      destructive: true,
      async act() {
        const address = route + path`/timers/${key}`;
        /** @type {Api["Timer"]} */
        let timer = await read(address, { namespace });
        const moved = t("It has been moved to {time}. Confirm again to cancel it.", { time: civil(timer.at, zone) });
        if (timer.state === "pending" && !cron) due.recheck(timer.at, (before) => before !== timer.at && moved);
        // Cancelling one that has fired would stop its retries, which is not what was asked.
        if (timer.state === "pending") timer = await write("DELETE", address, { query: { namespace } });
        await reload();
        if (timer.state === "fired") throw refusal(t("It was too late: this timer has already fired."));
        if (timer.state === "expired") throw refusal(t("This timer has expired meanwhile, and did not fire."));
        toast(t("Timer {key} was cancelled.", { key }));
      },
    });
  };
  const replay = () => {
    const [{ prefix }, headers] = [filter, idempotent()];
    ask({
      title: t("Replay failed timers"),
      body: () => [
        h(
          "p",
          null,
          t(
            "Timers that failed or were lost in the last 30 days run again, unless they have expired, moved or been cancelled since.",
          ),
        ),
        prefix && facts([t("Key starts with"), h("bdi", null, prefix)]),
      ],
      confirm: t("Replay"),
      async act() {
        /** @type {Api["Count"]} */
        const { count } = await write("POST", `${route}/replay`, { query: { namespace }, headers, body: { prefix } });
        toast(
          count ? t("{count} timer runs again.|{count} timers run again.", { count }) : t("There was none to replay."),
        );
        await reload();
      },
    });
  };
  const search = () => {
    searched = true;
    return timers.turn([]);
  };
  /** @param {Api["Timer"]} timer */
  const standing = ({ state, run }) => {
    const outcome = state === "fired" && run && outcomes.value?.get(run);
    return outcome ? badge(outcome, `${stateName(state)} · ${stateName(outcome)}`) : badge(state);
  };
  /**
   * @param {Api["Timer"][]} items
   * @param {string} zone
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
          h("p.narrow", null, standing(timer)),
        ],
      ],
      [t("Due"), "", (timer) => stamp(timer.at, zone)],
      [t("State"), "roomy", standing],
      [
        "",
        "number",
        (timer) =>
          timer.state === "pending" && may.manage()
            ? h(
                "div.tools",
                null,
                command(t("Move"), () => timerDialog(subject, zone, timer), "small"),
                command(t("Cancel"), () => cancel(timer, zone), "small"),
              )
            : timer.run && runLink(timer.run),
      ],
    ]);
  /** @param {Job} job */
  const view = (job) => {
    const scheduled = job.cron || job.every || job.delay || job.at || job.after;
    if (scheduled && !timers.value?.items.length && !filter.prefix && !searched) return null;
    const zone = job.timezone ?? "UTC";
    return card(
      t("Timers"),
      [
        h("span.hint", null, t("{count} pending", { count: job.status.pending_timers })),
        searchBox(t("Key starts with"), filter, "prefix", search),
        may.manage() && command(t("Set a timer"), () => timerDialog(subject, zone)),
      ],
      loaded(timers, ({ items }) => (items.length ? list(items, zone) : empty(t("No timers")))),
      Boolean(timers.value?.items.length || timers.cursors.length) &&
        h(
          "footer.row.across",
          null,
          h("div.row", null, may.operate() && command(t("Replay failed timers"), replay)),
          pager(timers),
        ),
    );
  };
  return { load: () => timers.load().then(() => outcomes.load()), view };
}
