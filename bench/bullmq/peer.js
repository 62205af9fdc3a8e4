// BullMQ's side of the benchmark's timers. Each mode prints one line of JSON.
// Usage: node peer.js puts PORT CONNECTIONS SECONDS | drain PORT COUNT

import { randomBytes } from "node:crypto";
import { argv } from "node:process";

import { Queue, Worker } from "bullmq";

const [mode, ...numbers] = argv.slice(2);
const [port, count, seconds] = numbers.map(Number);
const connection = { host: "127.0.0.1", port };
const payload = "p".repeat(64);
const DAY_MS = 86_400_000;
const BULK = 1000;
// Loading must be over before the timers are due.
const LOAD_MS_PER_TIMER = 0.12;

async function puts() {
  const queues = Array.from({ length: count }, () => new Queue("puts", { connection }));
  const before = await queues[0].getDelayedCount();
  const [latencies, end] = [[], performance.now() + seconds * 1000];
  const keepPutting = async (queue) => {
    for (let sent = performance.now(); sent < end; sent = performance.now()) {
      // BullMQ refuses an id that is all digits.
      const jobId = `k${randomBytes(8).toString("hex").slice(1)}`;
      await queue.add("timer", payload, { jobId, delay: DAY_MS + Math.floor(Math.random() * DAY_MS) });
      latencies.push(performance.now() - sent);
    }
  };
  await Promise.all(queues.map(keepPutting));
  const stored = (await queues[0].getDelayedCount()) - before;
  await Promise.all(queues.map((queue) => queue.close()));
  return { latencies, stored };
}

async function drain() {
  const queue = new Queue("drain", { connection });
  const due = Date.now() + 2000 + Math.ceil(count * LOAD_MS_PER_TIMER);
  for (let first = 0; first < count; first += BULK) {
    const timestamp = Date.now();
    const timer = (_, index) => ({
      name: "timer",
      data: payload,
      opts: { jobId: `k${first + index}`, timestamp, delay: due - timestamp, removeOnComplete: true },
    });
    await queue.addBulk(Array.from({ length: Math.min(BULK, count - first) }, timer));
  }
  if (Date.now() > due) throw new Error("the burst was due before it was loaded");
  const seen = new Set();
  let [calls, worker] = [0, undefined];
  const last = await new Promise((resolve) => {
    const handle = async (job) => {
      seen.add(job.id);
      if (++calls === count) resolve(Date.now());
    };
    worker = new Worker("drain", handle, { connection, concurrency: 200 });
  });
  await Promise.all([worker.close(), queue.close()]);
  return { rate: (count * 1000) / (last - due), missing: count - seen.size, doubled: calls - seen.size };
}

console.log(JSON.stringify(await { puts, drain }[mode]()));
