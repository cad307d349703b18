// A run's labels are a cell of its row. Each also has a term in an index: a hash of the tenant, the name and the value.
// In an encrypted run that hash is keyed, by the data key of one thread that holds nothing, which `rekey` keeps as any other.
import type { Labels, LabelValue } from "../../../core/flow/labels.js";
import { hashText } from "../../../core/values/parts.js";
import { execute, insert, type Job, query, type Work } from "../driver.js";
import { type Cipher, CLEAR, loadCipher } from "../encryption/cipher.js";
import { createThread, type ThreadName } from "../threads.js";

/** `null` stands for a label that has no value yet. */
export type StoredLabels = Record<string, LabelValue | null>;

const INDEX: ThreadName = { tenant: "", kind: "labels", name: "" };

export const listLabels = (stored: StoredLabels): Labels =>
  Object.fromEntries(Object.entries(stored).filter((pair): pair is [string, LabelValue] => pair[1] !== null));

/** A value counts as its text, since a flag or an address can give no other. */
export const listTerms = (tenant: string, labels: Labels): string[] =>
  Object.entries(labels).map(([name, value]) => hashText(JSON.stringify([tenant, name, String(value)])));

/** Gives nothing until an encrypted run has had a label. */
export function* findIndexCipher(): Work<Cipher | undefined> {
  const sql = "SELECT thread FROM baton_threads WHERE tenant = '' AND kind = 'labels' AND name = ''";
  const [row] = yield* query<{ thread: number }>(sql);
  return row && (yield* loadCipher(row.thread));
}

function* saveTerms(thread: number, terms: string[], isEncrypted: boolean): Work<void> {
  let cipher = isEncrypted && terms.length > 0 ? yield* findIndexCipher() : CLEAR;
  if (!cipher) yield* createThread(INDEX);
  cipher ??= (yield* findIndexCipher()) as Cipher;
  yield* execute("DELETE FROM baton_labels WHERE thread = ?", thread);
  yield* insert(
    "baton_labels",
    ["thread", "term"],
    terms.map(cipher.hash).map((term) => [thread, term]),
  );
}

export function* saveLabels({ thread, tenant }: Job, labels: StoredLabels): Work<void> {
  const cipher = yield* loadCipher(thread);
  const cell = cipher.encrypt("baton_runs", { labels: JSON.stringify(labels) }).labels;
  yield* execute("UPDATE baton_runs SET labels = ? WHERE thread = ?", cell, thread);
  yield* saveTerms(thread, listTerms(tenant, listLabels(labels)), cipher !== CLEAR);
}

/** For a run that was stored in the clear, and is being encrypted. */
export function* encryptTerms(thread: number): Work<void> {
  const rows = yield* query<{ term: string }>("SELECT term FROM baton_labels WHERE thread = ?", thread);
  const terms = rows.map(({ term }) => term);
  if (terms.length > 0) yield* saveTerms(thread, terms, true);
}
