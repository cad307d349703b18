// What crossed into each step, in tokens, beside what the run had stored.

import { LOOKUP } from "../../../agents/tools/lookup-tool.js";
import { PREVIOUS_OUTPUTS } from "../../../core/flow/lifetimes.js";
import { findCallPrefix, qualifyName } from "../../../core/flow/paths.js";
import type { StepSpec } from "../../../core/flow/spec.js";
import { BUILT_IN_READS } from "../../../core/state/field.js";
import type { PreviousOutput } from "../../../core/state/notes.js";
import type { Values } from "../../../core/values/copy.js";
import { filterEntries } from "../../../durable/audit/entries.js";
import type { Replay } from "../../../durable/audit/replay.js";
import type { Visit } from "../../../durable/audit/scope.js";
import type { Measure } from "./measure.js";

export interface Passed {
  field: string;
  value: unknown;
  tokens: number;
  /** The values that it is made of: one for each output in `previousOutputs`, and otherwise itself. */
  sizes: number[];
}

export interface Transfer {
  visit: Visit;
  node: StepSpec;
  /** The step's qualified name, which is the same in every round and item. */
  name: string;
  passed: Passed[];
  passedTokens: number;
  /** All that the audit held when the step ended, but for the step's own output. */
  storedTokens: number;
  /** The part of that which does not depend on how fast sibling branches and items ran. */
  storedOnPath: number;
}

export const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

function listPassed({ input, result, entries }: Visit, measure: Measure): Passed[] {
  return Object.entries(input).map(([field, given]) => {
    const loaded = result?.loaded?.includes(field);
    const value = loaded ? result?.refs?.[field] : given;
    const pages = loaded
      ? filterEntries(entries, "tool").filter((call) => call.tool === LOOKUP && call.input.key === field)
      : [];
    let parts = BUILT_IN_READS.includes(field) && Array.isArray(value) ? value : [value];
    if (field === PREVIOUS_OUTPUTS)
      parts = (parts as PreviousOutput[]).flatMap(({ output }) => Object.values(output ?? {}));
    const sizes = parts.map((part) => measure.countTokens(part));
    // An agent receives only the pages that it looks up.
    const tokens = Math.min(sum(sizes), pages.length > 0 ? sum(pages.map((page) => page.tokens.output)) : Infinity);
    return { field, value, tokens, sizes: pages.length > 0 ? [tokens] : sizes };
  });
}

/** The steps that were given their input, in the order in which they ended. */
export function listTransfers({ input, visits, root }: Replay, measure: Measure): Transfer[] {
  const sumTokens = (values: Values | unknown[]): number =>
    sum(Object.values(values).map((v) => measure.countTokens(v)));
  const added = ({ node, output, entries }: Visit): number => {
    const notes = entries.flatMap((entry) =>
      entry.kind === "step" || entry.kind === "merge" ? [...(entry.decisions ?? []), ...(entry.openIssues ?? [])] : [],
    );
    // What a join merges or collects was counted when it was written.
    return sumTokens(notes) + (node.type === "step" ? sumTokens(output) : 0);
  };
  const start = sumTokens(input);
  const onPath = countStoredOnPaths(root, start, added);
  const findEnd = ({ result, entries }: Visit): number => (result ?? entries.at(-1))?.seq ?? 0;
  const transfers: Transfer[] = [];
  const defaults = new Set<string>();
  let stored = start;
  for (const visit of visits.toSorted((a, b) => findEnd(a) - findEnd(b))) {
    const { node, result, entries, scope, index, spec, path } = visit;
    if (node.type === "step" && (result || entries.some(({ kind }) => kind === "error"))) {
      const passed = listPassed(visit, measure);
      for (const { field, tokens } of passed) {
        const name = findCallPrefix(path) + field;
        if (!spec.fields[field]?.hasDefault || scope.get(field, index) || defaults.has(name)) continue;
        defaults.add(name);
        stored += tokens;
      }
      const passedTokens = sum(passed.map(({ tokens }) => tokens));
      transfers.push({
        visit,
        node,
        name: qualifyName(path),
        passed,
        passedTokens,
        storedTokens: stored,
        storedOnPath: onPath.get(path) ?? 0,
      });
    }
    stored += added(visit);
  }
  return transfers;
}

/** For each step, the total before it, leaving out the branches and items that ran beside it. */
function countStoredOnPaths(root: Replay["root"], start: number, added: (visit: Visit) => number): Map<string, number> {
  const totals = new Map<string, number>();
  const addUp = ({ passes }: Replay["root"], before: number): number =>
    passes.reduce((tokens, { path, parts, visit }) => {
      totals.set(path, before + tokens);
      return tokens + sum(parts.map((part) => addUp(part, before + tokens))) + (visit ? added(visit) : 0);
    }, 0);
  addUp(root, start);
  return totals;
}
