import { errorMessage } from "../errors.js";
import { MASK, Secrets } from "../redaction/secrets.js";
import { findKeyNames } from "../redaction/sensitive.js";
import { quoted } from "../text/wording.js";
import { fingerprint } from "../values/codec.js";
import { admit, copy } from "../values/copy.js";
import { toText } from "../values/json.js";
import type { Claim, Field, Merge } from "./field.js";
import { type Decision, type OpenIssue, raiseIssues } from "./notes.js";

/** Who wrote a field's current value. */
export interface WriteInfo {
  step: string;
  confidence?: number;
  /** Rises as steps finish, and is stored, so that `lastWrite` picks the same value after a resume. */
  finished: number;
  /** The step allows a person to see the value, though it is sensitive. */
  showable?: boolean;
}

export type WrittenClaim = WriteInfo & { value: unknown };

export interface Merged {
  winner: WrittenClaim;
  decisions: Decision[];
  openIssues: OpenIssue[];
}

export type MergeOutcome =
  Merged | { escalate: true } | { code: "merge_conflict" | "contract_violation"; message: string };

export function plainClaim({ step, value, confidence }: WrittenClaim): Claim {
  return confidence === undefined ? { step, value } : { step, value, confidence };
}

export function strategyName(merge: Merge | undefined): string | undefined {
  return typeof merge === "function" ? "function" : merge;
}

function describe({ sensitive }: Field, { step, value }: WrittenClaim): string {
  const text = sensitive ? MASK : toText(value);
  return `${text.length > 200 ? `${text.slice(0, 200)}…` : text} (from ${step})`;
}

/** Settles a merge on `winner`, and records the claims that differ from it as rejected. */
export function decide(
  name: string,
  field: Field,
  claims: WrittenClaim[],
  winner: WrittenClaim,
  because: string,
): Merged {
  const kept = fingerprint(winner.value);
  const rejected = claims
    .filter(({ value }) => fingerprint(value) !== kept)
    .map((claim) => ({
      option: describe(field, claim),
      because: claim.confidence === undefined ? because : `${because}; its confidence was ${claim.confidence}`,
    }));
  const decision = { step: winner.step, settled: `${name} = ${describe(field, winner)}`, because, rejected };
  return { winner, decisions: rejected.length > 0 ? [decision] : [], openIssues: [] };
}

/** One claim that stands for all, so that an outer merge can weigh it. */
export function combine(claims: WrittenClaim[], value: unknown): WrittenClaim {
  const steps = claims.map(({ step }) => step);
  const step = steps.length > 4 ? `${steps[0]}+${steps.length - 1} more` : steps.join("+");
  return { step, value, finished: highest(claims, ({ finished }) => finished).finished };
}

function highest(claims: WrittenClaim[], score: (claim: WrittenClaim) => number): WrittenClaim {
  return claims.reduce((best, claim) => (score(claim) > score(best) ? claim : best));
}

const alone = (winner: WrittenClaim): Merged => ({ winner, decisions: [], openIssues: [] });

function union(name: string, claims: WrittenClaim[]): MergeOutcome {
  const items = new Map<string, unknown>();
  for (const { step, value } of claims) {
    if (value !== null && !Array.isArray(value) && !(value instanceof Set)) {
      return {
        code: "contract_violation",
        message: `"${name}" merges by "union", but "${step}" did not write a list.`,
      };
    }
    for (const item of value ?? []) {
      const key = fingerprint(item);
      if (!items.has(key)) items.set(key, item);
    }
  }
  const asSet = claims.some(({ value }) => value instanceof Set);
  return alone(combine(claims, asSet ? new Set(items.values()) : [...items.values()]));
}

function byConfidence(name: string, field: Field, claims: WrittenClaim[]): MergeOutcome {
  const unsure = claims.find(({ confidence }) => confidence === undefined);
  if (unsure) return { code: "contract_violation", message: `Step "${unsure.step}" ${needsConfidence(name)}` };
  const winner = highest(claims, ({ confidence }) => confidence as number);
  const merged = decide(name, field, claims, winner, "the highest confidence wins");
  const tied = claims.filter(({ confidence }) => confidence === winner.confidence);
  if (!differ(tied)) return merged;
  const steps = quoted(tied.map(({ step }) => step));
  const text = `${steps} tie on "${name}" at confidence ${winner.confidence}; the value from "${winner.step}" was kept.`;
  return { ...merged, openIssues: raiseIssues(winner.step, [text], `tie-${name}-${tied.at(-1)?.step}-`) };
}

export function needsConfidence(name: string): string {
  return `writes "${name}", which merges by "highestConfidence", with no confidence. Return handoff({ output, confidence }).`;
}

function byFunction(
  name: string,
  field: Field,
  claims: WrittenClaim[],
  merge: (claims: Claim[]) => unknown,
): MergeOutcome {
  let value: unknown;
  try {
    value = admit(merge(copy(claims.map(plainClaim))));
    if (value === undefined) throw new Error("it returned nothing");
  } catch (error) {
    const secrets = field.sensitive ? claims.map((claim) => claim.value) : [];
    const reason = new Secrets().add(secrets, findKeyNames(field.schema)).redact(errorMessage(error));
    const steps = quoted(claims.map(({ step }) => step));
    return {
      code: "merge_conflict",
      message: `The merge function of "${name}" failed on the claims of ${steps}: ${reason}`,
    };
  }
  // A function that picks one claim rejects the others; one that blends them rejects none.
  const result = fingerprint(value);
  const picked = claims.find((claim) => fingerprint(claim.value) === result);
  return picked
    ? decide(name, field, claims, picked, "the field's merge function chose it")
    : alone(combine(claims, value));
}

function differ(claims: WrittenClaim[]): boolean {
  return claims.length > 1 && new Set(claims.map(({ value }) => fingerprint(value))).size > 1;
}

/** Merges one or more parallel claims, given in declared order. Pure, and never throws. */
export function mergeClaims(name: string, field: Field, claims: WrittenClaim[]): MergeOutcome {
  const { merge } = field;
  // No branch's turns are rejected, so joining a conversation is no decision.
  if (typeof merge === "function")
    return field.layer === "conversation"
      ? alone(combine(claims, merge(claims)))
      : byFunction(name, field, claims, merge);
  if (merge === "union") return union(name, claims);
  if (merge === "highestConfidence") return byConfidence(name, field, claims);
  if (merge === "lastWrite") {
    const last = highest(claims, ({ finished }) => finished);
    return decide(name, field, claims, last, "the last write wins");
  }
  if (!differ(claims)) return alone(claims[0] as WrittenClaim);
  if (merge === "escalate") return { escalate: true };
  const steps = quoted(claims.map(({ step }) => step));
  const rule = merge ? 'its merge is "fail"' : "it has no merge";
  const message = `Steps ${steps} wrote different values to "${name}", and ${rule}. Make them agree, or give it a merge that settles this.`;
  return { code: "merge_conflict", message };
}
