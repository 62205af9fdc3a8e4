import assert from "node:assert/strict";
import { test } from "node:test";
import { parse, parseAnswer, stringify } from "#dist/json.js";

test("wide integers are exact both ways, and strings and other numbers are left alone", () => {
  const value = [2n ** 64n - 1n, -(2n ** 63n), 2 ** 53 - 1, 0.12345678901234568, 1e300, '\\", 12345678901234567890'];
  assert.match(stringify(value), /^\[18446744073709551615,-9223372036854775808,9007199254740991,/);
  assert.deepEqual(parse(stringify(value)), value);
});

test("a version is a bigint in the API's answers, and a number in a result", () => {
  const text = '{"version": 7, "selector": {"version": "7"}}';
  assert.deepEqual(parseAnswer(text), { version: 7n, selector: { version: "7" } });
  assert.deepEqual(parse(text), { version: 7, selector: { version: "7" } });
});

test("what JSON would silently lose is refused", () => {
  for (const value of [NaN, new Date("never"), new Map([[1, 2]]), new Set([1]), Promise.resolve(1)]) {
    assert.throws(() => stringify({ value }), /is not JSON/);
  }
  assert.throws(() => stringify(undefined), /is not JSON/);
});
