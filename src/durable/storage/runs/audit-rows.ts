// The audit: each row's hash covers the one before it, and, through their hashes, the values that it refers to.

import { createHash } from "node:crypto";
import { BatonError, errorMessage } from "../../../core/errors.js";
import { type DecodeOptions, decode, encode } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import { hashText, partsIn } from "../../../core/values/parts.js";
import { type Driver, insert, query, type Work } from "../driver.js";
import { decryptRows } from "../encryption/cipher.js";
import { loadParts, type Parts } from "../parts.js";

/** An entry in two halves, so that a run's progress can be read without loading its values. */
export interface NewEntry {
  at: string;
  body: string;
  data: string;
}

interface AuditRow extends NewEntry {
  seq: number;
  hash: string;
}

/** Where a run's audit ends. */
export interface Chain {
  thread: number;
  tenant: string;
  id: string;
  seq: number;
  head: string;
}

export interface Verdict {
  ok: boolean;
  /** The last entry's hash. Kept elsewhere, it later shows whether the whole audit was rewritten. */
  head: string;
  /** The `seq` of the first entry that is changed, missing or out of place. */
  brokenAt?: number;
}

const ROWS_AT_ONCE = 100;
const VALUE_KEYS = new Set(["input", "output", "refs", "claims", "given"]);

export function newEntry(entry: object, parts: Parts, now: number): NewEntry {
  const [body, data]: [Values, Values] = [{}, {}];
  for (const [key, value] of Object.entries(entry)) {
    if (!VALUE_KEYS.has(key)) body[key] = value;
    else if (value !== undefined) data[key] = value;
  }
  return { at: new Date(now).toISOString(), body: encode(body, { parts }), data: encode(data, { parts }) };
}

function link({ tenant, id, seq, head }: Chain, { at, body, data }: NewEntry): AuditRow {
  const covered = JSON.stringify([head, tenant, id, seq + 1, at, body, data]);
  return { at, body, data, seq: seq + 1, hash: createHash("sha256").update(covered).digest("hex") };
}

/** The rows that continue a chain, and where it then ends. */
export function extend(chain: Chain, entries: NewEntry[]): [AuditRow[], Chain] {
  const { thread, tenant, id, seq, head } = chain;
  const end = { thread, tenant, id, seq, head };
  const rows = entries.map((entry) => {
    const row = link(end, entry);
    end.seq = row.seq;
    end.head = row.hash;
    return row;
  });
  return [rows, end];
}

export function* saveAudit(thread: number, rows: AuditRow[]): Work<void> {
  const values = rows.map(({ seq, at, hash, body, data }) => [thread, seq, at, hash, body, data]);
  yield* insert("baton_audit", ["thread", "seq", "at", "hash", "body", "data"], values);
}

/** The entries after one `seq`, up to and including another. */
export interface AuditRange {
  after?: number;
  upTo?: number;
}

function* selectRows(thread: number, withValues: boolean, range?: AuditRange): Work<AuditRow[]> {
  const bounds = range ? [range.after ?? 0, range.upTo ?? Number.MAX_SAFE_INTEGER] : [];
  // An erased run can leave blank rows behind.
  const sql = `SELECT seq, at, hash, body, ${withValues ? "data" : "NULL AS data"} FROM baton_audit
    WHERE thread = (SELECT thread FROM baton_runs WHERE thread = ?) ${range ? "AND seq > ? AND seq <= ?" : ""} ORDER BY seq`;
  // A cell that does not decrypt is left empty, so that it shows as damage at its own entry.
  const stored = yield* decryptRows(thread, "baton_audit", yield* query<AuditRow>(sql, thread, ...bounds), "");
  return stored.map((row) => ({ ...row, data: row.data ?? "{}" }));
}

function* loadRows(driver: Driver, thread: number, withValues: boolean, range?: AuditRange): Work<[AuditRow[], Parts]> {
  const rows = yield* selectRows(thread, withValues, range);
  const texts = rows.flatMap(({ body, data }) => [body, data]);
  return [rows, yield* loadParts(driver, thread, texts, "")];
}

function decodeRow({ seq, at, hash, body, data }: AuditRow, options: DecodeOptions): object {
  try {
    return { seq, at, hash, ...(decode(body, options) as Values), ...(decode(data, options) as Values) };
  } catch (error) {
    throw new BatonError(
      "invalid_database",
      `Audit entry ${seq} is damaged: ${errorMessage(error)}. Restore the database from a backup.`,
    );
  }
}

export async function readAudit(
  driver: Driver,
  thread: number,
  withValues: boolean,
  range?: AuditRange,
): Promise<object[]> {
  const [rows, parts] = await driver.read(() => loadRows(driver, thread, withValues, range));
  // Thousands of steps can read one large table. It is decoded once, and their entries share it.
  const shared = new Map<string, unknown>();
  return rows.map((row) => decodeRow(row, { parts, shared }));
}

/** Holds one entry's values at a time. A row is small, since what is large in it is a part. */
export async function* readEntries(driver: Driver, thread: number, from: number, end: number): AsyncGenerator<object> {
  let parts: Parts | undefined;
  let shared = new Map<string, unknown>();
  for (let after = from; after < end; after += ROWS_AT_ONCE) {
    const upTo = Math.min(end, after + ROWS_AT_ONCE);
    for (const row of await driver.read(() => selectRows(thread, true, { after, upTo }))) {
      const texts = [row.body, row.data];
      // The next entry often holds the same conversation, one turn longer.
      if (texts.some((text) => partsIn(text).length > 0)) {
        parts = await driver.read(() => loadParts(driver, thread, texts, "", parts));
        // A part is shared under its hash in quotes.
        shared = new Map([...shared].filter(([key]) => parts?.has(key.slice(1, -1))));
      }
      yield decodeRow(row, { parts, shared });
    }
  }
}

/** `kept` is a head from an earlier verdict, which must still be in the chain. */
export function* verifyAudit(driver: Driver, stored: Chain, kept: string | undefined): Work<Verdict> {
  const [rows, parts] = yield* loadRows(driver, stored.thread, true);
  const sound = new Set<string>();
  const intact = (text: string): boolean =>
    partsIn(text).every((hash) => {
      const part = parts.get(hash);
      return sound.has(hash) || (part !== undefined && hashText(part) === hash && intact(part) && !!sound.add(hash));
    });
  const head = rows.at(-1)?.hash ?? "";
  let chain: Chain = { ...stored, seq: 0, head: "" };
  for (const row of rows) {
    const { seq, hash } = link(chain, row);
    if (row.seq !== seq || row.hash !== hash || seq > stored.seq || !intact(row.body) || !intact(row.data))
      return { ok: false, head, brokenAt: seq };
    chain = { ...chain, seq, head: hash };
  }
  const whole =
    chain.seq === stored.seq && head === stored.head && (kept === undefined || rows.some(({ hash }) => hash === kept));
  return whole ? { ok: true, head } : { ok: false, head, brokenAt: chain.seq + 1 };
}
