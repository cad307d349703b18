// What a rerun takes from the earlier run: results, and the idempotency keys of work that it does again.

import { holdsAny, nameCalls, qualifyName } from "../../../core/flow/paths.js";
import type { WorkflowSpec } from "../../../core/flow/spec.js";
import type { CallEntry, StepEntry } from "../../../core/steps/recorder.js";
import { fingerprint } from "../../../core/values/codec.js";
import { pick, type Values } from "../../../core/values/copy.js";
import { filterEntries } from "../../audit/entries.js";
import { toStem } from "../../effects/keys.js";
import { isNamed, type LoadedLedger } from "../../effects/stored-ledger.js";
import type { RunRecord } from "../run.js";
import { KeptAnswers } from "./kept-answers.js";
import { addReusable, type Reusables, takeReusable } from "./reusables.js";

/** Without a `seq`, it comes from a run before the earlier one. */
export type EarlierResult = StepEntry & { seq?: number | undefined };

const findKey = (entry: object): string | undefined => (entry as Partial<StepEntry>).idempotencyKey;

/** The results that a rerun may reuse, oldest first. For a step that can act, the ledger has the last word. */
export function listResults({ ledger, audit }: LoadedLedger): EarlierResult[] {
  const { records } = ledger;
  const acting = new Set(records.map(({ step }) => step));
  const kept = records.flatMap((record): EarlierResult[] => {
    const { result, origin, isWaived } = record;
    return result && !isWaived && !ledger.isSpent(record)
      ? [{ ...result, seq: origin === "own" ? result.seq : undefined }]
      : [];
  });
  const others: EarlierResult[] = filterEntries(audit, "step").filter(({ step }) => !acting.has(step));
  return [...others, ...kept].filter(({ version }) => version);
}

export class Reuse {
  /** Only under `keepAnswers`. */
  readonly answers: KeptAnswers | undefined;
  readonly #results: Reusables<EarlierResult> = new Map();
  /** The keys of work that left no result to reuse. */
  readonly #unfinished: Reusables<string> = new Map();
  /** Those of work that did, which serve only a step whose body has been swapped since. */
  readonly #finished: Reusables<string> = new Map();
  /** The defaults that called workflows took. */
  readonly #defaults: Reusables<Values> = new Map();
  readonly #had = new Set<string>();
  /** This run's keys, by stem and path. */
  readonly #kept = new Map<string, string>();
  readonly #missed = new Set<string>();
  readonly #forced: string[];
  readonly #spec: WorkflowSpec | undefined;

  /** The rerun's own audit and ledger say what it has taken already. */
  constructor(
    { audit: own, ledger, earlier, inherited }: LoadedLedger,
    { state }: RunRecord,
    spent: Set<string>,
    spec?: WorkflowSpec,
  ) {
    this.#spec = spec;
    const { forced = [], keepAnswers } = state.rerun ?? {};
    const audit = earlier?.audit ?? [];
    this.#forced = forced;
    const taken = new Set<unknown>(own.map((entry) => (entry.kind === "step" && entry.reusedFrom) || 0));
    const begun = ledger.records.filter(({ origin }) => origin === "own");
    for (const { step, key } of [...own.map((entry) => ({ step: entry.step, key: findKey(entry) })), ...begun]) {
      if (!key) continue;
      this.#kept.set(toStem(key) + step, key);
      taken.add(key);
    }

    const usable = inherited.filter((record) => !record.isWaived && !ledger.isSpent(record));
    const results = earlier
      ? listResults(earlier)
      : usable.flatMap(({ result }) => (result?.version ? [{ ...result, seq: undefined }] : []));
    const finished = new Set(results.map(findKey));
    for (const result of results.filter(({ step }) => !forced.includes(step))) {
      const { step, version = "", input, refs, seq, idempotencyKey: key } = result;
      if (!taken.has(seq ?? key))
        addReusable(this.#results, this.#label(step, version, { ...input, ...refs }), step, result);
    }
    const waived = new Set(inherited.flatMap(({ key, isWaived }) => (isWaived ? [key] : [])));
    for (const { step = "", key } of [
      ...audit.map((entry) => ({ step: entry.step, key: findKey(entry) })),
      ...inherited,
    ]) {
      if (!key) continue;
      this.#had.add(key);
      if (forced.includes(step) || taken.has(key) || spent.has(key) || waived.has(key)) continue;
      addReusable(finished.has(key) ? this.#finished : this.#unfinished, this.#label(step, toStem(key)), step, key);
    }
    for (const entry of audit) if (entry.kind === "call") this.#keepDefaults(entry);
    // Once what was agreed to is taken back, people are asked again, even by a rerun that began before that.
    const isTakenBack = audit.some(({ kind }) => kind === "rollback");
    if (keepAnswers && !isTakenBack) this.answers = new KeptAnswers(audit, own, forced);
  }

  #label(path: string, ...about: unknown[]): string {
    return fingerprint([nameCalls(this.#spec, path), qualifyName(path), about]);
  }

  #keepDefaults({ step, input, defaulted }: CallEntry): void {
    const supplied = pick(
      input,
      Object.keys(input).filter((name) => !(name in defaulted)),
    );
    const label = this.#label(step, supplied, defaulted);
    addReusable(this.#defaults, label, step, pick(input, Object.keys(defaulted)));
  }

  takeDefaults(path: string, supplied: Values, defaulted: Values): Values | undefined {
    return takeReusable(this.#defaults.get(this.#label(path, supplied, defaulted)), path);
  }

  takeResult(path: string, version: string, inputs: Values): EarlierResult | undefined {
    if (isNamed({ step: path }, this.#forced) || holdsAny(path, this.#forced)) return undefined;
    const result = takeReusable(this.#results.get(this.#label(path, version, inputs)), path);
    if (!result) this.#missed.add(path);
    return result;
  }

  /** The key that the same work had in the earlier run, wherever in the list its item stood then. */
  takeKey(stem: string, path: string): string | undefined {
    if (isNamed({ step: path }, this.#forced)) return undefined;
    const label = this.#label(path, stem);
    const key =
      this.#kept.get(stem + path) ??
      takeReusable(this.#unfinished.get(label), path) ??
      (this.#missed.has(path) ? undefined : takeReusable(this.#finished.get(label), path));
    if (key) this.#kept.set(stem + path, key);
    return key;
  }

  /** Whether an earlier run gave this key to some piece of work. */
  hasHad(key: string): boolean {
    return this.#had.has(key);
  }
}
