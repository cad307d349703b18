// How much each step of a run was passed, and whether that looks like too much or too little.
import type { AuditEntry } from "../../audit/entries.js";
import { traceOf } from "../trace.js";
import { crossingsOf } from "./crossings.js";
import { growingContext } from "./growing-context.js";
import { Measure } from "./measure.js";
import { overPassing } from "./over-passing.js";
import { underPassing } from "./under-passing.js";
import { type Warning, warningsFrom } from "./warning.js";

export interface Signals {
  /** In the order in which they ended. */
  steps: { step: string; passedTokens: number; storedTokens: number }[];
  warnings: Warning[];
}

/** Takes the audit unmasked, and gives only names and counts. */
export function signalsOf(entries: AuditEntry[]): Signals {
  const [trace, measure] = [traceOf(entries), new Measure()];
  const crossings = crossingsOf(trace, measure);
  return {
    steps: crossings.map(({ visit, passedTokens, storedTokens }) => ({ step: visit.path, passedTokens, storedTokens })),
    warnings: warningsFrom([
      ...growingContext(crossings, measure),
      ...overPassing(crossings),
      ...underPassing(trace, crossings, measure),
    ]),
  };
}
