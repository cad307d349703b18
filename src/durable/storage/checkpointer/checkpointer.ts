// A LangGraph checkpointer that stores each value once. It serves any graph, and sees one tenant's threads.
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  compareWritesSortKeys,
  deepCopy,
  getCheckpointId,
  maxChannelVersion,
  type PendingWrite,
  TASKS,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { BatonError } from "../../../core/errors.js";
import { type Driver, escapeName, query, type Work } from "../driver.js";
import { loadParts } from "../parts.js";
import { createThread, deleteThread, findThread, type ThreadName } from "../threads.js";
import { listCheckpoints, matchesFilter } from "./listing.js";
import {
  advance,
  emptyRows,
  loadCheckpoint,
  loadWrites,
  type Rows,
  type Snapshot,
  saveRows,
  type WritesRow,
} from "./rows.js";
import { decodeAll, encodeAll } from "./values.js";

const MAX_CACHED_HEADS = 1000;

interface CheckpointAddress {
  thread: string;
  ns: string;
}

interface StoredWrite {
  key: [path: string, task: string, index: number];
  channel: string;
  text: string;
}

function parseCheckpointAddress(config: RunnableConfig): CheckpointAddress {
  const { thread_id, checkpoint_ns = "" } = config.configurable ?? {};
  if (thread_id === undefined || thread_id === null || thread_id === "") {
    throw new BatonError("invalid_input", "The checkpointer needs a thread: pass { configurable: { thread_id } }.");
  }
  return { thread: String(thread_id), ns: checkpoint_ns };
}

function buildConfig({ thread, ns }: CheckpointAddress, id: string): RunnableConfig {
  return { configurable: { thread_id: thread, checkpoint_ns: ns, checkpoint_id: id } };
}

/** Rows are only ever added. A task's first ordinary write stands, and its last error, pause or answer. */
function selectCurrentWrites(rows: WritesRow[]): StoredWrite[] {
  const writes = new Map<string, StoredWrite>();
  for (const { task, path, body } of rows) {
    for (const [at, [channel, text]] of (JSON.parse(body) as [string, string][]).entries()) {
      const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : at;
      if (index < 0 || !writes.has(`${task} ${index}`))
        writes.set(`${task} ${index}`, { key: [path, task, index], channel, text });
    }
  }
  return [...writes.values()].sort((a, b) => compareWritesSortKeys(a.key, b.key));
}

export class TenantCheckpointer extends BaseCheckpointSaver {
  readonly #driver: Driver;
  readonly #tenant: string;
  /** The last checkpoint seen at each address, so that storing its child needs no read. */
  readonly #heads = new Map<string, Snapshot>();

  constructor(driver: Driver, tenant: string) {
    super();
    this.#driver = driver;
    this.#tenant = tenant;
  }

  #name(name: string): ThreadName {
    return { tenant: this.#tenant, kind: "graph", name };
  }

  /** Runs `work` on a thread's rows, or gives nothing if there is no such thread. */
  #readThread<T>(address: CheckpointAddress, work: (thread: number) => Work<T>): Promise<T | undefined> {
    const name = this.#name(address.thread);
    return this.#driver.read(function* () {
      const thread = yield* findThread(name);
      return thread === undefined ? undefined : yield* work(thread);
    });
  }

  #save(address: CheckpointAddress, rows: Rows): Promise<void> {
    const name = this.#name(address.thread);
    const { lock } = this.#driver.dialect;
    return this.#driver.write(function* () {
      let thread: number | undefined;
      while (thread === undefined) thread = (yield* findThread(name, lock)) ?? (yield* createThread(name));
      for (const { parent } of rows.checkpoints.filter(({ inherits }) => inherits)) {
        const sql = "SELECT 1 FROM baton_checkpoints WHERE thread = ? AND ns = ? AND id = ?";
        if ((yield* query(sql, thread, escapeName(address.ns), parent)).length > 0) continue;
        throw new BatonError(
          "not_found",
          `The thread "${address.thread}" was deleted while it ran. Start it again with an input.`,
        );
      }
      yield* saveRows(thread, rows);
    });
  }

  #cacheHead(address: CheckpointAddress, snapshot: Snapshot | undefined): void {
    const key = JSON.stringify(address);
    this.#heads.delete(key);
    if (snapshot) this.#heads.set(key, snapshot);
    if (this.#heads.size > MAX_CACHED_HEADS) this.#heads.delete(this.#heads.keys().next().value as string);
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (config.configurable?.thread_id === undefined) return undefined;
    const [address, driver] = [parseCheckpointAddress(config), this.#driver];
    const stored = await this.#readThread(address, function* (thread) {
      const [row, snapshot] = (yield* loadCheckpoint(thread, address.ns, getCheckpointId(config))) ?? [];
      if (!row || !snapshot) return undefined;
      const writes = selectCurrentWrites(yield* loadWrites(thread, address.ns, row.id));
      // Before version 4, a checkpoint's sends were among its parent's writes.
      const inherited =
        snapshot.header.v < 4 && row.parent
          ? selectCurrentWrites(yield* loadWrites(thread, address.ns, row.parent))
          : undefined;
      const sends = inherited?.filter(({ channel }) => channel === TASKS);
      const texts = [
        row.metadata,
        ...snapshot.values.values(),
        ...[...writes, ...(sends ?? [])].map(({ text }) => text),
      ];
      return { row, snapshot, writes, sends, texts, parts: yield* loadParts(driver, thread, texts) };
    });
    if (!stored) return undefined;
    const { row, snapshot, writes, sends } = stored;
    const decoded = (await decodeAll(stored.texts, stored.parts, this.serde)).values();
    const metadata = decoded.next().value as CheckpointMetadata;
    const checkpoint: Checkpoint = {
      ...snapshot.header,
      id: row.id,
      channel_values: Object.fromEntries(
        Array.from(snapshot.values.keys(), (channel) => [channel, decoded.next().value]),
      ),
      channel_versions: Object.fromEntries(snapshot.versions),
      versions_seen: deepCopy(Object.fromEntries(snapshot.seen)),
    };
    const pendingWrites = writes.map(({ key, channel }): [string, string, unknown] => [
      key[1],
      channel,
      decoded.next().value,
    ]);
    if (sends) {
      const versions = [...snapshot.versions.values()];
      checkpoint.channel_values[TASKS] = [...decoded];
      checkpoint.channel_versions[TASKS] =
        versions.length > 0 ? maxChannelVersion(...versions) : this.getNextVersion(undefined);
    }
    this.#cacheHead(address, snapshot);
    const parentConfig = row.parent ? buildConfig(address, row.parent) : undefined;
    return { config: buildConfig(address, row.id), checkpoint, metadata, parentConfig, pendingWrites };
  }

  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const address = parseCheckpointAddress(config);
    const parentId: string | undefined = config.configurable?.checkpoint_id;
    let parent = this.#heads.get(JSON.stringify(address));
    if (parent && parent.id === parentId) this.#cacheHead(address, undefined);
    else
      parent = parentId
        ? (await this.#readThread(address, (thread) => loadCheckpoint(thread, address.ns, parentId)))?.[1]
        : undefined;

    const { channel_values: values, channel_versions: versions } = checkpoint;
    // A copy of a checkpoint is put with no new versions, though it differs from its parent.
    const isChanged = (channel: string): boolean =>
      newVersions[channel] !== undefined ||
      (parent
        ? versions[channel] !== parent.versions.get(channel) || !parent.values.has(channel)
        : metadata?.source === "fork" || !!parentId);
    // In mid-run the engine names all that changed. A value that it never versions was stored with an earlier row.
    const midRun = metadata?.source === "loop" && parent !== undefined && parent.depth > 0;
    const bumped = midRun ? Object.keys(newVersions) : undefined;
    const changed = (bumped ?? Object.keys(values)).filter(
      (channel) => values[channel] !== undefined && isChanged(channel),
    );
    const rows = emptyRows();
    const [encodedMetadata, ...texts] = await encodeAll(
      [metadata, ...changed.map((channel) => values[channel])],
      rows.parts,
      this.serde,
    );
    const [snapshot, body] = advance(
      parent,
      checkpoint,
      new Map(changed.map((channel, at) => [channel, texts[at] as string])),
      bumped,
    );
    rows.checkpoints.push({
      ns: address.ns,
      id: checkpoint.id,
      parent: parentId ?? null,
      depth: snapshot.depth,
      body,
      metadata: encodedMetadata as string,
      inherits: !!parent,
    });
    await this.#save(address, rows);
    this.#cacheHead(address, snapshot);
    return buildConfig(address, checkpoint.id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], task: string, path = ""): Promise<void> {
    const address = parseCheckpointAddress(config);
    const checkpoint = getCheckpointId(config);
    if (!checkpoint) throw new BatonError("invalid_input", "Writes belong to a checkpoint: pass its checkpoint_id.");
    const rows = emptyRows();
    const texts = await encodeAll(
      writes.map(([, value]) => value),
      rows.parts,
      this.serde,
    );
    rows.writes.push({
      ns: address.ns,
      checkpoint,
      task,
      path,
      body: JSON.stringify(writes.map(([channel], at) => [channel, texts[at]])),
    });
    await this.#save(address, rows);
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    let left = options.limit ?? Number.POSITIVE_INFINITY;
    if (left <= 0) return;
    for await (const found of listCheckpoints(this.#driver, this.#tenant, config, options.before)) {
      const tuple = await this.getTuple(found);
      if (!tuple || !matchesFilter(tuple, options.filter)) continue;
      yield tuple;
      if (--left <= 0) return;
    }
  }

  async deleteThread(threadId: string): Promise<void> {
    const name = this.#name(String(threadId));
    const driver = this.#driver;
    await driver.write(function* () {
      const thread = yield* findThread(name, driver.dialect.lock);
      if (thread !== undefined) yield* deleteThread(driver, thread);
    });
    this.#heads.clear();
    await driver.cleanUp?.("deleteThread");
  }
}
