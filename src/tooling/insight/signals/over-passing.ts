// Finds steps that are handed more than they need.
import { STEP_KINDS } from "../../../core/kinds.js";
import { counted, quoted } from "../../../core/text/wording.js";
import type { Finding } from "./measure.js";
import { sum, type Transfer } from "./transfers.js";

const LARGE_TOKENS = 150;
const MOST = 2 / 3;
/** A step may well need its material and a draft. It is what comes on top of two values that counts. */
const NEEDED_VALUES = 2;
const MANY_SMALL_TOKENS = 500;
/** When more steps than this are handed most of the state, one warning speaks for all. */
const MOST_NAMED = 8;

function findUntouched(transfers: Transfer[]): Finding[] {
  const findings: Finding[] = [];
  const largestUsed = new Map<string, number>();
  for (const { visit, name, passed } of transfers) {
    if (!visit.result || visit.result.status === "failed") continue;
    const unused = new Set(visit.result.unused);
    for (const { field, tokens } of passed) {
      const cause = `${name}/${field}`;
      if (!unused.has(field)) {
        largestUsed.set(cause, Math.max(tokens, largestUsed.get(cause) ?? 0));
        continue;
      }
      const fault = `Step "${visit.path}" is passed "${field}" (${counted(tokens, "token")}) and never touches it.`;
      const message = `${fault} Remove it from reads, or list it in refs if it is needed only at times.`;
      findings.push({ code: "over_passing", step: visit.path, message, cause, weight: tokens });
    }
  }
  // A step that uses a field in another round or item does need it. Small values are not watched, and prove nothing.
  return findings.filter(({ cause, weight }) => (largestUsed.get(cause) ?? 0) < weight * 0.9);
}

function findPassedMost({ visit, node, name, passed: all, storedOnPath }: Transfer): Finding[] {
  // A reference crosses only if the step asks for it.
  const passed = all.filter(({ field }) => !Object.hasOwn(visit.result?.refs ?? {}, field));
  const passedTokens = sum(passed.map(({ tokens }) => tokens));
  if (STEP_KINDS[node.kind].work === "wait" || passedTokens < storedOnPath * MOST) return [];
  const sizes = passed.flatMap((input) => input.sizes).sort((a, b) => b - a);
  const extra = sizes.slice(NEEDED_VALUES);
  if ((extra[0] ?? 0) < LARGE_TOKENS && sum(extra) < MANY_SMALL_TOKENS) return [];
  const large = passed.filter(({ tokens }) => tokens >= Math.min(LARGE_TOKENS, extra[0] ?? 0));
  const fields = quoted(large.sort((a, b) => b.tokens - a.tokens).map(({ field }) => field));
  const share = Math.min(100, Math.round((100 * passedTokens) / storedOnPath));
  const fault = `Step "${visit.path}" is passed ${counted(passedTokens, "token")}, ${share}% of all that is stored before it, in ${fields}.`;
  const message = `${fault} Read narrower fields or a summary, or list the large ones in refs.`;
  return [{ code: "over_passing", step: visit.path, message, cause: name, weight: passedTokens }];
}

export function findOverPassing(transfers: Transfer[]): Finding[] {
  const unused = findUntouched(transfers);
  const told = new Set(unused.map(({ step }) => step));
  const most = transfers.flatMap((transfer) => (told.has(transfer.visit.path) ? [] : findPassedMost(transfer)));
  const steps = new Set(most.map(({ cause }) => cause)).size;
  if (steps <= MOST_NAMED) return [...unused, ...most];
  const habit = `In all, ${counted(steps, "step")} are passed most of what is stored.`;
  return [...unused, ...most.map((finding) => ({ ...finding, cause: "", message: `${finding.message} ${habit}` }))];
}
