// Several processes share a job's three shards. Start it three times; stop one, and add one.

import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "quorate";

const worker = new Worker({ group: "regions" });

worker.job(
  "tally",
  { cron: "0/2 * * * * ?", shards: ["Beijing", "Shanghai", "Guangzhou"], overlap: "skip" },
  async (context) => {
    console.log(context.localTime.slice(11, 19), context.shardParam, "on", context.worker);
    if (context.shardParam === "Guangzhou") await sleep(3000, undefined, { signal: context.signal });
  },
);

await worker.run();
