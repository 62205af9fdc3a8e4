/** The session on a manual clock: each test passes the times. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { type Grant, type Outcome, Session, usable } from "#dist/session.js";

const SUCCESS: Outcome = { result: "succeeded", elapsed_ms: 1 };
// What a hold of ten seconds leaves.
const USABLE = 8965;

function grant(ticket: string, fields: Partial<Grant> = {}): Grant {
  const what = { namespace: "default", job: "j", run: "1-1", due_ms: 0, shard: 0, shards: 1, idempotency_key: "k" };
  return { ...what, ticket, fence: "1", attempt: 1, hold_ms: 10_000, claim_hold_ms: 0, ...fields };
}

function poll(session: Session, work: Partial<Parameters<Session["polled"]>[0]>, sent: number, now = sent): void {
  session.polled({ offers: [], timer_offers: [], stops: [], ...work }, sent, now);
}

/** A session that has sent a claim for ticket `a` at time 0. */
function claiming(slots = 4): Session {
  const session = new Session(slots);
  poll(session, { offers: ["a"] }, 0);
  assert.deepEqual(session.update(0)?.claims, ["a"]);
  return session;
}

/** The same, with `a` running since time 0. */
function running(fields: Partial<Grant> = {}, slots = 4): Session {
  const session = claiming(slots);
  session.updated([grant("a", fields)], 0, 0);
  assert.ok(session.begin("a", 0));
  return session;
}

function stopsAt(session: Session, now: number): string[] {
  session.tick(now);
  return session.takeStops().map((stop) => stop.join(" "));
}

const tickets = (count: number) => Array.from({ length: count }, (_, index) => `t${index}`);

test("a hold leaves the margins of the protocol", () => {
  assert.deepEqual([0, 20, 1000, 10_000, 3_600_000].map(usable), [0, 0, 874, USABLE, 3_594_375]);
});

test("nothing is sent while there is nothing to say", () => {
  assert.equal(running().update(1), undefined);
});

test("nothing begins without a grant for a claim", () => {
  const session = claiming();
  assert.equal(session.begin("a", 0), false);
  assert.deepEqual(session.updated([grant("stranger"), grant("a"), grant("a")], 0, 0), [grant("a")]);
  assert.equal(session.begin("stranger", 0), false);
});

test("a refused claim frees its slot, and its ticket may be offered again", () => {
  const session = claiming(1);
  session.updated([], 0, 0);
  poll(session, { offers: ["a"] }, 1);
  assert.deepEqual(session.update(1)?.claims, ["a"]);
});

test("the update that reports an attempt claims its slot again, and not its ticket", () => {
  const session = running({}, 1);
  poll(session, { offers: ["a", "b", "c"] }, 1);
  assert.equal(session.update(1), undefined);
  session.finished("a", SUCCESS, 2);
  const update = session.update(2);
  assert.deepEqual([update?.reports, update?.claims], [[{ ...SUCCESS, ticket: "a" }], ["b"]]);
});

test("unsent output holds back a claim and leaving, but never a report", () => {
  const session = running({}, 1);
  poll(session, { offers: ["b"] }, 1);
  session.backlog = { slots: 1, isSending: true };
  session.finished("a", SUCCESS, 2);
  const update = session.update(2);
  assert.deepEqual([update?.reports.length, update?.claims], [1, []]);
  session.updated([], 2, 2);
  session.backlog = { slots: 0, isSending: true };
  assert.deepEqual(session.update(3)?.claims, ["b"]);
  session.updated([], 3, 3);
  session.drain(4);
  assert.equal(session.update(5), undefined);
  session.backlog = { slots: 0, isSending: false };
  assert.equal(session.update(6)?.leaving, true);
});

test("timers come second, and leave a quarter of the slots", () => {
  const session = new Session(8);
  poll(session, { timer_offers: tickets(10), offers: ["a"] }, 0);
  assert.deepEqual(session.update(0)?.claims, ["a", ...tickets(6)]);
});

test("a repeated offer keeps its place, and one that is not repeated expires", () => {
  const session = new Session(4);
  poll(session, { offers: ["a", "b", "c"] }, 0);
  poll(session, { offers: ["d", "c", "a"] }, 1000);
  assert.deepEqual(session.update(2000)?.claims, ["a", "c", "d"]);
});

test("an unanswered update is sent again, with more, under a higher number", () => {
  const session = running();
  session.finished("a", SUCCESS, 1);
  poll(session, { offers: ["b"] }, 1);
  const first = session.update(1);
  poll(session, { offers: ["c"] }, 2);
  assert.deepEqual(session.update(2), { ...first, sequence: 3, claims: ["b", "c"] });
  assert.equal(session.unsent().length, 1);
  session.updated([], 2, 3);
  assert.deepEqual(session.unsent(), []);
});

test("an update holds 2,000 of each kind, or 4 MiB of results", () => {
  for (const [value, reports] of [
    [undefined, 2000],
    [Buffer.alloc(1 << 20).toString("base64"), 4],
  ] as const) {
    const session = new Session(5000);
    poll(session, { offers: tickets(2001) }, 0);
    const batches = [];
    for (let update; (update = session.update(0));) {
      batches.push(update.claims.length);
      const grants = update.claims.map((ticket) => grant(ticket));
      for (const { ticket } of session.updated(grants, 0, 0)) session.begin(ticket, 0);
    }
    assert.deepEqual(batches, [2000, 1]);
    for (const ticket of tickets(2001)) session.finished(ticket, { ...SUCCESS, value }, 0);
    assert.equal(session.update(0)?.reports.length, reports);
    assert.equal(session.update(0)?.reports.length, reports);
  }
});

test("a grant that comes after its hold is disowned, though a poll was answered since", () => {
  const session = claiming();
  poll(session, {}, USABLE - 1);
  assert.deepEqual(session.updated([grant("a")], 0, USABLE), []);
  assert.deepEqual(session.update(USABLE)?.disowned, ["a"]);
});

test("a grant is disowned if its hold, a stop or a drain comes before it begins", () => {
  for (const [intervene, now] of [
    [() => undefined, USABLE],
    [(session: Session) => poll(session, {}, USABLE - 1, USABLE), USABLE],
    [(session: Session) => poll(session, { stops: ["a"] }, 1), 1],
    [(session: Session) => session.drain(Infinity), 1],
  ] as const) {
    const session = claiming();
    assert.equal(session.updated([grant("a")], 0, 0).length, 1);
    intervene(session);
    assert.equal(session.begin("a", now), false);
    assert.deepEqual([session.update(now)?.disowned, session.takeStops()], [["a"], []]);
  }
});

test("a hold counts from when the answered call was sent", () => {
  const session = running();
  poll(session, {}, 1000, 1500);
  assert.deepEqual(stopsAt(session, 1000 + USABLE - 1), []);
  assert.equal(session.nextCheck, 1000 + USABLE);
  assert.deepEqual(stopsAt(session, 1000 + USABLE), ["a worker_lost"]);
});

test("a claim's hold counts from its first sending", () => {
  const session = claiming();
  session.update(5000);
  session.updated([grant("a", { hold_ms: 1000, claim_hold_ms: 10_000 })], 5000, 5000);
  session.begin("a", 5000);
  assert.deepEqual(stopsAt(session, USABLE - 1), []);
  assert.deepEqual(stopsAt(session, USABLE), ["a worker_lost"]);
});

test("a hold's limit counts from the update that brought the grant", () => {
  const session = claiming();
  session.update(5000);
  session.updated([grant("a", { hold_ms: 3_600_000, hold_limit_ms: 10_000 })], 5000, 5000);
  session.begin("a", 5000);
  assert.deepEqual(stopsAt(session, 5000 + USABLE - 1), []);
  assert.deepEqual(stopsAt(session, 5000 + USABLE), ["a worker_lost"]);
});

test("a late answer revives nothing", () => {
  const session = running();
  poll(session, {}, USABLE - 1, USABLE);
  assert.deepEqual(session.takeStops(), [["a", "worker_lost"]]);
});

test("a timeout counts from the start, and the first cause stands", () => {
  const session = claiming();
  session.updated([grant("a", { timeout_ms: 100 })], 0, 0);
  session.begin("a", 50);
  assert.deepEqual(stopsAt(session, 149), []);
  poll(session, { stops: ["a"] }, 20_000);
  assert.deepEqual(session.takeStops(), [["a", "timeout"]]);
});

test("an attempt that ends after a deadline has that cause and no result, and one that ends before keeps its own", () => {
  for (const [now, result, value] of [
    [99, "succeeded", "MQ=="],
    [100, "timeout", undefined],
  ] as const) {
    const session = running({ timeout_ms: 100 });
    session.finished("a", { ...SUCCESS, value: "MQ==" }, now);
    poll(session, { stops: ["a"] }, 200);
    const update = session.update(200);
    assert.deepEqual([update?.reports, update?.disowned], [[{ ...SUCCESS, ticket: "a", result, value }], []]);
  }
});

test("a stopped attempt is told once, and keeps its slot until it ends", () => {
  const session = running({}, 1);
  poll(session, { stops: ["a"], offers: ["b"] }, 1);
  poll(session, { stops: ["a"] }, 2);
  assert.deepEqual([session.takeStops(), session.update(2)], [[["a", "cancelled"]], undefined]);
});

test("a stop disowns a claim in flight, and a ticket that is not held", () => {
  const session = claiming();
  poll(session, { stops: ["a", "b"], offers: ["b"] }, 1);
  assert.deepEqual(session.updated([grant("a")], 0, 2), []);
  const update = session.update(2);
  assert.deepEqual([update?.disowned, update?.claims], [["b", "a"], []]);
});

test("a short hold shortens the poll while its attempt runs", () => {
  const session = running({ hold_ms: 1000 });
  assert.equal(session.waitMs, 166);
  session.finished("a", SUCCESS, 1);
  assert.equal(session.waitMs, 500);
});

test("a drain claims nothing, stops what outlasts it, and leaves with the last result", () => {
  const session = running();
  poll(session, { offers: ["b"] }, 1);
  session.drain(100);
  poll(session, { offers: ["c"] }, 2);
  assert.deepEqual([stopsAt(session, 100), session.update(100)], [["a worker_stopped"], undefined]);
  session.finished("a", SUCCESS, 101);
  const update = session.update(101);
  assert.deepEqual([update?.reports[0]?.result, update?.leaving], ["worker_stopped", true]);
  session.updated([], 101, 102);
  assert.deepEqual([session.state, session.update(102)], ["left", undefined]);
});

test("a drain waits for the answer to a claim, and disowns its grant", () => {
  const session = claiming();
  session.drain(Infinity);
  assert.deepEqual(session.update(1), { sequence: 2, reports: [], disowned: [], claims: ["a"], leaving: false });
  session.updated([grant("a")], 1, 2);
  assert.deepEqual(session.update(2), { sequence: 3, reports: [], disowned: ["a"], claims: [], leaving: true });
});

test("a worker leaves only once it has joined", () => {
  const session = new Session(1);
  session.drain(0);
  assert.equal(session.update(0), undefined);
  poll(session, {}, 1);
  assert.equal(session.update(1)?.leaving, true);
});

test("a replaced session stops its attempts, takes no answer and sends nothing", () => {
  const session = running();
  poll(session, { offers: ["b"] }, 1);
  session.update(1);
  session.replace(2);
  assert.deepEqual([session.takeStops(), session.updated([grant("b")], 1, 3)], [[["a", "worker_lost"]], []]);
  session.finished("a", SUCCESS, 4);
  assert.deepEqual([session.active, session.update(4)], [0, undefined]);
});
