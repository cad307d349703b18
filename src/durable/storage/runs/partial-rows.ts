// What agents have said in steps that have not ended. A row holds only what is new, and a step's rows go when it ends.

import { escapeName, execute, insert, query, unescapeName, type Work } from "../driver.js";
import { decryptRows } from "../encryption/cipher.js";

/** A step's reply so far. */
export interface PartialReply {
  /** Its messages. All but the last are saved with their tool calls, and the last is being written. */
  texts: string[];
  /** Of the owner who was writing it. */
  epoch: number;
}

/** For each message: how many of its characters stay, and what follows them. */
type Change = { epoch: number; edits: [kept: number, added: string][] };

export function encodeChange(before: string[], { texts, epoch }: PartialReply): string {
  const edits = texts.map((text, at): Change["edits"][number] => {
    const old = before[at] ?? "";
    return text.startsWith(old) ? [old.length, text.slice(old.length)] : [0, text];
  });
  return JSON.stringify({ epoch, edits } satisfies Change);
}

export function savePartial(thread: number, step: string, body: string): Work<void> {
  return insert("baton_partials", ["thread", "step", "body"], [[thread, escapeName(step), body]]);
}

export function deletePartial(thread: number, step: string): Work<void> {
  return execute("DELETE FROM baton_partials WHERE thread = ? AND step = ?", thread, escapeName(step));
}

/** By step, as of the row at `position`. */
export interface StoredPartials {
  replies: Map<string, PartialReply>;
  position: number;
}

/** Reads only the rows that are newer than `known`. */
export function* selectPartials(thread: number, known?: StoredPartials): Work<StoredPartials> {
  const sql = "SELECT position, step, body FROM baton_partials WHERE thread = ? AND position > ? ORDER BY position";
  const rows = yield* query<{ position: number; step: string; body: string }>(sql, thread, known?.position ?? 0);
  const replies = new Map(known?.replies);
  for (const row of yield* decryptRows(thread, "baton_partials", rows)) {
    const [step, { epoch, edits }] = [unescapeName(row.step), JSON.parse(row.body) as Change];
    const texts = edits.map(([kept, added], at) => (replies.get(step)?.texts[at] ?? "").slice(0, kept) + added);
    replies.set(step, { texts, epoch });
  }
  return { replies, position: rows.at(-1)?.position ?? known?.position ?? 0 };
}
