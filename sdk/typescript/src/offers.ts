/** The offers that wait for a slot, in order of arrival. It has no clock. */

// The cluster repeats a standing offer each second.
const LIFETIME_MS = 2000;

export class Offers {
  /** When each expires. A map keeps a key's place when it is set again. */
  readonly #expiries = new Map<string, number>();
  #nextSweep = -Infinity;

  add(tickets: string[], now: number): void {
    if (now >= this.#nextSweep) this.#sweep(now);
    for (const ticket of tickets) {
      // One that had expired goes to the back.
      if ((this.#expiries.get(ticket) ?? Infinity) <= now) this.#expiries.delete(ticket);
      this.#expiries.set(ticket, now + LIFETIME_MS);
    }
  }

  /** Removes and gives up to `count` of the first that still stand. */
  take(count: number, now: number): string[] {
    const taken: string[] = [];
    for (const [ticket, expiry] of this.#expiries) {
      if (taken.length >= count) break;
      this.#expiries.delete(ticket);
      if (expiry > now) taken.push(ticket);
    }
    return taken;
  }

  remove(ticket: string): void {
    this.#expiries.delete(ticket);
  }

  clear(): void {
    this.#expiries.clear();
  }

  /** This bounds the memory of a worker whose slots stay full, and which therefore takes nothing. */
  #sweep(now: number): void {
    for (const [ticket, expiry] of this.#expiries) if (expiry <= now) this.#expiries.delete(ticket);
    this.#nextSweep = now + LIFETIME_MS;
  }
}
