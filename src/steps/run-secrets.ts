// Keeps sensitive values and the run's credentials out of what a step says: its errors, decisions and open issues.

import { LONG, redactText, Secrets } from "../redaction/secrets.js";
import type { Values } from "../serialization/copy.js";
import type { SensitiveFields } from "../state/sensitive.js";
import type { Handoff } from "./handoff.js";
import type { Execution } from "./runtime.js";

/** A context also holds harmless short settings, which would mask ordinary words. */
const SHORTEST_CREDENTIAL = 12;

/** Records of one workflow's fields, and which of those fields are sensitive. */
export type SecretRecords = [sensitive: SensitiveFields, records: Values[]];

/**
 * The sensitive values that one call has met. A step can learn one at second hand, from a field that it was copied to,
 * and after the state has dropped it.
 */
export class RunSecrets {
  readonly all = new Secrets();
  /** Each value by itself, for the steps that handled it. */
  readonly #each = new Map<unknown, Secrets>();
  readonly #loadStored: (() => Promise<SecretRecords[]>) | undefined;
  #recalled: Promise<unknown> | undefined;

  /** `loadStored` gives the records of fields from before this call. */
  constructor(loadStored?: () => Promise<SecretRecords[]>) {
    this.#loadStored = loadStored;
  }

  /** Takes in the sensitive fields of some records, and gives the secrets of each. */
  learn(sensitive: SensitiveFields, records: Values[]): Secrets[] {
    const names = (record: Values): string[] => Object.keys(record).filter((name) => sensitive.has(name));
    return records.flatMap((record) =>
      names(record).map((name) => {
        const [value, keys] = [record[name], sensitive.get(name)];
        const secrets = this.#each.get(value) ?? new Secrets().add(value, keys);
        this.#each.set(value, secrets);
        this.all.add(value, keys);
        return secrets;
      }),
    );
  }

  /** This reads the whole audit, so it is done once, and only when a step has words to mask. */
  async recall(): Promise<void> {
    this.#recalled ??= this.#loadStored?.().then((stored) => stored.map((some) => this.learn(...some)));
    await this.#recalled;
  }
}

export function redactCredentials(text: string, context: unknown): string {
  return redactText(text, [context, process.env.OPENAI_API_KEY], SHORTEST_CREDENTIAL);
}

/** Masks every copy of the step's `own` sensitive values, and those of the run's others from `shortest` characters. */
async function createRedaction(
  { runtime, sensitive, read }: Execution,
  own: Values[],
  shortest: number,
): Promise<(text: string) => string> {
  const { secrets = new RunSecrets(), context } = runtime;
  await secrets.recall();
  secrets.learn(sensitive, [Object.fromEntries(Array.from(sensitive.keys(), (name) => [name, read(name)]))]);
  const handled = secrets.learn(sensitive, own);
  // The credentials go first, since masking a number inside one would hide it from its own search.
  return (text) =>
    handled.reduce((rest, each) => each.redact(rest), secrets.all.redact(redactCredentials(text, context), shortest));
}

/** `own` are the records of fields that the step was given. */
export async function redactError(execution: Execution, message: string, ...own: Values[]): Promise<string> {
  return (await createRedaction(execution, own, 2))(message);
}

/** Later steps read these words, so "36 months" stays as it is where only another step saw an age of 36. */
export async function redactHandoff(execution: Execution, handoff: Handoff, ...own: Values[]): Promise<Handoff> {
  const { decisions, openIssues, reason, output } = handoff;
  execution.runtime.secrets?.learn(execution.sensitive, [...own, output]);
  if (decisions.length + openIssues.length === 0 && reason === undefined) return handoff;
  const redact = await createRedaction(execution, [...own, output], LONG);
  const words = JSON.stringify({ decisions, openIssues, reason });
  return { ...handoff, ...JSON.parse(words, (_, part) => (typeof part === "string" ? redact(part) : part)) };
}
