// Nodes and workers.

import { ask, refusal } from "../dialogs.js";
import { number } from "../format.js";
import { Paged, cluster, isCutOff, may, readAll, scope, write } from "../live.js";
import { json, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { ago, badge, card, command, empty, heading, loaded, notice, pager, table, tags } from "../parts.js";

const ROWS = 50;
/** A leader plans nothing while its clock is further than this from the others'. */
const CLOCK_LIMIT = 1000;

/** The cluster's health, as a state, in a few words, and in a sentence. */
export function quorum() {
  const { value, error } = cluster;
  if (error || !value) return { state: "down", brief: t("Offline"), detail: t("This node does not answer.") };
  const up = value.nodes.filter((node) => node.reachable).length;
  const brief = t("{up} of {count} node|{up} of {count} nodes", { up, count: value.nodes.length });
  if (!value.has_quorum)
    return { state: "down", brief: t("No quorum"), detail: value.waiting ?? t("{nodes} in reach", { nodes: brief }) };
  const margin = value.tolerates
    ? t("survives {count} failure|survives {count} failures", { count: value.tolerates })
    : t("no further failure tolerated");
  return {
    state: up < value.nodes.length || (up > 1 && value.tolerates === 0) ? "late" : "up",
    brief,
    detail: `${t("{node} leads", { node: value.leader })} · ${margin}`,
  };
}

/** @returns {Page} */
export function clusterPage() {
  /** @type {Paged<Listed<Api["Worker"]>>} */
  const workers = new Paged("/v1/workers", () => ({ namespace: scope(), limit: ROWS }));
  const load = () => workers.load();
  return {
    title: () => t("Cluster"),
    load,
    view: () => [
      heading(t("Cluster"), quorum().detail),
      cluster.value?.waiting && notice("late", cluster.value.waiting),
      card(
        t("Nodes"),
        cluster.value && h("span.hint", null, t("As {node} sees them", { node: cluster.value.node })),
        loaded(cluster, nodeList),
      ),
      card(
        t("Workers"),
        null,
        loaded(workers, ({ items }) => (items.length ? workerList(items, load) : empty(t("No worker has joined")))),
        pager(workers),
      ),
    ],
  };
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string} consequence
 * @param {() => Promise<unknown>} act
 */
const confirmed = (label, name, consequence, act) =>
  command(
    label,
    () => ask({ title: `${label}: ${name}`, body: () => h("p", null, consequence), confirm: label, act }),
    "small",
  );

/** @param {string} name Of a node that was unreachable when the question was asked. */
async function remove(name) {
  /** @type {Api["Cluster"]} */
  const { nodes } = await json("GET", "/v1/cluster");
  const node = nodes.find((node) => node.name === name);
  if (node && !node.reachable) await write("DELETE", path`/v1/cluster/nodes/${name}`);
  await cluster.load();
  if (node?.reachable) throw refusal(t("{name} is back, so it was not removed.", { name }));
}

/** @param {Api["Cluster"]} cluster */
function nodeList({ nodes, leader }) {
  const reload = () => cluster.load();
  /** @param {Api["Node"]} node */
  const tool = ({ name, reachable, role }) =>
    reachable
      ? name !== leader &&
        role === "voter" &&
        confirmed(t("Make leader"), name, t("The present leader hands over. No due time is lost."), () =>
          write("POST", "/v1/cluster/transfer", { body: { to: name } }).then(reload),
        )
      : confirmed(t("Remove"), name, t("It can come back only as a new member, with an empty data folder."), () =>
          remove(name),
        );
  /** @param {Api["Node"]} node */
  const clock = ({ clock_offset_ms: offset }) => {
    if (typeof offset !== "number") return "–";
    const text = `${offset < 0 ? "−" : "+"}${number(Math.abs(offset))}ms`;
    return Math.abs(offset) > CLOCK_LIMIT ? badge("late", text) : text;
  };
  return table(nodes, (node) => node.name, [
    [t("Name"), "short", (node) => h("bdi.name", null, node.name)],
    [t("State"), "", (node) => (node.reachable ? badge("up") : badge("down", t("Unreachable")))],
    [
      t("Role"),
      "",
      (node) =>
        node.name === leader ? h("strong", null, t("Leader")) : node.role === "voter" ? t("Voter") : t("Learner"),
    ],
    [t("Address"), "fill roomy", (node) => h("code", null, node.address)],
    [t("Entries behind"), "number roomy", (node) => (typeof node.lag === "number" ? number(node.lag) : "–")],
    [t("Clock"), "number roomy", clock],
    [t("Version"), "quiet roomy", (node) => node.version ?? "–"],
    may.administerCluster() && ["", "number", tool],
  ]);
}

/**
 * @param {Api["Worker"][]} workers
 * @param {() => Promise<unknown>} reload
 */
function workerList(workers, reload) {
  /** @param {Api["Worker"]} worker */
  const serves = ({ shell, node, executor, group, handlers }) => {
    const offered = executor ? "XXL-JOB" : handlers.join(", ");
    return [shell && "shell", node && "http", group && `${group}: ${offered}`].filter(Boolean).join(", ");
  };
  /** @param {Api["Worker"]} worker */
  const forget = ({ name, state }) =>
    state === "down" &&
    confirmed(t("Forget"), name, t("Jobs that run on every worker stop waiting for it."), async () => {
      /** @type {Api["Worker"][]} */
      const now = await readAll("/v1/workers");
      const worker = now.find((worker) => worker.name === name);
      if (worker?.state === "down") await write("DELETE", path`/v1/workers/${name}`);
      await reload();
      if (worker && worker.state !== "down") throw refusal(t("{name} is back, so it was not removed.", { name }));
    });
  /**
   * A worker's state is replicated, so it stands still without a quorum.
   * @param {Api["Worker"]} worker
   */
  const standing = ({ name, node, state }) => {
    const member = node ? cluster.value?.nodes.find((member) => member.name === name) : undefined;
    if (state === "down" || !isCutOff() || member?.reachable) return badge(state);
    return member ? badge("down", t("Unreachable")) : badge("pending", t("Unknown"));
  };
  return table(workers, (worker) => worker.name, [
    [t("Name"), "short", (worker) => h("bdi.name", null, worker.name)],
    [t("State"), "", standing],
    [t("Since"), "quiet", (worker) => ago(worker.down_since ?? worker.since)],
    [t("Can run"), "short roomy", serves],
    [t("Labels"), "fill roomy", (worker) => tags(worker.labels)],
    [
      t("Attempts"),
      "number",
      (worker) => [number(worker.attempts), h("span.quiet", null, ` / ${number(worker.slots)}`)],
    ],
    may.administerCluster() && ["", "number", forget],
  ]);
}
