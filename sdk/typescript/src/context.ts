/** What a handler is given. */

import type { RunState } from "./api.js";
import type { StopReason } from "./errors.js";

/**
 * It succeeds by returning and fails by throwing. What it returns is its result. If that is not JSON or is too large,
 * the attempt fails, unless the job has no children to read it.
 */
export type Handler = (context: Context) => unknown;

/** By each parent's name: how it ended, and one result for each of its shards, or null where it gave none. */
export type Inputs = Readonly<Record<string, { readonly state: RunState; readonly results: readonly unknown[] }>>;

/** One attempt of one shard. Its functions also work when they are destructured. */
export interface Context {
  readonly namespace: string;
  readonly job: string;
  /** The run's id. */
  readonly run: string;
  readonly worker: string;

  /** The due time, however late the attempt starts. For its day use `date`, since a `Date` has no zone. */
  readonly due: Date;
  /** The day of the due time in the job's zone, such as `2027-01-05`. */
  readonly date: string;
  /** The due time in the job's zone, such as `2027-01-05T02:00:00+08:00`. */
  readonly localTime: string;
  /** The job's zone: an IANA name or an offset. */
  readonly timezone: string;

  /** From 0. */
  readonly shard: number;
  readonly shards: number;
  readonly shardParam: string | undefined;
  /** The job's own parameter. */
  readonly param: string | undefined;

  /** From 1. */
  readonly attempt: number;
  /** It rises with every attempt in the cluster, so a store that keeps the highest can refuse a stale writer. */
  readonly fence: bigint;
  /** The same for all attempts of one shard of one due time or timer. */
  readonly idempotencyKey: string;

  /** Of a timer or a trigger. */
  readonly payload: string | undefined;
  /** The timer's key. */
  readonly timer: string | undefined;
  readonly timerVersion: bigint | undefined;
  /** Whether its due time does not tell the run from others, as when it was triggered by hand. */
  readonly manual: boolean;

  /** It is aborted, with a `StoppedError`, when the attempt must stop. */
  readonly signal: AbortSignal;
  /** Why the attempt must stop, if it must. It is up to date even while the event loop is blocked. */
  readonly stopReason: StopReason | undefined;
  /** Throws the signal's reason if the attempt must stop. It too works while the event loop is blocked. */
  readonly throwIfStopped: () => void;

  /** Adds a line to the attempt's output, formatted as by `console.log`. */
  readonly log: (...values: unknown[]) => void;
  /** What the run's parents gave. It is frozen, since shards share it. It waits out an outage until stopped. */
  readonly inputs: () => Promise<Inputs>;
  /** Sets the result, in place of what the handler returns. It throws if that is not JSON, or is over 1 MiB. */
  readonly setResult: (value: unknown) => void;
  /**
   * Says that there is nothing to do, and adds the reason to the output. If the handler then returns, its shard ends as
   * `skipped`, with no result, retry or alert.
   */
  readonly skip: (reason: string) => void;
}
