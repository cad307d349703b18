import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointTuple } from "@langchain/langgraph-checkpoint";
import { mapValues, type Values } from "../serialization/copy.js";
import { unseal } from "../serialization/sealed.js";
import { type CheckpointAddress, Checkpointer, parseCheckpointAddress } from "../storage/checkpointer/checkpointer.js";
import { type ChangeHints, listNamespaces, type Rows } from "../storage/checkpointer/rows.js";
import type { Driver, Work } from "../storage/driver.js";
import type { Parts } from "../storage/parts.js";
import { nodesTriggeredBy } from "./internals.js";

/** Where a durable run's checkpoints go, to be stored together with its audit. */
export interface CheckpointSink {
  thread: number;
  /** The hashes of parts that need not be written again. */
  stored: Set<string>;
  addRows(rows: Rows): void;
  flush(): Promise<void>;
  /** The task's writes were the last rows added. */
  taskEnded(taskId: string, finished: boolean): Promise<void>;
}

/** The checkpointer of one run, for as long as one owner holds it. */
export class RunCheckpointer extends Checkpointer {
  readonly #sink: CheckpointSink;
  readonly #stored = new Set<string>();
  readonly #written = new Set<string>();
  #root: Checkpoint | undefined;

  constructor(driver: Driver, sink: CheckpointSink) {
    super(driver);
    this.#sink = sink;
  }

  /** Learns which subgraphs have checkpoints. Nobody else can add one, so starting any other needs no read. */
  async survey(): Promise<{ started: boolean }> {
    for (const ns of await listNamespaces(this.driver, this.#sink.thread)) this.#stored.add(ns);
    return { started: this.#stored.has("") };
  }

  /** The engine, and a step that looks for its parked draft, ask only for what an earlier turn left. */
  override async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const { ns } = parseCheckpointAddress(config);
    const saved = this.#stored.has(ns) ? await super.getTuple(config) : undefined;
    if (saved && ns === "") this.#root = saved.checkpoint;
    return saved;
  }

  protected override partsLoaded(parts: Parts): void {
    for (const hash of parts.keys()) this.#sink.stored.add(hash);
  }

  override put(...call: Parameters<Checkpointer["put"]>): Promise<RunnableConfig> {
    if (parseCheckpointAddress(call[0]).ns === "") this.#root = call[1];
    return super.put(...call);
  }

  /** The root graph's latest state. Asked for its output instead, the engine would gather it again at every step. */
  get values(): Values {
    return mapValues(this.#root?.channel_values ?? {}, (stored) => unseal(stored).value);
  }

  /** A node's trigger is emptied as it runs, so a step costs the same to store however many nodes and fields there are. */
  protected override buildChangeHints(bumped: string[]): ChangeHints {
    return { bumped, emptied: bumped, ran: nodesTriggeredBy(bumped) };
  }

  protected async readThread<T>({ ns }: CheckpointAddress, work: (thread: number) => Work<T>): Promise<T | undefined> {
    if (this.#written.has(ns)) await this.#sink.flush();
    return this.driver.read(() => work(this.#sink.thread));
  }

  /** The engine waits for this before it goes on. Only a step's end must be on disk by then; other rows can be made again. */
  protected async save({ ns }: CheckpointAddress, rows: Rows, task?: { id: string; finished: boolean }): Promise<void> {
    this.#written.add(ns);
    this.#sink.addRows(rows);
    if (task) await this.#sink.taskEnded(task.id, task.finished);
  }

  list(): AsyncGenerator<CheckpointTuple> {
    throw new Error("A run's history is its audit.");
  }

  deleteThread(): Promise<void> {
    throw new Error("A run is removed with erase().");
  }
}
