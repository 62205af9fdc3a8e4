/** The ways in which a call to the cluster, or an attempt, can end badly. */

import type { ProblemCode, Schemas } from "./api.js";

export class QuorateError extends Error {
  override name = "QuorateError";
  /** How many jobs or timers a bulk call had written, in the parts before the one that failed. */
  written = 0;
}

/** The cluster answered, and changed nothing beyond `written`. */
export class RefusedError extends QuorateError {
  override name = "RefusedError";
  readonly status: number;
  readonly code: ProblemCode;
  /** The field at fault. */
  readonly field: string | undefined;
  /** In a bulk call, the index of the item at fault. */
  readonly index: number | undefined;

  constructor(problem: Omit<Schemas["Problem"], "title">) {
    super(problem.detail);
    this.status = problem.status;
    this.code = problem.code;
    this.field = problem.field ?? undefined;
    this.index = problem.index ?? undefined;
  }
}

/** No node could answer. */
export class UnavailableError extends QuorateError {
  override name = "UnavailableError";
  /** Whether the change may have been made all the same. */
  readonly inDoubt: boolean;

  constructor(message: string, inDoubt: boolean, options?: { cause: unknown }) {
    super(message, options);
    this.inDoubt = inDoubt;
  }
}

export type StopReason = "cancelled" | "timeout" | "worker_lost" | "worker_stopped";

/** The `reason` of an attempt's aborted signal. */
export class StoppedError extends Error {
  // Libraries tell an abort from a failure by this name.
  override name = "AbortError";
  readonly reason: StopReason;

  constructor(reason: StopReason) {
    super(`the attempt was told to stop: ${reason}`);
    this.reason = reason;
  }
}

/** Starts the detail of a refused list. It would mislead a caller, who does not know how the items were divided. */
export const PLACE_IN_REQUEST = /^\[\d+\][.:] ?/;
