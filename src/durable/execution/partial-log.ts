// An owner's replies in flight. They go with its next commit, which is at most a tick of the lease away, so their cost
// does not depend on how fast a model writes.

import type { Work } from "../storage/driver.js";
import { deletePartial, encodeChange, type PartialReply, savePartial } from "../storage/runs/partial-rows.js";

interface Writer {
  readonly record: { thread: number; epoch: number; seq: number };
  readonly seq: number;
  addWork(work: () => Work<void>): void;
  announce(): void;
}

interface Logged extends PartialReply {
  stored: string[];
  isPending?: boolean;
  /** The `seq` of its step's entry. */
  endedAt?: number;
}

export class PartialLog {
  readonly #writer: Writer;
  readonly #replies = new Map<string, Logged>();

  constructor(writer: Writer) {
    this.#writer = writer;
  }

  /** By step, for a reader in this process. A reply stays until its step's entry is on disk. */
  get replies(): ReadonlyMap<string, PartialReply> {
    for (const [step, { endedAt = Infinity }] of this.#replies)
      if (endedAt <= this.#writer.record.seq) this.#replies.delete(step);
    return this.#replies;
  }

  set(step: string, texts: string[]): void {
    const { thread, epoch } = this.#writer.record;
    const known = this.#replies.get(step);
    const reply = known && !known.endedAt ? known : { texts, epoch, stored: [] };
    this.#replies.set(step, Object.assign(reply, { texts }));
    this.#writer.announce();
    if (reply.isPending) return;
    reply.isPending = true;
    // A transaction may be run again, and must then write the same.
    let body: string | undefined;
    this.#writer.addWork(() => {
      if (body === undefined) {
        body = encodeChange(reply.stored, reply);
        Object.assign(reply, { stored: reply.texts, isPending: false });
      }
      return savePartial(thread, step, body);
    });
  }

  /** The step's entry, which has just been added, holds what it said. */
  end(step: string): void {
    const reply = this.#replies.get(step);
    if (reply) reply.endedAt = this.#writer.seq;
    this.#writer.addWork(() => deletePartial(this.#writer.record.thread, step));
  }
}
