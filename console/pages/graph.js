// A job's ancestors and descendants, in columns from left to right.

import { Resource, read } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, card, jobAddress } from "../parts.js";

const [WIDTH, HEIGHT, COLUMN, ROW] = [164, 52, 208, 64];

/** @param {import("./job.js").Subject} subject */
export function graphCard({ route, namespace }) {
  /** @type {Resource<Api["Graph"]>} */
  const graph = new Resource(() => read(`${route}/graph`, { namespace }));
  const view = () => {
    const { jobs = [], complete } = graph.value ?? {};
    return (
      jobs.length > 1 &&
      card(
        t("Dependencies"),
        !complete && h("span.hint", null, t("Only the nearest are shown")),
        h("div.scroll.padded", null, drawing(jobs, namespace)),
      )
    );
  };
  return { load: () => graph.load(), view };
}

/**
 * Each job stands one column past its furthest parent. The node refuses cycles.
 * @param {Api["Relative"][]} jobs
 */
function layOut(jobs) {
  const byName = new Map(jobs.map((job) => [job.name, job]));
  /** @type {Map<Api["Relative"], number>} */
  const depths = new Map();
  /** @type {(job: Api["Relative"]) => number} */
  const depth = (job) => {
    const known =
      depths.get(job) ?? 1 + Math.max(-1, ...job.after.flatMap((name) => byName.get(name) ?? []).map(depth));
    depths.set(job, known);
    return known;
  };
  const columns = Map.groupBy(jobs, depth);
  const rows = Math.max(...[...columns.values()].map((column) => column.length));
  const placed = [...columns]
    .sort(([a], [b]) => a - b)
    .flatMap(([index, column]) =>
      column.map((job, row) => ({ job, x: index * COLUMN, y: (row + (rows - column.length) / 2) * ROW })),
    );
  return { placed, width: (columns.size - 1) * COLUMN + WIDTH, height: (rows - 1) * ROW + HEIGHT };
}

/**
 * @param {Api["Relative"][]} jobs
 * @param {string} namespace
 */
function drawing(jobs, namespace) {
  const { placed, width, height } = layOut(jobs);
  const arrows = placed.flatMap((to) =>
    placed
      .filter((from) => to.job.after.includes(from.job.name))
      .map((from) => {
        const [x, y, endX, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
        return h("path", { d: `M${x} ${y}C${x + 24} ${y} ${endX - 28} ${endY} ${endX} ${endY}m-5-4l5 4l-5 4` });
      }),
  );
  const box = (/** @type {typeof placed[0]} */ { job, x, y }) =>
    h(
      "a.card",
      {
        href: jobAddress(namespace, job.name),
        title: job.after.length ? t("After {jobs}", { jobs: job.after.join(", ") }) : job.name,
        "aria-current": job === jobs[0] && "page",
        style: { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` },
      },
      h("bdi.clip", null, job.name),
      job.last_run
        ? badge(job.last_run.state)
        : badge(job.exists ? "pending" : "failed", job.exists ? t("No runs yet") : t("Not found")),
    );
  return h(
    "div.graph",
    { style: { width: `${width}px`, height: `${height}px` } },
    h("svg", { width, height, "aria-hidden": "true" }, arrows),
    placed.map(box),
  );
}
