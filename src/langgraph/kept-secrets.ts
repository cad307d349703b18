// A thread has no audit, so the sensitive values that its state may lose are kept beside it, for masking after a pause.
import { createHash } from "node:crypto";
import { type BaseCheckpointSaver, emptyCheckpoint } from "@langchain/langgraph";
import { findDefinition, type WorkflowDefinition } from "../core/flow/definition.js";
import { listWorkflows } from "../core/flow/spec.js";
import { RunSecrets, type SecretRecords } from "../core/redaction/run-secrets.js";
import type { SensitiveFields } from "../core/redaction/sensitive.js";
import { fingerprint } from "../core/values/codec.js";
import { mapValues } from "../core/values/copy.js";
import { seal, unseal } from "../core/values/sealed.js";

/** A namespace of its own, with one empty checkpoint. Each value is a write to that. */
const NAMESPACE = "__baton_secrets";
const CHECKPOINT = "00000000-0000-6000-8000-000000000000";
const UUID = /(.{8})(.{4})(.{4})(.{4})(.{12}).*/;

interface Kept {
  workflow: string;
  /** Of the call whose field it is. */
  prefix: string;
  field: string;
  value: unknown;
}

export class ThreadSecrets extends RunSecrets {
  readonly #root: WorkflowDefinition;
  readonly #checkpointer: BaseCheckpointSaver;
  readonly #thread: string;
  /** The state of a graph that is inside another cannot be looked up. */
  readonly #isNested: boolean;
  readonly #prefixes: Map<SensitiveFields | undefined, string>;
  readonly #unsaved: Kept[] = [];
  #saved: Promise<void> | undefined;

  constructor(root: WorkflowDefinition, checkpointer: BaseCheckpointSaver, thread: string, isNested: boolean) {
    super(() => this.#load());
    this.#root = root;
    this.#checkpointer = checkpointer;
    this.#thread = thread;
    this.#isNested = isNested;
    this.#prefixes = new Map(listWorkflows(root.spec).map(([prefix]) => [this.#findSensitive(prefix), prefix]));
  }

  #findSensitive(prefix: string): SensitiveFields | undefined {
    return findDefinition(this.#root, prefix)?.sensitive;
  }

  #locate(checkpoint_ns: string, checkpoint_id?: string): { configurable: Record<string, string> } {
    return { configurable: { thread_id: this.#thread, checkpoint_ns, ...(checkpoint_id && { checkpoint_id }) } };
  }

  async #load(): Promise<SecretRecords[]> {
    const kept = await this.#checkpointer.getTuple(this.#locate(NAMESPACE, CHECKPOINT));
    const lost = (kept?.pendingWrites ?? []).flatMap(([, , stored]): SecretRecords[] => {
      const { workflow, prefix, field, value } = unseal(stored).value as Kept;
      const sensitive = workflow === this.#root.spec.name && this.#findSensitive(prefix);
      return sensitive ? [[sensitive, [{ [field]: value }]]] : [];
    });
    // A node is given only the fields that it reads.
    const latest = this.#isNested ? undefined : await this.#checkpointer.getTuple(this.#locate(""));
    const held = mapValues(latest?.checkpoint.channel_values ?? {}, (stored) => unseal(stored).value);
    return [...lost, [this.#root.sensitive, [held]]];
  }

  protected override noteNew(sensitive: SensitiveFields, field: string, value: unknown): void {
    const { spec } = this.#root;
    const prefix = this.#prefixes.get(sensitive) as string;
    const { layer } = spec.fields[field] ?? {};
    const isKept = layer === "conversation" || (layer === "fact" && spec.input.some(({ name }) => name === field));
    if (prefix !== "" || this.#isNested || !isKept) this.#unsaved.push({ workflow: spec.name, prefix, field, value });
  }

  async #create(): Promise<void> {
    if (await this.#checkpointer.getTuple(this.#locate(NAMESPACE, CHECKPOINT))) return;
    const checkpoint = { ...emptyCheckpoint(), id: CHECKPOINT };
    await this.#checkpointer.put(this.#locate(NAMESPACE), checkpoint, { source: "update", step: -1, parents: {} }, {});
  }

  /** Resolves once all that has been learnt is stored. */
  async save(): Promise<void> {
    for (const kept of this.#unsaved.splice(0)) {
      // A UUID, as some checkpointers require. The same value is the same write.
      const task = createHash("sha256").update(fingerprint(kept)).digest("hex").replace(UUID, "$1-$2-$3-$4-$5");
      this.#saved = (this.#saved ?? this.#create()).then(() =>
        this.#checkpointer.putWrites(this.#locate(NAMESPACE, CHECKPOINT), [[NAMESPACE, seal(kept)]], task),
      );
    }
    await this.#saved;
  }
}
