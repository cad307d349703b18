// Answers and events that hold again: an earlier run's under `keepAnswers`, and a run's own when an item starts again.

import { findDefinition, getAnswerRules, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { findSpec, qualifyName } from "../../../core/flow/paths.js";
import type { WorkflowSpec } from "../../../core/flow/spec.js";
import type { WaitKind } from "../../../core/kinds.js";
import { MASK } from "../../../core/redaction/secrets.js";
import type { Claim } from "../../../core/state/field.js";
import { fieldNames, optionalFields } from "../../../core/state/field-refs.js";
import { fingerprint } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import type { Outcome, WaitRequest } from "../../../core/waits/wait.js";
import { type AuditEntry, filterEntries } from "../../audit/entries.js";
import { findMisfit } from "../../deploy/stored-values.js";
import { addReusable, type Reusables, takeReusable } from "./reusables.js";

const labelAnswer = (kind: WaitKind, path: string, values: Values): string =>
  fingerprint([kind, qualifyName(path), values]);

export class KeptAnswers {
  /** Each with the spec under which it was given. */
  readonly #answers: Reusables<{ outcome: Outcome; spec: WorkflowSpec | undefined }> = new Map();
  readonly #forced: string[];

  /** Whether they are the run's own, which hold only in their places. */
  readonly #isOwn: boolean;

  /** `own` is the rerun's audit so far, which says what it has taken already. */
  constructor(earlier: AuditEntry[], own?: AuditEntry[], forced: string[] = []) {
    this.#isOwn = !own;
    this.#forced = forced;
    const taken = new Set(filterEntries(own ?? [], "answer", "event").map(({ reusedFrom }) => reusedFrom));
    const refs = new Map(filterEntries(earlier, "step").map(({ step, refs }) => [step, refs]));
    let spec: WorkflowSpec | undefined;
    const keep = (kind: WaitKind, { seq, step = "" }: AuditEntry, values: Values, outcome: Outcome): void => {
      if (taken.has(seq) || forced.includes(step)) return;
      const reused = { ...outcome, reused: true, ...(own && { reusedFrom: seq }) };
      addReusable(this.#answers, labelAnswer(kind, step, values), step, { outcome: reused, spec });
    };
    for (const entry of earlier) {
      if ("shape" in entry) spec = entry.shape;
      if (entry.kind === "step" && entry.executor === "event" && own)
        keep("event", entry, entry.input, { by: entry.by ?? "anonymous", output: entry.output });
      if (entry.kind !== "answer" || entry.questionKind === "tool") continue;
      const { questionKind: kind, input, by, action, reason, output } = entry;
      // A choice among values that were hidden may not be one of today's.
      if (kind === "conflict" && (input.claims as Claim[]).some(({ value }) => value === MASK)) continue;
      const values = kind === "human" ? { ...input, ...refs.get(entry.step) } : input;
      keep(kind, entry, values, { by, output, ...(action && { action }), ...(reason !== undefined && { reason }) });
    }
  }

  /** The earlier outcome of a wait that showed the same values, if it still fits the step's writes. */
  async take(root: WorkflowDefinition, request: WaitRequest): Promise<Outcome | undefined> {
    const { kind, step, shown, given = shown, writes } = request;
    if (this.#forced.includes(qualifyName(step)) || this.#forced.includes(step)) return undefined;
    const like = this.#answers.get(labelAnswer(kind, step, given));
    const kept = this.#isOwn ? like?.get(step) : takeReusable(like, step);
    if (!kept) return undefined;
    const { fields, by } = getAnswerRules(root, step);
    const definition = { ...(findDefinition(root, step) ?? root), fields };
    // An event is found in its step's entry, where the name of who sent it is among the writes.
    const signer = kind === "event" ? by : undefined;
    const output = Object.fromEntries(Object.entries(kept.outcome.output).filter(([name]) => name !== signer));
    const fieldRefs = kind === "review" ? optionalFields(fieldNames(writes)) : writes;
    return (await findMisfit(definition, fieldRefs, output, kept.spec && findSpec(kept.spec, step)))
      ? undefined
      : { ...kept.outcome, output };
  }
}
