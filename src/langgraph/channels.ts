import { BaseChannel, EmptyChannelError, StateSchema, type StateSchemaFields } from "@langchain/langgraph";
import type { Values } from "../core/values/copy.js";
import type { JsonSchema } from "../core/values/json.js";
import { seal, unseal } from "../core/values/sealed.js";
import type { Channel } from "../engine/channels.js";

/** Folds one superstep's writes into the next value. It must not throw: that would leave the thread unreadable. */
export type Fold = (current: unknown, writes: unknown[]) => unknown;

export interface ChannelRules {
  fold: Fold;
  /** The value before any write. */
  initial?: unknown;
  /** How a value is put in a checkpoint, and taken out again. */
  store?: (value: unknown) => unknown;
  load?: (stored: unknown) => unknown;
}

// The engine asks every channel for its value at every step, and a fresh error each time is most of what that costs.
const EMPTY = new EmptyChannelError();

/** A channel that is empty while its value is `undefined`, and whose values survive any checkpointer. */
export class ValueChannel extends BaseChannel {
  lc_graph_name = "BatonValue";
  readonly #rules: ChannelRules;
  #value: unknown;
  #stored: unknown;

  constructor(rules: ChannelRules, stored?: unknown) {
    super();
    this.#rules = rules;
    this.#stored = stored;
    this.#value = stored === undefined ? rules.initial : (rules.load?.(stored) ?? unseal(stored).value);
  }

  fromCheckpoint(stored?: unknown): this {
    return new ValueChannel(this.#rules, stored) as this;
  }

  update(writes: unknown[]): boolean {
    if (writes.length === 0) return false;
    const next = this.#rules.fold(this.#value, writes);
    if (next === undefined && this.#value === undefined) return false;
    this.#value = next;
    this.#stored = (this.#rules.store ?? seal)(next);
    return true;
  }

  get(): unknown {
    if (this.#value === undefined) throw EMPTY;
    return this.#value;
  }

  checkpoint(): unknown {
    return this.#stored;
  }

  override isAvailable(): boolean {
    return this.#value !== undefined;
  }
}

export function toEngineChannel({ reduce, initial }: Channel): ValueChannel {
  const fold: Fold = (current, writes) => writes.reduce((value, write) => reduce(value, unseal(write).value), current);
  return new ValueChannel({ fold, initial });
}

type EngineJsonSchema = ReturnType<StateSchema<StateSchemaFields>["getJsonSchema"]>;

/** Gives a graph Baton's channels, and gives Studio the JSON Schema for its forms. */
export class ChannelSchema extends StateSchema<StateSchemaFields> {
  readonly #channels: Record<string, BaseChannel>;
  readonly #describe: () => JsonSchema;
  readonly #validate: ((update: Values) => Promise<Values>) | undefined;

  constructor(
    channels: Record<string, BaseChannel>,
    describe: () => JsonSchema,
    validate?: (update: Values) => Promise<Values>,
  ) {
    super({});
    this.#channels = channels;
    this.#describe = describe;
    this.#validate = validate;
  }

  override getChannels(): Record<string, BaseChannel> {
    return this.#channels;
  }

  /** The engine validates writes to these keys only. */
  override getChannelKeys(): string[] {
    return this.#validate ? Object.keys(this.#channels) : [];
  }

  override getJsonSchema(): EngineJsonSchema {
    return this.#describe();
  }

  override getInputJsonSchema(): EngineJsonSchema {
    return this.#describe();
  }

  override async validateInput<T>(update: T): Promise<T> {
    return this.#validate ? ((await this.#validate(update as Values)) as T) : update;
  }
}
