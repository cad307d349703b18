// Answers an agent's calls from the audit. Each recorded answer and result serves one call.

import { DEADLINE_REJECTION } from "../../../agents/tools/approval.js";
import type { CallOutput } from "../../../agents/transcript.js";
import { toEntryInput } from "../../../agents/transcript.js";
import type { Model } from "../../../core/model.js";
import { AttemptError } from "../../../core/steps/attempt-error.js";
import type { Replay, ReplayedCall } from "../../../core/steps/task.js";
import { fingerprint } from "../../../core/values/codec.js";
import { copy, type Values } from "../../../core/values/copy.js";
import type { Outcome } from "../../../core/waits/wait.js";
import { type AuditEntry, filterEntries } from "../../../durable/audit/entries.js";

interface Recording {
  tool: string;
  args: Values;
  answer?: Outcome;
  output?: CallOutput;
  taken?: boolean;
}

function listRecordings(entries: AuditEntry[]): Recording[] {
  const answers = filterEntries(entries, "answer", "deadline").flatMap((entry): Recording[] => {
    if (entry.questionKind !== "tool" || !entry.input || "pending" in entry) return [];
    const answer = entry.kind === "answer" ? entry : DEADLINE_REJECTION;
    return [{ tool: entry.input.tool as string, args: toEntryInput(entry.input.args), answer }];
  });
  // Before calls had keys, a retry made them all again, and the step's result came from the last ones.
  const lastError = entries.findLastIndex(({ kind }) => kind === "error");
  const [standing, retried]: [Recording[], Recording[]] = [[], []];
  for (const [at, entry] of entries.entries()) {
    if (entry.kind !== "tool" || entry.interrupted) continue;
    const recording = { tool: entry.tool, args: entry.input, output: entry.output as CallOutput };
    (!entry.callKey && at < lastError ? retried : standing).push(recording);
  }
  return [...answers, ...standing, ...retried];
}

export class RecordedCalls implements Replay {
  readonly model: Model | undefined;
  /** Whether some call had no result. */
  hasDiverged = false;
  readonly #loadEntries: () => Promise<AuditEntry[][]>;
  #recordings: Promise<Recording[]> | undefined;
  /** By tool, and then by arguments. */
  readonly #indexes = new Map<string, Promise<Map<string, Recording[]>>>();

  /** `loadEntries` gives the step's entries in each run that did part of its work. */
  constructor(loadEntries: () => Promise<AuditEntry[][]>, model: Model | undefined) {
    this.#loadEntries = loadEntries;
    this.model = model;
  }

  async #buildIndex({ tool, parse }: ReplayedCall): Promise<Map<string, Recording[]>> {
    this.#recordings ??= this.#loadEntries().then((runs) => runs.flatMap(listRecordings));
    const index = new Map<string, Recording[]>();
    for (const recording of await this.#recordings) {
      if (recording.tool !== tool) continue;
      const forms = [recording.args, toEntryInput((await parse(recording.args)) ?? recording.args)];
      for (const key of new Set(forms.map((form) => fingerprint(form))))
        if (!index.get(key)?.push(recording)) index.set(key, [recording]);
    }
    return index;
  }

  async #take(call: ReplayedCall, part: "answer" | "output"): Promise<Recording | undefined> {
    const index = this.#indexes.get(call.tool) ?? this.#buildIndex(call);
    this.#indexes.set(call.tool, index);
    const alike = (await index).get(fingerprint(toEntryInput(call.args)));
    const recording = alike?.find((each) => each[part] && !each.taken);
    if (recording) recording.taken = true;
    return recording;
  }

  async takeAnswer(call: ReplayedCall): Promise<Outcome | undefined> {
    return (await this.#take(call, "answer"))?.answer;
  }

  async takeOutput(call: ReplayedCall): Promise<CallOutput> {
    const output = (await this.#take(call, "output"))?.output;
    if (output) return copy(output);
    this.hasDiverged = true;
    const index = await this.#indexes.get(call.tool);
    const isRepeat = index?.has(fingerprint(toEntryInput(call.args)));
    const how = isRepeat ? " more often than the run did" : " with other arguments than the run did";
    const fault = `it called "${call.tool}"${index?.size ? how : ", of which the run has no result"}`;
    throw new AttemptError("step_failed", `${fault}. A backtest runs no tool, so the case ends here.`);
  }
}
