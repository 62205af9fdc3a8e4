// Namespaces with their settings, their use and their maintenance windows, and the pools that they share.

import { Shown, ask, invalid, refusal } from "../dialogs.js";
import { number, wholeNumber } from "../format.js";
import { Resource, may, read, readText, scope, session } from "../live.js";
import { OTHERS, changeSettings, settingsIn } from "../namespace-settings.js";
import { address } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, bound, card, command, field, gauge, heading, loaded, searchBox, table } from "../parts.js";
import { showQuery } from "../query.js";
import { same } from "../values.js";
import { defaultAlertTools, defaultAlerts, namespaceTitle } from "./default-alerts.js";
import { maintenanceCard } from "./maintenance.js";
import { poolsCard } from "./pools.js";

const ROWS = 20;
/** Each load has the node go through every job. */
const PACE = 3000;

/** @typedef {{ name: string, own: Api["Namespace"], use: Use }} Row */
/** @typedef {{ all?: number, failing?: number, attempts?: number }} Use */
/**
 * @typedef {object} Listing
 * @property {Row[]} rows
 * @property {Api["Namespace"] | undefined} others The defaults for all, which a token for one namespace cannot read.
 */

/**
 * The jobs by state and the attempts of each namespace. Held attempts count, as they do against `slots`.
 * @param {string} namespace
 */
async function useIn(namespace) {
  /** @type {Map<string, Use>} */
  const use = new Map();
  const text = await readText("/v1/metrics", { namespace });
  for (const [, family, pairs, value] of text.matchAll(/^quorate_namespace_(jobs|attempts)\{(.*)\} (\S+)$/gm)) {
    const labels = Object.fromEntries(
      [...pairs.matchAll(/(\w+)=("(?:[^"\\]|\\.)*")/g)].map(([, name, quoted]) => [name, JSON.parse(quoted)]),
    );
    use.set(labels.namespace, { ...use.get(labels.namespace), [labels.state ?? family]: Number(value) });
  }
  return use;
}

/** @returns {Promise<Listing>} */
async function listing() {
  const namespace = scope();
  const [use, settings] = await Promise.all([useIn(namespace), settingsIn(session.me.namespace ?? OTHERS)]);
  const names = new Set([namespace, ...(namespace === OTHERS ? [...use.keys(), ...settings.keys()].sort() : [])]);
  return {
    rows: [...names].map((name) => ({ name, own: settings.get(name) ?? {}, use: use.get(name) ?? {} })),
    others: session.me.namespace ? undefined : (settings.get(OTHERS) ?? {}),
  };
}

/**
 * @param {Listing} listing
 * @param {string} search
 * @returns {Listing}
 */
function matching({ rows, others }, search) {
  const text = search.trim().toLowerCase();
  return { rows: rows.filter(({ name }) => name === OTHERS || name.toLowerCase().includes(text)), others };
}

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function namespacesPage({ search = "" }) {
  const filter = { search };
  const namespaces = new Resource(listing);
  const pools = poolsCard();
  const reload = () => namespaces.load();
  return {
    title: () => t("Namespaces"),
    pace: PACE,
    load: () => Promise.all([reload(), pools.load()]),
    view: () => [
      heading(t("Namespaces"), t("A namespace exists as soon as it has a job or a setting.")),
      card(
        t("Namespaces"),
        [
          searchBox(t("Name"), filter, "search", () => showQuery(filter)),
          may.administerCluster() && command(t("New namespace"), () => edit(undefined, reload), "small"),
        ],
        loaded(namespaces, (value) => list(matching(value, filter.search), reload)),
      ),
      card(
        t("Default alerts"),
        null,
        loaded(namespaces, (value) => alertList(matching(value, filter.search), reload)),
      ),
      maintenanceCard(),
      pools.view(),
    ],
  };
}

/**
 * @param {Row | undefined} row Left out for a new one.
 * @param {() => Promise<unknown>} reload
 */
function edit(row, reload) {
  const first = { keep: row?.own.keep ?? "", slots: String(row?.own.slots ?? "") };
  const [form, shown] = [{ name: row?.name ?? "", ...first }, new Shown(row?.own ?? {})];
  const labels = { name: t("Name"), keep: t("Runs are kept for"), slots: t("Most attempts at once") };
  ask({
    title: row ? `${t("Edit")}: ${namespaceTitle(row.name)}` : t("New namespace"),
    labels: Object.fromEntries(Object.entries(labels).map(([name, label]) => [`namespaces.${name}`, label])),
    body: () => [
      !row && field(labels.name, h("input", { required: true, ...bound(form, "name") })),
      field(
        labels.keep,
        h("input", { placeholder: t("Default"), ...bound(form, "keep") }),
        t("Such as 90d. A shorter time deletes older runs for good."),
      ),
      field(
        labels.slots,
        h("input", {
          placeholder: t("Default"),
          inputmode: "numeric",
          disabled: !may.administerCluster(),
          ...bound(form, "slots"),
        }),
      ),
    ],
    confirm: t("Save"),
    async act() {
      /** @type {Record<string, unknown>} */
      const change = {};
      if (form.keep !== first.keep) change.keep = form.keep.normalize("NFKC").trim() || undefined;
      if (form.slots !== first.slots) change.slots = form.slots.trim() ? wholeNumber(form.slots) : undefined;
      if (!row && !Object.keys(change).length) throw invalid("", t("Give it a setting, or create a job in it."));
      // A shorter `keep` would delete the runs of a namespace that the reader took to be new.
      const isInUse = !row && (await read("/v1/jobs", { namespace: form.name, limit: 1 })).items.length > 0;
      if (isInUse) throw refusal(t("That name is taken."));
      await changeSettings(form.name, (now) => {
        // One's own settings may be there from a try whose answer was lost.
        if (!row && now.name && !same({ ...now, ...change }, now)) throw refusal(t("That name is taken."));
        const differing = /** @type {const} */ (["keep", "slots"]).filter(
          (name) => name in change && !same(change[name], now[name] ?? undefined),
        );
        shown.recheck(now, (before) => {
          const theirs = differing.filter((name) => !same(now[name], before[name]));
          const settings = theirs.map((name) => `${labels[name]}: ${now[name] ?? t("Default")}`).join("; ");
          return (
            settings &&
            t("Someone has changed this meanwhile ({settings}). Confirm again to replace theirs.", { settings })
          );
        });
        return differing.length ? change : {};
      });
      await reload();
    },
  });
}

/**
 * @param {Listing} listing
 * @param {() => Promise<unknown>} reload
 */
function list({ rows, others }, reload) {
  /** @param {Row} row */
  const title = ({ name }) =>
    name === OTHERS
      ? h("span.quiet", null, t("Defaults for all"))
      : h("a.name", { href: address("#/jobs", { namespace: name }), title: t("Its jobs") }, h("bdi", null, name));
  /** @param {Row} row */
  const failing = ({ name, use }) =>
    use.failing
      ? h(
          "a",
          { href: address("#/jobs", { namespace: name, state: "failing" }) },
          badge("failing", number(use.failing)),
        )
      : null;
  /** @param {Row} row */
  const attempts = ({ name, own, use }) =>
    name === OTHERS
      ? own.slots
        ? `≤ ${number(own.slots)}`
        : t("No limit")
      : others || own.slots
        ? gauge(use.attempts ?? 0, own.slots ?? others?.slots)
        : [number(use.attempts ?? 0), h("span.quiet", null, ` / ${t("Default")}`)];
  /** @param {Row} row */
  const keep = ({ own }) => own.keep ?? h("span.quiet", null, others ? (others.keep ?? "90d") : t("Default"));
  return [
    table(rows.slice(0, ROWS), (row) => row.name, [
      [t("Name"), "fill", (row) => [title(row), h("p.hint.narrow", null, t("Runs are kept for"), " ", keep(row))]],
      [t("Jobs"), "number", ({ name, use }) => name !== OTHERS && number(use.all ?? 0)],
      [t("Failing"), "number roomy", failing],
      [t("Attempts"), "number", attempts],
      [t("Runs are kept for"), "number roomy", keep],
      may.define() && ["", "number", (row) => command(t("Edit"), () => edit(row, reload), "small")],
    ]),
    rows.length > ROWS &&
      h("footer.hint", null, t("{count} more can be found by name.", { count: rows.length - ROWS })),
  ];
}

/**
 * @param {Listing} listing
 * @param {() => Promise<unknown>} reload
 */
function alertList({ rows, others }, reload) {
  const inherited = others && [others.notify ?? []].flat();
  return table(rows.slice(0, ROWS), (row) => row.name, [
    [
      t("Namespace"),
      "fill",
      ({ name, own }) => [
        h(name === OTHERS ? "span.quiet" : "bdi.name", null, namespaceTitle(name)),
        h("div.narrow", null, defaultAlerts(name, own.notify, inherited)),
      ],
    ],
    [t("Who is told"), "fill roomy", ({ name, own }) => defaultAlerts(name, own.notify, inherited)],
    may.maintain() && [
      "",
      "number",
      ({ name, own }) => h("div.tools", null, defaultAlertTools(name, own.notify, inherited, reload)),
    ],
  ]);
}
