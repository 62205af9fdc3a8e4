/** Declares a worker's jobs, again and again until it drains. */

import type { JobDefinition } from "./api.js";
import { PLACE_IN_REQUEST, RefusedError } from "./errors.js";
import type { Logger } from "./logger.js";
import type { Protocol } from "./protocol.js";
import { pause } from "./waits.js";

const REPEAT_MS = 10_000;
const RETRY_MS = 1000;

/** What the first answers say of whether the worker can do its work. Only the first call counts. */
export interface Readiness {
  resolve: () => void;
  reject: (error: Error) => void;
}

/** `jobs` has parents before their children. */
export async function keepDeclaring(
  protocol: Protocol,
  jobs: JobDefinition[],
  readiness: Readiness,
  logger: Logger,
  signal: AbortSignal,
): Promise<void> {
  let logged: string[] = [];
  while (!signal.aborted) {
    const refusals = await declare(protocol, jobs, signal).catch(() => undefined);
    if (refusals) {
      const messages = refusals.map((refusal) => refusal.message);
      for (const message of messages) if (!logged.includes(message)) logger.error(message);
      logged = messages;
      if (refusals[0]) readiness.reject(refusals[0]);
      else readiness.resolve();
    }
    await pause(refusals ? REPEAT_MS : RETRY_MS, signal);
  }
}

/** A call is all or none, so a refused list is halved until one wrong job no longer keeps the others out. */
async function declare(protocol: Protocol, jobs: JobDefinition[], signal: AbortSignal): Promise<RefusedError[]> {
  try {
    if (jobs.length > 0) await protocol.declare(jobs, signal);
    return [];
  } catch (error) {
    if (!(error instanceof RefusedError)) throw error;
    // A process that has been replaced gets a conflict even if it declares nothing, and this then throws.
    if (error.code === "conflict") await protocol.declare([], signal);
    if (jobs.length > 1 && error.code !== "unauthorized") {
      const half = Math.ceil(jobs.length / 2);
      const first = await declare(protocol, jobs.slice(0, half), signal);
      return [...first, ...(await declare(protocol, jobs.slice(half), signal))];
    }
    const { status, code, field } = error;
    const message = error.message.replace(PLACE_IN_REQUEST, "");
    const subject = jobs.length === 1 ? `job "${jobs[0]?.name ?? ""}"` : "the declared jobs";
    return [new RefusedError({ status, code, field, detail: `the cluster refuses ${subject}: ${message}` })];
  }
}
