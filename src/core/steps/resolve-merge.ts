// Acts on a merge: gives its value, asks a person, or fails the run.

import { StepError } from "../errors.js";
import { MASK } from "../redaction/secrets.js";
import { parseField } from "../redaction/sensitive.js";
import type { Field, Fields } from "../state/field.js";
import {
  combine,
  decide,
  type Merged,
  mergeClaims,
  plainClaim,
  strategyName,
  type WrittenClaim,
} from "../state/merge.js";
import { fingerprint } from "../values/codec.js";
import { hasTransform } from "../values/schema.js";
import { ask } from "../waits/wait.js";
import type { NodeExecution, Runtime } from "./runtime.js";
import { recordError } from "./runtime.js";

export type MergePoint = Pick<NodeExecution, "path" | "task"> & { runtime: Pick<Runtime, "recorder"> };

async function escalate(
  fields: Fields,
  name: string,
  claims: WrittenClaim[],
  { path, task }: MergePoint,
): Promise<Merged> {
  const field = fields[name] as Field;
  const visible = claims.map((claim) =>
    plainClaim(field.sensitive && !claim.showable ? { ...claim, value: MASK } : claim),
  );
  const question = `Parallel steps wrote different values to "${name}". Which value should it have?`;
  const writes = [{ name, optional: false }];
  const { output, by } = await ask(task.waits, {
    kind: "conflict",
    step: path,
    part: name,
    question,
    shown: { field: name, claims: visible },
    writes,
  });
  const chosen = claims.find(({ value }) => fingerprint(value) === fingerprint(output[name]));
  return decide(name, field, claims, chosen ?? { ...combine(claims, output[name]), step: path }, `${by} chose it`);
}

export async function resolveMerge(
  fields: Fields,
  name: string,
  claims: WrittenClaim[],
  point: MergePoint,
): Promise<Merged> {
  const { path, runtime, task } = point;
  const field = fields[name] as Field;
  const details = { field: name, claims: claims.map(plainClaim) };
  const outcome = mergeClaims(name, field, claims);
  if ("code" in outcome) throw recordError(runtime, new StepError(outcome.code, path, outcome.message), details);
  const merged = "escalate" in outcome ? await escalate(fields, name, claims, point) : outcome;
  const { winner, decisions, openIssues } = merged;

  // These two make a new value, which no step's check has seen.
  if ((field.merge === "union" || typeof field.merge === "function") && !hasTransform(field.schema)) {
    const { faults } = await parseField(name, field, winner.value);
    const message = `The merged value of "${name}" does not fit its schema. ${faults?.join(" ")}`;
    if (faults) throw recordError(runtime, new StepError("contract_violation", path, message), details);
  }
  task.stage({
    kind: "merge",
    step: path,
    ...details,
    strategy: strategyName(field.merge) ?? "fail",
    output: { [name]: winner.value },
    ...(decisions.length > 0 && { decisions }),
    ...(openIssues.length > 0 && { openIssues }),
  });
  return merged;
}
