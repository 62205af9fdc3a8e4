/**
 * JSON that keeps 64-bit integers exact.
 *
 * Node.js 20 can neither read nor write the digits of a number, so they pass through `JSON` as marked strings.
 */

import { randomUUID } from "node:crypto";

// It is random, so no string in anyone's data starts with it.
const MARK = `${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const WIDE_FIELDS = new Set(["version", "timer_version", "fence"]);

/** Writes a bigint as an integer. Throws at a value that `JSON.stringify` would silently turn into `null` or `{}`. */
export function stringify(value: unknown): string {
  const text = JSON.stringify(value, replace) as string | undefined;
  if (text === undefined) throw new TypeError(`a value of type ${typeof value} is not JSON`);
  return text.replace(MARKED, "$1");
}

function replace(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has been through `toJSON`, which some applications give to bigints.
  const original = this[key];
  if (typeof original === "bigint") return MARK + original.toString();
  if (original instanceof Date && value === null) throw new TypeError("an invalid Date is not JSON");
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${value} is not JSON`);
  if (value instanceof Map || value instanceof Set || value instanceof Promise) {
    throw new TypeError(`a ${value.constructor.name} is not JSON`);
  }
  return value;
}

/** Reads an integer that a number cannot hold as a bigint. */
export function parse(text: string): unknown {
  return /\d{16}/.test(text) ? JSON.parse(markWideIntegers(text), (_, value) => unmark(value)) : JSON.parse(text);
}

/** Reads an answer of the API, whose versions and fences are bigints however small they are. */
export function parseAnswer(text: string): unknown {
  return JSON.parse(markWideIntegers(text), (key, value) =>
    typeof value === "number" && WIDE_FIELDS.has(key) ? BigInt(value) : unmark(value),
  );
}

function markWideIntegers(text: string): string {
  return text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d{16,}$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${MARK}${token}"` : token,
  );
}

function unmark(value: unknown): unknown {
  return typeof value === "string" && value.startsWith(MARK) ? BigInt(value.slice(MARK.length)) : value;
}
