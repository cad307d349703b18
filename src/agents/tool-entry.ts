import { countTokens } from "../models/tokens.js";
import { isPlainObject, type Values } from "../serialization/copy.js";
import type { ToolEntry } from "../steps/recorder.js";
import { type Call, type CallOutput, describeOutput } from "./transcript.js";

export const CUT_SHORT = { error: "The call was cut short, and may have had its effect." };

export function toEntryInput(args: unknown): Values {
  return isPlainObject(args) ? args : { input: args };
}

/** The audit's entry for one start of a call. */
export function buildToolEntry(
  { tool, key, args, approvedBy }: Call,
  output: CallOutput,
  durationMs: number,
): Omit<ToolEntry, "step" | "attempt"> {
  return {
    kind: "tool",
    tool,
    callKey: key,
    input: toEntryInput(args),
    output,
    tokens: { input: countTokens(args), output: countTokens(describeOutput(output)) },
    durationMs,
    ...(output === CUT_SHORT && { interrupted: true }),
    ...(approvedBy !== undefined && { approvedBy }),
  };
}
