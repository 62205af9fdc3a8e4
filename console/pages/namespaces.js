// Namespaces with their settings, their use and their maintenance windows, and the pools that they share.

import { ask, invalid, refusal } from "../dialogs.js";
import { number, wholeNumber } from "../format.js";
import { same } from "../job-draft.js";
import { Resource, inTurns, may, read, readAll, scope } from "../live.js";
import { address } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, bound, card, command, field, gauge, heading, loaded, searchBox, table } from "../parts.js";
import { showQuery } from "../query.js";
import {
  OTHERS,
  changeSettings,
  clusterAlerts,
  defaultAlertTools,
  defaultAlerts,
  namespaceTitle,
  settingsIn,
} from "./default-alerts.js";
import { maintenanceCard } from "./maintenance.js";
import { poolsCard } from "./pools.js";

const ROWS = 20;
const MOST_RUNS = 1000;

/** @typedef {{ name: string, own: Api["Namespace"], counts?: Api["JobCounts"], attempts: number }} Row */
/**
 * @typedef {object} Listing
 * @property {Row[]} rows
 * @property {number} unlisted
 * @property {Api["Namespace"]} others
 * @property {Api["Notify"][] | undefined} inherited The cluster's default alerts.
 * @property {boolean} isCut
 */

/** @param {Run} run */
const attemptsOf = (run) => run.shard_counts?.running ?? run.shards.filter(({ state }) => state === "running").length;

/**
 * @param {string} search
 * @returns {Promise<Listing>}
 */
async function listing(search) {
  const namespace = scope();
  /** @type {[string[], Map<string, Api["Namespace"]>, Api["RunPage"]]} */
  const [withJobs, settings, running] = await Promise.all([
    readAll("/v1/namespaces", { namespace }),
    settingsIn(namespace),
    read("/v1/runs", { namespace, state: "running", limit: MOST_RUNS }),
  ]);
  const runs = Map.groupBy(running.items, (run) => run.namespace);
  const names = [...new Set([namespace, ...[...withJobs, ...settings.keys()].sort()])].filter(
    (name) => name === OTHERS || name.toLowerCase().includes(search.trim().toLowerCase()),
  );
  /** @type {Row[]} */
  const rows = names.slice(0, ROWS).map((name) => ({
    name,
    own: settings.get(name) ?? {},
    attempts: (runs.get(name) ?? []).reduce((sum, run) => sum + attemptsOf(run), 0),
  }));
  await inTurns(rows, async (row) => {
    if (row.name !== OTHERS) row.counts = (await read("/v1/overview/jobs", { namespace: row.name, limit: 1 })).counts;
  });
  const others = settings.get(OTHERS) ?? {};
  const inherited = namespace === OTHERS ? [others.notify ?? []].flat() : await clusterAlerts();
  return { rows, unlisted: names.length - rows.length, others, inherited, isCut: Boolean(running.next) };
}

/**
 * @param {Record<string, string>} query
 * @returns {Page}
 */
export function namespacesPage({ search = "" }) {
  const filter = { search };
  const namespaces = new Resource(() => listing(filter.search));
  const pools = poolsCard();
  const reload = () => namespaces.load();
  const narrow = () => {
    showQuery(filter);
    return reload();
  };
  return {
    title: () => t("Namespaces"),
    load: () => Promise.all([reload(), pools.load()]),
    view: () => [
      heading(t("Namespaces"), t("A namespace exists as soon as it has a job or a setting.")),
      card(
        t("Namespaces"),
        [
          searchBox(t("Name"), filter, "search", narrow),
          may.govern() && command(t("New namespace"), () => edit(undefined, reload), "small"),
        ],
        loaded(namespaces, (value) => list(value, reload)),
      ),
      card(
        t("Default alerts"),
        null,
        loaded(namespaces, (value) => alertList(value, reload)),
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
  const shown = { keep: row?.own.keep ?? "", slots: String(row?.own.slots ?? "") };
  const form = { name: row?.name ?? "", ...shown };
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
          disabled: !may.govern(),
          ...bound(form, "slots"),
        }),
      ),
    ],
    confirm: t("Save"),
    async act() {
      /** @type {Record<string, unknown>} */
      const change = {};
      if (form.keep !== shown.keep) change.keep = form.keep.normalize("NFKC").trim() || undefined;
      if (form.slots !== shown.slots) change.slots = form.slots.trim() ? wholeNumber(form.slots) : undefined;
      if (!row && !Object.keys(change).length) throw invalid("", t("Give it a setting, or create a job in it."));
      // A shorter `keep` would delete the runs of a namespace that the reader took to be new.
      const isInUse = !row && (await read("/v1/jobs", { namespace: form.name, limit: 1 })).items.length > 0;
      if (isInUse) throw refusal(t("That name is taken."));
      await changeSettings(form.name, (now) => {
        // One's own settings may be there from a try whose answer was lost.
        if (!row && now.name && !same({ ...now, ...change }, now)) throw refusal(t("That name is taken."));
        return change;
      });
      await reload();
    },
  });
}

/**
 * @param {Listing} listing
 * @param {() => Promise<unknown>} reload
 */
function list({ rows, unlisted, others, isCut }, reload) {
  // Only a list of all namespaces has the settings of the others.
  const isDefaultKnown = scope() === "*";
  /** @param {Row} row */
  const title = ({ name }) =>
    name === OTHERS
      ? h("span.quiet", null, t("Defaults for all"))
      : h("a.name", { href: address("#/jobs", { namespace: name }), title: t("Its jobs") }, h("bdi", null, name));
  /** @param {Row} row */
  const failing = ({ name, counts }) =>
    counts?.failing
      ? h(
          "a",
          { href: address("#/jobs", { namespace: name, state: "failing" }) },
          badge("failing", number(counts.failing)),
        )
      : null;
  /** @param {Row} row */
  const use = ({ name, own, attempts }) =>
    name === OTHERS
      ? own.slots
        ? `≤ ${number(own.slots)}`
        : t("No limit")
      : gauge(attempts, own.slots ?? others.slots);
  /** @param {Row} row */
  const keep = ({ own }) => own.keep ?? h("span.quiet", null, isDefaultKnown ? (others.keep ?? "90d") : t("Default"));
  return [
    table(rows, (row) => row.name, [
      [t("Name"), "fill", (row) => [title(row), h("p.hint.narrow", null, t("Runs are kept for"), " ", keep(row))]],
      [t("Jobs"), "number", ({ counts }) => counts && number(counts.all)],
      [t("Failing"), "number roomy", failing],
      [t("Attempts"), "number", use],
      [t("Runs are kept for"), "number roomy", keep],
      may.define() && ["", "number", (row) => command(t("Edit"), () => edit(row, reload), "small")],
    ]),
    unlisted > 0 && h("footer.hint", null, t("{count} more can be found by name.", { count: unlisted })),
    isCut && h("footer.hint", null, t("Only the attempts of {count} runs are counted.", { count: MOST_RUNS })),
  ];
}

/**
 * @param {Listing} listing
 * @param {() => Promise<unknown>} reload
 */
const alertList = ({ rows, inherited }, reload) =>
  table(rows, (row) => row.name, [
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
