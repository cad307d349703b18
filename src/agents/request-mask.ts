// Keeps copies of sensitive values, and the secrets of the context, out of what an agent's model is sent.
import { isConversation } from "../core/conversation/field.js";
import type { Message } from "../core/conversation/messages.js";
import { qualifyName } from "../core/flow/paths.js";
import { maskCallbacks } from "../core/redaction/callbacks.js";
import { getOrigins, type Origins } from "../core/redaction/origins.js";
import { gatherSecrets, type RunSecrets } from "../core/redaction/run-secrets.js";
import { LONG, MASK, type Secrets } from "../core/redaction/secrets.js";
import { isName } from "../core/redaction/spellings.js";
import { fieldNames } from "../core/state/field-refs.js";
import type { Ref } from "../core/steps/contract.js";
import type { Attempt, StepDefinition } from "../core/steps/definition.js";
import { getTraceScope, withoutConfig } from "../core/tracing/scope.js";
import { fingerprint } from "../core/values/codec.js";
import { isPlainObject, mapValues, pick, setKey, type Values } from "../core/values/copy.js";
import { isFile } from "../core/values/files.js";
import { toText } from "../core/values/json.js";
import type { Tool } from "./tools/adapt-tool.js";
import type { Call, CallOutput, CallResult, Opening } from "./transcript.js";

const NOTES = ["decisions", "openIssues", "previousOutputs"];
const MASK_IN_ARGUMENTS = /(\[|%5B)sensitive(\]|%5D)/i;
const HOLDS_MASK = `They hold "${MASK}", which stands for a value that is withheld from you, so the call did not run. Do without that value.`;

const masks = new WeakMap<Attempt, RequestMask>();

export class RequestMask {
  readonly #step: StepDefinition;
  readonly #attempt: Attempt;
  readonly #secrets: RunSecrets;
  readonly #origins: Origins;
  #schemaWords: Secrets | undefined;

  private constructor(step: StepDefinition, attempt: Attempt, secrets: RunSecrets, origins: Origins) {
    this.#step = step;
    this.#attempt = attempt;
    this.#secrets = secrets;
    this.#origins = origins;
  }

  /** There is none for a run with no sensitive field and no context. */
  static async open(step: StepDefinition, attempt: Attempt): Promise<RequestMask | undefined> {
    const { execution } = attempt;
    const { context, contexts } = execution.runtime;
    const origins = getOrigins(step.state, execution);
    const hasContext = [context, ...(contexts?.values() ?? [])].some((each) => each !== undefined);
    if (!origins.hasSensitive && !hasContext) return undefined;
    const mask = new RequestMask(step, attempt, await gatherSecrets(execution), origins);
    masks.set(attempt, mask);
    return mask;
  }

  /** The one that was opened for this attempt. */
  static of(attempt: Attempt): RequestMask | undefined {
    return masks.get(attempt);
  }

  #readCredentials(): Secrets {
    return this.#secrets.readCredentials(this.#attempt.execution.runtime);
  }

  /** Leaves alone the values that became sensitive at the time `since` or later. */
  #createMasker(since?: number, credentials = this.#readCredentials()): Masker {
    const { withheld } = this.#secrets;
    const { sensitive } = this.#attempt.execution;
    const allowed = (this.#step.options.allowSensitive ?? []).map((name) => this.#secrets.findField(sensitive, name));
    if (!withheld.isEmpty) {
      this.#schemaWords ??= this.#origins.schemaWords();
      allowed.push(this.#schemaWords);
    }
    return {
      text: (text) => withheld.redact(credentials.redact(text, LONG), LONG, { allowed, since }),
      isSecretFile: (data) => withheld.hasFile(data, { allowed, since }),
    };
  }

  /** The agent's own turns hold its results as it was sent them. What it has answered stays as it was first sent. */
  #maskMessages(field: string, messages: Message[]): Message[] {
    const isGiven = this.#origins.isGiven(field);
    const credentials = this.#readCredentials();
    const own = field === this.#step.conversation?.field ? qualifyName(this.#attempt.path) : undefined;
    let answeredAt: number | undefined;
    const masked = messages.toReversed().map((message): Message => {
      const { role, step, content, toolCalls } = message;
      if (step !== undefined && qualifyName(step) === own) {
        // On a thread, each new message runs the same paths again.
        answeredAt = step === this.#attempt.path ? undefined : this.#secrets.findTime(step);
        return message;
      }
      if (step === undefined ? isGiven : role === "user" && this.#origins.isUser(step)) return message;
      // A parallel branch's message can stand before an answer that never saw it.
      const wasSent = answeredAt !== undefined && (this.#secrets.findTime(step) ?? answeredAt) < answeredAt;
      const said = { content, ...(toolCalls && { toolCalls }) };
      const shown = maskValue(said, this.#createMasker(wasSent ? answeredAt : undefined, credentials));
      return shown === said ? message : { ...message, ...(shown as typeof said) };
    });
    return masked.reverse().some((message, at) => message !== messages[at]) ? masked : messages;
  }

  #maskField(name: string, value: unknown): unknown {
    if (isConversation(this.#step.state.fields, name)) return this.#maskMessages(name, value as Message[]);
    const masker = this.#createMasker();
    if (!NOTES.includes(name)) return this.#origins.isGiven(name) ? value : maskValue(value, masker);
    return (value as Values[]).map((note) =>
      mapValues(note, (part, key) => (key === "id" || key === "step" ? part : maskValue(part, masker))),
    );
  }

  /** Only the fields that masking changes. */
  #maskFields(values: Values): Values {
    const masked = Object.entries(values).map(([name, value]) => [name, this.#maskField(name, value)] as const);
    return Object.fromEntries(masked.filter(([name, value]) => value !== values[name]));
  }

  /** A loop that is under way goes on from the request that it began with, whatever has become sensitive since. */
  async #maskOnce(values: Values): Promise<Values> {
    const { progress, execution } = this.#attempt;
    const about = fingerprint([values, this.#step.options.allowSensitive, [...execution.sensitive.keys()]]);
    const records = (await progress.load()) as Opening[];
    const at = records.findLastIndex(({ type }) => type === "opening");
    if (records[at]?.about === about && at < records.length - 1) return records[at].masked;
    const masked = this.#maskFields(values);
    progress.add({ type: "opening", about, masked } satisfies Opening);
    return masked;
  }

  /** The step's inputs as its model may see them. A reference is masked whole, since a page could cut a value in two. */
  async maskInputs(hasTools: boolean): Promise<Values> {
    const { inputs } = this.#attempt;
    const refs = fieldNames(this.#step.refs);
    const values = pick(
      inputs,
      Object.keys(inputs).filter((name) => !refs.includes(name)),
    );
    const masked = hasTools && this.#origins.hasSensitive ? await this.#maskOnce(values) : this.#maskFields(values);
    return mapValues(inputs, (value, name) => {
      if (!refs.includes(name)) return Object.hasOwn(masked, name) ? masked[name] : value;
      let loaded: Promise<unknown> | undefined;
      const load = (): Promise<unknown> =>
        (loaded ??= (value as Ref).load().then((whole) => this.#maskField(name, whole)));
      return { ...(value as Ref), load };
    });
  }

  /** What a tool gave, as the run stores it: the context is never stored. */
  maskStored(output: CallOutput): CallOutput {
    const credentials = this.#readCredentials();
    if (credentials.isEmpty) return output;
    return maskValue(output, { text: (text) => credentials.redact(text, LONG) }) as CallOutput;
  }

  /** A call's result as the model is to be sent it, if that differs. With it go any arguments that the model did not write. */
  maskResult({ edited, args }: Call, output: CallOutput): Pick<CallResult, "sent"> {
    const isModels = !edited && this.#attempt.metadata.executor === "model";
    const given = { output, ...(!isModels && { args }) };
    const sent = maskValue(given, this.#createMasker()) as typeof given;
    return sent === given ? {} : { sent };
  }

  /** The tool, refusing arguments that hold the mask and telling no listener a credential. */
  guard(tool: Tool): Tool {
    return {
      ...tool,
      check: async (args) => (MASK_IN_ARGUMENTS.test(toText(args)) ? { faults: [HOLDS_MASK] } : tool.check(args)),
      run: (args, config) => {
        const { callbacks } = getTraceScope() ?? {};
        const credentials = this.#readCredentials();
        if (!callbacks || credentials.isEmpty) return tool.run(args, config);
        return tool.run(args, {
          ...config,
          callbacks: withoutConfig(() => maskCallbacks(callbacks, credentials, false)),
        });
      },
    };
  }
}

/** What a step's model may see of its inputs. */
export async function maskInputs(step: StepDefinition, attempt: Attempt, hasTools = false): Promise<Values> {
  return (await RequestMask.open(step, attempt))?.maskInputs(hasTools) ?? attempt.inputs;
}

// A value with the secrets taken out of its text. Its shape, its numbers and whatever holds no secret stay the same.

export interface Masker {
  text(text: string): string;
  isSecretFile?(data: Uint8Array): boolean;
}

function maskObject(value: Values, masker: Masker): Values {
  const masked: Values = {};
  let [hasChanged, count] = [false, 1];
  for (const [key, part] of Object.entries(value)) {
    let shownKey = isName(key) ? key : masker.text(key);
    // Two keys that are both secret must stay two.
    if (shownKey !== key && Object.hasOwn(masked, shownKey)) shownKey += ` ${++count}`;
    const shown = key === "mimeType" && isFile(value) ? part : maskValue(part, masker);
    hasChanged ||= shownKey !== key || !Object.is(shown, part);
    setKey(masked, shownKey, shown);
  }
  return hasChanged ? masked : value;
}

/** Gives `value` itself if it holds no secret. It must be one that can be stored, which bounds its depth. */
export function maskValue(value: unknown, masker: Masker): unknown {
  if (typeof value === "string") return masker.text(value);
  if (typeof value !== "object" || value === null) return value;
  if (isFile(value) && masker.isSecretFile?.(value.data)) return MASK;
  if (isPlainObject(value)) return maskObject(value, masker);
  if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
    const items: unknown[] = [...value];
    const masked = items.map((item) => maskValue(item, masker));
    return masked.every((item, at) => Object.is(item, items[at])) ? value : masked;
  }
  // Another time on a sensitive date's day is no copy of it.
  if (value instanceof Date) return masker.text(value.toJSON() ?? "") === MASK ? MASK : value;
  if (!(value instanceof URL || value instanceof RegExp)) return value;
  const text = masker.text(String(value));
  return text === String(value) ? value : text;
}
