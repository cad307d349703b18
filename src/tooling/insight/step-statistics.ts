// How each step of a workflow has fared over several runs. It needs their audits without values.

import { qualifyName } from "../../core/flow/paths.js";
import { listQualifiedSteps, type WorkflowSpec } from "../../core/flow/spec.js";
import { addTokens, type TokenUse } from "../../core/steps/recorder.js";
import type { AuditEntry } from "../../durable/audit/entries.js";

export interface StepFigures {
  step: string;
  /** Executions that gave a result, reused ones aside. */
  finished: number;
  /** Failed attempts. */
  failures: number;
  /** Absent for a step that only waits. */
  medianMs: number | undefined;
  slowestMs: number | undefined;
  usage?: TokenUse;
}

type Totals = Pick<StepFigures, "finished" | "failures" | "usage"> & { times: number[] };

export class StepStatistics {
  readonly #totals = new Map<string, Totals>();

  constructor({ flow }: WorkflowSpec) {
    for (const [name] of listQualifiedSteps(flow)) this.#find(name);
  }

  #find(path: string): Totals {
    const name = qualifyName(path);
    const totals = this.#totals.get(name) ?? { finished: 0, failures: 0, times: [] };
    this.#totals.set(name, totals);
    return totals;
  }

  add(audit: AuditEntry[]): void {
    for (const entry of audit) {
      if (entry.kind === "error") this.#find(entry.step).failures += 1;
      if (entry.kind === "model") this.#find(entry.step).usage = addTokens(this.#find(entry.step).usage, entry.tokens);
      if (entry.kind !== "step" || entry.reused || entry.status === "failed") continue;
      const totals = this.#find(entry.step);
      totals.finished += 1;
      if (["code", "model", "offline"].includes(entry.executor)) totals.times.push(entry.durationMs);
    }
  }

  /** In the order of the flow. */
  list(): StepFigures[] {
    return [...this.#totals].map(([step, { times, ...counts }]) => {
      const sorted = times.toSorted((a, b) => a - b);
      return { step, ...counts, medianMs: sorted[Math.floor(sorted.length / 2)], slowestMs: sorted.at(-1) };
    });
  }
}
