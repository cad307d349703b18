// Large values, stored once for a thread under their hash. Nothing is shared between threads, so none between tenants.

import { partsIn } from "../../core/values/parts.js";
import { type Driver, insert, query, type Work } from "./driver.js";
import { loadCipher } from "./encryption/cipher.js";

export type Parts = Map<string, string>;

export function* saveParts(thread: number, parts: Parts): Work<void> {
  const rows = Array.from(parts, ([hash, body]) => [thread, hash, body]);
  yield* insert("baton_values", ["thread", "hash", "body"], rows, "ON CONFLICT DO NOTHING");
}

/** Every part that the texts refer to, at any depth. One that is missing is left out, and `damaged` stands for one that does not decrypt. Those in `known` are not read again. */
export function* loadParts(
  { dialect }: { dialect: Pick<Driver["dialect"], "inList"> },
  thread: number,
  texts: Iterable<string>,
  damaged?: string,
  known?: Parts,
): Work<Parts> {
  const parts: Parts = new Map();
  let level = [...texts];
  for (;;) {
    const wanted = [...new Set(level.flatMap(partsIn))].filter((hash) => !parts.has(hash));
    if (wanted.length === 0) return parts;
    const held = wanted.filter((hash) => known?.has(hash));
    for (const hash of held) parts.set(hash, known?.get(hash) as string);
    level = held.map((hash) => parts.get(hash) as string);
    if (held.length === wanted.length) continue;
    const sql = `SELECT hash, body FROM baton_values WHERE thread = ? AND hash ${dialect.inList}`;
    const cipher = yield* loadCipher(thread);
    const hashes = new Map(wanted.filter((hash) => !parts.has(hash)).map((hash) => [cipher.hash(hash), hash]));
    const stored = yield* query<{ hash: string; body: string }>(sql, thread, JSON.stringify([...hashes.keys()]));
    const rows = stored.map((row) => cipher.decrypt("baton_values", row, damaged));
    for (const { hash, body } of rows) parts.set(hashes.get(hash) as string, body);
    level = level.concat(rows.map(({ body }) => body));
  }
}
