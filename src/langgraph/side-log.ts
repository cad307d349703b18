// What a thread keeps beside its state: the writes to one empty checkpoint, in a namespace of its own.
import { createHash } from "node:crypto";
import { type BaseCheckpointSaver, emptyCheckpoint } from "@langchain/langgraph";
import { fingerprint } from "../core/values/codec.js";
import { seal, unseal } from "../core/values/sealed.js";

const UUID = /(.{8})(.{4})(.{4})(.{4})(.{12}).*/;

export interface ThreadAddress {
  checkpointer: BaseCheckpointSaver;
  thread: string;
}

export class SideLog<T> {
  readonly #checkpointer: BaseCheckpointSaver;
  readonly #place: { thread_id: string; checkpoint_ns: string };
  readonly #id: string;
  #saved: Promise<void> | undefined;

  /** `id` is a UUID, as some checkpointers require. */
  constructor({ checkpointer, thread }: ThreadAddress, namespace: string, id: string) {
    this.#checkpointer = checkpointer;
    this.#place = { thread_id: thread, checkpoint_ns: namespace };
    this.#id = id;
  }

  get #config(): { configurable: Record<string, string> } {
    return { configurable: { ...this.#place, checkpoint_id: this.#id } };
  }

  /** In no order. */
  async load(): Promise<T[]> {
    const saved = await this.#checkpointer.getTuple(this.#config);
    return (saved?.pendingWrites ?? []).map(([, , stored]) => unseal(stored).value as T);
  }

  async #create(): Promise<void> {
    if (await this.#checkpointer.getTuple(this.#config)) return;
    const checkpoint = { ...emptyCheckpoint(), id: this.#id };
    const metadata = { source: "update", step: -1, parents: {} } as const;
    await this.#checkpointer.put({ configurable: this.#place }, checkpoint, metadata, {});
  }

  /** The same record again is the same write. */
  add(record: T): void {
    const task = createHash("sha256").update(fingerprint(record)).digest("hex").replace(UUID, "$1-$2-$3-$4-$5");
    this.#saved = (this.#saved ?? this.#create()).then(() =>
      this.#checkpointer.putWrites(this.#config, [[this.#place.checkpoint_ns, seal(record)]], task),
    );
    this.#saved.catch(() => {});
  }

  /** Resolves once all that was added is stored. */
  async flush(): Promise<void> {
    await this.#saved;
  }
}
