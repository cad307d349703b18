// A checkpoint is stored as what changed since its parent. Now and then one is stored whole, to keep reads short.

import { type ChannelVersions, type Checkpoint, deepCopy } from "@langchain/langgraph-checkpoint";
import { type Argument, type Driver, escapeName, insert, query, type Work } from "../driver.js";
import { decryptRows, loadCipher } from "../encryption/cipher.js";
import { type Parts, saveParts } from "../parts.js";

/** A whole row costs about one entry for each channel, so storing one every that many steps keeps the total linear. */
export const SHORTEST_CHAIN = 32;

/** A checkpoint with its values still encoded. */
export interface Snapshot {
  id: string;
  /** How many rows lie between this one and the last whole one. */
  depth: number;
  header: Pick<Checkpoint, "v" | "ts">;
  values: Map<string, string>;
  versions: Map<string, ChannelVersions[string]>;
  seen: Map<string, ChannelVersions>;
}

interface Body {
  header: Snapshot["header"];
  /** `null` removes a value. */
  values: [string, string | null][];
  /** A durable run's rows have values alone. */
  versions?: ChannelVersions;
  seen?: Checkpoint["versions_seen"];
}

export interface CheckpointRow {
  ns: string;
  id: string;
  parent: string | null;
  depth: number;
  body: string;
  metadata: string;
  /** It may refer to values that were stored with its parent. */
  inherits?: boolean;
}

export interface WritesRow {
  ns: string;
  checkpoint: string;
  task: string;
  path: string;
  /** JSON: a `[channel, encoded value]` for each write. */
  body: string;
}

export interface Rows {
  parts: Parts;
  checkpoints: CheckpointRow[];
  writes: WritesRow[];
}

export function emptyRows(): Rows {
  return { parts: new Map(), checkpoints: [], writes: [] };
}

function sameVersions(a: ChannelVersions, b: ChannelVersions): boolean {
  for (const key in a) if (a[key] !== b[key]) return false;
  for (const key in b) if (a[key] === undefined) return false;
  return true;
}

/** Brings `base` up to `next`, and gives what changed; or nothing if a key was removed, which a delta cannot say. */
function applyAndDiff<T>(
  base: Map<string, T>,
  next: Record<string, T>,
  same: (a: T, b: T) => boolean,
  only?: string[],
): Record<string, T> | undefined {
  const changed: Record<string, T> = {};
  const keys = only ?? Object.keys(next);
  for (const key of keys) {
    const old = base.get(key);
    const value = next[key] as T;
    if (old !== undefined && same(old, value)) continue;
    changed[key] = value;
    base.set(key, deepCopy(value));
  }
  return only || base.size === keys.length ? changed : undefined;
}

/** Lays `changed` values over the parent's, whose snapshot is used up. Without `bumped`, every version is compared. */
export function advance(
  parent: Snapshot | undefined,
  checkpoint: Checkpoint,
  changed: Map<string, string>,
  bumped: string[] | undefined,
): [Snapshot, body: string] {
  const { id, channel_values: present, channel_versions: versions, versions_seen: seen, ...header } = checkpoint;
  const values = parent?.values ?? new Map<string, string>();
  const edits: Body["values"] = [...changed];
  for (const channel of values.keys()) if (present[channel] === undefined) edits.push([channel, null]);
  applyEdits(values, edits);

  if (parent && parent.id !== id && parent.depth < Math.max(SHORTEST_CHAIN, parent.versions.size)) {
    const delta = {
      versions: applyAndDiff(parent.versions, versions, Object.is, bumped),
      seen: applyAndDiff(parent.seen, seen, sameVersions),
    };
    if (delta.versions && delta.seen) {
      return [{ ...parent, id, depth: parent.depth + 1, header }, JSON.stringify({ header, values: edits, ...delta })];
    }
  }
  const own = { versions: new Map(Object.entries(versions)), seen: new Map(Object.entries(deepCopy(seen))) };
  return [{ id, depth: 0, header, values, ...own }, JSON.stringify({ header, values: [...values], versions, seen })];
}

function applyEdits(values: Snapshot["values"], edits: Body["values"]): void {
  for (const [channel, text] of edits) {
    if (text === null) values.delete(channel);
    else values.set(channel, text);
  }
}

export function* saveRows(thread: number, { parts, checkpoints, writes }: Rows): Work<void> {
  yield* saveParts(thread, parts);
  // Postgres refuses to change one row twice in a statement.
  const latest = new Map(checkpoints.map((row) => [`${row.id} ${row.ns}`, row]));
  yield* insert(
    "baton_checkpoints",
    ["thread", "ns", "id", "parent", "depth", "body", "metadata"],
    Array.from(latest.values(), (row): Argument[] => [
      thread,
      escapeName(row.ns),
      row.id,
      row.parent,
      row.depth,
      row.body,
      row.metadata,
    ]),
    "ON CONFLICT (thread, ns, id) DO UPDATE SET parent = excluded.parent, depth = excluded.depth, body = excluded.body, metadata = excluded.metadata",
  );
  yield* insert(
    "baton_writes",
    ["thread", "ns", "checkpoint", "task", "path", "body"],
    writes.map((row): Argument[] => [thread, escapeName(row.ns), row.checkpoint, row.task, row.path, row.body]),
  );
}

/** With no id, the latest: the last one stored, whatever the clock said. */
export function* loadCheckpoint(
  thread: number,
  ns: string,
  id: string | undefined,
): Work<[CheckpointRow, Snapshot] | undefined> {
  const key = [thread, escapeName(ns)];
  const [stored] = yield* query<CheckpointRow>(
    `SELECT ns, id, parent, depth, body, metadata FROM baton_checkpoints WHERE thread = ? AND ns = ? ${id ? "AND id = ?" : "ORDER BY position DESC LIMIT 1"}`,
    ...key,
    ...(id ? [id] : []),
  );
  if (!stored) return undefined;
  const cipher = yield* loadCipher(thread);
  const row = cipher.decrypt("baton_checkpoints", stored);
  const ancestors =
    row.depth === 0
      ? []
      : yield* query<CheckpointRow>(
          `WITH RECURSIVE chain (ns, id, parent, depth, body, hops) AS (
       SELECT ns, id, parent, depth, body, 1 FROM baton_checkpoints WHERE thread = ? AND ns = ? AND id = ?
       UNION ALL
       SELECT c.ns, c.id, c.parent, c.depth, c.body, chain.hops + 1 FROM chain JOIN baton_checkpoints c
         ON c.thread = ? AND c.ns = ? AND c.id = chain.parent WHERE chain.depth > 0 AND chain.hops < 1000000
     ) SELECT ns, id, depth, body FROM chain ORDER BY hops DESC`,
          ...key,
          row.parent,
          ...key,
        );
  const chain = [...ancestors.map((each) => cipher.decrypt("baton_checkpoints", each)), row];
  if (chain[0]?.depth !== 0)
    throw new Error(`The checkpoint ${row.id} cannot be read: an earlier one that it builds on is missing.`);
  const snapshot = {
    id: row.id,
    depth: row.depth,
    values: new Map(),
    versions: new Map(),
    seen: new Map(),
  } as Snapshot;
  for (const { body } of chain) {
    const { header, values, versions = {}, seen = {} }: Body = JSON.parse(body);
    snapshot.header = header;
    applyEdits(snapshot.values, values);
    for (const [channel, version] of Object.entries(versions)) snapshot.versions.set(channel, version);
    for (const [node, had] of Object.entries(seen)) snapshot.seen.set(node, had);
  }
  return [row, snapshot];
}

export function* loadWrites(thread: number, ns: string, checkpoint: string): Work<WritesRow[]> {
  const sql =
    "SELECT ns, checkpoint, task, path, body FROM baton_writes WHERE thread = ? AND checkpoint = ? AND ns = ? ORDER BY position";
  return yield* decryptRows(thread, "baton_writes", yield* query<WritesRow>(sql, thread, checkpoint, escapeName(ns)));
}

export async function hasCheckpoints(driver: Driver, thread: number): Promise<boolean> {
  return (
    (await driver.read(() => query("SELECT 1 FROM baton_checkpoints WHERE thread = ? LIMIT 1", thread))).length > 0
  );
}
