// How much each step of a run was passed, and whether that looks like too much or too little.
import { addTokens, type TokenUse } from "../../../core/steps/recorder.js";
import type { AuditEntry } from "../../../durable/audit/entries.js";
import { Replay } from "../../../durable/audit/replay.js";
import { findGrowingContext } from "./growing-context.js";
import { Measure, mergeFindings, type Warning } from "./measure.js";
import { findOverPassing } from "./over-passing.js";
import { listTransfers } from "./transfers.js";
import { findUnderPassing } from "./under-passing.js";

export interface Signals {
  /** In the order in which they ended. `cost` is in US dollars, for a step whose replies all have a price. */
  steps: { step: string; passedTokens: number; storedTokens: number; cost?: number }[];
  warnings: Warning[];
}

function sumCost(entries: AuditEntry[]): { cost?: number } {
  const replies = entries.flatMap((entry) => (entry.kind === "model" ? entry.tokens : []));
  const { cost } = replies.reduce<TokenUse>(addTokens, { input: 0, output: 0 });
  return cost === undefined ? {} : { cost };
}

/** Takes the audit unmasked, and gives only names and counts. */
export function computeSignals(entries: AuditEntry[]): Signals {
  const [replay, measure] = [new Replay(entries), new Measure()];
  const transfers = listTransfers(replay, measure);
  return {
    steps: transfers.map(({ visit, passedTokens, storedTokens }) => ({
      step: visit.path,
      passedTokens,
      storedTokens,
      ...sumCost(visit.entries),
    })),
    warnings: mergeFindings([
      ...findGrowingContext(transfers, measure),
      ...findOverPassing(transfers),
      ...findUnderPassing(replay, transfers, measure),
    ]),
  };
}
