// A run's audit over HTTP. A long chat's is far larger than what is stored, so it is read and sent an entry at a time.

import { toJson } from "../../../core/values/json.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { createEntryRedactor, hasSecrets } from "../../../durable/audit/redact.js";
import type { RunRecord } from "../../../durable/runs/run.js";
import { iterateAudit } from "../../../durable/runs/watch.js";
import { Refusal, toRefusal } from "../refusal.js";
import type { Call, Masker } from "../route.js";
import { loadOutline, readPaging } from "../runs.js";

/** A page ends with the entry that takes it past this many characters. */
const PAGE_CHARACTERS = 1_000_000;

/** Masking must first learn from the whole audit. A run's readers share that work, and what it holds. */
async function loadMasker({ server: { maskers }, records }: Call, id: string, seq: number): Promise<Masker> {
  const record = await records.load(id);
  const known = maskers.get(record.thread)?.deref();
  if (known && known.seq >= seq) return known;
  const masker = { seq: record.seq, redact: records.audit(id).then(createEntryRedactor) };
  masker.redact.catch(() => maskers.delete(record.thread));
  for (const [thread, held] of maskers) if (!held.deref()) maskers.delete(thread);
  maskers.set(record.thread, new WeakRef(masker));
  return masker;
}

/** Each entry as masked JSON. */
export async function* formatMasked(
  call: Call,
  record: RunRecord,
  entries: AsyncIterable<AuditEntry>,
): AsyncGenerator<[seq: number, json: string]> {
  let isSecret = hasSecrets(await loadOutline(call, record));
  let masker: Masker | undefined;
  for await (const entry of entries) {
    isSecret ||= hasSecrets([entry]);
    const seq = Math.max(entry.seq, record.seq);
    if (isSecret && (masker?.seq ?? 0) < seq) masker = await loadMasker(call, record.id, seq);
    yield [entry.seq, JSON.stringify(toJson(masker ? (await masker.redact)(entry) : entry))];
  }
}

async function* writeList(entries: AsyncIterable<[number, string]>): AsyncGenerator<Uint8Array> {
  let before = "[";
  try {
    for await (const [, json] of entries) {
      yield Buffer.from(before + json);
      before = ",";
    }
  } catch (error) {
    // The status has been sent. The list is left open, so that no client can take it for whole.
    throw toRefusal(error);
  }
  yield Buffer.from("]");
}

/** With `limit` or `cursor`, a page. With neither, the whole list. */
export async function sendAudit(call: Call, id: string): Promise<Response> {
  const { limit, cursor } = readPaging(call);
  if (cursor && !/^\d{1,15}$/.test(cursor))
    throw new Refusal("invalid_input", "The cursor is not one that this route gave. An entry's seq will do too.");
  const record = await call.records.load(id);
  const entries = formatMasked(call, record, iterateAudit(call.records, record, Number(cursor ?? 0), record.seq));
  const headers = { "content-type": "application/json" };
  if (limit === undefined && cursor === undefined) {
    const chunks = writeList(entries);
    // What fails before the first entry can still be refused.
    let first: IteratorResult<Uint8Array> | undefined = await chunks.next();
    const pull = async (controller: ReadableStreamDefaultController): Promise<void> => {
      const { done, value } = first ?? (await chunks.next());
      first = undefined;
      if (done) controller.close();
      else controller.enqueue(value);
    };
    return call.http.body(new ReadableStream({ pull }), 200, headers);
  }
  const page: string[] = [];
  let [characters, last] = [0, record.seq];
  for await (const [seq, json] of entries) {
    [characters, last] = [characters + json.length, seq];
    if (page.push(json) === (limit ?? 50) || characters > PAGE_CHARACTERS) break;
  }
  return call.http.body(`{"entries":[${page}]${last < record.seq ? `,"cursor":"${last}"` : ""}}`, 200, headers);
}
