/** A worker as an application sees it: its handlers and jobs, its start and its end. */

import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import type { JobDefinition, JobFields } from "./api.js";
import { parentsFirst } from "./bulk.js";
import { type ConnectionOptions, resolveConnection } from "./connection.js";
import type { Handler } from "./context.js";
import type { Readiness } from "./declarations.js";
import { Driver, type Settings } from "./driver.js";
import { QuorateError } from "./errors.js";
import { stringify } from "./json.js";
import { defaultLogger, type Logger } from "./logger.js";
import { abortable } from "./waits.js";

const MOST_SLOTS = 100_000;
const SIGNALS = ["SIGTERM", "SIGINT"] as const;
// A parent such as npm or `timeout` passes on a signal that its whole group got, so one signal arrives twice.
const SIGNAL_ECHO_MS = 1000;

export interface WorkerOptions extends ConnectionOptions {
  /** All instances of an application share it. */
  group: string;
  /** No two live processes may share one. The default is the host, the process id and a random part. */
  name?: string | undefined;
  /** For a job's `selector`. */
  labels?: Record<string, string> | undefined;
  /** The most attempts at once. The default is 16. */
  slots?: number | undefined;
  /** How long attempts get to finish once the worker is stopping. The default is 30,000. */
  drainMs?: number | undefined;
  /** The default writes to standard error. */
  logger?: Logger | undefined;
}

/** Serves the handlers of one group. */
export class Worker {
  readonly name: string;
  readonly #options: WorkerOptions;
  readonly #slots: number;
  readonly #drainMs: number;
  readonly #handlers = new Map<string, Handler>();
  readonly #jobs: JobDefinition[] = [];
  readonly #stopping = new AbortController();
  #started: { ready: Promise<void>; ended: Promise<void> } | undefined;

  /** It reads no variable and opens nothing until it starts, so a module with handlers can be imported anywhere. */
  constructor(options: WorkerOptions) {
    const { group, slots = 16, drainMs = 30_000 } = options;
    if (!group) throw new TypeError('a worker needs a group, as in new Worker({ group: "billing" })');
    if (!Number.isInteger(slots) || slots < 1 || slots > MOST_SLOTS) {
      throw new RangeError(`slots is ${slots}, and must be a whole number from 1 to ${MOST_SLOTS}`);
    }
    if (typeof drainMs !== "number" || !(drainMs >= 0)) throw new RangeError("drainMs must be a number, 0 or more");
    this.name = options.name ?? `${hostname()}-${process.pid}-${randomBytes(2).toString("hex")}`;
    this.#options = options;
    this.#slots = slots;
    this.#drainMs = drainMs;
  }

  /** Serves a handler for jobs that are defined elsewhere. */
  handler(name: string, handler: Handler): this {
    if (this.#started) throw new Error(`handler "${name}" comes too late: the worker has started`);
    if (this.#handlers.has(name)) throw new Error(`there is a handler named "${name}" already`);
    if (typeof handler !== "function") throw new TypeError(`handler "${name}" is not a function`);
    this.#handlers.set(name, handler);
    return this;
  }

  /** Declares a job, and serves its handler under the same name. */
  job(name: string, { param, ...fields }: JobFields, handler: Handler): this {
    // What cannot be sent fails here, at the line that is at fault.
    const json = stringify({ ...fields, name, handler: { group: this.#options.group, name, param } });
    this.handler(name, handler);
    this.#jobs.push(JSON.parse(json) as JobDefinition);
    return this;
  }

  /** Returns at once, even while the cluster is down. The worker keeps the process alive until `stop`. */
  start(): this {
    if (this.#started || this.#stopping.signal.aborted) throw new Error("a worker starts only once");
    const { group, labels, logger = defaultLogger } = this.#options;
    const connection = resolveConnection(this.#options);
    const jobs = parentsFirst(this.#jobs).map(({ job }) => job);
    let readiness!: Readiness;
    const ready = new Promise<void>((resolve, reject) => (readiness = { resolve, reject }));
    // An application need not ask whether it is ready, and the log has the cause if it is not.
    ready.catch(() => undefined);
    const ended = this.#serve({
      connection,
      name: this.name,
      profile: { group, labels, slots: this.#slots, one_namespace: true },
      handlers: this.#handlers,
      jobs,
      drainMs: this.#drainMs,
      logger,
      readiness,
    });
    this.#started = { ready, ended };
    return this;
  }

  /**
   * Waits until the worker has joined and its jobs exist. Throws `RefusedError` if the cluster first refuses its
   * token or one of its jobs. The worker then goes on with what it can do, until `stop`.
   */
  async ready({ signal }: { signal?: AbortSignal | undefined } = {}): Promise<void> {
    if (!this.#started) throw new Error("the worker has not started");
    await abortable(this.#started.ready, signal);
  }

  /**
   * Takes no more work, lets attempts finish, and delivers their results. Throws if a handler outlasts the drain and
   * ignores its stop. The process must then end, since the cluster may start that shard elsewhere. It also throws
   * if the cluster did not acknowledge a result.
   */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#started?.ended;
  }

  /** Starts if need be, serves until SIGTERM, Ctrl-C or `stop`, and drains. Another signal after 1 s ends the process. */
  async run(): Promise<void> {
    const removeListeners = () => SIGNALS.forEach((name) => process.off(name, beginToStop));
    const beginToStop = () => {
      setTimeout(removeListeners, SIGNAL_ECHO_MS).unref();
      this.#stopping.abort();
    };
    if (!this.#started) this.start();
    SIGNALS.forEach((name) => process.on(name, beginToStop));
    await this.#started?.ended.finally(removeListeners);
  }

  async #serve(settings: Settings): Promise<void> {
    const { signal } = this.#stopping;
    let left = { handlers: 0, results: 0 };
    while (!signal.aborted) left = await new Driver(settings).run(signal);
    settings.readiness.reject(new QuorateError("the worker stopped before it was ready"));
    if (left.handlers > 0) {
      throw new QuorateError(`the worker has stopped, but ${left.handlers} of its handlers still run; end the process`);
    }
    if (left.results > 0) {
      throw new QuorateError(`the worker has stopped, but no leader has acknowledged ${left.results} of its results`);
    }
  }
}
