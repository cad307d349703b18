// An agent's loop so far, folded from the records in its saved progress.

import type { TokenUse } from "../core/steps/recorder.js";
import { addTokens } from "../core/steps/recorder.js";
import { Progress } from "../core/steps/task.js";
import { fingerprint } from "../core/values/codec.js";
import type { Values } from "../core/values/copy.js";
import { isPlainObject } from "../core/values/copy.js";
import type { FileValue } from "../core/values/files.js";
import { toJson, toText } from "../core/values/json.js";
import { attachFiles } from "./models/attachments.js";
import type { AssistantTurn, ToolTurn, Turn } from "./models/turns.js";
import type { PageTokens } from "./tools/lookup-tool.js";

/** A call as it was decided on. A deploy changes none of this. */
export interface PlannedCall {
  /** Names it in later records, and is its idempotency key unless its start gives another. */
  key: string;
  tool: string;
  args: unknown;
  needsApproval?: boolean;
  /** How many people must accept it, if more than one. */
  needed?: number;
  /** Which of its values its rule did not trust, in a sentence for the approver. */
  doubt?: string;
  /** Why it cannot run. */
  fault?: string;
}

export type CallOutput = { result: unknown } | { error: string };

export interface CallResult {
  output: CallOutput;
  rejected?: boolean;
  /** What the model is sent instead, where masking changed it. */
  sent?: { output: CallOutput; args?: unknown };
}

/** The inputs that masking changed in the loop's first request. `about` is a hash of what it was given. */
export interface Opening {
  type: "opening";
  about: string;
  masked: Values;
}

/** How a call is started. */
export interface CallStart {
  args: unknown;
  approvedBy?: string;
  approvers?: string[] | undefined;
  /** A person changed the arguments. */
  edited?: boolean;
  idempotencyKey?: string;
  /** See `ToolEntry`. */
  order?: number;
  readOnly?: boolean;
  undoable?: boolean;
  /** It is a sub-agent's, and goes on from where it stood, so it is never cut short. */
  isDelegated?: boolean;
}

export type LoopRecord =
  | Opening
  /** `reply` is absent when offline rules made the call. `pageTokens` is for a reply that looks something up. */
  | {
      type: "calls";
      stepKey: string;
      calls: PlannedCall[];
      reply?: AssistantTurn;
      tokens?: TokenUse;
      pageTokens?: PageTokens;
    }
  /** A model refused a request as too long. Without `maxTokens`, what was learned of it is forgotten. */
  | { type: "limit"; model: string; maxTokens?: number }
  /** An edit did not fit the tool, so the question is asked again. */
  | { type: "misfit"; key: string; fault: string }
  /** Changed code would give it other arguments, so it is judged again with those. */
  | { type: "revised"; key: string; args: unknown; needsApproval: boolean; needed?: number }
  /** An edit, or a changed rule, needs more people than have accepted, so the question is asked anew. */
  | { type: "recount"; key: string; args: unknown; needed: number; acceptedBy: string[]; edited: boolean }
  /** A rerun has taken the loop over, and inherits no approval. */
  | { type: "rerun" }
  | { type: "start"; key: string; attempt: number; start: CallStart }
  /** The last start has no result, and the audit says so. */
  | { type: "interrupted"; key: string }
  | ({ type: "result"; key: string } & CallResult)
  | { type: "correction"; reply: AssistantTurn; text: string; tokens: TokenUse };

/** Once it has been started, `args` are those that ran. */
export interface Call extends PlannedCall, CallStart {
  /** The attempt that last started it, until the audit has that start. */
  runningIn?: number | undefined;
  /** Which batch it is in, from 0. */
  batch: number;
  /** Why it was asked about again, each time. A revision has no words. */
  misfits?: string[];
  /** How often it has been asked anew for more people, and who had accepted its arguments by the last time. */
  recounts?: number;
  acceptedBy?: string[];
  isStarted?: boolean;
  result?: CallResult;
}

/** The files in the output are added to `files`. */
export function describeOutput(output: CallOutput, files: FileValue[] = []): string {
  if ("error" in output) return `Error: ${output.error}`;
  return attachFiles(output.result, files);
}

function toResultTurn(toolCallId: string, { result, edited, args: given }: Call): ToolTurn {
  const { output, args = given } = { ...(result as CallResult), ...result?.sent };
  const edit =
    edited && !result?.rejected
      ? `A person changed this call before it ran. It ran with ${toText(args)} instead, as they intend: do not repeat the original.\n`
      : "";
  const files: FileValue[] = [];
  const content = edit + describeOutput(output, files);
  return { role: "tool", toolCallId, content, failed: "error" in output, ...(files.length > 0 && { files }) };
}

/** Offline rules' calls as a model would have made them, for a conversation and for a model that takes over. */
function toReply(calls: PlannedCall[]): AssistantTurn {
  const toolCalls = calls.map(({ key, tool, args }) => ({
    id: key.slice(0, 9),
    name: tool,
    args: toJson(args) as Values,
  }));
  return { role: "assistant", content: "", toolCalls };
}

export const toEntryInput = (args: unknown): Values => (isPlainObject(args) ? args : { input: args });

export const identify = ({ tool, args }: Pick<Call, "tool" | "args">): string =>
  fingerprint([tool, toEntryInput(args)]);

const UNAPPROVED = { approvedBy: undefined, approvers: undefined, acceptedBy: undefined };

export class Transcript {
  /** Each reply's calls, oldest first. */
  readonly batches: Call[][] = [];
  /** Over the saved replies. */
  tokens: TokenUse | undefined;
  /** The most that each model is sent, once it has refused a request. */
  readonly limits = new Map<string, number | undefined>();
  /** For the last batch. */
  pageTokens: PageTokens | undefined;
  readonly #progress: Progress;
  readonly #calls = new Map<string, Call>();
  readonly #rejections = new Map<string, Call>();
  /** Idempotency keys: all that have started, and those whose last call threw. */
  readonly #started = new Set<string>();
  readonly #thrown = new Map<string, Call>();
  /** The idempotency key of its step. */
  stepKey: string | undefined;
  readonly #replies: { reply: AssistantTurn; calls: Call[]; correction?: string }[] = [];

  constructor(records: readonly unknown[], progress = new Progress()) {
    this.#progress = progress;
    for (const record of records) this.#apply(record as LoopRecord);
  }

  static async load(progress: Progress): Promise<Transcript> {
    return new Transcript(await progress.load(), progress);
  }

  /** It is on disk after the next `flush`. */
  add(record: LoopRecord): void {
    this.#apply(record);
    this.#progress.add(record);
  }

  flush(): Promise<void> {
    return this.#progress.flush();
  }

  #apply(record: LoopRecord): void {
    if ("tokens" in record && record.tokens) this.tokens = addTokens(this.tokens, record.tokens);
    if (record.type === "calls") {
      const calls = record.calls.map((call): Call => ({ ...call, batch: this.batches.length }));
      for (const call of calls) this.#calls.set(call.key, call);
      this.batches.push(calls);
      this.stepKey = record.stepKey;
      this.pageTokens = record.pageTokens;
      this.#replies.push({ reply: record.reply ?? toReply(calls), calls });
    } else if (record.type === "correction") {
      this.#replies.push({ reply: record.reply, calls: [], correction: record.text });
    } else if (record.type === "limit") {
      this.limits.set(record.model, record.maxTokens);
    } else if (record.type === "rerun") {
      for (const call of this.batches.at(-1) ?? []) if (!call.result) Object.assign(call, UNAPPROVED);
    } else if ("key" in record) {
      // Steps of other kinds save progress too.
      const call = this.#calls.get(record.key);
      if (call) this.#applyToCall(call, record);
    }
  }

  #applyToCall(call: Call, record: Extract<LoopRecord, { key: string }>): void {
    call.runningIn = record.type === "start" && !record.start.isDelegated ? record.attempt : undefined;
    if (record.type === "start") Object.assign(call, record.start, { isStarted: true });
    if (record.type === "misfit") call.misfits = [...(call.misfits ?? []), record.fault];
    if (record.type === "revised") {
      const { args, needsApproval, needed } = record;
      Object.assign(call, { args, needsApproval, needed, ...UNAPPROVED, misfits: [...(call.misfits ?? []), ""] });
    }
    if (record.type === "recount") {
      const { args, needed, acceptedBy, edited } = record;
      Object.assign(call, { args, needed, acceptedBy, edited, recounts: (call.recounts ?? 0) + 1 });
    }
    if (record.type === "result") call.result = record;
    if (call.result?.rejected && !this.#rejections.has(identify(call))) this.#rejections.set(identify(call), call);
    if (!call.isStarted) return;
    const key = call.idempotencyKey ?? call.key;
    this.#started.add(key);
    if (call.result && "error" in call.result.output) this.#thrown.set(key, call);
    else this.#thrown.delete(key);
  }

  /** The key of the same call in an earlier reply, if that threw: it may have acted. `before` threw before this loop. */
  findThrownKey(
    call: Pick<Call, "tool" | "args" | "batch">,
    before: Pick<Call, "tool" | "args" | "key">[],
  ): string | undefined {
    const own = [...this.#thrown]
      .filter(([, { batch }]) => batch < call.batch)
      .map(([key, each]) => ({ ...each, key }));
    const thrown = [...own, ...before.filter(({ key }) => !this.#started.has(key))];
    return thrown.find((each) => each.tool === call.tool && identify(each) === identify(call))?.key;
  }

  /** The calls that were started, and have no entry in the audit yet. */
  listRunning(): Call[] {
    return (this.batches.at(-1) ?? []).filter(({ runningIn }) => runningIn !== undefined);
  }

  /** What a person said to the same call in an earlier reply. Twins in one reply are each answered alone. */
  findRejection(call: Call): CallResult | undefined {
    const rejected = this.#rejections.size > 0 ? this.#rejections.get(identify(call)) : undefined;
    return rejected && rejected.batch < call.batch ? rejected.result : undefined;
  }

  /** The text of each reply that made calls. */
  listAsides(): string[] {
    return this.#replies
      .filter(({ calls, reply }) => calls.length > 0 || reply.paused)
      .map(({ reply }) => reply.content);
  }

  /** The calls that have a result, with that result. */
  toCallTurns(): (AssistantTurn | ToolTurn)[] {
    return this.#replies.flatMap<AssistantTurn | ToolTurn>(
      ({ reply: { content, paused, toolCalls: asked = [] }, calls }) => {
        if (paused) return content.trim() ? [{ role: "assistant" as const, content }] : [];
        const finished = calls.flatMap((call, at) => (call.result ? [{ call, id: asked[at]?.id as string }] : []));
        const toolCalls = finished.map(({ call, id }) => {
          const args = call.result?.sent?.args ?? call.args;
          return { id, name: call.tool, args: toEntryInput(args) };
        });
        const results = finished.map(({ call, id }) => toResultTurn(id, call));
        return finished.length > 0 ? [{ role: "assistant" as const, content, toolCalls }, ...results] : [];
      },
    );
  }

  /** Each reply from the one numbered `from`, with what the model was told of it, once all its calls have results. */
  listRounds(from: number): Turn[][] {
    const finished = this.#replies.slice(from).filter(({ calls }) => calls.every(({ result }) => result));
    return finished.map(({ reply, calls, correction }): Turn[] => [
      reply,
      ...calls.map((call, at) => toResultTurn(reply.toolCalls?.[at]?.id as string, call)),
      ...(correction === undefined ? [] : [{ role: "user" as const, content: correction }]),
    ]);
  }
}
