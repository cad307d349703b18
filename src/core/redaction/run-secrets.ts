// Keeps sensitive values and the run's credentials out of what a step says, and out of what a model is sent.

import type { Handoff } from "../steps/handoff.js";
import type { Values } from "../values/copy.js";
import { findCredentials } from "./credentials.js";
import { LONG, redactText, Secrets } from "./secrets.js";
import type { SensitiveFields } from "./sensitive.js";

/** A context also holds harmless short settings, which would mask ordinary words. */
const SHORTEST_CREDENTIAL = 12;
/** A token that is renewed during a run is near the top of its context, so only this much is read again. */
const REREAD_VALUES = 256;

/** Records of one workflow's fields, which of those fields are sensitive, and the path that they are from. */
export type SecretRecords = [sensitive: SensitiveFields, records: Values[], path?: string | undefined];

interface Contexts {
  context: unknown;
  contexts?: ReadonlyMap<unknown, unknown>;
}

/** The part of a step's execution that says which secrets it can meet. */
interface Execution {
  path: string;
  sensitive: SensitiveFields;
  read(name: string): unknown;
  runtime: Contexts & { secrets?: RunSecrets };
}

/**
 * The sensitive values that one call has met. A step can learn one at second hand, from a field that it was copied to,
 * and after the state has dropped it.
 */
export class RunSecrets {
  readonly all = new Secrets();
  /** Those that a model is not sent. */
  readonly withheld = new Secrets("forModel");
  /** Each value by itself, for the steps that handled it. */
  readonly #each = new Map<unknown, Secrets>();
  /** Each field's values, for the steps that are allowed it. */
  readonly #byField = new Map<SensitiveFields, Map<string, Secrets>>();
  readonly #credentials = new Secrets();
  readonly #contexts = new Set<unknown>();
  /** When each path was last heard from. Times only give an order, and those from before this call are negative. */
  readonly #times = new Map<string | undefined, number>();
  #now = 0;
  readonly #loadStored: (() => Promise<SecretRecords[]>) | undefined;
  #recalled: Promise<unknown> | undefined;

  /** `loadStored` gives the records of fields from before this call. */
  constructor(loadStored?: () => Promise<SecretRecords[]>) {
    this.#loadStored = loadStored;
  }

  /** Told of each value that a field has for the first time. */
  protected noteNew?(sensitive: SensitiveFields, name: string, value: unknown): void;

  /** Takes in the sensitive fields of some records, and gives the secrets of each. */
  learn(sensitive: SensitiveFields, records: Values[], path?: string): Secrets[] {
    if (sensitive.size === 0) return [];
    // What a step has written is not earlier than the step.
    const time = path === undefined ? undefined : this.#times.get(path);
    return this.#take([sensitive, records, path], time === this.#now ? time : ++this.#now);
  }

  #take([sensitive, records, path]: SecretRecords, time: number): Secrets[] {
    if (path !== undefined) this.#times.set(path, Math.max(time, this.#times.get(path) ?? time));
    const names = (record: Values): string[] =>
      Object.keys(record).filter((name) => sensitive.has(name) && record[name] !== undefined);
    return records.flatMap((record) =>
      names(record).map((name) => {
        const [value, keys] = [record[name], sensitive.get(name)];
        if (time > 0 && !this.findField(sensitive, name).has(value)) this.noteNew?.(sensitive, name, value);
        const secrets = this.#each.get(value) ?? new Secrets().add(value, keys);
        this.#each.set(value, secrets);
        this.all.add(value, keys);
        this.withheld.add(value, keys, time);
        this.findField(sensitive, name).add(value, keys);
        return secrets;
      }),
    );
  }

  /** The values that a field has had, or will have. */
  findField(sensitive: SensitiveFields, name: string): Secrets {
    const fields = this.#byField.get(sensitive) ?? new Map<string, Secrets>();
    const secrets = fields.get(name) ?? new Secrets("forModel");
    this.#byField.set(sensitive, fields.set(name, secrets));
    return secrets;
  }

  findTime(path: string | undefined): number | undefined {
    return this.#times.get(path);
  }

  /** The secrets that the run's contexts have held. */
  readCredentials({ context, contexts }: Contexts): Secrets {
    for (const each of new Set([context, ...(contexts?.values() ?? [])])) {
      if (each === undefined) continue;
      for (const text of findCredentials(each, this.#contexts.has(each) ? REREAD_VALUES : undefined))
        this.#credentials.add(text);
      this.#contexts.add(each);
    }
    return this.#credentials;
  }

  /** This reads the whole audit, so it is done once, and only when a step has words to mask. */
  async recall(): Promise<void> {
    this.#recalled ??= this.#loadStored?.().then((stored) =>
      stored.map((some, at) => this.#take(some, at - stored.length)),
    );
    await this.#recalled;
  }
}

/** An error can spare any long text of the context, where a tool's result cannot. */
export function redactCredentials(text: string, context: unknown): string {
  return redactText(text, [context, process.env.OPENAI_API_KEY], SHORTEST_CREDENTIAL);
}

/** All that the run has met, by the time of a step. */
export async function gatherSecrets({ runtime, sensitive, read, path }: Execution): Promise<RunSecrets> {
  const { secrets = new RunSecrets() } = runtime;
  await secrets.recall();
  secrets.learn(sensitive, [Object.fromEntries(Array.from(sensitive.keys(), (name) => [name, read(name)]))], path);
  return secrets;
}

/** Masks every copy of the step's `own` sensitive values, and those of the run's others from `shortest` characters. */
async function createRedaction(
  execution: Execution,
  own: Values[],
  shortest: number,
): Promise<(text: string) => string> {
  const { runtime, sensitive, path } = execution;
  const secrets = await gatherSecrets(execution);
  const handled = secrets.learn(sensitive, own, path);
  const credentials = secrets.readCredentials(runtime);
  // The credentials go first, since masking a number inside one would hide it from its own search.
  const redactContext = (text: string): string => credentials.redact(redactCredentials(text, runtime.context), LONG);
  return (text) => handled.reduce((rest, each) => each.redact(rest), secrets.all.redact(redactContext(text), shortest));
}

/** `own` are the records of fields that the step was given. */
export async function redactError(execution: Execution, message: string, ...own: Values[]): Promise<string> {
  return (await createRedaction(execution, own, 2))(message);
}

/** Later steps read these words, so "36 months" stays as it is where only another step saw an age of 36. */
export async function redactHandoff(execution: Execution, handoff: Handoff, ...own: Values[]): Promise<Handoff> {
  const { decisions, openIssues, reason, output } = handoff;
  execution.runtime.secrets?.learn(execution.sensitive, [...own, output], execution.path);
  if (decisions.length + openIssues.length === 0 && reason === undefined) return handoff;
  const redact = await createRedaction(execution, [...own, output], LONG);
  const words = JSON.stringify({ decisions, openIssues, reason });
  return { ...handoff, ...JSON.parse(words, (_, part) => (typeof part === "string" ? redact(part) : part)) };
}
