// The pieces that pages are made of. A state always has a shape and a word as well as a colour.

import { READER_ZONE, civil, instant, jobName, number, relative, usable } from "./format.js";
import { may, sleep } from "./live.js";
import { address, path } from "./open/api.js";
import { h } from "./open/dom.js";
import { t } from "./open/settings.js";
import { ending, stateName } from "./terms.js";

const CHEVRONS = "M3 3.5l5 4.5l-5 4.5M8.5 3.5l5 4.5l-5 4.5";
const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";
/** @type {Record<string, [tone: string, shape: string]>} */
const MARKS = {
  succeeded: ["good", `${RING}M5.3 8.2l1.9 1.9l3.5-4`],
  failed: ["bad", "M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65h-5.2l-3.65-3.65v-5.2zM5.9 5.9l4.2 4.2m0-4.2l-4.2 4.2"],
  lost: ["bad", "M8 1.2l6.8 6.8l-6.8 6.8l-6.8-6.8zM8 5v3.4M8 10.8v.1"],
  late: ["warn", "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1"],
  skipped: ["warn", CHEVRONS],
  bypassed: ["idle", CHEVRONS],
  not_run: ["idle", `${RING}M5.5 8h5`],
  cancelled: ["idle", `${RING}M3.7 12.3l8.6-8.6`],
  running: ["busy", `${RING}M6.8 5.7v4.6l3.6-2.3z`],
  pending: ["idle", `${RING}M8 4.7v3.3l2.2 1.4`],
  paused: ["idle", `${RING}M6.4 5.8v4.4M9.6 5.8v4.4`],
};
/** @type {Record<string, string>} */
const ALIKE = {
  failing: "failed",
  skipping: "skipped",
  fired: "bypassed",
  expired: "skipped",
  up: "succeeded",
  draining: "late",
  down: "failed",
};

/** @param {string} state */
const markOf = (state) => MARKS[ALIKE[state] ?? state] ?? MARKS.pending;

/** @param {string} state */
export const tone = (state) => markOf(state)[0];

/**
 * @param {string} state
 * @param {Props} [props]
 */
export const icon = (state, props) =>
  h(
    `svg.icon.${tone(state)}`,
    { viewBox: "0 0 16 16", "aria-hidden": "true", ...props },
    h("path", { d: markOf(state)[1] }),
  );

/**
 * @param {string} state
 * @param {string} [word]
 */
export const badge = (state, word = stateName(state)) => h(`span.badge.${tone(state)}`, null, icon(state), word);

/**
 * A skip for its parents is not drawn as a warning. If anything went wrong, a parent shows it.
 * @param {{ state: string, reason?: string | null }} run
 */
export const shownState = ({ state, reason }) => (reason === "parent" ? "bypassed" : state);

/** @param {{ state: string, reason?: string | null }} run */
export const runBadge = (run) => badge(shownState(run), stateName(run.state));

/**
 * @param {string} namespace
 * @param {string} name
 * @param {Query} [query]
 */
export const jobAddress = (namespace, name, query) => address(path`#/jobs/${namespace}/${name}`, query);

/**
 * @param {string} namespace
 * @param {string} name
 */
export const jobLink = (namespace, name) =>
  h(
    "a.name",
    { href: jobAddress(namespace, name), title: jobName(namespace, name) },
    namespace !== "default" && h("bdi.quiet", null, `${namespace}/`),
    h("bdi", null, name),
  );

/**
 * @param {string} namespace
 * @param {string} name
 * @param {Query} [query]
 */
export const roundAddress = (namespace, name, query) => address(path`#/jobs/${namespace}/${name}/round`, query);

/** @param {string} id */
export const runAddress = (id) => path`#/runs/${id}`;

/** @param {string} id */
export const runLink = (id) => h("a.mono", { href: runAddress(id) }, id);

/**
 * @param {string} time
 * @param {string | null} [zone] The reader's by default.
 */
export function stamp(time, zone) {
  const [date, clock] = civil(time, zone).split(" ");
  const title = `${civil(time)} ${READER_ZONE}, ${relative(time)}`;
  return h("time", { datetime: time, title }, h("span.date", null, date, " "), clock);
}

/** @param {string} time */
export const ago = (time) => h("time", { datetime: time, title: `${civil(time)} ${READER_ZONE}` }, relative(time));

/** @param {string | null} [zone] */
export const zoneNote = (zone) => h("span.hint", null, t("Times in {zone}", { zone: usable(zone) }));

/**
 * Oldest on the left. The bars are for the pointer; the job's page has the same for the keyboard.
 * @param {Api["RunSummary"][]} runs Newest first.
 */
export function strip(runs) {
  const counts = Map.groupBy(runs, (run) => run.state);
  const label = [...counts].map(([state, same]) => `${stateName(state)} ${same.length}`).join(", ");
  const bar = (/** @type {Api["RunSummary"]} */ run) =>
    h(`a.${tone(shownState(run))}`, {
      key: run.id,
      href: runAddress(run.id),
      tabindex: -1,
      title: `${civil(run.scheduled_at)} ${stateName(run.state)} ${ending(run.reason)}`,
    });
  return h("span.strip", { role: "img", "aria-label": label || t("No runs yet") }, runs.toReversed().map(bar));
}

/**
 * @param {Child} title
 * @param {Child} below
 * @param {Child[]} tools
 */
export const heading = (title, below, ...tools) =>
  h(
    "header.heading",
    null,
    h("div", null, h("h1", null, title), below && h("p.quiet", null, below)),
    h("div.row", null, tools),
  );

/**
 * @param {string} title
 * @param {Child} tools
 * @param {Child[]} body
 */
export const card = (title, tools, ...body) =>
  h("section.card", { "aria-label": title }, h("header", null, h("h2", null, title), h("div.row", null, tools)), body);

/**
 * @param {string} state
 * @param {Child} text
 * @param {Child} [tool]
 */
export const notice = (state, text, tool) =>
  h(`div.notice.${tone(state)}`, null, icon(state), h("p", null, text), tool);

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (title, ...advice) => h("div.empty", null, h("strong", null, title), advice);

/**
 * A value that is loading, failed to load, or is here. One that could not be renewed stays, marked.
 * @template T
 * @param {import("./live.js").Resource<T>} resource
 * @param {(value: T) => Child} view
 * @returns {Child}
 */
export function loaded({ value, error }, view) {
  if (value !== undefined) {
    const worth = error && error.code !== "unreachable";
    return [worth && notice("late", t("This may be out of date: {cause}", { cause: error.message })), view(value)];
  }
  if (!error) return h("div.loading", { role: "status", "aria-label": t("Loading") }, h("i"), h("i"), h("i"));
  const title = error.code === "not_found" ? t("Not found") : t("This could not be loaded");
  return h("div", { role: "alert" }, empty(title, h("p", null, error.message)));
}

/**
 * Each column is a heading, the classes of its cells, and what a row shows in it.
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string | number} key
 * @param {([string, string, (row: T) => Child] | false)[]} columns
 */
export function table(rows, key, columns) {
  const shown = columns.filter((column) => column !== false);
  const cells = (/** @type {T} */ row) => shown.map(([, kind, cell]) => h("td", { class: kind }, cell(row)));
  return h(
    "div.scroll",
    null,
    h(
      "table.list",
      null,
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          shown.map(([title, kind]) => h(title ? "th" : "td", { class: kind }, title)),
        ),
      ),
      h(
        "tbody",
        null,
        rows.map((row) => h("tr", { key: key(row) }, cells(row))),
      ),
    ),
  );
}

/** @param {import("./live.js").Paged<any>} list */
export function pager(list) {
  const { cursors, value } = list;
  if (!cursors.length && !value?.next) return null;
  // Until the next page has come, this one is still shown.
  const next = () => cursors.at(-1) !== value.next && list.turn([...cursors, value.next]);
  return h(
    "footer.row",
    null,
    h("span.hint", null, t("Page {count}", { count: cursors.length + 1 })),
    h("button.small", { disabled: !cursors.length, onclick: () => list.turn(cursors.slice(0, -1)) }, t("Previous")),
    h("button.small", { disabled: !value?.next, onclick: next }, t("Next")),
  );
}

/**
 * Those with no value are left out.
 * @param {[string, Child][]} pairs
 */
export const facts = (...pairs) =>
  h(
    "dl.facts",
    null,
    pairs.map(([name, value]) => (value || value === 0) && h("div", null, h("dt", null, name), h("dd", null, value))),
  );

/**
 * @param {string} label
 * @param {string} chosen
 * @param {[value: string, text: Child][]} options
 * @param {(value: string) => unknown} choose
 */
export const segments = (label, chosen, options, choose) =>
  h(
    "div.segments",
    { role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h("button", { type: "button", "aria-pressed": String(value === chosen), onclick: () => choose(value) }, text),
    ),
  );

/**
 * A filter that a link from another page has set.
 * @param {string} label
 * @param {string} value
 * @param {() => unknown} remove
 */
export const filterChip = (label, value, remove) =>
  value && h("button.chip", { title: t("Remove"), onclick: remove }, h("bdi.clip", null, `${label}: ${value}`), "×");

/** Pause turns into Resume within milliseconds, so a second press this soon was meant for the first. */
const SETTLING_TIME = 500;

/**
 * A button that writes, which needs a quorum. It does nothing while its own promise is awaited.
 * @param {string} label
 * @param {() => unknown} act
 * @param {string} [kind]
 */
export function command(label, act, kind) {
  /** @param {{ currentTarget: HTMLButtonElement }} event */
  const onclick = async ({ currentTarget: button }) => {
    const work = button.ariaDisabled || act();
    if (!(work instanceof Promise)) return;
    // The element outlives a redraw and a change of label. With `disabled` it would lose the focus.
    button.ariaDisabled = "true";
    await Promise.all([work, sleep(SETTLING_TIME)]).finally(() => (button.ariaDisabled = null));
  };
  return h("button", { class: kind, disabled: !may.writeNow(), onclick }, label);
}

/**
 * @param {number} used
 * @param {number | null} [limit]
 */
export const gauge = (used, limit) =>
  h(
    "span.length",
    null,
    h("bdi", null, number(used), limit && h("span.quiet", null, ` / ${number(limit)}`)),
    limit &&
      h(
        "span.gauge.roomy",
        null,
        used > 0 &&
          h("i", {
            class: used < limit ? "busy" : "warn",
            style: { width: `${Math.min(100, (100 * used) / limit)}%` },
          }),
      ),
  );

/** The props of an input for a date and a time of day. With a `max`, the year ends after four digits. */
export const CLOCK_INPUT = { type: "datetime-local", step: 1, min: "1001-01-01T00:00", max: "9999-12-29T00:00" };

/**
 * The props of an input for an instant, which it shows in a zone.
 * @param {string | null | undefined} time
 * @param {string | null | undefined} zone
 * @param {(time: string, clock: string) => unknown} set Also gets the time as it was typed.
 * @returns {Props}
 */
export function timeInput(time, zone, set) {
  /** @param {HTMLInputElement} input */
  const updated = (input) => {
    // While it is half typed its value is empty, and setting that would wipe the rest.
    if (input !== document.activeElement && !input.validity.badInput)
      input.value = time && !Number.isNaN(Date.parse(time)) ? civil(time, zone) : "";
  };
  return {
    ...CLOCK_INPUT,
    updated,
    oninput: ({ target: { value, validity } }) =>
      value && validity.valid ? set(instant(value, zone), value) : set("", ""),
  };
}

/**
 * Chooses between a value and a secret's name. Switching empties it: a password must not become a name, which every
 * role can read.
 * @param {boolean} isSecret
 * @param {(value: Api["TextOrSecret"]) => unknown} set
 */
export const secretToggle = (isSecret, set) =>
  h(
    "label.row",
    null,
    h("input", { type: "checkbox", checked: isSecret, onchange: () => set(isSecret ? "" : { secret: "" }) }),
    t("Secret"),
  );

/**
 * @param {string} label
 * @param {Child} control
 * @param {Child} [hint]
 */
export const field = (label, control, hint) =>
  h("div.field", null, h("label", null, h("span", null, label), control), hint && h("p.hint", null, hint));

/**
 * The suggestions for an input whose `list` is `id`.
 * @param {string} id
 * @param {string[]} [values]
 */
export const suggestions = (id, values) =>
  h(
    "datalist",
    { id, key: id },
    values?.map((value) => h("option", { value })),
  );

export const zoneList = () => suggestions("zones", Intl.supportedValuesOf("timeZone"));

/**
 * The props of a control that edits one property of an object.
 * @template {string} K
 * @param {Record<K, string>} form
 * @param {K} name
 * @returns {Props}
 */
export const bound = (form, name) => ({ value: form[name], oninput: (event) => (form[name] = event.target.value) });

/**
 * A search box that waits for a pause in the typing.
 * @template {string} K
 * @param {string} label
 * @param {Record<K, string>} form
 * @param {K} name
 * @param {() => unknown} search
 */
export const searchBox = (label, form, name, search) =>
  h("input", {
    type: "search",
    "aria-label": label,
    placeholder: label,
    value: form[name],
    oninput: (event) => {
      form[name] = event.target.value;
      soon(search);
    },
    // The address must hold the search before a click leads away from it.
    onblur: flushTyping,
  });

const TYPING_PAUSE = 150;
/** @type {{ timer: number, work: () => unknown } | undefined} */
let waiting;

/** @param {() => unknown} work Replaces any that still waits. */
export function soon(work) {
  forgetTyping();
  waiting = { timer: setTimeout(flushTyping, TYPING_PAUSE), work };
}

export function forgetTyping() {
  clearTimeout(waiting?.timer);
  waiting = undefined;
}

function flushTyping() {
  const work = waiting?.work;
  forgetTyping();
  work?.();
}

/** @param {Record<string, unknown> | null | undefined} labels */
export const tags = (labels) =>
  labels &&
  Object.entries(labels).map(([name, value]) =>
    h("code.tag", null, `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`),
  );
