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
  uploads.answered(uploads.parts(0).parts, [MIB], 0);
  assert.deepEqual(next(uploads, 0), [["a", MIB, 1, true]]);
  assert.deepEqual(next(uploads, 1), [["a", 0, MIB, false]]);
  uploads.answered(uploads.parts(1).parts, [MIB], 0);
  assert.ok(uploads.owesEnded);
  uploads.answered(uploads.parts(1).parts, [MIB + 1], 0);
  assert.ok(!uploads.owesEnded);
});

test("the end is not put on bytes that the node may have", () => {
  const uploads = new Uploads();
  logged(uploads, "a", "x".repeat(3000));
  uploads.parts(0);
  uploads.end("a");
  uploads.answered(uploads.parts(0).parts, [3000], 0);
  assert.deepEqual(next(uploads, 0), [["a", 3000, 0, true]]);
});

/** Ten outputs of the largest size, of which eight fit in the budget. */
function overBudget(): Uploads {
  const uploads = new Uploads();
  for (let ticket = 0; ticket < 10; ticket++) {
    logged(uploads, String(ticket), "x".repeat(8 * MIB));
    uploads.end(String(ticket));
  }
  return uploads;
}

test("output past the budget keeps its slot until it is sent", () => {
  const uploads = overBudget();
  for (let left = 10; left > 0; left--) {
    assert.deepEqual(uploads.backlog, { slots: Math.min(2, left), isSending: true });
    for (let part = 1; part <= 8; part++) uploads.answered(uploads.parts(0).parts, [part * MIB], 5000);
  }
  assert.deepEqual(uploads.backlog, { slots: 0, isSending: false });
});

test("output past the budget is dropped only when no node takes any", () => {
  const uploads = overBudget();
  // A node that asks for an offset again has taken nothing new.
  const answers = [[], [], [MIB], [], [MIB], []];
  const dropped = answers.map((wanted) => uploads.answered(uploads.parts(0).parts, wanted, 5000));
  assert.deepEqual(dropped, [0, 0, 0, 0, 0, 2]);
  assert.deepEqual([uploads.backlog, uploads.owesEnded], [{ slots: 0, isSending: false }, true]);
});
