// A job's ancestors and descendants.

import { diagram } from "../diagram.js";
import { Resource, read } from "../live.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import { badge, card, jobAddress, roundAddress, runBadge } from "../parts.js";

/** @param {import("./job.js").Subject} subject */
export function graphCard({ route, namespace, name }) {
  /** @type {Resource<Api["Graph"]>} */
  const graph = new Resource(() => read(`${route}/graph`, { namespace }));
  const draw = diagram();
  /** @param {Api["Relative"]} job */
  const box = (job) => ({
    name: job.name,
    after: job.after,
    props: {
      href: jobAddress(namespace, job.name),
      title: job.after.length > 0 && t("After {jobs}", { jobs: job.after.join(", ") }),
      "aria-current": job.name === name && "page",
    },
    body: [
      h("bdi", null, job.name),
      job.last_run
        ? runBadge(job.last_run)
        : badge(job.exists ? "pending" : "failed", job.exists ? t("No runs yet") : t("Not found")),
    ],
  });
  const view = () =>
    graph.value &&
    isConnected(graph.value) &&
    card(
      t("Dependencies"),
      [
        !graph.value.complete && h("span.hint", null, t("Only the nearest are shown")),
        h("a.button.small", { href: roundAddress(namespace, name) }, t("Latest round")),
      ],
      draw(graph.value.jobs.map(box)),
    );
  return { load: () => graph.load(), view, isConnected: () => isConnected(graph.value) };
}

/**
 * Whether the job has a parent or a child.
 * @param {Api["Graph"] | undefined} graph
 */
export const isConnected = (graph) => Boolean(graph && graph.jobs.length > 1);
