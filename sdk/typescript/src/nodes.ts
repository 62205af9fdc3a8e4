/** HTTP to the cluster: one try at the node in use, and the move to the next node when that fails. */

import http from "node:http";
import https from "node:https";
import type { Schemas } from "./api.js";
import type { Connection } from "./connection.js";
import { RefusedError, UnavailableError } from "./errors.js";

// A node closes a connection that has been idle for 30 seconds.
const IDLE_MS = 20_000;
// The codes of a call that may succeed later, and has had no effect so far.
const NOTHING_CHANGED = new Set(["no_quorum", "busy", "disk_full", "timeout"]);

export interface Call<T> {
  method: "GET" | "PUT" | "POST" | "DELETE";
  /** The segments after `/v1`. */
  path: readonly string[];
  query?: Record<string, string | number | bigint | undefined>;
  headers?: Record<string, string>;
  body?: string;
  /** For the whole call, connecting included. */
  timeoutMs: number;
  /** If set, the answer's body has this long from when its headers arrive. */
  bodyTimeoutMs?: number;
  signal?: AbortSignal | undefined;
  /** Reads a successful answer. If it throws, the node counts as unavailable. */
  read: (text: string, status: number) => T;
}

interface Answer {
  status: number;
  text: string;
}

/** Each call in flight has a kept-alive connection of its own. An idle one does not keep the process alive. */
export class Nodes {
  readonly #connection: Connection;
  readonly #urls: URL[];
  readonly #plain = new http.Agent({ keepAlive: true, timeout: IDLE_MS });
  readonly #secure: https.Agent;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#urls = connection.servers.map((url) => new URL(url));
    this.#secure = new https.Agent({ keepAlive: true, timeout: IDLE_MS, ca: connection.ca });
  }

  /** The index of the node in use. */
  get current(): number {
    return Atomics.load(this.#connection.nodeInUse, 0);
  }

  /** Throws `RefusedError`, `UnavailableError`, or the reason of the call's signal. */
  async call<T>(call: Call<T>): Promise<T> {
    call.signal?.throwIfAborted();
    const index = this.current;
    const url = this.#urls[index] as URL;
    const secure = url.protocol === "https:";
    const request = (secure ? https : http).request(url, {
      method: call.method,
      path: url.pathname.replace(/\/$/, "") + this.#target(call),
      headers: {
        authorization: `Bearer ${this.#connection.token}`,
        "content-type": "application/json",
        ...call.headers,
      },
      agent: secure ? this.#secure : this.#plain,
      signal: call.signal,
    });
    let connected = false;
    request.once("socket", (socket) => {
      if (request.reusedSocket) connected = true;
      else socket.once(secure ? "secureConnect" : "connect", () => (connected = true));
    });

    let problem: Schemas["Problem"];
    try {
      const answer = await exchange(request, call);
      if (answer.status < 300) return readAs(answer, call.read);
      problem = readAs(answer, readProblem);
    } catch (cause) {
      call.signal?.throwIfAborted();
      this.#moveOn(index);
      throw new UnavailableError(`${url.origin}: ${describe(cause)}`, connected, { cause });
    }
    if (problem.status < 500 && problem.status !== 408) throw new RefusedError(problem);
    this.#moveOn(index);
    throw new UnavailableError(`${url.origin}: ${problem.detail}`, !NOTHING_CHANGED.has(problem.code));
  }

  /** Closes every connection, which fails the calls in flight. */
  close(): void {
    this.#plain.destroy();
    this.#secure.destroy();
  }

  #target({ path, query }: Call<unknown>): string {
    // An empty segment or one of dots would name another route.
    for (const segment of path) {
      const isName = typeof segment === "string" && /[^.]/.test(segment);
      if (!isName) throw new TypeError(`${JSON.stringify(segment)} cannot be a name or a key`);
    }
    const parameters = new URLSearchParams();
    const given: typeof query = { namespace: this.#connection.namespace, ...query };
    for (const [name, value] of Object.entries(given)) {
      if (value !== undefined) parameters.set(name, String(value));
    }
    const search = parameters.toString();
    return `/v1/${path.map(encodeURIComponent).join("/")}${search && "?"}${search}`;
  }

  #moveOn(failed: number): void {
    // Another call may have moved on already, to a node that answers.
    Atomics.compareExchange(this.#connection.nodeInUse, 0, failed, (failed + 1) % this.#urls.length);
  }
}

async function exchange(request: http.ClientRequest, call: Call<unknown>): Promise<Answer> {
  let timer: NodeJS.Timeout | undefined;
  let expiry: NodeJS.Immediate | undefined;
  const cancelTimeout = () => {
    clearTimeout(timer);
    clearImmediate(expiry);
  };
  try {
    return await new Promise((resolve, reject) => {
      const giveUpAfter = (ms: number) => {
        cancelTimeout();
        const giveUp = () => {
          reject(new Error(`no answer within ${ms} ms`));
          request.destroy();
        };
        // After the event loop was blocked, timers run before sockets are read, and the answer may be waiting.
        timer = setTimeout(() => (expiry = setImmediate(giveUp)), ms);
      };
      giveUpAfter(call.timeoutMs);
      request.on("error", reject).on("response", (response) => {
        if (call.bodyTimeoutMs !== undefined) giveUpAfter(call.bodyTimeoutMs);
        const chunks: Buffer[] = [];
        response.on("error", reject).on("data", (chunk: Buffer) => chunks.push(chunk));
        response.on("end", () => resolve({ status: response.statusCode ?? 0, text: Buffer.concat(chunks).toString() }));
      });
      request.end(call.body);
    });
  } finally {
    cancelTimeout();
  }
}

function readAs<T>({ text, status }: Answer, read: Call<T>["read"]): T {
  try {
    return read(text, status);
  } catch (cause) {
    throw new Error(`it answered ${status}, and not as Quorate does; check the address`, { cause });
  }
}

function readProblem(text: string, status: number): Schemas["Problem"] {
  const problem = JSON.parse(text) as Schemas["Problem"];
  if (typeof problem.detail !== "string") throw new TypeError("it has no `detail`");
  return { ...problem, status };
}

function describe(error: unknown): string {
  // A name with several addresses fails with an error for each, and no message of its own.
  if (error instanceof AggregateError) return error.errors.map(describe).join("; ");
  return error instanceof Error ? error.message.trim() : String(error);
}
