/** What a run's parents gave it: fetched when a handler first asks, and once for all its shards. */

import type { Inputs } from "./context.js";
import { UnavailableError } from "./errors.js";
import { abortable, pause } from "./waits.js";

const CACHED_RUNS = 8;
const RETRY_MS = 100;

export class InputsCache {
  readonly #fetch: (run: string) => Promise<Inputs>;
  /** By run and version, with the one used last at the end. */
  readonly #entries = new Map<string, Promise<Inputs>>();

  /** `fetch` makes one try. */
  constructor(fetch: (run: string) => Promise<Inputs>) {
    this.#fetch = fetch;
  }

  async get(run: string, version: string, signal: AbortSignal): Promise<Inputs> {
    for (;;) {
      signal.throwIfAborted();
      try {
        return await abortable(this.#entry(run, version), signal);
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error;
      }
      await pause(RETRY_MS, signal);
    }
  }

  #entry(run: string, version: string): Promise<Inputs> {
    const key = `${run} ${version}`;
    const entry =
      this.#entries.get(key) ??
      this.#fetch(run).then(freeze, (error: unknown) => {
        this.#entries.delete(key);
        throw error;
      });
    this.#entries.delete(key);
    this.#entries.set(key, entry);
    for (const oldest of this.#entries.keys()) if (this.#entries.size > CACHED_RUNS) this.#entries.delete(oldest);
    return entry;
  }
}

function freeze<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(freeze);
  return value;
}
