// Follows what a run's agents say, whichever process runs it. An owner in this process is heard at once.

import { randomUUID } from "node:crypto";
import type { Message } from "../../core/conversation/messages.js";
import { sendToken, type TokenListener } from "../../core/conversation/token-stream.js";
import { errorMessage } from "../../core/errors.js";
import { findStep, type WorkflowDefinition } from "../../core/flow/definition.js";
import { type AuditEntry, filterEntries, loadAudit } from "../audit/entries.js";
import { hasLiveOwner } from "../execution/lease.js";
import { query } from "../storage/driver.js";
import { type StoredPartials, selectPartials } from "../storage/runs/partial-rows.js";
import { type ChatMessage, selectQueued } from "../storage/waits/message-rows.js";
import { type StoredWait, selectWaits } from "../storage/waits/wait-rows.js";
import type { RunRepository } from "./repository.js";
import type { RunRecord } from "./run.js";

const POLL_MS = 125;

/** One moment of a run. */
export interface Snapshot {
  record: RunRecord;
  /** Those since the last snapshot. */
  entries: AuditEntry[];
  /** By step: its saved messages, and then the one that it is writing. That is empty if its writer is gone. */
  partials: Map<string, string[]>;
  /** The steps that were in mid-message when their writer went. */
  brokenOff: Set<string>;
  waits: StoredWait[];
  queued: ChatMessage[];
}

export const isUnderWay = ({ status }: RunRecord): boolean => status === "running" || status === "queued";

export class RunFollower {
  readonly #records: RunRepository;
  readonly #run: Pick<RunRecord, "id" | "thread">;
  #after: number;
  #last: (Pick<Snapshot, "record" | "waits" | "queued"> & { stored: StoredPartials }) | undefined;

  /** `after` is the `seq` of the last entry that is of no interest. */
  constructor(records: RunRepository, run: Pick<RunRecord, "id" | "thread">, after: number) {
    this.#records = records;
    this.#run = run;
    this.#after = after;
  }

  async #load(): Promise<AuditEntry[]> {
    const [{ driver }, { id, thread }] = [this.#records.connection.store, this.#run];
    for (const known = this.#last?.stored; ; ) {
      const record = await this.#records.load(id);
      const found = await driver.read(function* () {
        const sql = "SELECT 1 FROM baton_runs WHERE thread = ? AND epoch = ? AND seq = ?";
        if ((yield* query(sql, record.thread, record.epoch, record.seq)).length === 0) return undefined;
        const waits = yield* selectWaits(driver, "thread = ? AND state = 'open' ORDER BY position", thread);
        return { waits, queued: yield* selectQueued(driver, thread), stored: yield* selectPartials(thread, known) };
      });
      if (!found) continue;
      const range = { after: this.#after, upTo: record.seq };
      const entries = range.after < range.upTo ? await loadAudit(driver, thread, true, range) : [];
      for (const { step } of filterEntries(entries, "step")) found.stored.replies.delete(step);
      [this.#after, this.#last] = [record.seq, { record, ...found }];
      return entries;
    }
  }

  async read(): Promise<Snapshot> {
    // An owner here that has written nothing since spares a look at the database.
    const findOwner = () => {
      const writer = this.#records.connection.leases.active.get(this.#run.thread)?.writer;
      const { epoch, seq } = this.#last?.record ?? {};
      return writer && writer.record.epoch === epoch && writer.record.seq === seq && !writer.signal.aborted && writer;
    };
    const entries = findOwner() ? [] : await this.#load();
    const { stored, ...last } = this.#last as Pick<Snapshot, "record" | "waits" | "queued"> & {
      stored: StoredPartials;
    };
    const [{ record }, owner] = [last, findOwner()];
    const snapshot: Snapshot = { ...last, entries, partials: new Map(), brokenOff: new Set() };
    for (const [step, { texts, epoch }] of new Map([...stored.replies, ...(owner ? owner.partials.replies : [])])) {
      const isLive = epoch === record.epoch && (!!owner || hasLiveOwner(record));
      snapshot.partials.set(step, isLive ? texts : texts.with(-1, record.state.stopped?.said[step] ?? ""));
      if (!isLive && texts.at(-1)) snapshot.brokenOff.add(step);
    }
    return snapshot;
  }

  /** A snapshot now, and whenever there may be news, until the run is at rest. */
  async *follow(signal?: AbortSignal): AsyncGenerator<Snapshot, void> {
    const { connection } = this.#records;
    const [{ news }, topic] = [connection.store, String(this.#run.thread)];
    let wake = (): void => {};
    const listener = (): void => wake();
    const timer = setInterval(listener, POLL_MS);
    news.on(topic, listener);
    try {
      while (!signal?.aborted && !connection.closing) {
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        const snapshot = await this.read();
        yield snapshot;
        if (!isUnderWay(snapshot.record)) return;
        await woken;
      }
    } catch (error) {
      if (!connection.closing) throw error;
    } finally {
      clearInterval(timer);
      news.off(topic, listener);
    }
  }
}

/** What a reader must add to the text that it has. Nothing can mend it if that is `undefined`. */
export function findRest(heard: string, text: string, isWhole: boolean): string | undefined {
  if (text.startsWith(heard)) return text.slice(heard.length);
  // A new attempt may yet come to the same words.
  return (isWhole ? heard.trimEnd() === text.trimEnd() : heard.startsWith(text)) ? "" : undefined;
}

export function listSaid(messages: unknown): string[] {
  const said = (messages as Message[] | undefined)?.filter(({ role }) => role === "assistant") ?? [];
  return said.map(({ content }) => content).filter((text) => text.trim() !== "");
}

/** Tells a caller who did not wait what the agents say, until the run is at rest. It never rejects. */
export async function hearTokens(
  { records, definition }: { records: RunRepository; definition: WorkflowDefinition },
  taken: RunRecord,
  listener: TokenListener,
  signal?: AbortSignal,
): Promise<void> {
  const steps = new Map<string, { attempt: number; messages: { id: string; text: string }[] }>();
  const hear = (step: string, said: string[], isWhole: boolean, isMuted = false): void => {
    const texts = said.map((text) => text.trimStart());
    const heard = steps.get(step) ?? { attempt: 1, messages: [] };
    if (heard.messages.some(({ text }, at) => findRest(text, texts[at] ?? "", isWhole) === undefined))
      Object.assign(heard, { attempt: heard.attempt + 1, messages: [] });
    for (const [at, whole] of texts.entries()) {
      heard.messages[at] ??= { id: randomUUID(), text: "" };
      const message = heard.messages[at];
      const text = findRest(message.text, whole, isWhole) ?? "";
      message.text += text;
      if (text && !isMuted) sendToken(listener, { runId: taken.id, step, attempt: heard.attempt, text }, message.id);
    }
    if (isWhole) steps.delete(step);
    else steps.set(step, heard);
  };
  try {
    for await (const { record, entries, partials } of new RunFollower(records, taken, taken.seq).follow(signal)) {
      for (const { step, status, output, reused } of filterEntries(entries, "step")) {
        const field = findStep(definition, step)?.conversation?.field;
        if (field && status === "completed" && !reused) hear(step, listSaid(output[field]), true);
      }
      // Until a worker has taken the run, it holds only what was said before this call.
      for (const [step, texts] of partials) hear(step, texts, false, !taken.owner && record.epoch === taken.epoch);
    }
  } catch (error) {
    process.emitWarning(`onToken has stopped hearing the run "${taken.id}": ${errorMessage(error)}`);
  }
}
