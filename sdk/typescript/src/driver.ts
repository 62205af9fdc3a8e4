/** Joins one session to the cluster, the clock and the handlers. The session makes the decisions. */

import { randomUUID } from "node:crypto";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { JobDefinition } from "./api.js";
import { Attempt, type Host, TIME_TO_OBEY_MS } from "./attempt.js";
import { Clock } from "./clock.js";
import type { Connection } from "./connection.js";
import type { Handler } from "./context.js";
import { keepDeclaring, type Readiness } from "./declarations.js";
import { RefusedError, UnavailableError } from "./errors.js";
import { Heartbeat } from "./heartbeat.js";
import { InputsCache } from "./inputs.js";
import type { Logger } from "./logger.js";
import { Nodes } from "./nodes.js";
import { type Part, Uploads } from "./output.js";
import type { PollOutcome } from "./poller.js";
import { backoff, CALL_MS, isMistake, type Poll, Protocol } from "./protocol.js";
import { type Grant, Session } from "./session.js";
import { pause } from "./waits.js";

// Timers stand still while the host is suspended, so none is set for longer than this.
const LONGEST_TIMER_MS = 250;
const UPLOAD_PAUSE_MS = 250;
// Trouble that is shorter than this is an election or a restart, and not worth a line in the log.
const QUIET_TROUBLE_MS = 3000;
// Once the attempts of a drain have ended: to deliver results, to say that it leaves, and to upload output.
const PATIENCE_WITH_RESULTS_MS = 30_000;
const PATIENCE_WITHOUT_RESULTS_MS = 2000;
const PATIENCE_WITH_OUTPUT_MS = 10_000;

/** Handlers that have not returned, and results that no leader has acknowledged. */
export interface LeftBehind {
  handlers: number;
  results: number;
}

export interface Settings {
  connection: Connection;
  name: string;
  profile: Pick<Poll, "group" | "labels" | "slots" | "one_namespace">;
  handlers: ReadonlyMap<string, Handler>;
  /** Parents first. */
  jobs: JobDefinition[];
  drainMs: number;
  logger: Logger;
  readiness: Readiness;
}

/** One incarnation of a worker. It starts to poll when it is made. */
export class Driver {
  readonly #settings: Settings;
  readonly #clock = new Clock();
  readonly #session: Session;
  readonly #nodes: Nodes;
  readonly #protocol: Protocol;
  readonly #heartbeat: Heartbeat;
  readonly #host: Host;
  readonly #attempts = new Map<string, Attempt>();
  readonly #uploads = new Uploads();
  /** It is aborted when nothing more may be sent. */
  readonly #sending = new AbortController();
  readonly #declaring = new AbortController();
  #updating = false;
  #timer: { at: number; handle: NodeJS.Timeout } | undefined;
  #waiter: { isOver: () => boolean; resolve: () => void } | undefined;
  #trouble: { since: number; logged: boolean } | undefined;

  constructor(settings: Settings) {
    const { connection, name: worker, profile, handlers, logger } = settings;
    const caller = { worker, incarnation: randomUUID() };
    this.#settings = settings;
    this.#session = new Session(profile.slots);
    this.#nodes = new Nodes(connection);
    this.#protocol = new Protocol(this.#nodes, caller);
    const inputs = new InputsCache((run) => this.#protocol.inputs(run));
    this.#host = { worker, logger, inputs, catchUp: () => void this.#catchUp() };
    const poll = { ...profile, handlers: [...handlers.keys()], draining: false, wait_ms: this.#session.waitMs };
    const setup = { connection, caller, poll, suspendedMs: this.#clock.suspendedMs };
    this.#heartbeat = new Heartbeat(setup, logger, (outcome) => this.#polled(outcome));
  }

  /**
   * Serves until it is replaced and its attempts have ended, or until `stopping` is aborted and it has drained.
   * Gives what it has left behind even so.
   */
  async run(stopping: AbortSignal): Promise<LeftBehind> {
    const session = this.#session;
    const beginDrain = () => {
      this.#declaring.abort();
      session.drain(this.#catchUp() + this.#settings.drainMs);
      this.#react();
    };
    stopping.addEventListener("abort", beginDrain);
    void this.#keepUploading();
    await this.#until(Infinity, () => session.draining || (session.state === "replaced" && session.active === 0));
    stopping.removeEventListener("abort", beginDrain);
    if (session.draining) await this.#finishDrain();
    this.#stopSending();
    this.#nodes.close();
    return { handlers: session.active, results: session.unsent().length };
  }

  async #finishDrain(): Promise<void> {
    const session = this.#session;
    const isReplaced = () => session.state === "replaced";
    await this.#until(this.#settings.drainMs + TIME_TO_OBEY_MS, () => session.active === 0);
    await this.#until(PATIENCE_WITH_RESULTS_MS, () => isReplaced() || session.isSettled);
    await this.#until(Infinity, () => isReplaced() || !this.#uploads.backlog.isSending);
    await this.#until(
      PATIENCE_WITHOUT_RESULTS_MS,
      () => isReplaced() || session.state === "left" || session.active > 0,
    );
    await this.#until(PATIENCE_WITH_OUTPUT_MS, () => isReplaced() || !this.#uploads.owesEnded);
    for (const { ticket, result } of session.unsent()) {
      this.#settings.logger.warn(`stopping with a result that no leader has acknowledged: ${ticket} ${result}`);
    }
  }

  #stopSending(): void {
    this.#heartbeat.stop();
    this.#declaring.abort();
    this.#sending.abort();
  }

  /** Waits until the condition holds, or the time is up. */
  #until(ms: number, condition: () => boolean): Promise<void> {
    const deadline = this.#clock.now() + ms;
    return new Promise((resolve) => {
      this.#waiter = { isOver: () => condition() || this.#clock.now() >= deadline, resolve };
      this.#react();
    });
  }

  /**
   * Brings the session up to the present, and gives the time. This comes before anything else that tells the session
   * the time: after the event loop was blocked, the polls that renewed the holds meanwhile are still in the queue.
   */
  #catchUp(): number {
    for (;;) {
      this.#heartbeat.flush();
      const now = this.#clock.now();
      this.#session.tick(now);
      // A stop calls the application's listeners, which may take long enough for `now` to be stale.
      if (this.#deliverStops() === 0) return now;
    }
  }

  /** Does what follows from a change in the session. */
  #react(): void {
    const session = this.#session;
    if (session.state === "serving") this.#heartbeat.set(session.draining, session.waitMs);
    else this.#heartbeat.stop();
    this.#deliverStops();
    if (this.#waiter?.isOver()) {
      this.#waiter.resolve();
      this.#waiter = undefined;
    }
    this.#setTimer();
    if (!this.#updating) void this.#sendUpdates();
  }

  /** Gives their number. */
  #deliverStops(): number {
    const stops = this.#session.takeStops();
    for (const [ticket, reason] of stops) this.#attempts.get(ticket)?.stop(reason);
    for (const [ticket] of stops) this.#attempts.get(ticket)?.notify();
    return stops.length;
  }

  /** The timer never keeps a process alive once `run` has stopped waiting. */
  #setTimer(): void {
    const { nextCheck } = this.#session;
    if (this.#timer && this.#waiter && this.#timer.at <= nextCheck) return;
    clearTimeout(this.#timer?.handle);
    this.#timer = undefined;
    if (!this.#waiter) return;
    const now = this.#clock.now();
    const at = Math.min(nextCheck, now + LONGEST_TIMER_MS);
    const fire = () => {
      this.#timer = undefined;
      this.#catchUp();
      this.#react();
    };
    this.#timer = { at, handle: setTimeout(fire, Math.max(1, Math.ceil(at - now))) };
  }

  #polled(outcome: PollOutcome): void {
    if ("work" in outcome) {
      const { jobs, readiness, logger } = this.#settings;
      if (!this.#session.joined) void keepDeclaring(this.#protocol, jobs, readiness, logger, this.#declaring.signal);
      this.#session.polled(outcome.work, outcome.sent, outcome.answered);
      // Polls may be answered while updates fail, and that trouble is not over.
      if (!this.#updating) this.#endTrouble();
    } else {
      const error =
        "refusal" in outcome ? new RefusedError(outcome.refusal) : new UnavailableError(outcome.failure, true);
      this.#failed(error, outcome.answered);
    }
    this.#react();
  }

  /** Sends updates, one at a time, until there is nothing to say. */
  async #sendUpdates(): Promise<void> {
    const { signal } = this.#sending;
    this.#updating = true;
    let pauseMs = 0;
    for (;;) {
      // The attempts that are about to start go first, so that one update reports all those that end at once.
      await (pauseMs > 0 ? pause(pauseMs, signal) : nextTurn());
      const sent = this.#catchUp();
      this.#session.backlog = this.#uploads.backlog;
      const update = signal.aborted ? undefined : this.#session.update(sent);
      if (!update) break;
      // A poll that this update overtakes is refused as `replaced`, and that answer must not be heard.
      if (update.leaving) this.#heartbeat.stop();
      try {
        const grants = await this.#protocol.update(update, signal);
        // Each starts in a turn of its own, so the end of one is recorded before the next can block the event loop.
        for (const grant of this.#session.updated(grants, sent, this.#catchUp()))
          setImmediate(() => this.#start(grant));
        this.#endTrouble();
        pauseMs = 0;
      } catch (error) {
        if (!signal.aborted) this.#failed(error as Error, this.#catchUp());
        pauseMs = backoff(error, pauseMs);
      }
      this.#react();
    }
    this.#updating = false;
  }

  #start(grant: Grant): void {
    const { ticket } = grant;
    const attempt = new Attempt(grant, this.#host);
    if (this.#session.begin(ticket, this.#catchUp())) {
      this.#attempts.set(ticket, attempt);
      this.#uploads.add(ticket, attempt.output);
      void attempt.run(this.#settings.handlers.get(grant.handler?.name ?? "")).then((outcome) => {
        this.#attempts.delete(ticket);
        this.#uploads.end(ticket);
        this.#session.finished(ticket, outcome, this.#catchUp());
        this.#react();
      });
    }
    this.#react();
  }

  async #keepUploading(): Promise<void> {
    const { signal } = this.#sending;
    while (!signal.aborted) {
      const { parts, full } = this.#uploads.parts(this.#nodes.current);
      const answered = parts.length > 0 && (await this.#upload(parts));
      if (!(answered && full)) await pause(UPLOAD_PAUSE_MS, signal);
    }
  }

  /** Says whether a node answered. */
  async #upload(parts: Part[]): Promise<boolean> {
    const { signal } = this.#sending;
    const sent = this.#clock.now();
    const wanted = await this.#protocol.output(parts, signal).catch(() => []);
    if (signal.aborted) return false;
    // A call seems longer than its limit if the event loop was blocked, which is not the node's fault.
    const tookMs = Math.min(this.#clock.now() - sent, CALL_MS) + UPLOAD_PAUSE_MS;
    const dropped = this.#uploads.answered(parts, wanted, tookMs);
    if (dropped > 0)
      this.#settings.logger.warn(`no node takes output, so ${dropped} attempts keep only the end of theirs`);
    this.#react();
    return wanted.length > 0;
  }

  /** A poll or an update got no answer. */
  #failed(error: Error, now: number): void {
    const { logger, readiness } = this.#settings;
    if (error instanceof RefusedError && error.code === "replaced") {
      logger.warn(`${error.message}; stopping its attempts`);
      this.#stopSending();
      this.#session.replace(now);
      return;
    }
    if (isMistake(error)) readiness.reject(error);
    this.#trouble ??= { since: now, logged: false };
    if (!this.#trouble.logged && (isMistake(error) || now - this.#trouble.since >= QUIET_TROUBLE_MS)) {
      this.#trouble.logged = true;
      logger.warn(`the worker can take no work, and keeps trying: ${error.message}`);
    }
  }

  #endTrouble(): void {
    if (this.#trouble?.logged) this.#settings.logger.info("the worker is in touch with the leader");
    this.#trouble = undefined;
  }
}
