// The shards of a run that took them from a parent's result. There may be 100,000, so they come in pages.

import { between, duration, number } from "../format.js";
import { Paged } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, card, empty, icon, loaded, pager, segments, table } from "../parts.js";
import { ending, stateName } from "../terms.js";

const ROWS = 10;
const STATES = /** @type {const} */ (["failed", "lost", "cancelled", "skipped", "running", "pending", "succeeded"]);

/** @param {Api["ShardCounts"]} counts */
export const shardCounts = (counts) =>
  h(
    "span.counts.hint",
    null,
    t("{count} shard|{count} shards", { count: counts.total }),
    STATES.filter((state) => counts[state] > 0).map((state) =>
      h(
        "span.badge",
        { key: state, role: "img", title: stateName(state), "aria-label": `${stateName(state)} ${counts[state]}` },
        icon(state),
        number(counts[state]),
      ),
    ),
  );

/**
 * @param {string} route Of the run.
 * @param {(shard: number) => unknown} choose
 */
export function shardsCard(route, choose) {
  let state = "";
  /** @type {Paged<Listed<Api["Shard"]>>} */
  const shards = new Paged(`${route}/shards`, () => ({ state, limit: ROWS }));
  /** @param {string} chosen */
  const narrow = (chosen) => {
    state = chosen;
    return shards.turn([]);
  };
  /** @param {Api["ShardCounts"]} counts */
  const filter = (counts) => {
    /** @type {(value: string, text: string, count: number) => [string, Child]} */
    const option = (value, text, count) => [value, [text, " ", h("small", null, number(count))]];
    const present = STATES.filter((each) => counts[each] > 0 || each === state);
    const options = present.map((each) => option(each, stateName(each), counts[each]));
    return segments(t("State"), state, [option("", t("All"), counts.total), ...options], narrow);
  };
  /**
   * @param {Api["ShardCounts"]} counts
   * @param {Api["Shard"] | undefined} chosen
   */
  const view = (counts, chosen) =>
    card(
      t("Shards by state"),
      filter(counts),
      loaded(shards, ({ items }) =>
        items.length
          ? list(items, chosen, choose)
          : empty(counts.total ? t("No shard matches") : t("Its parent's result lists no shards")),
      ),
      pager(shards),
    );
  return { load: () => shards.load(), items: () => shards.value?.items ?? [], view };
}

/**
 * @param {Api["Shard"][]} shards
 * @param {Api["Shard"] | undefined} chosen
 * @param {(shard: number) => unknown} choose
 */
function list(shards, chosen, choose) {
  /** @param {Api["Shard"]} shard */
  const chip = ({ index }) =>
    h("button.chip", { "aria-pressed": String(index === chosen?.index), onclick: () => choose(index) }, index);
  /** @param {Api["Shard"]} shard */
  const detail = ({ param, reason, attempts }) => [
    h("bdi.name", null, param),
    h("p.note", null, reason && ending(reason, attempts.at(-1))),
  ];
  /** @param {Api["Attempt"] | undefined} last */
  const took = (last) => last && duration(between(last.started_at, last.finished_at));
  return table(shards, (shard) => shard.index, [
    [t("Shard"), "", chip],
    [t("State"), "", (shard) => badge(shard.state)],
    [t("Parameter"), "fill inline", detail],
    [t("Worker"), "short roomy", (shard) => shard.worker],
    [t("Tries"), "number roomy", (shard) => shard.attempts.length],
    [t("Took"), "number roomy", (shard) => took(shard.attempts.at(-1))],
  ]);
}
