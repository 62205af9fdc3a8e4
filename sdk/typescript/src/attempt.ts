/** Runs a handler once: gives it its context, tells it of a stop, and says how it ended. */

import { format, inspect, types } from "node:util";
import type { Context, Handler, Inputs } from "./context.js";
import { StoppedError, type StopReason } from "./errors.js";
import type { InputsCache } from "./inputs.js";
import { stringify } from "./json.js";
import type { Logger } from "./logger.js";
import { Output } from "./output.js";
import type { Grant, Outcome } from "./session.js";

// Of the results of all the shards of one run.
const RESULT_BYTES = 1 << 20;
/** How long a handler may take to obey its stop. */
export const TIME_TO_OBEY_MS = 5000;

type Ending = Pick<Outcome, "result" | "value">;

/** What all the attempts of an incarnation share. */
export interface Host {
  worker: string;
  logger: Logger;
  inputs: InputsCache;
  /** Calls `stop` on each attempt that must stop by now. */
  catchUp: () => void;
}

export class Attempt {
  readonly output = new Output();
  readonly #grant: Grant;
  readonly #host: Host;
  /** It is made at first use, since it costs more than all the rest of an empty attempt. */
  #controller: AbortController | undefined;
  #stopped: StoppedError | undefined;
  #warning: NodeJS.Timeout | undefined;
  #result: Buffer | undefined;
  #skipped = false;

  constructor(grant: Grant, host: Host) {
    this.#grant = grant;
    this.#host = host;
  }

  get signal(): AbortSignal {
    this.#host.catchUp();
    this.#controller ??= new AbortController();
    if (this.#stopped) this.#controller.abort(this.#stopped);
    return this.#controller.signal;
  }

  get stopped(): StoppedError | undefined {
    this.#host.catchUp();
    return this.#stopped;
  }

  /** Calls the handler before it returns, and never rejects. */
  async run(handler: Handler | undefined): Promise<Outcome> {
    const started = performance.now();
    let ending: Ending;
    try {
      if (!handler) throw new Error(`this worker has no handler named "${this.#grant.handler?.name ?? ""}"`);
      const returned = await handler(new AttemptContext(this.#grant, this.#host.worker, this));
      if (types.isGeneratorObject(returned)) throw new TypeError("a handler cannot be a generator, as nothing runs it");
      ending = this.#endingAfter(returned);
    } catch (error) {
      ending = { result: "error" };
      this.#logFailure(error);
    }
    clearTimeout(this.#warning);
    return { ...ending, elapsed_ms: Math.round(performance.now() - started), ...this.output.close() };
  }

  /** Notes the stop. `notify` then tells the handler, whose listeners may look at other attempts. */
  stop(reason: StopReason): void {
    this.#stopped = new StoppedError(reason);
    if (!this.output.closed) this.#warning = setTimeout(() => this.#warnOfIgnoredStop(reason), TIME_TO_OBEY_MS).unref();
  }

  notify(): void {
    this.#controller?.abort(this.#stopped);
  }

  log(...values: unknown[]): void {
    this.output.write(`${format(...values)}\n`);
  }

  async inputs(): Promise<Inputs> {
    const { run, inputs: version } = this.#grant;
    return version == null ? {} : this.#host.inputs.get(run, version, this.signal);
  }

  setResult(value: unknown): void {
    this.#result = encode(value, RESULT_BYTES);
  }

  skip(reason: string): void {
    this.log(reason);
    this.#skipped = true;
  }

  /**
   * An arrow function may return something with no thought of a result, so that fails no job that has no children.
   * The cluster fails the shard that takes a run past its limit, so each shard of such a job keeps to an equal share.
   */
  #endingAfter(returned: unknown): Ending {
    if (this.#skipped) return { result: "skipped" };
    const isRead = this.#grant.handler?.has_children === true;
    try {
      const limit = isRead ? RESULT_BYTES : Math.floor(RESULT_BYTES / this.#grant.shards);
      if (returned != null && !this.#stopped) this.#result ??= encode(returned, limit);
      return { result: "succeeded", value: this.#result?.toString("base64") };
    } catch (error) {
      const cause = `what the handler returned cannot be kept: ${firstLine(error instanceof Error ? error.message : String(error))}`;
      if (!isRead) {
        this.log(`quorate: there is no result, since ${cause}`);
        return { result: "succeeded" };
      }
      this.log(`quorate: ${cause}`);
      this.#host.logger.error(`${this.#name} failed: ${cause}`);
      return { result: "bad_result" };
    }
  }

  #logFailure(error: unknown): void {
    // Throwing an abort is how a handler obeys its stop.
    if (this.#stopped && (error as Partial<Error> | null | undefined)?.name === "AbortError") return;
    const text = describe(error);
    this.log(text);
    // Lists of runs show the output's last line, which would otherwise be a frame of the stack.
    if (text.includes("\n")) this.log(`quorate: the handler threw ${firstLine(text)}`);
    this.#host.logger.error(`${this.#name} failed: ${text}`);
  }

  #warnOfIgnoredStop(reason: StopReason): void {
    const trouble = `was told to stop (${reason}) 5 s ago, and has not returned. It keeps its slot, and its shard waits`;
    this.log(`quorate: the handler ${trouble}`);
    this.#host.logger.warn(`${this.#name} ${trouble}`);
  }

  get #name(): string {
    return `shard ${this.#grant.shard} of job ${this.#grant.job}, run ${this.#grant.run},`;
  }
}

function encode(value: unknown, limit: number): Buffer {
  const encoded = Buffer.from(stringify(value));
  if (encoded.length > limit) throw new RangeError(`the result has more than ${limit} bytes of JSON`);
  return encoded;
}

function firstLine(text: string): string {
  return text.split("\n", 1)[0] ?? "";
}

/**
 * The stack of an error and of its causes. Its other properties are left out: those of an HTTP client's error hold
 * the request's credentials, and whoever can read the run can read its output.
 */
function describe(error: unknown, depth = 0): string {
  if (!types.isNativeError(error) && !(error instanceof Error)) return inspect(error, { depth: 0 });
  const stack = error.stack?.includes(error.message) ? error.stack : `${error.name}: ${error.message}`;
  const causes: unknown[] = error instanceof AggregateError ? error.errors : error.cause == null ? [] : [error.cause];
  return [stack, ...(depth < 4 ? causes : []).map((cause) => describe(cause, depth + 1))].join("\ncaused by ");
}

class AttemptContext implements Context {
  readonly namespace;
  readonly job;
  readonly run;
  readonly worker;
  readonly due;
  readonly date;
  readonly localTime;
  readonly timezone;
  readonly shard;
  readonly shards;
  readonly shardParam;
  readonly param;
  readonly attempt;
  readonly fence;
  readonly idempotencyKey;
  readonly payload;
  readonly timer;
  readonly timerVersion;
  readonly manual;
  readonly #attempt: Attempt;

  constructor(grant: Grant, worker: string, attempt: Attempt) {
    this.#attempt = attempt;
    this.namespace = grant.namespace;
    this.job = grant.job;
    this.run = grant.run;
    this.worker = worker;
    this.due = new Date(grant.due_ms);
    // The API's schema lets a grant leave these out, but a node always sends them.
    const local = grant as Required<Grant>;
    this.localTime = local.local_time;
    this.date = local.date;
    this.timezone = local.timezone;
    this.shard = grant.shard;
    this.shards = grant.shards;
    this.shardParam = grant.param ?? undefined;
    this.param = grant.handler?.param ?? undefined;
    this.attempt = grant.attempt;
    this.fence = BigInt(grant.fence);
    this.idempotencyKey = grant.idempotency_key;
    this.payload = grant.payload ?? undefined;
    this.timer = grant.timer ?? undefined;
    this.timerVersion = grant.timer_version == null ? undefined : BigInt(grant.timer_version);
    this.manual = grant.manual ?? false;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get stopReason(): StopReason | undefined {
    return this.#attempt.stopped?.reason;
  }

  readonly throwIfStopped = (): void => {
    const { stopped } = this.#attempt;
    if (stopped) throw stopped;
  };

  readonly log = (...values: unknown[]): void => this.#attempt.log(...values);
  readonly inputs = (): Promise<Inputs> => this.#attempt.inputs();
  readonly setResult = (value: unknown): void => this.#attempt.setResult(value);
  readonly skip = (reason: string): void => this.#attempt.skip(reason);
}
