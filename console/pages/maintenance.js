// Maintenance windows: the banner that every page has while one is open, and beginning and ending one.

import { Shown, ask, invalid, toast } from "../dialogs.js";
import { READER_ZONE, between, civil } from "../format.js";
import { Resource, cluster, may, read, readAll, scope, session, sleep, write } from "../live.js";
import { idempotent, isOutcomeUnknown } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { ago, bound, card, command, empty, field, loaded, notice, stamp, table, zoneNote } from "../parts.js";
import { same } from "../values.js";

/** @typedef {Api["MaintenanceWindow"]} Window */

const CLUSTER = "*";
const PACE = 2000;
const MOST_BANNERS = 3;
/** A list may be this old, so a time that has only just passed has probably fired. */
const JUST_DUE = 5000;

/** @type {Resource<Api["Maintenance"]>} */
const maintenance = new Resource(() => read("/v1/pause"));

export async function watchMaintenance() {
  for (;;) {
    if (!document.hidden && !cluster.error) await maintenance.load();
    await sleep(PACE);
  }
}

/** @param {string} namespace */
const openIn = (namespace) => maintenance.value?.windows.find((window) => window.namespace === namespace);

/**
 * @param {string} namespace
 * @param {string} [time] Now by default.
 */
export const isInMaintenance = (namespace, time) =>
  [openIn(namespace), openIn(CLUSTER)].some(
    (window) => window && (!time || !window.until || between(time, window.until) > 0),
  );

/**
 * A due time stays the next one while it waits out its jitter, so it may be long past.
 * @param {Api["JobSummary"]} job
 */
export function nextRun({ namespace, next_at: time }) {
  if (!time) return null;
  if (isInMaintenance(namespace, time)) return t("In maintenance");
  if (between(time) < 0) return ago(time);
  return between(time) < JUST_DUE ? t("now") : t("Waiting to start");
}

/** @param {Window} window */
const mayChange = ({ namespace }) => may.maintain() && (namespace !== CLUSTER || !session.me.namespace);

/** @param {string} namespace */
const reach = (namespace) => (namespace === CLUSTER ? t("The whole cluster") : namespace);

/** @param {Window} window */
const whoAndWhen = ({ by: who, until }) =>
  until
    ? t("Begun by {who}, until {time}.", { who, time: `${civil(until)} ${READER_ZONE}` })
    : t("Begun by {who}, until someone ends it.", { who });

/**
 * The window as it stands now. A dialog must not act on the banner's copy, which may be seconds old.
 * @param {string} namespace
 */
async function current(namespace) {
  /** @type {Api["Maintenance"]} */
  const { windows } = await read("/v1/pause", { namespace });
  return windows.find((window) => window.namespace === namespace);
}

/**
 * Beginning a window that is open gives it a new end.
 * @param {Window} [open]
 */
function begin(open) {
  const form = { namespace: open?.namespace ?? scope(), for: "", isEndless: false };
  const labels = { namespace: t("What stops"), for: t("For how long, from now") };
  /**
   * The last try, if it got no answer.
   * @type {{ namespace: string, body: object, headers: Record<string, string> } | undefined}
   */
  let unanswered;
  /** @type {Shown<Map<string, Window | undefined>>} */
  const known = new Shown(new Map(maintenance.value?.windows.map((window) => [window.namespace, window])));
  /** @type {Resource<string[]>} */
  const namespaces = new Resource(() => readAll("/v1/namespaces"));
  const isFixed = Boolean(open || session.me.namespace);
  const options = () =>
    [...new Set([CLUSTER, ...(namespaces.value ?? []), form.namespace])].map((value) =>
      h("option", { key: value, value }, reach(value)),
    );
  const act = async () => {
    const { namespace } = form;
    const body = { for: form.isEndless ? undefined : form.for.normalize("NFKC").trim() };
    if (body.for === "" && open) return;
    if (body.for === "") throw invalid("for", t("Fill this in, or tick “Until someone ends it”."));
    const now = await current(namespace);
    const lost = unanswered?.namespace === namespace ? unanswered : undefined;
    known.recheck(new Map(known.value).set(namespace, now), (windows) => {
      const before = windows.get(namespace);
      if (!now) return before && open && t("This window has ended meanwhile. Confirm again to begin another.");
      if (same(now, before) || (lost && now.by === session.me.name)) return false;
      return t("Someone has begun or changed this window meanwhile. Confirm again to give it your end.");
    });
    // Under the same key, the node would take another end for a repeat.
    const headers = now && lost && same(lost.body, body) ? lost.headers : idempotent();
    /** @type {Api["Maintenance"]} */
    const { running: count } = await write("POST", "/v1/pause", { query: { namespace }, headers, body }).catch(
      (error) => {
        unanswered = isOutcomeUnknown(error) ? { namespace, body, headers } : undefined;
        throw error;
      },
    );
    await maintenance.load();
    toast(
      t(
        "Nothing starts now. {count} attempt is still running.|Nothing starts now. {count} attempts are still running.",
        { count },
      ),
    );
  };
  if (!isFixed) namespaces.load();
  ask({
    title: open ? t("Change the end") : t("Begin maintenance"),
    labels,
    body: () => {
      const window = known.value.get(form.namespace);
      return [
        h(
          "p",
          null,
          t("No due time, timer, retry or run by hand starts until the window ends. Running attempts finish."),
        ),
        field(labels.namespace, h("select", { disabled: isFixed, ...bound(form, "namespace") }, options())),
        field(labels.for, h("input", { disabled: form.isEndless, ...bound(form, "for") }), t("Such as 2h.")),
        h(
          "label.row",
          null,
          h("input", {
            type: "checkbox",
            checked: form.isEndless,
            onchange: ({ target }) => (form.isEndless = target.checked),
          }),
          t("Until someone ends it"),
        ),
        window && notice("paused", whoAndWhen(window)),
      ];
    },
    confirm: open ? t("Save") : t("Begin maintenance"),
    destructive: !open,
    act,
  });
}

/** @param {Window} window */
function end(window) {
  const [{ namespace }, shown] = [window, new Shown(window)];
  const act = async () => {
    const now = await current(namespace);
    const warning = t("Someone has begun or changed this window meanwhile. Confirm again to end it.");
    if (now) shown.recheck(now, (before) => !same(now, before) && warning);
    /** @type {Api["Maintenance"] | undefined} */
    const left = now && (await write("POST", "/v1/resume", { query: { namespace } }));
    await maintenance.load();
    if (!left) toast(t("It had ended already."));
    else if (left.windows.length) toast(t("It has ended, but another window still stops jobs."), "late");
    else toast(t("Maintenance has ended."));
  };
  ask({
    title: `${t("End maintenance")}: ${reach(namespace)}`,
    body: () => [
      notice("paused", whoAndWhen(shown.value)),
      h("p", null, t("What waited starts at once. Each job treats the due times that it missed as after an outage.")),
    ],
    confirm: t("End maintenance"),
    act,
  });
}

export const beginButton = (kind = "") => may.maintain() && command(t("Begin maintenance"), () => begin(), kind);

/** The cluster's window comes first, and then that of the namespace in view. */
export function maintenanceBanner() {
  const rank = (/** @type {Window} */ { namespace }) => [scope(), CLUSTER].lastIndexOf(namespace);
  const windows = (maintenance.value?.windows ?? []).toSorted((one, other) => rank(other) - rank(one));
  const count = windows.length - MOST_BANNERS;
  /** @param {Window} window */
  const banner = (window) => {
    const { namespace } = window;
    const title =
      namespace === CLUSTER
        ? t("The cluster is in maintenance, and nothing starts.")
        : t("Namespace {namespace} is in maintenance, and nothing in it starts.", { namespace });
    return h(
      "div",
      { key: namespace },
      notice(
        "late",
        [h("strong", null, title), " ", whoAndWhen(window)],
        mayChange(window) && command(t("End maintenance"), () => end(window), "small"),
      ),
    );
  };
  return h(
    "div.maintenance",
    { role: "status", "aria-label": t("Maintenance") },
    windows.slice(0, MOST_BANNERS).map(banner),
    count > 0 && notice("late", h("a", { href: "#/namespaces" }, t("and {count} more", { count }))),
  );
}

/** @param {Api["Maintenance"]} value */
function list({ windows, running: count }) {
  if (!windows.length) return empty(t("No window is open"));
  /** @param {Window} window */
  const tools = (window) =>
    mayChange(window) &&
    h(
      "div.tools",
      null,
      command(t("Change the end"), () => begin(window), "small"),
      command(t("End maintenance"), () => end(window), "small"),
    );
  return [
    table(windows, (window) => window.namespace, [
      [
        t("What stops"),
        "fill",
        (window) => [h("bdi.name", null, reach(window.namespace)), h("p.note", null, window.by)],
      ],
      [t("Since"), "roomy", (window) => stamp(window.since)],
      [t("Ends"), "", (window) => (window.until ? stamp(window.until) : t("By hand"))],
      may.maintain() && ["", "number", tools],
    ]),
    // The node counts those of every namespace that the token reaches.
    isInMaintenance(session.me.namespace ?? CLUSTER) &&
      h("footer.hint", null, t("{count} attempt is still running.|{count} attempts are still running.", { count })),
  ];
}

export const maintenanceCard = () =>
  card(
    t("Maintenance windows"),
    [Boolean(maintenance.value?.windows.length) && zoneNote(), beginButton("small")],
    loaded(maintenance, list),
  );
