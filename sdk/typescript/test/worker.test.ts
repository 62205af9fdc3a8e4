/** What the conformance suite does not ask of a worker, on a real node. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import { type Context, type Handler, type JobFields, type Run, Worker, type WorkerOptions } from "quorate";
import { eventually, listen, PATIENCE_MS, startNode } from "./node.js";

const node = await startNode();
const { client } = node;

function newWorker(t: TestContext, options: Partial<WorkerOptions> = {}): { worker: Worker; lines: string[] } {
  const lines: string[] = [];
  const add = (line: string) => lines.push(line);
  const worker = new Worker({ ...node.access, group: "g", logger: { info: add, warn: add, error: add }, ...options });
  t.after(() => worker.stop());
  return { worker, lines };
}

/** Declares a job, and gives its first run once that has ended. */
async function runOnce(t: TestContext, name: string, fields: JobFields, handler: Handler): Promise<Run> {
  await newWorker(t).worker.job(name, fields, handler).start().ready();
  return node.finished((await client.trigger(name)).id);
}

const attempts = (run: Run) => run.shards.flatMap((shard) => shard.attempts);
const endings = (run: Run) => attempts(run).map(({ state, reason }) => `${state} ${reason ?? ""}`.trim());

/** Keeps the event loop from turning until the attempt is stopped, or the time is up. */
function block(context: Context, ms: number): void {
  const cell = new Int32Array(new SharedArrayBuffer(4));
  for (const end = performance.now() + ms; performance.now() < end; Atomics.wait(cell, 0, 0, 5)) {
    context.throwIfStopped();
  }
}

test("a handler that blocks the event loop for longer than its lease keeps its hold", async (t) => {
  const run = await runOnce(t, "blocking", { lease: "3s", failover: true }, (context) => block(context, 3500));
  assert.deepEqual(endings(run), ["succeeded"]);
});

test("a handler that blocks the event loop sees that its worker is cut off", async (t) => {
  let reason: string | undefined;
  await runOnce(t, "cut-off", { lease: "1s", failover: true }, (context) => {
    if (reason) return;
    node.process.kill("SIGSTOP");
    try {
      block(context, PATIENCE_MS);
    } finally {
      reason = context.stopReason;
      node.process.kill("SIGCONT");
    }
  });
  assert.equal(reason, "worker_lost");
});

test("a stop that cannot deliver a result says so", async () => {
  const own = await startNode();
  const ignore = () => undefined;
  const worker = new Worker({ ...own.access, group: "g", logger: { info: ignore, warn: ignore, error: ignore } });
  let hasRun = false;
  worker.job("stranded", {}, () => {
    hasRun = own.process.kill("SIGSTOP");
  });
  await worker.start().ready();
  await own.client.trigger("stranded", { signal: AbortSignal.timeout(2000) }).catch(ignore);
  await eventually("it runs", () => hasRun);
  try {
    await assert.rejects(worker.stop(), /no leader has acknowledged 1 of its results/);
  } finally {
    own.process.kill("SIGCONT");
  }
});

test("a handler that blocks past its timeout fails, and one that ended before it started does not", async (t) => {
  const run = await runOnce(t, "late", { timeout: "500ms", shards: 2 }, async (context) => {
    await Promise.resolve();
    if (context.shard === 1) block(context, PATIENCE_MS);
  });
  assert.deepEqual(endings(run), ["succeeded", "failed timeout"]);
});

test("wide integers stay exact in a timer's version, a result and an input", async (t) => {
  const wide = 2n ** 64n - 1n;
  const seen: unknown[] = [];
  const { worker } = newWorker(t);
  worker.job("wide-child", { after: ["wide"] }, async ({ inputs }) => void seen.push((await inputs()).wide?.results));
  worker.job("wide", {}, () => ({ id: wide, version: 1 }));
  worker.job("wide-timer", {}, ({ timerVersion }) => void seen.push(timerVersion));
  await worker.start().ready();
  const run = await client.trigger("wide");
  await eventually("the child runs", () => seen.length === 1);
  await client.setTimer("wide-timer", { key: "k", at: new Date(), version: wide });
  await eventually("the timer fires", () => seen.length === 2);
  assert.deepEqual(seen, [[{ id: wide, version: 1 }], wide]);
  assert.deepEqual((await client.getResults(run.id)).results, seen[0]);
});

test("without children, a return value that cannot be kept is no failure, and such a setResult is", async (t) => {
  const run = await runOnce(t, "results", { shards: 4 }, ({ shard, setResult }) => {
    if (shard === 2) setResult(NaN);
    if (shard === 3) setResult("set");
    return shard === 0 ? new Map() : "x".repeat(300_000);
  });
  assert.deepEqual(endings(run), ["succeeded", "succeeded", "failed error", "succeeded"]);
  assert.deepEqual((await client.getResults(run.id)).results, [null, null, null, "set"]);
  assert.match(attempts(run)[0]?.output ?? "", /there is no result.*: a Map is not JSON/);
  assert.match(attempts(run)[1]?.output ?? "", /there is no result.*: the result has more than 262144 bytes/);
});

test("with children, a return value has all the room, and fails its attempt if it cannot be kept", async (t) => {
  const values = [new Map(), "x".repeat(1 << 20), "x".repeat(900_000)];
  const { worker } = newWorker(t);
  worker.job("read", { shards: 3 }, ({ shard }) => values[shard]).job("reader", { after: ["read"] }, () => undefined);
  await worker.start().ready();
  const run = await node.finished((await client.trigger("read")).id);
  assert.deepEqual(endings(run), ["failed bad_result", "failed bad_result", "succeeded"]);
  assert.match(attempts(run)[0]?.output ?? "", /cannot be kept: a Map is not JSON/);
  assert.match(attempts(run)[1]?.output ?? "", /cannot be kept: the result has more than 1048576 bytes/);
  assert.deepEqual((await client.getResults(run.id)).results, [null, null, values[2]]);
});

test("a failure's output has its causes, and none of the error's other properties", async (t) => {
  const run = await runOnce(t, "failing", {}, () => {
    throw Object.assign(new Error("outer", { cause: new Error("inner") }), { headers: { authorization: "hunter2" } });
  });
  const output = attempts(run)[0]?.output ?? "";
  assert.match(output, /^Error: outer\n.*caused by Error: inner\n/s);
  assert.match(output, /\nquorate: the handler threw Error: outer\n$/);
  assert.doesNotMatch(output, /hunter2/);
});

test("a job that the cluster refuses is named, and keeps no other from being declared", async (t) => {
  await client.putJob({ name: "theirs", handler: { group: "others", name: "theirs" } });
  const { worker, lines } = newWorker(t);
  const jobs = { "fine-child": { after: ["fine"] }, misspelt: { cron: "never" }, theirs: {}, fine: {} };
  for (const [name, fields] of Object.entries(jobs)) worker.job(name, fields, () => undefined);
  await assert.rejects(worker.start().ready(), { name: "RefusedError", message: /refuses job "misspelt"/ });
  assert.match(lines.join("\n"), /^the cluster refuses job "misspelt": .*\nthe cluster refuses job "theirs": .*$/);
  assert.deepEqual((await client.getJob("fine-child")).after, ["fine"]);
});

test("a wrong token is told at once", async (t) => {
  const { worker, lines } = newWorker(t, { token: "wrong" });
  await assert.rejects(worker.start().ready(), { code: "unauthorized" });
  assert.equal(lines.length, 1);
});

test("a 200 from a server that is no node is not an answer", async (t) => {
  const stranger = createServer((_, response) => response.end("{}"));
  const { worker } = newWorker(t, { servers: await listen(stranger) });
  const ready = assert.rejects(worker.start().ready(), /stopped before it was ready/);
  for (let polls = 0; polls < 2; polls++) await once(stranger, "request");
  await worker.stop();
  await ready;
});

test("a worker that stops as soon as it starts still leaves", async (t) => {
  const { worker, lines } = newWorker(t, { name: "brief" });
  await worker.start().stop();
  const { items } = JSON.parse(await node.get("/v1/workers")) as { items: { name: string; state: string }[] };
  assert.deepEqual([items.find(({ name }) => name === "brief")?.state, lines], ["down", []]);
});

test("run outlives a signal that arrives twice, and gives the signals back when it ends", async (t) => {
  const before = process.listenerCount("SIGTERM");
  const { worker } = newWorker(t);
  const running = worker.run();
  process.listeners("SIGTERM").at(-1)?.("SIGTERM");
  assert.equal(process.listenerCount("SIGTERM"), before + 1);
  await running;
  assert.equal(process.listenerCount("SIGTERM"), before);
});

test("a worker leaves though its uploads fail, and still sends them when the answer to its last update is lost", async (t) => {
  let lastUpdates = 0;
  const relay = createServer((request, response) => {
    const pass = async (body: string) => {
      // Uploads fail until the last update has been sent again.
      if (request.url === "/v1/worker/output" && lastUpdates < 2) return response.destroy();
      const headers = { authorization: `Bearer ${node.access.token}` };
      const answer = await fetch(node.access.servers + (request.url ?? ""), { method: "POST", headers, body });
      const content = await answer.text();
      if (body.includes('"leaving":true') && lastUpdates++ === 0) return response.destroy();
      return response.writeHead(answer.status).end(content);
    };
    text(request)
      .then(pass)
      .catch(() => response.destroy());
  });
  const { worker } = newWorker(t, { servers: await listen(relay) });
  const line = "x".repeat(5000);
  await worker
    .job("parting", {}, ({ log }) => log(line))
    .start()
    .ready();
  const run = await node.finished((await client.trigger("parting")).id);
  await worker.stop();
  assert.equal(await node.get(`/v1/runs/${run.id}/logs`), `${line}\n`);
});
