/** The package as an application gets it: packed, and installed in a project outside the checkout. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { test, type TestContext } from "node:test";
import { eventually, PACKAGE, startNode } from "./node.js";

const node = await startNode();
const project = join(node.folder, "project");
const run = (cwd: string, program: string, ...options: string[]) =>
  execFileSync(program, options, { cwd, encoding: "utf8" }).trim();

mkdirSync(project);
// Without --ignore-scripts it would build again, and remove the files that these tests run from.
const tarball = run(PACKAGE, "npm", "pack", "--ignore-scripts", "--silent", "--pack-destination", project);
writeFileSync(join(project, "package.json"), '{ "type": "module" }');
run(project, "npm", "install", "--offline", "--no-audit", "--no-fund", `./${tarball}`);
copyFileSync(join(PACKAGE, "examples/shards.ts"), join(project, "shards.ts"));
const types = ["--types", "node", "--typeRoots", join(PACKAGE, "node_modules/@types"), "--skipLibCheck"];
const language = ["--strict", "--module", "nodenext", "--lib", "es2022"];
run(project, join(PACKAGE, "node_modules/.bin/tsc"), ...language, ...types, "shards.ts");

function startExample(t: TestContext) {
  const env = { ...process.env, QUORATE_SERVER: node.access.servers, QUORATE_TOKEN: node.access.token };
  const child = spawn(process.execPath, ["shards.js"], { cwd: project, env });
  t.after(() => child.kill("SIGKILL"));
  const example = { child, exited: once(child, "exit"), lines: [] as string[], log: "" };
  createInterface(child.stdout).on("line", (line) => example.lines.push(line));
  child.stderr.on("data", (data: Buffer) => (example.log += data.toString()));
  return example;
}

test("the package has the project's licence", () => {
  const packed = readFileSync(join(project, "node_modules/quorate/LICENSE"), "utf8");
  assert.equal(packed, readFileSync(join(PACKAGE, "../../LICENSE"), "utf8"));
});

test("three processes share the example's shards, and each drains at SIGTERM", async (t) => {
  const examples = [startExample(t), startExample(t), startExample(t)];
  const lastCities = () => new Set(examples.flatMap(({ lines }) => lines.at(-1)?.split(" ")[1] ?? []));
  await eventually("each has a city of its own", () => lastCities().size === 3);
  for (const { child } of examples) child.kill("SIGTERM");
  for (const example of examples) {
    assert.deepEqual([await example.exited, example.log], [[0, null], ""]);
    assert.match(example.lines[0] ?? "", /^\d\d:\d\d:\d\d (Beijing|Shanghai|Guangzhou) on \S+$/);
  }
});

test("without the thread's file, as after bundling, it warns and still serves", async (t) => {
  rmSync(join(project, "node_modules/quorate/dist/poller-thread.js"));
  const example = startExample(t);
  await eventually("a shard runs", () => example.lines.length > 0);
  assert.match(example.log, /^quorate: warning: the heartbeat has no thread of its own/);
});
