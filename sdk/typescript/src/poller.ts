/** The loop that keeps one poll in flight. It takes its orders from a port, and posts each outcome there. */

import type { MessagePort } from "node:worker_threads";
import type { Schemas } from "./api.js";
import { Clock } from "./clock.js";
import type { Connection } from "./connection.js";
import { RefusedError } from "./errors.js";
import { Nodes } from "./nodes.js";
import { backoff, type Caller, type Poll, Protocol } from "./protocol.js";
import { pause } from "./waits.js";

/** It is plain data, so that a thread can be given it. */
export interface PollerSetup {
  connection: Connection;
  caller: Caller;
  suspendedMs: number;
  /** The first poll. Each message on the port is a `Poll` that takes its place, and closing the port ends the loop. */
  poll: Poll;
  port: MessagePort;
}

/** An error does not keep its class between threads, so a refusal travels as its fields. */
export type PollOutcome = { sent: number; answered: number } & (
  { work: Schemas["Work"] } | { refusal: ConstructorParameters<typeof RefusedError>[0] } | { failure: string }
);

export async function keepPolling({ connection, caller, suspendedMs, poll, port }: PollerSetup): Promise<void> {
  const nodes = new Nodes(connection);
  const protocol = new Protocol(nodes, caller);
  const clock = new Clock(suspendedMs);
  const closed = new AbortController();
  let interrupt = new AbortController();
  port.on("message", (next: Poll) => {
    // Rule 19: the cluster would go on offering during the poll in flight.
    if (next.draining !== poll.draining) interrupt.abort();
    poll = next;
  });
  port.on("close", () => {
    closed.abort();
    interrupt.abort();
  });

  let pauseMs = 0;
  let joined = false;
  while (!closed.signal.aborted) {
    const { signal } = (interrupt = new AbortController());
    const sent = clock.now();
    const post = (outcome: object) => port.postMessage({ sent, answered: clock.now(), ...outcome });
    try {
      // The first poll does not wait for work, since jobs are declared only after its answer.
      post({ work: await protocol.poll(joined ? poll : { ...poll, wait_ms: 0 }, signal) });
      joined = true;
      pauseMs = 0;
    } catch (error) {
      if (signal.aborted) continue;
      if (error instanceof RefusedError) {
        post({ refusal: { status: error.status, code: error.code, detail: error.message } });
        if (error.code === "replaced") break;
      } else {
        post({ failure: (error as Error).message });
      }
      pauseMs = backoff(error, pauseMs);
      await pause(pauseMs, signal);
    }
  }
  nodes.close();
}
