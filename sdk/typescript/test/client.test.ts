/** The client, on a real node. */

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { test } from "node:test";
import { Client, type JobDefinition, type TimerDefinition, Worker } from "quorate";
import { collect, listen, reservePort, startNode } from "./node.js";

const { client, access } = await startNode();
const LATER = new Date("2100-01-01T00:00:00Z");

function job(name: string, fields: Partial<JobDefinition> = {}): JobDefinition {
  return { name, handler: { group: "nobody", name }, ...fields };
}

test("a job is created, overwritten, paused, deleted and brought back", async () => {
  assert.equal((await client.createJob(job("life", { at: LATER }))).at, "2100-01-01T00:00:00Z");
  await assert.rejects(client.createJob(job("life")), { name: "RefusedError", code: "precondition_failed" });
  assert.equal((await client.putJob(job("life", { cron: "@daily" }))).revision, 2);
  assert.equal((await client.pauseJob("life")).paused, true);
  assert.ok(!(await client.resumeJob("life")).paused);
  await client.deleteJob("life");
  await client.deleteJob("life");
  await assert.rejects(client.getJob("life"), { status: 404, code: "not_found" });
  assert.equal((await client.undeleteJob("life")).cron, "@daily");
});

test("a refusal names the field, and a name that would be another route is never sent", async () => {
  await assert.rejects(client.putJob(job("wrong", { cron: "never" })), { code: "invalid", field: "cron" });
  await assert.rejects(client.cancelTimer("life", ""), TypeError);
  await assert.rejects(client.getJob(".."), TypeError);
});

test("a trigger with the same key gives the same run, which can be listed and cancelled", async () => {
  await client.putJob(job("manual"));
  const options = { payload: "对账", at: new Date("2024-03-05T00:00:00Z"), idempotencyKey: "once" };
  const run = await client.trigger("manual", options);
  assert.deepEqual([run.payload, run.scheduled_at], ["对账", "2024-03-05T00:00:00Z"]);
  assert.equal((await client.trigger("manual", options)).id, run.id);
  assert.equal((await client.getRound("manual", { run: run.id })).steps.length, 1);
  assert.equal((await client.cancelRun(run.id)).state, "cancelled");
  assert.equal((await collect(client.listRuns("manual", { states: ["cancelled", "lost"] }))).length, 1);
});

test("a timer keeps all 64 bits of its version, and any key", async () => {
  await client.putJob(job("remind"));
  const [key, version] = ["a/b ?#%+对", 2n ** 64n - 2n];
  assert.equal((await client.setTimer("remind", { key, at: LATER, version })).version, version);
  await client.setTimer("remind", { key, in: "1h", version: version - 1n });
  assert.equal((await client.getTimer("remind", key)).at, "2100-01-01T00:00:00Z");
  assert.equal((await collect(client.listTimers("remind", { prefix: "a/b ?#%+" })))[0]?.key, key);
  assert.equal((await client.cancelTimer("remind", key, { version: version - 1n })).state, "pending");
  assert.equal((await client.cancelTimer("remind", key, { version: version + 1n })).state, "cancelled");
  assert.equal((await client.setTimer("remind", { key: "small", cron: "0 9 * * *", version: 3 })).version, 3n);
  await assert.rejects(client.setTimer("remind", { key, at: LATER, version: 2 ** 60 }), RangeError);
});

test("many timers go in parts, and a refusal says how far they got", async () => {
  await client.putJob(job("many"));
  function* timers(last: TimerDefinition): Generator<TimerDefinition> {
    for (let number = 0; number < 10_002; number++) yield { key: `k${number}`, at: LATER };
    yield last;
  }
  await assert.rejects(client.setTimers("many", timers({ key: "last", cron: "never" })), {
    message: /^it stopped after writing 10000 timers: timer "last" at index 10002: cron/,
    written: 10_000,
    index: 10_002,
  });
  const counts = await client.setTimers("many", timers({ key: "last", at: LATER }));
  assert.deepEqual(counts, { created: 3, updated: 0, unchanged: 10_000 });
  assert.equal((await collect(client.listTimers("many", { prefix: "k99" }))).length, 111);
  assert.equal(await client.cancelTimers("many", "k99"), 111);
});

test("many jobs go parents first, and a cycle sends nothing", async () => {
  const between = Array.from({ length: 2000 }, (_, number) => job(`bulk-${number}`));
  const counts = await client.putJobs([job("child", { after: ["parent"] }), ...between, job("parent")]);
  assert.equal(counts.created, 2002);
  assert.ok(counts.warnings?.length);
  await assert.rejects(client.putJobs([job("x", { after: ["y"] }), job("y", { after: ["x"] })]), /cycle/);
  await assert.rejects(client.putJobs([job("x"), job("x")]), /given twice/);
  await assert.rejects(client.putJobs([job("x", { after: ["y"] }), job("y", { every: "?" })]), { index: 1 });
});

test("a client keeps to its namespace", async () => {
  const other = new Client({ ...access, namespace: "other" });
  await other.putJob(job("apart"));
  const listed = await collect(other.listJobs());
  assert.deepEqual([listed.length, listed[0]?.namespace], [1, "other"]);
});

test("a call moves on from a node that is down, and from a server that is no node", async () => {
  const stranger = await listen(createServer((_, response) => response.writeHead(404).end("<html>")));
  const servers = [`http://127.0.0.1:${await reservePort()}`, stranger, access.servers];
  // Each client starts with a random one.
  await Promise.all(Array.from({ length: 20 }, () => new Client({ ...access, servers }).getJob("parent")));
});

test("a write is in doubt only if it may have reached a node", async () => {
  const impatient = (servers: string) => new Client({ ...access, servers, patienceMs: 0 });
  const down = impatient(`http://127.0.0.1:${await reservePort()}`);
  await assert.rejects(down.trigger("manual"), { name: "UnavailableError", inDoubt: false });
  const dying = impatient(await listen(createServer((request) => request.destroy())));
  await assert.rejects(dying.trigger("manual"), { inDoubt: true });
  await assert.rejects(dying.getJob("manual"), { inDoubt: false });
});

test("a signal ends a call that gets no answer", async () => {
  const silent = new Client({ ...access, servers: await listen(createServer()) });
  await assert.rejects(silent.getJob("manual", { signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
});

test("HTTPS needs the cluster's own CA, for a client and for a worker", async () => {
  const secure = await startNode("https");
  for (const ca of [undefined, access.ca]) {
    const wary = new Client({ ...secure.access, ca, patienceMs: 0 });
    await assert.rejects(wary.putJob(job("a")), { message: /certificate/, inDoubt: false });
  }
  assert.throws(() => new Client({ ...secure.access, ca: "ca.pem" }), /must hold a certificate/);
  const worker = new Worker({ ...secure.access, group: "g" }).job("a", {}, () => undefined).start();
  await worker.ready();
  assert.equal((await secure.finished((await secure.client.trigger("a")).id)).state, "succeeded");
  await worker.stop();
});
