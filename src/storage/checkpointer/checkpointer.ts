// A LangGraph checkpointer that stores each value once. Its subclasses say whose threads it sees, and when rows are written.
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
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
import { BatonError } from "../../errors.js";
import type { Driver, Work } from "../driver.js";
import { loadParts, type Parts } from "../parts.js";
import {
  advance,
  type ChangeHints,
  emptyRows,
  loadCheckpoint,
  loadWrites,
  type Rows,
  type Snapshot,
  type WritesRow,
} from "./rows.js";
import { decodeAll, encodeAll } from "./values.js";

const MAX_CACHED_HEADS = 1000;

export interface CheckpointAddress {
  thread: string;
  ns: string;
}

interface StoredWrite {
  key: [path: string, task: string, index: number];
  channel: string;
  text: string;
}

export function parseCheckpointAddress(config: RunnableConfig): CheckpointAddress {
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

export abstract class Checkpointer extends BaseCheckpointSaver {
  protected readonly driver: Driver;
  /** The last checkpoint seen at each address, so that storing its child needs no read. */
  readonly #heads = new Map<string, Snapshot>();

  constructor(driver: Driver) {
    super();
    this.driver = driver;
  }

  /** Runs `work` on a thread's rows, or gives nothing if there is no such thread. */
  protected abstract readThread<T>(
    address: CheckpointAddress,
    work: (thread: number) => Work<T>,
  ): Promise<T | undefined>;
  /** `task` is given when the rows are what a task ended with. */
  protected abstract save(
    address: CheckpointAddress,
    rows: Rows,
    task?: { id: string; finished: boolean },
  ): Promise<void>;

  /** What follows from new versions in mid-run. In any graph, a `DeltaChannel` can lose its value without one. */
  protected buildChangeHints(bumped: string[]): ChangeHints {
    return { bumped };
  }

  #cacheHead(address: CheckpointAddress, snapshot: Snapshot | undefined): void {
    const key = JSON.stringify(address);
    this.#heads.delete(key);
    if (snapshot) this.#heads.set(key, snapshot);
    if (this.#heads.size > MAX_CACHED_HEADS) this.#heads.delete(this.#heads.keys().next().value as string);
  }

  protected clearCache(): void {
    this.#heads.clear();
  }

  protected partsLoaded?(parts: Parts): void;

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (config.configurable?.thread_id === undefined) return undefined;
    const [address, { driver }] = [parseCheckpointAddress(config), this];
    const stored = await this.readThread(address, function* (thread) {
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
    this.partsLoaded?.(stored.parts);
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
        ? (await this.readThread(address, (thread) => loadCheckpoint(thread, address.ns, parentId)))?.[1]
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
      bumped ? this.buildChangeHints(bumped) : {},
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
    await this.save(address, rows);
    this.#cacheHead(address, snapshot);
    return buildConfig(address, checkpoint.id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], task: string, path = ""): Promise<void> {
    const address = parseCheckpointAddress(config);
    const checkpoint = getCheckpointId(config);
    if (!checkpoint) throw new BatonError("invalid_input", "Writes belong to a checkpoint: pass its checkpoint_id.");
    const rows = emptyRows();
    const encoded = encodeAll(
      writes.map(([, value]) => value),
      rows.parts,
      this.serde,
    );
    // With no await here, these rows are saved ahead of the checkpoint that follows them.
    const texts = Array.isArray(encoded) ? encoded : await encoded;
    rows.writes.push({
      ns: address.ns,
      checkpoint,
      task,
      path,
      body: JSON.stringify(writes.map(([channel], at) => [channel, texts[at]])),
    });
    const finished = !writes.some(([channel]) => channel === "__error__" || channel === "__interrupt__");
    await this.save(address, rows, { id: task, finished });
  }
}
