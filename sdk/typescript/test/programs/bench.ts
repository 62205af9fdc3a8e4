// The benchmark's worker. bench/src/handlers.rs says what it prints.

import { Worker } from "quorate";

let lines = "";
setInterval(() => {
  process.stdout.write(lines);
  lines = "";
}, 100).unref();

await new Worker({ group: "bench", slots: 10_000 })
  .handler("empty", (context) => {
    lines += `${context.job} ${context.due.getTime()} ${Date.now()}\n`;
  })
  .run();
