import assert from "node:assert/strict";
import { test } from "node:test";
import { Output, Uploads } from "#dist/output.js";

const MIB = 1 << 20;

function logged(uploads: Uploads, ticket: string, text: string): Output {
  const output = new Output();
  uploads.add(ticket, output);
  output.write(text);
  return output;
}

const next = (uploads: Uploads, node: number) =>
  uploads.parts(node).parts.map(({ ticket, offset, data, end }) => [ticket, offset, atob(data).length, end]);

test("long output keeps its start and its tail", () => {
  const output = new Output();
  output.write("a".repeat(8 * MIB - 1));
  output.write("bcd");
  output.write("e");
  assert.deepEqual(output.close(), { tail: btoa(`${"a".repeat(2044)}bcde`), output_bytes: 8 * MIB + 3 });
  output.write("too late");
  assert.deepEqual(
    [output.total, output.kept.length, output.kept.subarray(-2).toString()],
    [8 * MIB + 3, 8 * MIB, "ab"],
  );
});

test("output that fits in the tail is uploaded only while its attempt runs", () => {
  const uploads = new Uploads();
  logged(uploads, "a", "short");
  assert.deepEqual(next(uploads, 0), [["a", 0, 5, false]]);
  uploads.end("a");
  assert.deepEqual([next(uploads, 0), uploads.owesEnded], [[], false]);
});

test("an upload starts over on another node, and is kept until its end is answered", () => {
  const uploads = new Uploads();
  logged(uploads, "a", "x".repeat(MIB + 1));
  uploads.end("a");
  uploads.answered(uploads.parts(0).parts, [MIB]);
  assert.deepEqual(next(uploads, 0), [["a", MIB, 1, true]]);
  assert.deepEqual(next(uploads, 1), [["a", 0, MIB, false]]);
  uploads.answered(uploads.parts(1).parts, [MIB]);
  assert.ok(uploads.owesEnded);
  uploads.answered(uploads.parts(1).parts, [MIB + 1]);
  assert.ok(!uploads.owesEnded);
});

test("the end is not put on bytes that the node may have", () => {
  const uploads = new Uploads();
  logged(uploads, "a", "x".repeat(3000));
  uploads.parts(0);
  uploads.end("a");
  uploads.answered(uploads.parts(0).parts, [3000]);
  assert.deepEqual(next(uploads, 0), [["a", 3000, 0, true]]);
});

test("past 64 MiB that no node has taken, the oldest output is given up", () => {
  const uploads = new Uploads();
  for (let ticket = 0; ticket < 9; ticket++) {
    logged(uploads, String(ticket), "x".repeat(8 * MIB));
    uploads.end(String(ticket));
  }
  assert.deepEqual(next(uploads, 0), [["1", 0, MIB, false]]);
});
