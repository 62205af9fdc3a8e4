// The TypeScript worker of the conformance suite. sdk/conformance/README.md says what it must do.

import { appendFileSync, existsSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Context, Worker } from "quorate";

const setting = (name: string) => process.env[`CONFORMANCE_${name}`] ?? "";

function note(word: string, { job, run, shard, attempt, worker }: Context): void {
  appendFileSync(join(setting("DIR"), "notes"), `${[word, job, run, shard, attempt, worker].join(" ")}\n`);
}

function describe(context: Context): void {
  const { job, namespace, run, shard, shards, attempt, fence, worker, timer, payload } = context;
  const facts = {
    ...{ job, namespace, run, shard, shards, attempt, fence, worker, timer, payload },
    due_ms: context.due.getTime(),
    param: context.shardParam,
    idempotency_key: context.idempotencyKey,
  };
  for (const [name, value] of Object.entries(facts)) context.log(`${name}=${String(value ?? "")}`);
}

async function wait(context: Context, obey: boolean): Promise<void> {
  const { signal } = context;
  signal.addEventListener("abort", () => note("stopped", context));
  context.log("waiting");
  while (!existsSync(join(setting("DIR"), `${context.job}.open`))) await sleep(20, undefined, obey ? { signal } : {});
  context.log("released");
  note("end", context);
}

async function act(context: Context): Promise<unknown> {
  const { param, log } = context;
  note("start", context);
  if (param === "fail" || (param === "flaky" && context.attempt < 3)) throw new Error("broken on purpose");
  if (param === "give") return [context.shardParam, String(context.attempt)];
  if (param === "echo") return context.inputs();
  if (param === "skip") context.skip("nothing to do");
  if (param === "flood") for (let number = 0; number < 4096; number++) log("x".repeat(1023));
  if (param === "context") describe(context);
  if (param === "wait" || param === "stubborn") await wait(context, param === "wait");
  if (param === "local") log(context.date, context.localTime, context.timezone);
  if (param === "chatty") for (let number = 0; number < 5000; number++) log(`line ${number} 对账`);
  return undefined;
}

await new Worker({
  group: setting("GROUP"),
  name: setting("NAME"),
  slots: Number(setting("SLOTS")),
  drainMs: Number(setting("DRAIN_MS")),
})
  .handler("act", act)
  .job(setting("GROUP"), { every: "1h" }, act)
  .run();
