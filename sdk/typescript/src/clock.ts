/** Milliseconds on a monotonic clock that counts suspend, and that reads the same in every thread. */

import { uptime } from "node:os";

// A smaller difference between two clocks may be only their resolution.
const LEAST_JUMP_MS = 50;

function monotonic(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1000 + nanoseconds / 1e6;
}

/** Linux's monotonic clock stands still while the host is suspended, and its uptime does not. */
function measureSuspended(): number {
  return process.platform === "linux" ? uptime() * 1000 - monotonic() : 0;
}

export class Clock {
  #suspendedMs: number;
  #wallOffset = -Infinity;

  /** A thread passes the `suspendedMs` of the clock that it must agree with. */
  constructor(suspendedMs = measureSuspended()) {
    this.#suspendedMs = suspendedMs;
  }

  get suspendedMs(): number {
    return this.#suspendedMs;
  }

  now(): number {
    const time = monotonic();
    // The uptime is slow to read, so it is read only when the wall clock has jumped, as it does after a suspend.
    const wallOffset = Date.now() - time;
    if (Math.abs(wallOffset - this.#wallOffset) > LEAST_JUMP_MS) {
      this.#wallOffset = wallOffset;
      const measured = measureSuspended();
      if (measured > this.#suspendedMs + LEAST_JUMP_MS) this.#suspendedMs = measured;
    }
    return time + this.#suspendedMs;
  }
}
