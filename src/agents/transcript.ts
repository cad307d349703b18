// An agent's loop so far, folded from the records in its saved progress.

import type { AssistantTurn, Turn } from "../models/turns.js";
import { fingerprint } from "../serialization/codec.js";
import type { Values } from "../serialization/copy.js";
import { toText } from "../serialization/json.js";
import type { Progress } from "../steps/progress.js";
import type { TokenUse } from "../steps/recorder.js";
import { addTokens } from "../steps/recorder.js";

/** A call as it was decided on. A deploy changes none of this. */
export interface PlannedCall {
  /** Its idempotency key, which also names it in later records. */
  key: string;
  tool: string;
  args: unknown;
  needsApproval?: boolean;
  /** Why it cannot run. */
  fault?: string;
}

export type CallOutput = { result: unknown } | { error: string };

export interface CallResult {
  output: CallOutput;
  /** The arguments that ran, when a person changed them. */
  edited?: Values;
  rejected?: boolean;
}

interface CallStart {
  args: unknown;
  attempt: number;
  approvedBy?: string;
}

export type LoopRecord =
  /** `reply` is absent when offline rules made the call. */
  | { type: "calls"; calls: PlannedCall[]; reply?: AssistantTurn; tokens?: TokenUse }
  | ({ type: "start"; key: string } & CallStart)
  /** The last start has no result, and the audit says so. */
  | { type: "interrupted"; key: string }
  | ({ type: "result"; key: string } & CallResult)
  | { type: "correction"; reply: AssistantTurn; text: string; tokens: TokenUse };

export interface Call extends PlannedCall {
  /** Its last start, until the audit has that. */
  running?: CallStart | undefined;
  /** Which batch it is in, from 0. */
  batch: number;
  result?: CallResult;
}

export function describeOutput(output: CallOutput): string {
  if ("error" in output) return `Error: ${output.error}`;
  return toText(output.result);
}

function toResultTurn(toolCallId: string, { output, edited }: CallResult): Turn {
  const edit = edited
    ? `A person changed this call before it ran. It ran with ${toText(edited)} instead, as they intend: do not repeat the original.\n`
    : "";
  return { role: "tool", toolCallId, content: edit + describeOutput(output), failed: "error" in output };
}

const identify = ({ tool, args }: PlannedCall): string => fingerprint([tool, args]);

export class Transcript {
  /** Each reply's calls, oldest first. */
  readonly batches: Call[][] = [];
  /** Over the saved replies. */
  tokens: TokenUse | undefined;
  readonly #progress: Progress;
  readonly #calls = new Map<string, Call>();
  readonly #rejections = new Map<string, Call>();
  readonly #replies: { reply: AssistantTurn; calls: Call[]; correction?: string }[] = [];

  private constructor(progress: Progress) {
    this.#progress = progress;
  }

  static async load(progress: Progress): Promise<Transcript> {
    const transcript = new Transcript(progress);
    for (const record of await progress.load()) transcript.#apply(record as LoopRecord);
    return transcript;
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
      if (record.reply) this.#replies.push({ reply: record.reply, calls });
    } else if (record.type === "correction") {
      this.#replies.push({ reply: record.reply, calls: [], correction: record.text });
    } else {
      const call = this.#calls.get(record.key) as Call;
      call.running = record.type === "start" ? record : undefined;
      if (record.type === "result") call.result = record;
      if (call.result?.rejected && !this.#rejections.has(identify(call))) this.#rejections.set(identify(call), call);
    }
  }

  /** What a person said to the same call in an earlier reply. Twins in one reply are each answered alone. */
  findRejection(call: Call): CallResult | undefined {
    const rejected = this.#rejections.size > 0 ? this.#rejections.get(identify(call)) : undefined;
    return rejected && rejected.batch < call.batch ? rejected.result : undefined;
  }

  /** The model's replies and what it was told. Every call must have its result. */
  toTurns(): Turn[] {
    return this.#replies.flatMap(({ reply, calls, correction }): Turn[] => [
      reply,
      ...calls.map(({ result }, at) => toResultTurn(reply.toolCalls?.[at]?.id as string, result as CallResult)),
      ...(correction === undefined ? [] : [{ role: "user" as const, content: correction }]),
    ]);
  }
}
