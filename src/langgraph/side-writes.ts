// What a node keeps for its next run, as writes of tasks that do not exist: the engine stores those, and never applies them.
import { createHash } from "node:crypto";
import { seal, unseal } from "../core/values/sealed.js";
import { checkpointConfig, getCheckpointer, getTaskId, mayHaveRun, type NodeConfig } from "./internals.js";

const CHANNEL = "__baton_parked";

/** The name of a result that awaits review. */
export const DRAFT = "";

export class SideWrites {
  readonly #config: NodeConfig;
  #values: Promise<Map<string, unknown>> | undefined;

  constructor(config: NodeConfig) {
    this.#config = config;
  }

  /** A UUID, as some checkpointers require. No real task's has this version digit. */
  #taskId(name: string): string {
    const id = getTaskId(this.#config);
    const end = name === DRAFT ? id.slice(24) : createHash("sha256").update(name).digest("hex").slice(0, 12);
    return `${id.slice(0, 14)}8${id.slice(15, 24)}${end}`;
  }

  async #load(): Promise<Map<string, unknown>> {
    const config = this.#config;
    const saved = await getCheckpointer(config)?.getTuple(checkpointConfig(config));
    const writes = (saved?.pendingWrites ?? []).filter(([, channel]) => channel === CHANNEL);
    return new Map(writes.map(([taskId, , value]) => [taskId, unseal(value).value]));
  }

  /** What an earlier run of this node set. */
  async get<T>(name: string): Promise<T | undefined> {
    if (!mayHaveRun(this.#config)) return undefined;
    this.#values ??= this.#load();
    return (await this.#values).get(this.#taskId(name)) as T | undefined;
  }

  /** Each name is set once. */
  async set(name: string, value: unknown, channel = CHANNEL): Promise<void> {
    const config = this.#config;
    await getCheckpointer(config)?.putWrites(checkpointConfig(config), [[channel, seal(value)]], this.#taskId(name));
  }
}
