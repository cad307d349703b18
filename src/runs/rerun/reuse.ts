// What a rerun takes from the earlier run: results, unfinished tool loops, and the idempotency keys of work that it does again.

import { type AuditEntry, loadAudit } from "../../audit/entries.js";
import { fingerprint } from "../../serialization/codec.js";
import { pick, type Values } from "../../serialization/copy.js";
import type { CallEntry, StepEntry } from "../../steps/recorder.js";
import type { Driver } from "../../storage/driver.js";
import { joinFamily } from "../../storage/runs/undone-keys.js";
import { qualifyName } from "../../workflow/paths.js";
import { dropUndone, loadStanding } from "../rollback/reruns.js";
import type { RunRecord } from "../run.js";
import { type SavedLoop, selectLoops } from "../saved-loops.js";
import { type Effect, isForced, listEffects } from "./effects.js";
import { KeptAnswers } from "./kept-answers.js";
import { type Shelves, shelve, takeFrom } from "./shelves.js";

/** A key's first characters stand for its step and inputs, and the rest for its place in the run. */
export const STEM_LENGTH = 18;

type Earlier = StepEntry & { seq: number };

const labelResult = (name: string, version: string, inputs: Values): string => fingerprint([name, version, inputs]);
const findKey = (entry: AuditEntry): string | undefined => (entry as Partial<StepEntry>).idempotencyKey;

export class Reuse {
  /** Only under `keepAnswers`. */
  answers: KeptAnswers | undefined;
  readonly #results: Shelves<Earlier> = new Map();
  /** The keys of work that left no result to reuse. */
  readonly #unfinished: Shelves<string> = new Map();
  /** Those of work that did, which serve only a step whose body has been swapped since. */
  readonly #finished: Shelves<string> = new Map();
  /** The defaults that called workflows took. */
  readonly #defaults: Shelves<Values> = new Map();
  readonly #spent: Set<string>;
  /** This run's keys, by stem and path. */
  readonly #kept = new Map<string, string>();
  readonly #missed = new Set<string>();
  readonly #forced: string[];
  /** By the step's key. */
  readonly #loops = new Map<string, unknown[]>();
  /** By path and by key. */
  readonly #effects = new Map<string, Effect>();
  /** The names of the steps that have either. */
  readonly #names = new Set<string>();

  /** `own` is the rerun's audit so far, which says what it has taken already. */
  constructor(
    earlier: AuditEntry[],
    own: AuditEntry[],
    forced: string[],
    loops: SavedLoop[],
    effects: Effect[],
    undone: string[],
  ) {
    this.#spent = new Set(undone);
    this.#forced = forced;
    const taken = new Set<unknown>(own.map((entry) => entry.kind === "step" && entry.reusedFrom));
    for (const entry of own) {
      const key = findKey(entry);
      if (key) this.#kept.set(key.slice(0, STEM_LENGTH) + entry.step, key);
      taken.add(key);
    }
    for (const entry of earlier) {
      const [key, path] = [findKey(entry), entry.step as string];
      if (key) this.#spent.add(key);
      if (entry.kind === "call") this.#shelveDefaults(entry);
      if (forced.includes(path)) continue;
      const version = entry.kind === "step" ? entry.version : undefined;
      if (entry.kind === "step" && version && !taken.has(entry.seq))
        shelve(this.#results, labelResult(qualifyName(path), version, { ...entry.input, ...entry.refs }), path, entry);
      if (!key || taken.has(key)) continue;
      if (version) this.#unfinished.get(key.slice(0, STEM_LENGTH))?.delete(path);
      shelve(version ? this.#finished : this.#unfinished, key.slice(0, STEM_LENGTH), path, key);
    }
    for (const { step, key, records } of loops.filter((loop) => !isForced(loop, forced))) {
      this.#names.add(qualifyName(step));
      this.#spent.add(key);
      this.#loops.set(key, records);
      if (!taken.has(key)) shelve(this.#unfinished, key.slice(0, STEM_LENGTH), step, key);
    }
    for (const effect of effects.filter((each) => !isForced(each, forced))) {
      this.#names.add(qualifyName(effect.step));
      this.#effects.set(effect.step, effect).set(effect.key ?? effect.step, effect);
      // The audit lacks the key of a step that was cut short, or that only a run before the earlier one reached.
      const { key, step, tool } = effect;
      if (!key || tool !== undefined || this.#spent.has(key)) continue;
      this.#spent.add(key);
      if (!taken.has(key)) shelve(this.#unfinished, key.slice(0, STEM_LENGTH), step, key);
    }
  }

  #shelveDefaults({ step, input, defaulted }: CallEntry): void {
    const supplied = pick(
      input,
      Object.keys(input).filter((name) => !(name in defaulted)),
    );
    shelve(
      this.#defaults,
      fingerprint([qualifyName(step), supplied, defaulted]),
      step,
      pick(input, Object.keys(defaulted)),
    );
  }

  takeDefaults(path: string, supplied: Values, defaulted: Values): Values | undefined {
    return takeFrom(this.#defaults.get(fingerprint([qualifyName(path), supplied, defaulted])), path);
  }

  /** Whether a step of this name may have progress to inherit, or an effect to repeat. */
  concerns(name: string): boolean {
    return this.#names.has(name);
  }

  findProgress(key: string): unknown[] | undefined {
    return this.#loops.get(key);
  }

  /** The effect that this work would have once more, if it started afresh. */
  findRepeat(path: string, key: string): Effect | undefined {
    const effect = this.#effects.get(key) ?? this.#effects.get(path);
    return effect?.key === key && effect.tool === undefined ? undefined : effect;
  }

  take(name: string, path: string, version: string, inputs: Values): Earlier | undefined {
    if (this.#forced.includes(name) || this.#forced.includes(path)) return undefined;
    const result = takeFrom(this.#results.get(labelResult(name, version, inputs)), path);
    if (!result) this.#missed.add(path);
    return result;
  }

  /** The key that the same work had in the earlier run, wherever in the list its item stood then. */
  earlierKey(stem: string, path: string): string | undefined {
    if (this.#forced.includes(path)) return undefined;
    const key =
      this.#kept.get(stem + path) ??
      takeFrom(this.#unfinished.get(stem), path) ??
      (this.#missed.has(path) ? undefined : takeFrom(this.#finished.get(stem), path));
    if (key) this.#kept.set(stem + path, key);
    return key;
  }

  /** Whether the earlier run gave this key to some piece of work. */
  isSpent(key: string): boolean {
    return this.#spent.has(key);
  }
}

/** Gives nothing unless the run is a rerun. */
export async function loadReuse(driver: Driver, { thread, seq, state }: RunRecord): Promise<Reuse | undefined> {
  const { rerun } = state;
  if (!rerun) return undefined;
  // The two runs are about to share work that either may undo.
  if (state.effects?.length) await joinFamily(driver, [thread, rerun.thread], state.seed);
  const own = seq > 1 ? await loadAudit(driver, thread, false) : [];
  // Progress goes as its step ends, so the audit is read after it.
  const loops = await driver.read(() => selectLoops(driver, rerun.thread));
  const earlier = await loadAudit(driver, rerun.thread, true);
  const { audit, effects, undone } = await loadStanding(driver, rerun, earlier, state);
  const reuse = new Reuse(
    audit,
    dropUndone(own, undone),
    rerun.forced,
    loops,
    listEffects(rerun.id, earlier, loops, effects),
    undone,
  );
  // Once what was agreed to is taken back, people are asked again, even by a rerun that began before that.
  const isTakenBack = earlier.some(({ kind }) => kind === "rollback");
  if (rerun.keepAnswers && !isTakenBack) reuse.answers = new KeptAnswers(earlier, own, rerun.forced);
  return reuse;
}
