// A tool call as the audit has it.

import type { ToolEntry } from "../../core/steps/recorder.js";
import { countTokens } from "../../core/values/tokens.js";
import {
  type Call,
  type CallOutput,
  describeOutput,
  type LoopRecord,
  type Transcript,
  toEntryInput,
} from "../transcript.js";

export const CUT_SHORT = { error: "The call was cut short, and may have had its effect." };

/** The audit's entry for one start of a call. */
export function buildToolEntry(
  { tool, key, idempotencyKey = key, args, approvedBy, approvers, order, readOnly, undoable }: Call,
  output: CallOutput,
  durationMs: number,
): Omit<ToolEntry, "step" | "attempt"> {
  return {
    kind: "tool",
    tool,
    callKey: idempotencyKey,
    ...(order !== undefined && { order }),
    ...(readOnly && { readOnly }),
    ...(undoable && { undoable }),
    input: toEntryInput(args),
    output,
    tokens: { input: countTokens(args), output: countTokens(describeOutput(output)) },
    durationMs,
    ...(output === CUT_SHORT && { interrupted: true }),
    ...(approvedBy !== undefined && { approvedBy }),
    ...(approvers && { approvers }),
  };
}

/** The entries that a loop owes the audit, if it will not go on. */
export function listCutShort(transcript: Transcript, step: string): ToolEntry[] {
  const { stepKey } = transcript;
  return transcript
    .listRunning()
    .map((call) => ({ ...buildToolEntry(call, CUT_SHORT, 0), step, stepKey, attempt: call.runningIn as number }));
}

/** Format 10 dropped the loop of an agent that failed and let its run go on. This makes one from the calls' entries. */
export function rebuildLoop(stepKey: string, entries: ToolEntry[]): LoopRecord[] {
  const calls = new Map(entries.flatMap((entry) => (entry.callKey ? [[entry.callKey, entry]] : [])));
  return [...calls].flatMap(([key, { tool, input: args, output, attempt }]): LoopRecord[] => [
    { type: "calls", stepKey, calls: [{ key, tool, args }] },
    { type: "start", key, attempt, start: { args } },
    { type: "result", key, output: output as CallOutput },
  ]);
}
