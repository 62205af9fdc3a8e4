/** The five calls of the worker protocol, each as one try, and how long to wait before another. */

import type { JobDefinition, Schemas } from "./api.js";
import type { Inputs } from "./context.js";
import { RefusedError } from "./errors.js";
import { parse, stringify } from "./json.js";
import type { Call, Nodes } from "./nodes.js";
import type { Grant, Update } from "./session.js";

const POLL_SLACK_MS = 1500;
export const CALL_MS = 5000;
const INPUTS_BODY_MS = 60_000;

export interface Caller {
  worker: string;
  incarnation: string;
}

export type Poll = Omit<Schemas["Poll"], keyof Caller>;

/** Whether the token or the request is wrong, so that trying again at once cannot help. */
export function isMistake(error: unknown): error is RefusedError {
  return error instanceof RefusedError && error.status !== 409;
}

/** The pause after a failed poll or update, given the pause before it, which is 0 after an answer. */
export function backoff(error: unknown, lastMs: number): number {
  return isMistake(error) ? 1000 : Math.min(Math.max(2 * lastMs, 10), 100);
}

export class Protocol {
  readonly #nodes: Nodes;
  readonly #caller: Caller;

  constructor(nodes: Nodes, caller: Caller) {
    this.#nodes = nodes;
    this.#caller = caller;
  }

  poll(poll: Poll, signal: AbortSignal): Promise<Schemas["Work"]> {
    const read = withLists<Schemas["Work"]>("offers", "timer_offers", "stops");
    return this.#post("poll", this.#body(poll), { timeoutMs: poll.wait_ms + POLL_SLACK_MS, read, signal });
  }

  async update(update: Update, signal: AbortSignal): Promise<Grant[]> {
    const read = withLists<Schemas["Grants"]>("grants");
    return (await this.#post("update", this.#body(update), { read, signal })).grants;
  }

  async output(parts: Schemas["UploadPart"][], signal: AbortSignal): Promise<(number | null)[]> {
    const read = withLists<Schemas["Uploaded"]>("next");
    return (await this.#post("output", this.#body({ parts }), { read, signal })).next;
  }

  async declare(jobs: JobDefinition[], signal: AbortSignal): Promise<void> {
    const read = withLists<Schemas["Declared"]>("jobs");
    await this.#post("declare", stringify({ ...this.#caller, jobs }), { read, signal });
  }

  inputs(run: string): Promise<Inputs> {
    const read = (text: string) => parse(text) as Inputs;
    return this.#post("inputs", JSON.stringify({ run }), { bodyTimeoutMs: INPUTS_BODY_MS, read });
  }

  #body(fields: object): string {
    return JSON.stringify({ ...this.#caller, ...fields });
  }

  #post<T>(route: string, body: string, call: Partial<Call<T>> & Pick<Call<T>, "read">): Promise<T> {
    return this.#nodes.call({ method: "POST", path: ["worker", route], body, timeoutMs: CALL_MS, ...call });
  }
}

/** Something other than a node may say 200, and taking that for an answer would renew holds and drop results. */
function withLists<T>(...names: (keyof T)[]): Call<T>["read"] {
  return (text, status) => {
    const answer = JSON.parse(text) as T;
    if (status !== 200 || !names.every((name) => Array.isArray(answer[name]))) throw new TypeError("it is no answer");
    return answer;
  };
}
