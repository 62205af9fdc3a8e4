// One run: its shards, their attempts, the output of one of them, and its inputs and results.

import { ask, refusal } from "../dialogs.js";
import { between, civil, duration, jobName, relative } from "../format.js";
import { Resource, may, read, readPage, write } from "../live.js";
import { idempotent, path } from "../open/api.js";
import { h } from "../open/dom.js";
import { t } from "../open/settings.js";
import {
  badge,
  card,
  command,
  empty,
  facts,
  heading,
  icon,
  jobAddress,
  jobLink,
  loaded,
  notice,
  roundAddress,
  runBadge,
  stamp,
  table,
  zoneNote,
} from "../parts.js";
import { showQuery } from "../query.js";
import { changeName, ending, stateName } from "../terms.js";
import { isConnected } from "./graph.js";
import { isInMaintenance } from "./maintenance.js";
import { outputPane } from "./output.js";
import { jsonPane } from "./results.js";
import { account, origin, shardTotal, took } from "./runs.js";
import { shardsCard } from "./shards.js";
import { milestones } from "./why.js";

/** @param {{ state: string }} work */
const unfinished = ({ state }) => state === "pending" || state === "running";

/**
 * @param {Record<string, string>} query
 * @param {string} id
 * @returns {Page}
 */
export function runPage(query, id) {
  const route = path`/v1/runs/${id}`;
  /** The last attempt is followed unless one was chosen. */
  let chosen = { shard: Number(query.shard), attempt: Number(query.attempt) };
  /**
   * The chosen shard, if it has finished. It stays in view when the list turns to another page.
   * @type {Api["Shard"] | undefined}
   */
  let settled;
  /** @type {Resource<Run>} */
  const run = new Resource(() => read(route));
  /** @type {Resource<Job | undefined>} */
  const job = new Resource(
    async () => run.value && read(path`/v1/jobs/${run.value.job}`, { namespace: run.value.namespace }),
  );
  /** @type {Resource<Api["Graph"] | undefined>} */
  const graph = new Resource(
    async () => run.value && read(path`/v1/jobs/${run.value.job}/graph`, { namespace: run.value.namespace }),
  );
  /** @type {Resource<Api["Change"][]>} */
  const acts = new Resource(async () => {
    const { job, namespace } = /** @type {Run} */ (run.value);
    return (await readPage(path`/v1/jobs/${job}/changes`, { namespace, run: id })).items;
  });
  let actsRead = "";
  const [output, inputs, results] = [outputPane(route), jsonPane(route, "inputs"), jsonPane(route, "results")];
  const fanOut = shardsCard(route, (shard) => choose(shard));

  const selection = () => {
    // A fan-out lists only some of its shards, so a shard's place is not its index.
    const shards = [...fanOut.items(), ...(run.value?.shards ?? []), ...(settled ? [settled] : [])];
    /** @type {Api["Shard"] | undefined} */
    const shard =
      shards.find((shard) => shard.index === chosen.shard) ??
      shards.find((shard) => shard.state === run.value?.state) ??
      shards[0];
    return { shard, attempt: shard?.attempts[chosen.attempt - 1] ?? shard?.attempts.at(-1) };
  };
  const follow = () => {
    const { shard, attempt } = selection();
    if (shard && attempt) chosen.shard = shard.index;
    settled = shard && !unfinished(shard) ? shard : undefined;
    output.follow(shard && attempt && { shard: shard.index, attempt: attempt.number }, attempt?.state === "running");
  };
  const choose = (/** @type {number} */ shard, attempt = NaN) => {
    showQuery((chosen = { shard, attempt }));
    follow();
  };
  const load = async () => {
    await run.load();
    const unread = [job, graph].filter((part) => !part.value && !part.error);
    const version = `${run.value?.state} ${run.value?.finished_at}`;
    // The search goes back through all that was done to the job since, so a finished run asks once.
    const mayHaveActs = run.value && (unfinished(run.value) || actsRead !== version || acts.error);
    actsRead = version;
    await Promise.all([
      mayHaveActs && acts.load(),
      ...unread.map((part) => part.load()),
      run.value?.shard_counts && fanOut.load(),
      inputs.load(version),
      results.load(version),
    ]);
    follow();
  };
  const cancel = () =>
    ask({
      title: t("Cancel run"),
      body: () => h("p", null, t("Its running attempts are stopped, and nothing is retried.")),
      confirm: t("Cancel run"),
      destructive: true,
      async act() {
        /** @type {Run} */
        const now = await write("POST", `${route}/cancel`);
        await load();
        if (!unfinished(now) && now.state !== "cancelled")
          throw refusal(
            t("It was too late: this run has already ended. Its state is: {state}", { state: stateName(now.state) }),
          );
      },
    });
  /** @param {number} [shard] */
  const rerun = (shard) => {
    const headers = idempotent();
    ask({
      title: shard === undefined ? t("Re-run what did not succeed") : t("Re-run shard {shard}", { shard }),
      body: () =>
        h("p", null, t("It starts again as a new attempt, with the same due time and the job's present definition.")),
      confirm: t("Re-run"),
      act: async () => {
        await write("POST", `${route}/rerun`, { headers, body: { shard } });
        [chosen.attempt, settled] = [NaN, undefined];
        await load();
      },
    });
  };

  /** @param {Run} run */
  const body = (run) => {
    const [zone, { shard, attempt }] = [job.value?.timezone, selection()];
    // A run that never had its inputs starts again only with its round.
    const isBypassed = run.reason === "parent";
    const again = !unfinished(run) && run.state !== "succeeded" && !isBypassed && shardTotal(run) > 1;
    return [
      heading(
        [jobLink(run.namespace, run.job), h("span.quiet.mono", null, run.id), runBadge(run)],
        account(run, zone ?? undefined),
        isConnected(graph.value) &&
          h("a.button", { href: roundAddress(run.namespace, run.job, { run: run.id }) }, t("See the round")),
        (run.cause === "schedule" || run.cause === "after") &&
          run.state !== "succeeded" &&
          h("a.button", { href: jobAddress(run.namespace, run.job, { at: run.scheduled_at }) }, t("Explain")),
        may.operate() && [
          unfinished(run) && command(t("Cancel run"), cancel, "danger-text"),
          again && command(t("Re-run what did not succeed"), () => rerun()),
        ],
      ),
      run.error && notice("failed", run.error),
      summary(run, zone, acts.value ?? []),
      run.shard_counts
        ? !run.error && !isBypassed && fanOut.view(run.shard_counts, shard)
        : run.shards.length > 1 && card(t("Shards by worker"), null, shardsByWorker(run.shards, shard, choose)),
      shard?.callback_by && awaiting(shard.callback_by, shard.attempts.at(-1), zone),
      shard &&
        card(
          [t("Shard {shard}", { shard: shard.index }), shard.param].filter(Boolean).join(" · "),
          [
            shard.retry_at && h("span.hint", null, t("Next attempt {when}", { when: relative(shard.retry_at) })),
            may.operate() &&
              !isBypassed &&
              !unfinished(shard) &&
              shard.state !== "succeeded" &&
              command(t("Re-run this shard"), () => rerun(shard.index), "small"),
          ],
          attempt
            ? [attempts(shard, attempt, zone, choose), output.view(attempt)]
            : empty(
                unfinished(shard) ? t("It has not started yet") : t("It never started"),
                h(
                  "p",
                  null,
                  unfinished(shard) && isInMaintenance(run.namespace)
                    ? t("Nothing starts until maintenance ends.")
                    : ending(shard.reason),
                ),
              ),
        ),
      (run.cause === "after" || job.value?.after) && inputs.view(t("Inputs")),
      run.started_at && results.view(t("Results")),
    ];
  };
  return {
    title: () => (run.value ? `${jobName(run.value.namespace, run.value.job)} ${id}` : id),
    load,
    get events() {
      return run.value && { namespace: run.value.namespace, job: run.value.job };
    },
    restless: () => Boolean(run.value && unfinished(run.value)),
    close: () => output.follow(undefined, false),
    view: () => loaded(run, body),
  };
}

/**
 * @param {string} deadline
 * @param {Api["Attempt"] | undefined} attempt
 * @param {string | null | undefined} zone
 */
function awaiting(deadline, attempt, zone) {
  const wait = t("It awaits a callback until {time}.", { time: civil(deadline, zone) });
  return attempt?.http_status
    ? notice("pending", wait)
    : notice("lost", [wait, " ", t("Its node was lost before the answer, so the call may not have arrived.")]);
}

/**
 * What the later steps are counted from. A backfill or a child may start months after its due time, and not be late.
 * @param {Run} run
 * @returns {[string, string]}
 */
function firstStep({ cause, planned_at, scheduled_at, committed_at }) {
  const planned = planned_at ?? (cause === "schedule" || cause === "timer" ? undefined : committed_at);
  return planned && planned !== scheduled_at ? [t("Planned"), planned] : [t("Due"), scheduled_at];
}

/**
 * @param {Run} run
 * @param {string | null | undefined} zone
 * @param {Api["Change"][]} acts What people have done to it, newest first.
 */
const summary = (run, zone, acts) =>
  h(
    "section.card.padded.stack",
    null,
    milestones(
      zone,
      firstStep(run),
      [t("Committed"), run.committed_at],
      [t("Started"), run.started_at],
      [t("Finished"), run.finished_at],
    ),
    h(
      "div.row.across",
      null,
      facts(
        [t("Cause"), origin(run)],
        [t("Due"), firstStep(run)[1] !== run.scheduled_at && stamp(run.scheduled_at, zone)],
        [t("Took"), run.started_at && duration(took(run))],
        [t("Revision then"), run.revision],
      ),
      zoneNote(zone),
    ),
    acts
      .filter(({ what }) => what !== "triggered")
      .toReversed()
      .map(({ what, by, at }) => h("p", null, changeName(what), " · ", h("bdi", null, by), " · ", stamp(at, zone))),
    run.payload && h("div", null, h("p.hint", null, t("Payload")), h("pre.script", { tabindex: 0 }, run.payload)),
  );

/**
 * @param {Api["Shard"][]} shards
 * @param {Api["Shard"] | undefined} chosen
 * @param {(shard: number) => unknown} choose
 */
function shardsByWorker(shards, chosen, choose) {
  const groups = [...Map.groupBy(shards, (shard) => shard.worker ?? "")].sort(([a], [b]) => a.localeCompare(b));
  /** @param {Api["Shard"]} shard */
  const chip = (shard) =>
    h(
      "button.chip",
      {
        key: shard.index,
        "aria-pressed": String(shard === chosen),
        title: stateName(shard.state),
        onclick: () => choose(shard.index),
      },
      icon(shard.state),
      shard.index,
      shard.param && h("bdi.clip.quiet", null, shard.param),
      shard.attempts.length > 1 && h("small", null, `×${shard.attempts.length}`),
    );
  return h(
    "dl.facts.padded",
    null,
    groups.map(([worker, own]) =>
      h("div", { key: worker }, h("dt", null, worker || t("No worker")), h("dd.row", null, own.map(chip))),
    ),
  );
}

/**
 * @param {Api["Shard"]} shard
 * @param {Api["Attempt"]} chosen
 * @param {string | null | undefined} zone
 * @param {(shard: number, attempt: number) => unknown} choose
 */
const attempts = (shard, chosen, zone, choose) =>
  table(shard.attempts.toReversed(), (attempt) => attempt.number, [
    [
      t("Attempt"),
      "",
      (attempt) =>
        h(
          "button.chip",
          { "aria-pressed": String(attempt === chosen), onclick: () => choose(shard.index, attempt.number) },
          `#${attempt.number}`,
        ),
    ],
    [t("State"), "", (attempt) => badge(attempt.state)],
    [
      t("Detail"),
      "fill",
      (attempt) =>
        h(
          "p.note",
          null,
          ending(attempt.reason, attempt),
          attempt.late && ` · ${t("later reported: {state}", { state: stateName(attempt.late.state) })}`,
        ),
    ],
    [t("Worker"), "short", (attempt) => attempt.worker],
    [t("Started"), "roomy", (attempt) => stamp(attempt.started_at, zone)],
    [t("Took"), "number roomy", (attempt) => duration(between(attempt.started_at, attempt.finished_at))],
    [t("Fence"), "number quiet roomy", (attempt) => attempt.fence],
  ]);
