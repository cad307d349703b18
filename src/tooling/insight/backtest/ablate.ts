// Withholds each of an agent's reads in turn, to find those that never change its answer.

import type { TokenUse } from "../../../core/steps/recorder.js";
import { fingerprint } from "../../../core/values/codec.js";
import { type Backtest, type BacktestOptions, identifyCase } from "./backtest.js";

export interface WithheldRead {
  read: string;
  /** The cases that ended otherwise than with nothing withheld. */
  changed: number;
  /** An estimate of what the read adds to one request, summed over the cases. */
  tokens: number;
  usage: TokenUse;
}

export interface Ablation {
  /** With nothing withheld. */
  baseline: Backtest;
  reads: WithheldRead[];
  /** The reads that never changed an answer, and their `tokens`. */
  unneeded: string[];
  savedTokens: number;
}

/** How each case ended, of those that did not end as they did in their runs. */
function labelEndings({ changed, failed }: Backtest): Map<string, string> {
  const endings = new Map<string, string>();
  for (const ending of [...changed, ...failed]) {
    const key = identifyCase(ending);
    endings.set(key, fingerprint([endings.get(key), "code" in ending ? ending.code : [ending.field, ending.now]]));
  }
  return endings;
}

export async function ablate(
  reads: string[],
  backtest: (options: BacktestOptions) => Promise<Backtest>,
): Promise<Ablation> {
  // Every pass takes the same runs, though new ones may start meanwhile.
  const ids = new Set<string>();
  const baseline = await backtest({ onCase: ({ runId }) => ids.add(runId) });
  // Today's code may differ from the runs', so a read is measured against today's answers.
  const expected = labelEndings(baseline);
  const measured: WithheldRead[] = [];
  for (const read of baseline.cases > baseline.failed.length ? reads : []) {
    let tokens = 0;
    const pass = await backtest({
      ids: [...ids],
      without: [read],
      onCase: ({ withheldTokens }) => {
        tokens += withheldTokens;
      },
    });
    const endings = labelEndings(pass);
    const keys = new Set([...expected.keys(), ...endings.keys()]);
    const changed = [...keys].filter((key) => expected.get(key) !== endings.get(key)).length;
    measured.push({ read, changed, tokens, usage: pass.usage });
  }
  const unneeded = measured.filter(({ changed }) => changed === 0);
  const savedTokens = unneeded.reduce((sum, { tokens }) => sum + tokens, 0);
  return { baseline, reads: measured, unneeded: unneeded.map(({ read }) => read), savedTokens };
}
