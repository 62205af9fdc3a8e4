/** Writes any number of jobs or timers, in parts that each fit in one request. */

import type { Counts, JobDefinition } from "./api.js";
import { QuorateError, PLACE_IN_REQUEST, RefusedError, UnavailableError } from "./errors.js";

export interface Item {
  /** Its place in what the caller gave. */
  index: number;
  /** A job's name or a timer's key. */
  name: string;
  json: string;
}

export interface Kind {
  noun: string;
  itemsPerPart: number;
  bytesPerPart: number;
}

// This is less than a request may hold, since firing waits while a part is applied.
export const JOBS: Kind = { noun: "job", itemsPerPart: 2000, bytesPerPart: 1 << 20 };
export const TIMERS: Kind = { noun: "timer", itemsPerPart: 10_000, bytesPerPart: 8 << 20 };

/** Orders jobs so that each is valid once those before it are written. Each comes with its index in `jobs`. */
export function parentsFirst(jobs: readonly JobDefinition[]): { job: JobDefinition; index: number }[] {
  const entries = jobs.map((job, index) => ({ job, index, parents: 0, children: [] as number[] }));
  const byName = new Map<string, (typeof entries)[number]>();
  const qualified = (job: JobDefinition, name: string) => `${job.namespace ?? ""}/${name}`;
  for (const entry of entries) {
    const name = qualified(entry.job, entry.job.name);
    if (byName.has(name)) throw new TypeError(`job "${entry.job.name}" is given twice`);
    byName.set(name, entry);
  }
  for (const entry of entries) {
    for (const name of entry.job.after ?? []) {
      const parent = byName.get(qualified(entry.job, name));
      parent?.children.push(entry.index);
      if (parent) entry.parents++;
    }
  }
  const ordered = entries.filter((entry) => entry.parents === 0);
  // The loop also visits what it appends.
  for (const parent of ordered) {
    for (const child of parent.children.map((index) => entries[index])) {
      if (child && --child.parents === 0) ordered.push(child);
    }
  }
  const stuck = entries.find((entry) => entry.parents > 0);
  if (stuck) throw new TypeError(`job "${stuck.job.name}" is in a cycle of \`after\`, or comes after one`);
  return ordered;
}

/** Posts one part after another, up to the first that fails, and adds up their answers. */
export async function writeInParts(
  kind: Kind,
  items: Iterable<Item> | AsyncIterable<Item>,
  post: (body: string) => Promise<Counts>,
): Promise<Counts> {
  const total: Counts = { created: 0, updated: 0, unchanged: 0 };
  let written = 0;
  for await (const part of parts(kind, items)) {
    const counts = await post(`[${part.map((item) => item.json).join()}]`).catch((error: unknown) => {
      throw error instanceof QuorateError ? restate(error, kind, part, written) : error;
    });
    written += part.length;
    total.created += counts.created;
    total.updated += counts.updated;
    total.unchanged += counts.unchanged;
    if (counts.warnings?.length) (total.warnings ??= []).push(...counts.warnings);
  }
  return total;
}

/** An item that is larger than a part goes alone. */
async function* parts(kind: Kind, items: Iterable<Item> | AsyncIterable<Item>): AsyncGenerator<Item[]> {
  let part: Item[] = [];
  let bytes = "[".length;
  for await (const item of items) {
    const size = Buffer.byteLength(item.json) + ",".length;
    if (part.length === kind.itemsPerPart || (part.length > 0 && bytes + size > kind.bytesPerPart)) {
      yield part;
      part = [];
      bytes = "[".length;
    }
    part.push(item);
    bytes += size;
  }
  if (part.length > 0) yield part;
}

/** Makes the failure of one part speak of the whole call. */
function restate(error: QuorateError, kind: Kind, part: Item[], written: number): QuorateError {
  const progress = written > 0 ? `it stopped after writing ${written} ${kind.noun}s: ` : "";
  let restated: QuorateError;
  if (error instanceof RefusedError) {
    const { status, code, field } = error;
    const item = error.index === undefined ? undefined : part[error.index];
    const detail = item
      ? `${kind.noun} "${item.name}" at index ${item.index}: ${error.message.replace(PLACE_IN_REQUEST, "")}`
      : error.message;
    restated = new RefusedError({ status, code, field, index: item?.index, detail: progress + detail });
  } else {
    const inDoubt = written > 0 || (error instanceof UnavailableError && error.inDoubt);
    restated = new UnavailableError(progress + error.message, inDoubt, { cause: error });
  }
  restated.written = written;
  return restated;
}
