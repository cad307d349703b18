// A thread has no audit, so the sensitive values that its state may lose are kept beside it, for masking after a pause.

import { findDefinition, type WorkflowDefinition } from "../core/flow/definition.js";
import { listWorkflows } from "../core/flow/spec.js";
import { RunSecrets, type SecretRecords } from "../core/redaction/run-secrets.js";
import type { SensitiveFields } from "../core/redaction/sensitive.js";
import { mapValues } from "../core/values/copy.js";
import { unseal } from "../core/values/sealed.js";
import { SideLog, type ThreadAddress } from "./side-log.js";

const NAMESPACE = "__baton_secrets";
const CHECKPOINT = "00000000-0000-6000-8000-000000000000";

interface Kept {
  workflow: string;
  /** Of the call whose field it is. */
  prefix: string;
  field: string;
  value: unknown;
}

export class ThreadSecrets extends RunSecrets {
  readonly #root: WorkflowDefinition;
  readonly #address: ThreadAddress;
  readonly #log: SideLog<Kept>;
  /** The state of a graph that is inside another cannot be looked up. */
  readonly #isNested: boolean;
  readonly #prefixes: Map<SensitiveFields | undefined, string>;
  readonly #unsaved: Kept[] = [];

  constructor(root: WorkflowDefinition, address: ThreadAddress, isNested: boolean) {
    super(() => this.#load());
    this.#root = root;
    this.#address = address;
    this.#log = new SideLog(address, NAMESPACE, CHECKPOINT);
    this.#isNested = isNested;
    this.#prefixes = new Map(listWorkflows(root.spec).map(([, , path]) => [this.#findSensitive(path), path]));
  }

  #findSensitive(prefix: string): SensitiveFields | undefined {
    return findDefinition(this.#root, prefix)?.sensitive;
  }

  async #load(): Promise<SecretRecords[]> {
    const lost = (await this.#log.load()).flatMap(({ workflow, prefix, field, value }): SecretRecords[] => {
      const sensitive = workflow === this.#root.spec.name && this.#findSensitive(prefix);
      return sensitive ? [[sensitive, [{ [field]: value }]]] : [];
    });
    // A node is given only the fields that it reads.
    const { checkpointer, thread: thread_id } = this.#address;
    const latest = this.#isNested
      ? undefined
      : await checkpointer.getTuple({ configurable: { thread_id, checkpoint_ns: "" } });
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

  /** Resolves once all that has been learnt is stored. */
  save(): Promise<void> {
    for (const kept of this.#unsaved.splice(0)) this.#log.add(kept);
    return this.#log.flush();
  }
}
