/**
 * Runs the poller on a thread of its own.
 *
 * On the application's event loop, a handler that computes for longer than its lease would silence the worker, and
 * the cluster would start a rival while it still ran. The thread decides nothing. It posts each outcome with its
 * times, so the session can go through them later and decide as it would have at the time.
 */

import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker as Thread } from "node:worker_threads";
import type { Logger } from "./logger.js";
import { keepPolling, type PollerSetup, type PollOutcome } from "./poller.js";

export class Heartbeat {
  readonly #setup: Omit<PollerSetup, "port">;
  readonly #logger: Logger;
  readonly #listener: (outcome: PollOutcome) => void;
  /** Undefined once it has stopped. */
  #port: MessagePort | undefined;

  constructor(setup: Omit<PollerSetup, "port">, logger: Logger, listener: (outcome: PollOutcome) => void) {
    this.#setup = setup;
    this.#logger = logger;
    this.#listener = listener;
    try {
      const port = this.#openChannel();
      // The application's own flags and preloaded modules are not for this thread.
      const options = { workerData: { ...setup, port }, transferList: [port], execArgv: [], env: threadEnvironment() };
      new Thread(new URL("./poller-thread.js", import.meta.url), options).on("error", (error) => this.#fallBack(error));
    } catch (error) {
      this.#fallBack(error);
    }
  }

  /** Sets what the polls say from now on. */
  set(draining: boolean, waitMs: number): void {
    const { poll } = this.#setup;
    if (draining === poll.draining && waitMs === poll.wait_ms) return;
    this.#setup.poll = { ...poll, draining, wait_ms: waitMs };
    this.#port?.postMessage(this.#setup.poll);
  }

  /** Gives the listener the outcomes that wait for the event loop, without returning to that loop. */
  flush(): void {
    while (this.#port) {
      const received = receiveMessageOnPort(this.#port);
      if (!received) return;
      this.#listener(received.message as PollOutcome);
    }
  }

  stop(): void {
    this.#port?.close();
    this.#port = undefined;
  }

  /** Gives the poller's end of it. */
  #openChannel(): MessagePort {
    const { port1, port2 } = new MessageChannel();
    this.#port = port1.on("message", this.#listener);
    return port2;
  }

  /** A bundler may have left out the thread's file, or the process may be denied threads. */
  #fallBack(cause: unknown): void {
    if (!this.#port) return;
    this.#logger.warn(
      "the heartbeat has no thread of its own, so a handler that blocks the event loop can outlast its hold; " +
        `if the application is bundled, mark quorate as external (${String(cause)})`,
    );
    this.stop();
    void keepPolling({ ...this.#setup, port: this.#openChannel() });
  }
}

function threadEnvironment(): NodeJS.ProcessEnv {
  return { ...process.env, NODE_OPTIONS: "" };
}
