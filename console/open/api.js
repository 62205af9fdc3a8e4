// Calls to the public API. Every failure is a `Problem`.

import { t } from "./settings.js";

/** A node answers within five seconds even without a quorum. */
const PATIENCE = 15_000;

export class Problem extends Error {
  /** @param {{ code: string, detail: string, field?: string | null }} problem */
  constructor({ code, detail, field }) {
    super(detail);
    this.code = code;
    this.field = field;
  }
}

/**
 * Any other error is a bug. It is logged, and shown like the rest so that the page goes on working.
 * @param {unknown} error
 */
export function asProblem(error) {
  if (error instanceof Problem) return error;
  reportError(error);
  return new Problem({ code: "unexpected", detail: String(error) });
}

/**
 * Whether a write that failed may have been done all the same.
 * @param {unknown} error
 */
export const isOutcomeUnknown = (error) => ["unanswered", "outcome_unknown"].includes(asProblem(error).code);

/**
 * Makes each value one segment of a path.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

/**
 * @param {string} route
 * @param {Query} [query] Empty values are left out.
 */
export function address(route, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return given.length ? `${route}?${search}` : route;
}

/**
 * @param {string} method
 * @param {string} route
 * @param {Call} [call]
 */
export async function send(method, route, { query, body, headers, signal = AbortSignal.timeout(PATIENCE) } = {}) {
  const response = await fetch(address(route, query), {
    method,
    signal,
    headers: { "Quorate-Console": "1", "Content-Type": "application/json", ...headers },
    body: body && JSON.stringify(body),
  }).catch(unreachable);
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  const own = response.headers.get("Content-Type") === "application/problem+json";
  throw new Problem(own ? await response.json().catch(unreachable) : unreachable());
}

/**
 * @param {string} method
 * @param {string} route
 * @param {Call} [call]
 * @returns {Promise<any>}
 */
export async function json(method, route, call) {
  const response = await send(method, route, call);
  return response.status === 204 ? null : response.json().catch(unreachable);
}

/**
 * @param {string} route
 * @param {Call} [call]
 */
export const getText = async (route, call) => (await send("GET", route, call)).text().catch(unreachable);

/** Made once for a dialog, so that trying again after a lost answer cannot do the work twice. */
export const idempotent = () => ({ "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") });

/** @returns {never} */
function unreachable() {
  throw new Problem({ code: "unreachable", detail: t("This node does not answer.") });
}
