/** What attempts log, and what of it the node in use has yet to get. It has no I/O. */

import type { Schemas } from "./api.js";
import type { Backlog } from "./session.js";

export type Part = Schemas["UploadPart"];

const TAIL_BYTES = 2048;
// Of one attempt. Readers get this much, a line that says what is missing, and the tail.
const KEPT_BYTES = 8 << 20;
// The budget for the unsent output of attempts that have ended. An output that does not fit in it keeps its attempt's
// slot until it is sent, so the worker slows down and loses nothing.
const OWED_BYTES = 64 << 20;
// Once no node has taken any of that output for this long, what is over the budget is dropped.
const STALL_MS = 15_000;
const CALL_BYTES = 1 << 20;
const CALL_PARTS = 2000;
const EMPTY = Buffer.alloc(0);

/** One attempt's output. */
export class Output {
  #buffer = EMPTY;
  /** The last bytes of what did not fit in the buffer. */
  #overflow: Buffer = EMPTY;
  #total = 0;
  #closed = false;

  get total(): number {
    return this.#total;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** The start of the output, which is all that is uploaded. */
  get kept(): Buffer {
    return this.#buffer.subarray(0, this.#total);
  }

  write(text: string): void {
    if (this.#closed) return;
    const data = Buffer.from(text);
    const needed = Math.min(this.#total + data.length, KEPT_BYTES);
    if (needed > this.#buffer.length) this.#buffer = Buffer.concat([this.kept], Math.min(2 * needed, KEPT_BYTES));
    const copied = this.#total < KEPT_BYTES ? data.copy(this.#buffer, this.#total) : 0;
    if (copied < data.length) this.#overflow = lastBytes(this.#overflow, data.subarray(copied));
    this.#total += data.length;
  }

  /** Takes no more, and gives what a report says of it. */
  close(): Pick<Schemas["Report"], "tail" | "output_bytes"> {
    this.#closed = true;
    if (this.#total === 0) return {};
    return { tail: lastBytes(this.kept, this.#overflow).toString("base64"), output_bytes: this.#total };
  }
}

function lastBytes(first: Buffer, second: Buffer): Buffer {
  return Buffer.concat([first.subarray(-TAIL_BYTES), second.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
}

interface Upload {
  output: Output;
  /** The offset that the node in use wants. */
  next: number;
  /** How far the parts without `end` have reached. */
  sent: number;
  /** The furthest offset that any node has wanted. */
  taken: number;
}

export class Uploads {
  readonly #running = new Map<string, Upload>();
  /** Oldest first. */
  readonly #ended = new Map<string, Upload>();
  /** The tickets in `#ended` that are over the budget. */
  readonly #keepingSlots = new Set<string>();
  #owedBytes = 0;
  /** How long calls have gone on without a node taking more of `#ended`. */
  #stalledMs = 0;
  #node: number | undefined;

  /** Whether an attempt that has ended has output that no node has in full. */
  get owesEnded(): boolean {
    return this.#ended.size > 0;
  }

  get backlog(): Backlog {
    return { slots: this.#keepingSlots.size, isSending: this.owesEnded && this.#stalledMs < STALL_MS };
  }

  add(ticket: string, output: Output): void {
    this.#running.set(ticket, { output, next: 0, sent: 0, taken: 0 });
  }

  end(ticket: string): void {
    const upload = this.#running.get(ticket);
    this.#running.delete(ticket);
    if (!upload || upload.output.total <= TAIL_BYTES) return;
    this.#ended.set(ticket, upload);
    this.#owedBytes += upload.output.kept.length;
    if (this.#owedBytes > OWED_BYTES) this.#keepingSlots.add(ticket);
  }

  /** The parts of the next call to this node, and whether more would have gone if there had been room. */
  parts(node: number): { parts: Part[]; full: boolean } {
    const uploads = [...this.#ended, ...this.#running];
    if (node !== this.#node) for (const [, upload] of uploads) upload.next = 0;
    this.#node = node;
    const parts: Part[] = [];
    let room = CALL_BYTES;
    for (const [ticket, upload] of uploads) {
      const { output, next } = upload;
      if (output.total === 0) continue;
      const data = output.kept.subarray(next, next + room);
      const until = next + data.length;
      // A node that has these bytes would ignore the part, yet answer as if it had its end.
      const repeated = data.length > 0 && until <= upload.sent;
      const end = this.#ended.has(ticket) && until >= output.kept.length && !repeated;
      if (!end) upload.sent = Math.max(upload.sent, until);
      if (data.length > 0 || end) parts.push({ ticket, offset: next, data: data.toString("base64"), end });
      room -= data.length;
      if (room === 0 || parts.length === CALL_PARTS) return { parts, full: true };
    }
    return { parts, full: false };
  }

  /**
   * Takes the offsets that a node wants next, or none if the call failed. Gives how many outputs it has dropped
   * because no node takes them.
   */
  answered(parts: Part[], wanted: (number | null)[], tookMs: number): number {
    let advanced = false;
    for (const [index, { ticket, end }] of parts.entries()) {
      const upload = this.#running.get(ticket) ?? this.#ended.get(ticket);
      const next = wanted[index];
      if (!upload || next === undefined) continue;
      const isDone = next === null || (end === true && next === upload.output.kept.length);
      advanced ||= this.#ended.has(ticket) && (isDone || next > upload.taken);
      if (isDone) this.#forget(ticket);
      else [upload.next, upload.taken] = [next, Math.max(next, upload.taken)];
    }
    this.#stalledMs = advanced || !this.owesEnded ? 0 : this.#stalledMs + tookMs;
    const dropped = this.#stalledMs < STALL_MS ? [] : [...this.#keepingSlots];
    for (const ticket of dropped) this.#forget(ticket);
    return dropped.length;
  }

  #forget(ticket: string): void {
    this.#owedBytes -= this.#ended.get(ticket)?.output.kept.length ?? 0;
    this.#ended.delete(ticket);
    this.#keepingSlots.delete(ticket);
    this.#running.delete(ticket);
  }
}
