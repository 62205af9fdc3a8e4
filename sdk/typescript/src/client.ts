/** Jobs, triggers and timers, through any node. */

import { randomUUID } from "node:crypto";
import type * as api from "./api.js";
import { type Item, JOBS, parentsFirst, TIMERS, writeInParts } from "./bulk.js";
import { type ConnectionOptions, resolveConnection } from "./connection.js";
import { RefusedError, UnavailableError } from "./errors.js";
import { parse, parseAnswer, stringify } from "./json.js";
import { type Call, Nodes } from "./nodes.js";
import { pause } from "./waits.js";

// A node that is alive answers within five seconds, if only to say that it has no quorum.
const ANSWER_MS = 8000;
const RETRY_MS = 100;
// A call gets one more millisecond for this much of its body.
const BYTES_PER_MS = 256;

export interface ClientOptions extends ConnectionOptions {
  /** How long a call tries node after node before it throws `UnavailableError`. The default is 15,000. */
  patienceMs?: number | undefined;
}

export interface CallOptions {
  /** Ends the call, which then throws the signal's reason. A write may have been made all the same. */
  signal?: AbortSignal | undefined;
}

type Request = Pick<Call<unknown>, "query" | "headers" | "body" | "signal"> & { parse?: (text: string) => unknown };

/** Answers are the API's JSON, with `version`, `timer_version` and `fence` as bigints. */
export class Client {
  readonly #nodes: Nodes;
  readonly #patienceMs: number;

  constructor(options: ClientOptions = {}) {
    this.#patienceMs = options.patienceMs ?? 15_000;
    if (!(this.#patienceMs >= 0)) throw new RangeError(`patienceMs is ${this.#patienceMs}, and must be 0 or more`);
    this.#nodes = new Nodes(resolveConnection(options));
  }

  /** Creates a job. A name that is taken is refused with the code `precondition_failed`. */
  async createJob(job: api.JobDefinition, { signal }: CallOptions = {}): Promise<api.Job> {
    return this.#call("PUT", ["jobs", job.name], { body: stringify(job), headers: { "if-none-match": "*" }, signal });
  }

  /** Creates a job, or overwrites the one of its name. */
  async putJob(job: api.JobDefinition, { signal }: CallOptions = {}): Promise<api.Job> {
    return this.#call("PUT", ["jobs", job.name], { body: stringify(job), signal });
  }

  /**
   * Creates or overwrites any number of jobs, parents first, in parts of 2,000 jobs or 1 MiB. Each part is all or
   * none, and the first that fails ends the call.
   */
  async putJobs(jobs: Iterable<api.JobDefinition>, { signal }: CallOptions = {}): Promise<api.Counts> {
    const items = parentsFirst([...jobs]).map(({ job, index }) => ({ index, name: job.name, json: stringify(job) }));
    return writeInParts(JOBS, items, (body) => this.#call("POST", ["jobs"], { body, signal }));
  }

  getJob(name: string, { signal }: CallOptions = {}): Promise<api.Job> {
    return this.#call("GET", ["jobs", name], { signal });
  }

  /** By name. `search` is text in the name or the description. */
  listJobs({ search, signal }: { search?: string } & CallOptions = {}): AsyncGenerator<api.Job> {
    return this.#list(["jobs"], { search }, signal);
  }

  /** Deletes the job, if it exists. For 30 days, `undeleteJob` brings it back. */
  async deleteJob(name: string, { signal }: CallOptions = {}): Promise<void> {
    try {
      await this.#call("DELETE", ["jobs", name], { signal });
    } catch (error) {
      if (!(error instanceof RefusedError && error.code === "not_found")) throw error;
    }
  }

  /** Brings back the job last deleted under this name, paused, with its timers and history. */
  undeleteJob(name: string, { signal }: CallOptions = {}): Promise<api.Job> {
    return this.#call("POST", ["jobs", name, "undelete"], { signal });
  }

  pauseJob(name: string, { signal }: CallOptions = {}): Promise<api.Job> {
    return this.#call("POST", ["jobs", name, "pause"], { signal });
  }

  resumeJob(name: string, { signal }: CallOptions = {}): Promise<api.Job> {
    return this.#call("POST", ["jobs", name, "resume"], { signal });
  }

  /** Runs a job now, and gives the run. An `idempotencyKey` that was used within 30 days gives its first run. */
  async trigger(
    job: string,
    options: api.TriggerFields & { idempotencyKey?: string } & CallOptions = {},
  ): Promise<api.Run> {
    const { idempotencyKey = randomUUID(), signal, ...fields } = options;
    const headers = { "idempotency-key": idempotencyKey };
    return this.#call("POST", ["jobs", job, "trigger"], { body: stringify(fields), headers, signal });
  }

  getRun(id: string, { signal }: CallOptions = {}): Promise<api.Run> {
    return this.#call("GET", ["runs", id], { signal });
  }

  /** Newest first. */
  listRuns(job: string, { states, signal }: { states?: api.RunState[] } & CallOptions = {}): AsyncGenerator<api.Run> {
    return this.#list(["jobs", job, "runs"], { state: states?.join() }, signal);
  }

  /** The run's `state`, and its `results`: one for each shard, or null where it has none. */
  getResults(run: string, { signal }: CallOptions = {}): Promise<api.Results> {
    // A result is the application's own JSON, in which `version` is a field like any other.
    return this.#call("GET", ["runs", run, "results"], { parse, signal });
  }

  /** The round of a due time or of a run; by default, the latest. */
  async getRound(job: string, options: { at?: Date | string; run?: string } & CallOptions = {}): Promise<api.Round> {
    const { at, run, signal } = options;
    const query = { at: at instanceof Date ? at.toISOString() : at, run };
    return this.#call("GET", ["jobs", job, "round"], { query, signal });
  }

  cancelRun(id: string, { signal }: CallOptions = {}): Promise<api.Run> {
    return this.#call("POST", ["runs", id, "cancel"], { signal });
  }

  /** Sets or moves a timer. The same key and time again changes nothing, even once it has fired. */
  async setTimer(job: string, timer: api.TimerDefinition, { signal }: CallOptions = {}): Promise<api.Timer> {
    // Without a key, a repeated try would move a timer that has `in`.
    const headers = timer.in == null ? {} : newIdempotencyKey();
    return this.#call("PUT", ["jobs", job, "timers", timer.key], { body: timerJson(timer), headers, signal });
  }

  /**
   * Sets any number of timers, in order, in parts of 10,000 timers or 8 MiB. It reads one part at a time. Each part
   * is all or none, and the first that fails ends the call.
   */
  setTimers(
    job: string,
    timers: Iterable<api.TimerDefinition> | AsyncIterable<api.TimerDefinition>,
    { signal }: CallOptions = {},
  ): Promise<api.Counts> {
    return writeInParts(TIMERS, timerItems(timers), (body) =>
      this.#call("POST", ["jobs", job, "timers"], { body, headers: newIdempotencyKey(), signal }),
    );
  }

  getTimer(job: string, key: string, { signal }: CallOptions = {}): Promise<api.Timer> {
    return this.#call("GET", ["jobs", job, "timers", key], { signal });
  }

  /** By key. */
  listTimers(
    job: string,
    { prefix, state, signal }: { prefix?: string; state?: api.TimerState } & CallOptions = {},
  ): AsyncGenerator<api.Timer> {
    return this.#list(["jobs", job, "timers"], { prefix, state }, signal);
  }

  /**
   * Gives the timer, whose `state` says whether it had fired. An unknown key is refused as `not_found`. With a
   * `version` it is remembered as cancelled instead, so that a `setTimer` which this call overtook changes nothing.
   */
  async cancelTimer(
    job: string,
    key: string,
    { version, signal }: { version?: bigint | number } & CallOptions = {},
  ): Promise<api.Timer> {
    checkVersion(version);
    return this.#call("DELETE", ["jobs", job, "timers", key], { query: { version }, signal });
  }

  /** Cancels the pending timers whose keys start with a prefix, which cannot be empty, and counts them. */
  async cancelTimers(job: string, prefix: string, { signal }: CallOptions = {}): Promise<number> {
    const request = { query: { prefix }, signal };
    return (await this.#call<api.Schemas["Count"]>("DELETE", ["jobs", job, "timers"], request)).count;
  }

  /** Closes its connections. A process can exit without this. */
  close(): void {
    this.#nodes.close();
  }

  /** A page may be short, or even empty, and still not be the last. */
  async *#list<T>(path: string[], query: Request["query"], signal: AbortSignal | undefined): AsyncGenerator<T> {
    let cursor: string | undefined;
    do {
      const request = { query: { ...query, cursor }, signal };
      const page = await this.#call<{ items: T[]; next?: string | null }>("GET", path, request);
      yield* page.items;
      cursor = page.next ?? undefined;
    } while (cursor !== undefined);
  }

  async #call<T>(method: Call<T>["method"], path: string[], { parse = parseAnswer, ...request }: Request): Promise<T> {
    const extraMs = Math.floor(Buffer.byteLength(request.body ?? "") / BYTES_PER_MS);
    const deadline = performance.now() + this.#patienceMs + extraMs;
    const read = (text: string, status: number) => (status === 204 ? undefined : parse(text)) as T;
    let inDoubt = false;
    for (;;) {
      try {
        return await this.#nodes.call({ ...request, method, path, timeoutMs: ANSWER_MS + extraMs, read });
      } catch (cause) {
        if (inDoubt && cause instanceof RefusedError && cause.code === "precondition_failed") {
          const doubt = `${cause.message}, perhaps from a try of this call that got no answer`;
          throw new UnavailableError(doubt, true, { cause });
        }
        if (!(cause instanceof UnavailableError)) throw cause;
        inDoubt ||= cause.inDoubt && method !== "GET";
        if (performance.now() >= deadline) throw new UnavailableError(cause.message, inDoubt, { cause });
      }
      await pause(RETRY_MS, request.signal);
    }
  }
}

function newIdempotencyKey(): Record<string, string> {
  return { "idempotency-key": randomUUID() };
}

async function* timerItems(
  timers: Iterable<api.TimerDefinition> | AsyncIterable<api.TimerDefinition>,
): AsyncGenerator<Item> {
  let index = 0;
  for await (const timer of timers) yield { index: index++, name: timer.key, json: timerJson(timer) };
}

function timerJson(timer: api.TimerDefinition): string {
  checkVersion(timer.version);
  return stringify(timer);
}

/** A number past 2^53 has been rounded already, and two versions could then be taken for one. */
function checkVersion(version: bigint | number | undefined): void {
  if (typeof version === "number" && !Number.isSafeInteger(version)) {
    throw new RangeError(`the version ${version} is not a safe integer; pass a bigint`);
  }
}
