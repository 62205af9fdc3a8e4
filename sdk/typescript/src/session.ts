/**
 * The worker's side of the protocol, with no I/O and no clock. It makes every decision about attempts.
 *
 * A session is one incarnation. Times are milliseconds on the worker's own clock. "Rule N" is that of
 * docs/reference/worker-protocol.md. A ticket goes through these stages:
 *
 *     offered -> claiming -> granted -> running -> ended -> forgotten, once an update with its end is answered
 *
 * A claim that is refused is forgotten at once, and a grant that must not start goes to `ended` and is disowned.
 */

import type { Schemas } from "./api.js";
import type { StopReason } from "./errors.js";
import { Offers } from "./offers.js";

export type Grant = Schemas["Grant"];
export type Report = Schemas["Report"];
export type Outcome = Omit<Report, "ticket">;
export type Update = {
  [Field in "sequence" | "reports" | "disowned" | "claims" | "leaving"]: NonNullable<Schemas["Update"][Field]>;
};

/** The output of ended attempts that the worker has yet to upload. */
export interface Backlog {
  /** The slots that stay unclaimed until their last attempt's output is sent. */
  slots: number;
  /** A node is taking it. The worker does not leave meanwhile, since the cluster would soon forget it. */
  isSending: boolean;
}

const BATCH = 2000;
// 4 MiB of tails and results, as they measure in base64.
const REPORT_CHARACTERS = ((4 << 20) * 4) / 3;
const LONGEST_WAIT_MS = 500;

interface Claim {
  /** When it was first sent. */
  claimed: number;
  /** A stop came for it while it was in flight. */
  cancelled: boolean;
}

/** An attempt that is granted or running. */
interface Active {
  holdMs: number;
  /** The time until which its claim alone lets it run. */
  claimStopAt: number;
  latestStopAt: number;
  timeoutMs: number;
  /** Undefined until it has begun. */
  startedAt: number | undefined;
  stop: StopReason | undefined;
}

/** What has been put in updates, none of which has been answered yet. */
class Outbox {
  reports: Report[] = [];
  disowned: string[] = [];
  claims = new Map<string, Claim>();
  reportCharacters = 0;

  get takesEnds(): boolean {
    return Math.max(this.reports.length, this.disowned.length) < BATCH && this.reportCharacters < REPORT_CHARACTERS;
  }
}

/** How much of a hold an attempt may use. The rest is for clocks to drift, and for it to obey its stop. */
export function usable(holdMs: number): number {
  return Math.max(0, holdMs - Math.ceil(holdMs / 1000) - 25 - Math.min(2000, Math.floor(holdMs / 10)));
}

function stopAt(attempt: Active, renewed: number): number {
  const held = Math.max(renewed + usable(attempt.holdMs), attempt.claimStopAt);
  return Math.min(held, attempt.latestStopAt);
}

export class Session {
  backlog: Backlog = { slots: 0, isSending: false };
  readonly #slots: number;
  readonly #timerSlots: number;
  readonly #offers = new Offers();
  readonly #timerOffers = new Offers();
  /** Every ticket from its claim until it is forgotten. */
  readonly #held = new Set<string>();
  /** The tickets that take a slot, and the timers among them. */
  readonly #busy = new Set<string>();
  readonly #busyTimers = new Set<string>();
  readonly #active = new Map<string, Active>();
  /** How many active attempts have each length of hold. */
  readonly #holds = new Map<number, number>();
  /** The ends that are in no update yet. One without a report disowns. */
  readonly #ended = new Map<string, Report | undefined>();
  #outbox = new Outbox();
  #stops: [ticket: string, reason: StopReason][] = [];
  #sequence = 0;
  #renewed = -Infinity;
  #nextCheck = Infinity;
  #drainEnds: number | undefined;
  #state: "serving" | "leaving" | "left" | "replaced" = "serving";

  constructor(slots: number) {
    this.#slots = slots;
    this.#timerSlots = Math.max(1, slots - Math.ceil(slots / 4));
  }

  /** It is `leaving` from when its last update is sent, and `left` once that is answered. */
  get state(): "serving" | "leaving" | "left" | "replaced" {
    return this.#state;
  }

  /** Whether the cluster has answered this incarnation. */
  get joined(): boolean {
    return this.#renewed > -Infinity;
  }

  get draining(): boolean {
    return this.#drainEnds !== undefined;
  }

  /** How many attempts are granted or running. */
  get active(): number {
    return this.#active.size;
  }

  /** No deadline comes before this time. */
  get nextCheck(): number {
    return this.#nextCheck;
  }

  /** The `wait_ms` of the next poll. */
  get waitMs(): number {
    let shortest = Infinity;
    for (const holdMs of this.#holds.keys()) shortest = Math.min(shortest, holdMs);
    return Math.min(LONGEST_WAIT_MS, Math.floor(shortest / 6));
  }

  /** The results that the cluster has not acknowledged. */
  unsent(): Report[] {
    return [...this.#outbox.reports, ...this.#ended.values()].filter((report) => report !== undefined);
  }

  /** Whether the cluster has answered for every attempt that is not running. An unanswered claim may have been granted. */
  get isSettled(): boolean {
    const { reports, disowned, claims } = this.#outbox;
    return this.#ended.size + reports.length + disowned.length + claims.size === 0;
  }

  /** The running attempts that must now be told to stop. Each is given once. */
  takeStops(): [ticket: string, reason: StopReason][] {
    const stops = this.#stops;
    this.#stops = [];
    return stops;
  }

  polled(work: Schemas["Work"], sent: number, now: number): void {
    if (!this.#renew(sent, now)) return;
    if (!this.draining) {
      const isNew = (ticket: string) => !this.#held.has(ticket);
      this.#offers.add(work.offers.filter(isNew), now);
      this.#timerOffers.add(work.timer_offers.filter(isNew), now);
    }
    for (const ticket of work.stops) this.#cancel(ticket);
  }

  /** The update to send now, if there is anything to say. Only one may be in flight. */
  update(now: number): Update | undefined {
    if (this.#isOver) return undefined;
    this.#addEnds();
    this.#addClaims(now);
    const { reports, disowned, claims } = this.#outbox;
    const idle = this.#active.size + this.#ended.size + claims.size === 0 && !this.backlog.isSending;
    // If it left before its first poll was answered, that poll could register a worker that never leaves.
    const leaving = this.#state === "leaving" || (this.draining && this.joined && idle);
    if (leaving) this.#state = "leaving";
    else if (reports.length + disowned.length + claims.size === 0) return undefined;
    const sequence = ++this.#sequence;
    return { sequence, reports: [...reports], disowned: [...disowned], claims: [...claims.keys()], leaving };
  }

  /** Takes the answer to the last update, and gives the grants for which to call `begin`. */
  updated(grants: Grant[], sent: number, now: number): Grant[] {
    if (!this.#renew(sent, now)) return [];
    const { reports, disowned, claims } = this.#outbox;
    this.#outbox = new Outbox();
    if (this.#state === "leaving") this.#state = "left";
    for (const { ticket } of reports) this.#held.delete(ticket);
    for (const ticket of disowned) this.#held.delete(ticket);
    const accepted = grants.filter((grant) => {
      const claim = claims.get(grant.ticket);
      claims.delete(grant.ticket);
      return claim !== undefined && this.#accept(grant, claim, sent, now);
    });
    for (const refused of claims.keys()) {
      this.#held.delete(refused);
      this.#freeSlot(refused);
    }
    return accepted;
  }

  /** To be asked last thing before the attempt's own code. If it says no, the grant is disowned. */
  begin(ticket: string, now: number): boolean {
    this.tick(now);
    const attempt = this.#active.get(ticket);
    if (!attempt) return false;
    if (attempt.stop || this.draining) {
      this.#end(ticket, attempt, undefined);
      return false;
    }
    attempt.startedAt = now;
    this.#nextCheck = Math.min(this.#nextCheck, now + attempt.timeoutMs);
    return true;
  }

  /** The attempt has really ended. */
  finished(ticket: string, outcome: Outcome, now: number): void {
    // A handler that blocked the event loop past a deadline ends before any timer can say so.
    this.tick(now);
    const attempt = this.#active.get(ticket);
    if (!attempt) return;
    const report = attempt.stop
      ? { ...outcome, ticket, result: attempt.stop, value: undefined }
      : { ...outcome, ticket };
    this.#end(ticket, attempt, report);
  }

  /** Claims nothing more, and stops what still runs at `until`. */
  drain(until: number): void {
    this.#drainEnds = until;
    this.#nextCheck = Math.min(this.#nextCheck, until);
    this.#offers.clear();
    this.#timerOffers.clear();
  }

  /** Rule 18: the cluster no longer knows this incarnation. */
  replace(now: number): void {
    this.tick(now);
    this.#state = "replaced";
    for (const [ticket, attempt] of this.#active) this.#stop(ticket, attempt, "worker_lost");
  }

  /** Acts on every deadline that has passed. */
  tick(now: number): void {
    if (now < this.#nextCheck) return;
    this.#nextCheck = Infinity;
    for (const [ticket, attempt] of this.#active) {
      if (attempt.stop) continue;
      const timeout = (attempt.startedAt ?? Infinity) + attempt.timeoutMs;
      const lost = stopAt(attempt, this.#renewed);
      const first = Math.min(timeout, lost, this.#drainEnds ?? Infinity);
      if (now < first) this.#nextCheck = Math.min(this.#nextCheck, first);
      else
        this.#stop(ticket, attempt, first === timeout ? "timeout" : first === lost ? "worker_lost" : "worker_stopped");
    }
  }

  get #isOver(): boolean {
    return this.#state === "left" || this.#state === "replaced";
  }

  /** Says whether the answer's content is to be used. */
  #renew(sent: number, now: number): boolean {
    // Rule 12: deadlines come first, so that a late answer revives nothing.
    this.tick(now);
    this.#renewed = Math.max(this.#renewed, sent);
    return !this.#isOver;
  }

  /** Rule 13. */
  #cancel(ticket: string): void {
    const attempt = this.#active.get(ticket);
    const claim = this.#outbox.claims.get(ticket);
    if (attempt) this.#stop(ticket, attempt, "cancelled");
    else if (claim) claim.cancelled = true;
    else if (!this.#held.has(ticket)) {
      this.#offers.remove(ticket);
      this.#timerOffers.remove(ticket);
      this.#held.add(ticket);
      this.#ended.set(ticket, undefined);
    }
  }

  #addEnds(): void {
    const outbox = this.#outbox;
    for (const [ticket, report] of this.#ended) {
      if (!outbox.takesEnds) return;
      this.#ended.delete(ticket);
      this.#freeSlot(ticket);
      if (report) outbox.reports.push(report);
      else outbox.disowned.push(ticket);
      outbox.reportCharacters += (report?.tail?.length ?? 0) + (report?.value?.length ?? 0);
    }
  }

  #addClaims(now: number): void {
    const { claims } = this.#outbox;
    const kept = this.backlog.slots;
    const room = () => Math.min(BATCH - claims.size, this.#slots - kept - this.#busy.size);
    const claim = (ticket: string) => {
      this.#held.add(ticket);
      this.#busy.add(ticket);
      claims.set(ticket, { claimed: now, cancelled: false });
    };
    this.#offers.take(room(), now).forEach(claim);
    for (const ticket of this.#timerOffers.take(
      Math.min(room(), this.#timerSlots - kept - this.#busyTimers.size),
      now,
    )) {
      claim(ticket);
      this.#busyTimers.add(ticket);
    }
  }

  #accept(grant: Grant, claim: Claim, sent: number, now: number): boolean {
    const attempt: Active = {
      holdMs: grant.hold_ms,
      claimStopAt: claim.claimed + usable(grant.claim_hold_ms),
      latestStopAt: grant.hold_limit_ms ? sent + usable(grant.hold_limit_ms) : Infinity,
      timeoutMs: grant.timeout_ms ?? Infinity,
      startedAt: undefined,
      stop: undefined,
    };
    // Rule 9: a poll answered since does not count, as the hold may have run out before it.
    const deadline = stopAt(attempt, sent);
    if (claim.cancelled || this.draining || now >= deadline) {
      this.#ended.set(grant.ticket, undefined);
      return false;
    }
    this.#active.set(grant.ticket, attempt);
    this.#countHold(attempt.holdMs, 1);
    this.#nextCheck = Math.min(this.#nextCheck, deadline);
    return true;
  }

  /** Rule 14: the first cause stands. */
  #stop(ticket: string, attempt: Active, reason: StopReason): void {
    if (attempt.stop) return;
    attempt.stop = reason;
    if (attempt.startedAt !== undefined) this.#stops.push([ticket, reason]);
  }

  #end(ticket: string, attempt: Active, report: Report | undefined): void {
    this.#active.delete(ticket);
    this.#countHold(attempt.holdMs, -1);
    this.#ended.set(ticket, report);
  }

  /** Only holds that shorten the poll are counted, since a long one may differ for each attempt. */
  #countHold(holdMs: number, change: number): void {
    if (holdMs >= 6 * LONGEST_WAIT_MS) return;
    const count = (this.#holds.get(holdMs) ?? 0) + change;
    if (count > 0) this.#holds.set(holdMs, count);
    else this.#holds.delete(holdMs);
  }

  #freeSlot(ticket: string): void {
    this.#busy.delete(ticket);
    this.#busyTimers.delete(ticket);
  }
}
