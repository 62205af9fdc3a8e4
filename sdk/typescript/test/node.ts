/** A real node on loopback, and what else the tests on it share. */

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomBytes, randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client, type Run } from "quorate";

/** The folder sdk/typescript. This file runs from build/test. */
export const PACKAGE = fileURLToPath(new URL("../..", import.meta.url));
const BINARY = process.env.QUORATE_BIN ?? join(PACKAGE, "../../target/debug/quorate");
// Long enough for a busy machine: a test that passes never waits it out.
export const PATIENCE_MS = 60_000;

for (const name of Object.keys(process.env)) if (name.startsWith("QUORATE_")) Reflect.deleteProperty(process.env, name);

export async function eventually(what: string, condition: () => boolean | Promise<boolean>): Promise<void> {
  const deadline = performance.now() + PATIENCE_MS;
  while (!(await condition())) {
    assert.ok(performance.now() < deadline, `waited in vain for: ${what}`);
    await sleep(20);
  }
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** It is below the ephemeral ports. As in the conformance suite, the UDP port of its number keeps other tests off it. */
export async function reservePort(): Promise<number> {
  for (;;) {
    const port = randomInt(26_000, 27_000);
    const lock = createSocket("udp4");
    try {
      await once(lock.bind(port, "127.0.0.1"), "listening");
      const probe = createServer().listen(port, "127.0.0.1");
      await once(probe, "listening");
      await once(probe.close(), "close");
      lock.unref();
      return port;
    } catch {
      lock.close();
    }
  }
}

/** Gives the server's URL. */
export async function listen(server: Server): Promise<string> {
  const port = await reservePort();
  await once(server.listen(port, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${port}`;
}

export interface TestNode {
  /** With the admin's token. */
  access: { servers: string; token: string; ca: string };
  client: Client;
  process: ChildProcess;
  folder: string;
  /** Gives the body of a GET that the client has no method for. */
  get: (path: string) => Promise<string>;
  finished: (run: string) => Promise<Run>;
}

/** A cluster of one, until the tests of the file end. */
export async function startNode(scheme: "http" | "https" = "http"): Promise<TestNode> {
  const folder = mkdtempSync(join(tmpdir(), "quorate-typescript-"));
  const port = await reservePort();
  const api = `127.0.0.1:${port}`;
  const raft = `127.0.0.1:${await reservePort()}`;
  const settings = { name: "n1", data_dir: "data", api, raft, peers: [raft], secret_file: "secret", timezone: "UTC" };
  const file = join(folder, "n1.toml");
  writeFileSync(join(folder, "secret"), randomBytes(32).toString("hex"), { mode: 0o600 });
  const lines = Object.entries(settings).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
  // A node serves HTTPS unless its file spells out a loopback address, and this spelling does not count.
  if (scheme === "https") lines.push(`api_bind = "[::ffff:127.0.0.1]:${port}"\n`);
  writeFileSync(file, lines.join(""));
  const print = (command: string) => execFileSync(BINARY, [command, "--config", file], { encoding: "utf8" }).trim();
  const servers = `${scheme}://${api}`;
  const access = { servers, token: print("token"), ca: print("ca") };

  // With --tethered, it ends when its standard input closes, so even a test that crashes leaves no node behind.
  const child = spawn(BINARY, ["node", "--tethered", "--config", file], { stdio: ["pipe", "ignore", "ignore"] });
  const exited = once(child, "exit");
  after(async () => {
    child.kill("SIGKILL");
    await exited;
    rmSync(folder, { recursive: true });
  });
  const client = new Client({ ...access, patienceMs: PATIENCE_MS });
  await collect(client.listJobs());

  const get = async (path: string) => {
    const headers = { authorization: `Bearer ${access.token}` };
    return (await fetch(servers + path, { headers })).text();
  };
  const finished = async (run: string) => {
    await eventually(`run ${run} ends`, async () => !["pending", "running"].includes((await client.getRun(run)).state));
    return client.getRun(run);
  };
  return { access, client, process: child, folder, get, finished };
}
