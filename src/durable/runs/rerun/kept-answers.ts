// Answers and events that hold again: an earlier run's under `keepAnswers`, and a run's own when an item starts again.

import { findDefinition, getAnswerRules, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { findNode, findSpec, isWithin, listLoops, nameCalls, qualifyName } from "../../../core/flow/paths.js";
import { listRivals, type WorkflowSpec } from "../../../core/flow/spec.js";
import type { WaitKind } from "../../../core/kinds.js";
import { MASK } from "../../../core/redaction/secrets.js";
import type { Claim } from "../../../core/state/field.js";
import { fieldNames, optionalFields } from "../../../core/state/field-refs.js";
import { fingerprint } from "../../../core/values/codec.js";
import type { Values } from "../../../core/values/copy.js";
import { findRefusal } from "../../../core/waits/signers.js";
import type { Outcome, Rival, WaitRequest } from "../../../core/waits/wait.js";
import { type AuditEntry, type EntryOf, filterEntries } from "../../audit/entries.js";
import { findMisfit } from "../../deploy/stored-values.js";
import { addReusable, type Reusables, takeReusable } from "./reusables.js";

const labelAnswer = (spec: WorkflowSpec | undefined, kind: WaitKind, path: string, values: Values): string =>
  fingerprint([kind, nameCalls(spec, path), qualifyName(path), values]);

/** Names one `firstOf` in one round, wherever in their lists the items around it stand. */
function labelRace(spec: WorkflowSpec, path: string, item: string | undefined): string {
  const rounds = listLoops(path).flatMap(([loop, index]) => (findNode(spec, loop)?.type === "forEach" ? [] : index));
  return fingerprint([qualifyName(path), rounds, item]);
}

export class KeptAnswers {
  /** Each with the spec under which it was given. */
  readonly #answers: Reusables<{ outcome: Outcome; spec: WorkflowSpec | undefined }> = new Map();
  /** The path of the wait that won each `firstOf`: by its own path, and by its label. */
  readonly #winners = new Map<string, string>();
  readonly #races: Reusables<string> = new Map();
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
      addReusable(this.#answers, labelAnswer(spec, kind, step, values), step, { outcome: reused, spec });
    };
    for (const entry of earlier) {
      if ("shape" in entry) spec = entry.shape;
      if (entry.kind === "route" && entry.output && !entry.input && spec) this.#keepWinner(spec, entry);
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

  #keepWinner(spec: WorkflowSpec, { step, choice, item }: EntryOf<"route">): void {
    const [, wait] = listRivals(findNode(spec, step)).find(([name]) => name === choice) ?? [];
    if (!wait) return;
    const path = step.slice(0, step.lastIndexOf("/") + 1) + wait.name;
    this.#winners.set(step, path);
    addReusable(this.#races, labelRace(spec, step, item), step, path);
  }

  /** Only what won this very race can win it again: another round's answer would take another case. */
  async takeWinner(
    root: WorkflowDefinition,
    step: string,
    rivals: Rival[],
    item: string | undefined,
  ): Promise<(Rival & { outcome: Outcome }) | undefined> {
    const moved = this.#isOwn ? undefined : takeReusable(this.#races.get(labelRace(root.spec, step, item)), step);
    const won = moved ?? this.#winners.get(step);
    for (const rival of rivals) {
      // With no winner on record, the run may have stopped between an answer and its case.
      const from = won ?? rival.request.step;
      const outcome =
        qualifyName(from) === qualifyName(rival.request.step) && (await this.take(root, rival.request, from));
      if (outcome) return { ...rival, outcome };
    }
    return undefined;
  }

  /** The earlier outcome of a wait that showed the same values, if it still fits the step's writes. `from` is its path. */
  async take(root: WorkflowDefinition, request: WaitRequest, from?: string): Promise<Outcome | undefined> {
    const { kind, step, shown, given = shown, writes } = request;
    if (isWithin(step, this.#forced)) return undefined;
    const like = this.#answers.get(labelAnswer(root.spec, kind, step, given));
    if (from !== undefined && !like?.has(from)) return undefined;
    const kept = this.#isOwn ? like?.get(step) : takeReusable(like, from ?? step);
    if (!kept) return undefined;
    const { fields, by, needsName } = getAnswerRules(root, step);
    if (findRefusal(request, kept.outcome.by, needsName)) return undefined;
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
