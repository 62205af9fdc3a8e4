// What pages read and write, and when they read again.

import { Problem, address, asProblem, getText, json, send } from "./open/api.js";
import { redraw } from "./open/dom.js";
import { settings, t } from "./open/settings.js";
import { here, showQuery } from "./query.js";
import { mayStream } from "./tabs.js";

/** The least time between two loads of a page. */
const PACE = 1000;
/** Lateness and a shard's progress make no event, so a page is loaded this often regardless. */
const IDLE = 5000;
const CLUSTER_PACE = 2000;
/** A node describes the cluster within a second, even if the others hang. */
const SLOW = 3000;
/** Half of a browser's connections to one host. */
const CALLS_AT_ONCE = 3;
/** A stream that brings more than this between two loads is dropped until the next. */
const FLOOD_BYTES = 64 * 1024;

export const session = {
  /** @type {Api["Caller"]} */
  me: { name: "", role: "read", may_maintain: false },
};

/** @template T */
export class Resource {
  /** @type {T | undefined} */
  value;
  /** @type {import("./open/api.js").Problem | undefined} */
  error;
  #turn = 0;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.fetch = fetch;
  }

  /** An answer that a later load has overtaken is dropped. */
  async load() {
    const turn = ++this.#turn;
    try {
      const value = await this.fetch();
      if (turn === this.#turn) [this.value, this.error] = [value, undefined];
    } catch (error) {
      if (turn === this.#turn) this.error = asProblem(error);
      if (this.error?.code === "not_found") this.value = undefined;
    }
    redraw();
  }
}

const MOST_EMPTY_PAGES = 100;

/**
 * One page of a list, with the way back to the first.
 * @template {{ next?: string | null }} T
 * @extends {Resource<T>}
 */
export class Paged extends Resource {
  #home;

  /**
   * @param {string} route
   * @param {() => Query} query
   * @param {string} [place] The address's `page`, for the one list of a page that keeps its place there.
   */
  constructor(route, query, place) {
    super(async () => {
      const { cursors } = this;
      const page = await readPage(route, query(), cursors.at(-1));
      // The last item of the last page has gone.
      if (page.items.length || page.next || !cursors.length || cursors !== this.cursors) return page;
      this.#goTo(cursors.slice(0, -1));
      return this.fetch();
    });
    this.cursors = place ? place.split(".") : [];
    this.#home = place === undefined ? undefined : here().route;
  }

  /** @param {string[]} cursors */
  #goTo(cursors) {
    this.cursors = cursors;
    if (this.#home === here().route) showQuery({ page: cursors.join(".") });
  }

  /** @param {string[]} cursors */
  turn(cursors) {
    this.#goTo(cursors);
    return this.load();
  }
}

/**
 * A node reads only so far for one page, so a search may have to go through several empty ones.
 * @param {string} route
 * @param {Query} query
 * @param {string} [cursor]
 * @returns {Promise<any>}
 */
export async function readPage(route, query, cursor) {
  let page = await read(route, { ...query, cursor });
  for (let left = MOST_EMPTY_PAGES; left > 0 && page.next && page.items.length === 0; left--) {
    page = await read(route, { ...query, cursor: page.next });
  }
  return page;
}

/** @type {Resource<Api["Cluster"]>} */
export const cluster = new Resource(() => json("GET", "/v1/cluster"));

export const isCutOff = () => cluster.value?.has_quorum === false;

/**
 * Without a quorum it gives this node's own copy, and the banner says so.
 * @param {string} route
 * @param {Query} [query]
 * @returns {Promise<any>}
 */
export const read = (route, query) => staleIfCutOff((stale) => json("GET", route, { query: { ...query, stale } }));

/**
 * As `read`, for an answer that is not JSON.
 * @param {string} route
 * @param {Query} [query]
 */
export const readText = (route, query) => staleIfCutOff((stale) => getText(route, { query: { ...query, stale } }));

/**
 * @template T
 * @param {(stale: boolean) => Promise<T>} get
 */
async function staleIfCutOff(get) {
  try {
    return await get(isCutOff());
  } catch (error) {
    if (asProblem(error).code !== "no_quorum") throw error;
    await cluster.load();
    return get(isCutOff());
  }
}

/**
 * As `read`, but null if there is no such thing.
 * @param {string} route
 * @param {Query} [query]
 */
export const find = (route, query) =>
  read(route, query).catch((error) => (asProblem(error).code === "not_found" ? null : Promise.reject(error)));

/**
 * Every page of a list, from the `cursor` in `query` if it has one.
 * @param {string} route
 * @param {Query} [query]
 */
export async function* pages(route, query) {
  let cursor = query?.cursor;
  do {
    /** @type {Listed<any> & { complete_since?: string | null }} */
    const page = await read(route, { ...query, cursor, limit: 1000 });
    yield page;
    cursor = page.next;
  } while (cursor);
}

/**
 * The newest entry of the audit log that passes the filters.
 * @param {Query} filters
 * @returns {Promise<Api["AuditEntry"] | undefined>}
 */
export const newestAuditEntry = async (filters) => (await readPage("/v1/audit", { ...filters, limit: 1 })).items[0];

/**
 * Every item of a list that the cluster keeps short.
 * @param {string} route
 * @param {Query} [query]
 */
export async function readAll(route, query) {
  const items = [];
  for await (const page of pages(route, query)) items.push(...page.items);
  return items;
}

/**
 * Does the work for each item, a few at a time.
 * @template T
 * @param {T[]} items
 * @param {(item: T) => Promise<unknown>} work
 */
export async function inTurns(items, work) {
  const waiting = items.values();
  const take = async () => {
    for (const item of waiting) await work(item);
  };
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, take));
}

/** @param {Api["Caller"]} me */
export const identity = ({ name, role, namespace, group, created_at }) =>
  JSON.stringify([name, role, namespace, group, created_at]);

/** All tabs share one cookie, so a sign-in in one changes whom the others act for. The window then gets `switched`. */
export async function checkIdentity() {
  const me = await json("GET", "/v1/me");
  if (identity(me) === identity(session.me)) return;
  session.me = me;
  dispatchEvent(new Event("switched"));
}

/**
 * Changes something, but only in the name that the page shows.
 * @param {string} method
 * @param {string} route
 * @param {Call} [call]
 */
export async function write(method, route, call) {
  const shown = session.me;
  await checkIdentity();
  if (session.me !== shown) {
    const detail = t("Nothing was changed: this browser is now signed in as {name}.", { name: session.me.name });
    throw new Problem({ code: "switched", detail });
  }
  try {
    return await json(method, route, call);
  } catch (error) {
    if (asProblem(error).code !== "unreachable") throw error;
    const detail = t("This node does not answer. The change may or may not have been made.");
    throw new Problem({ code: "unanswered", detail });
  }
}

/**
 * A streamed answer, as text. It has no time limit but `signal`.
 * @param {string} route
 * @param {Query} query
 * @param {AbortSignal} signal
 */
export async function stream(route, query, signal) {
  const { body } = await send("GET", route, { query: { ...query, stale: isCutOff() }, signal });
  return /** @type {ReadableStream<BufferSource>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
}

/** The namespace that lists are narrowed to. */
export const scope = () => session.me.namespace ?? (settings.namespace || "*");

export const may = {
  operate: () => ["operator", "app", "admin"].includes(session.me.role),
  maintain: () => session.me.may_maintain,
  manage: () => ["app", "admin"].includes(session.me.role),
  define: () => session.me.role === "admin",
  administerCluster: () => may.define() && !session.me.namespace,
  /** @param {Job} job */
  edit: (job) =>
    may.define() || (may.manage() && Boolean(job.handler) && !job.xxl?.glue && !job.xxl?.addresses?.length),
  writeNow: () => !isCutOff() && !cluster.error,
};

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Events are never parsed: they only say that it is time to load again. */
class EventWatcher {
  hasEvent = false;
  #bytes = 0;
  #subject = "";
  /** @type {AbortController | undefined} */
  #open;

  /** @param {Query} query */
  listen(query) {
    [this.hasEvent, this.#bytes] = [false, 0];
    if (this.#open && this.#subject === address("", query)) return;
    this.close();
    if (!mayStream()) return;
    this.#subject = address("", query);
    const open = (this.#open = new AbortController());
    const hear = async () => {
      const reader = await stream("/v1/events", query, open.signal);
      while (this.#bytes < FLOOD_BYTES) {
        const { value } = await reader.read();
        if (value === undefined) break;
        this.#bytes += value.length;
        this.hasEvent ||= value.includes("data:");
      }
    };
    // However the stream ends, the next load opens another and reports what is wrong.
    const end = () => this.#open === open && this.close();
    hear().then(end, end);
  }

  close() {
    this.#open?.abort();
    this.#open = undefined;
  }
}

/**
 * Loads a page again and again until `signal` ends it. The slower the answers, the rarer the loads.
 * @param {Page} page
 * @param {AbortSignal} signal
 */
export async function keepFresh(page, signal) {
  const watcher = new EventWatcher();
  signal.addEventListener("abort", () => watcher.close());
  addEventListener("streams", () => mayStream() || watcher.close(), { signal });
  while (!signal.aborted) {
    const began = performance.now();
    watcher.listen(page.events ?? { namespace: scope() });
    await page.load().catch(reportError);
    const loaded = performance.now();
    await sleep(Math.max(page.pace ?? PACE, Math.min(4 * (loaded - began), 2 * IDLE)));
    const wanted = () => watcher.hasEvent || page.restless?.() || performance.now() - loaded > IDLE;
    while (!signal.aborted && (document.hidden || !wanted())) await sleep(PACE / 10);
  }
}

let askedAt = Infinity;

/** Whether the node has kept the page waiting, as one that hangs does long before a call gives up. */
export const isSlow = () => performance.now() - askedAt > SLOW;

export async function watchCluster() {
  for (;;) {
    await sleep(CLUSTER_PACE);
    if (document.hidden) continue;
    askedAt = performance.now();
    await cluster.load();
    askedAt = Infinity;
    if (!cluster.error) await checkIdentity().catch(asProblem);
  }
}
