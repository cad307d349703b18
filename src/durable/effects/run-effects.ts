// A run's effects while one owner runs it: it gives each step its key, and acts on the ledger's verdicts.

import { listCutShort } from "../../agents/tools/tool-entry.js";
import { type LoopRecord, Transcript } from "../../agents/transcript.js";
import { listDefinitions, type WorkflowDefinition } from "../../core/flow/definition.js";
import { dropRounds, findStepSpec, qualifyName } from "../../core/flow/paths.js";
import type { StepSpec } from "../../core/flow/spec.js";
import { STEP_KINDS } from "../../core/kinds.js";
import { EFFECT_ISSUES, type OpenIssue, raiseIssues } from "../../core/state/notes.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import type { StepEntry, ThrownCall } from "../../core/steps/recorder.js";
import type { Effects, StepInputs } from "../../core/steps/runtime.js";
import { type NodeExecution, RunHalted, type Runtime, recordError } from "../../core/steps/runtime.js";
import type { Progress } from "../../core/steps/task.js";
import type { StepStart } from "../../core/steps/undo.js";
import { fingerprint } from "../../core/values/codec.js";
import type { Values } from "../../core/values/copy.js";
import type { Entry } from "../audit/entries.js";
import type { RunWriter } from "../execution/run-writer.js";
import { Reuse } from "../runs/rerun/reuse.js";
import { closeWaits } from "../storage/waits/wait-rows.js";
import { deriveKey, placeKey, toStem } from "./keys.js";
import type { Ledger, StepRecord, UndoneKeys } from "./ledger.js";
import { INHERITANCE, type LoadedLedger, loadKeys, loadLedger, packInheritance } from "./stored-ledger.js";
import { findLostEffect, type UndoSetting, undoEffects } from "./undo.js";
import { describeRepeat, describeStanding } from "./wording.js";

const mayAct = ({ undo, toolEffects }: Partial<StepDefinition>): boolean => !!(undo || toolEffects?.hasTools);

const acting = new WeakMap<WorkflowDefinition, boolean>();

function hasEffects(root: WorkflowDefinition): boolean {
  const hasOwn = ({ elements }: WorkflowDefinition): boolean =>
    [...elements.values()].some((element) => "writes" in element && mayAct(element));
  if (!acting.has(root)) acting.set(root, listDefinitions(root).some(hasOwn));
  return acting.get(root) as boolean;
}

export class RunEffects implements Effects {
  /** Only in a rerun. */
  reuse: Reuse | undefined;
  readonly #setting: UndoSetting;
  readonly #writer: RunWriter;
  /** By path: the key of the work there, and its place among the starts of effects. */
  readonly #works = new Map<string, { key: string; order?: number | undefined }>();
  /** By path: see `StepEntry.item`. */
  readonly #items = new Map<string, string | undefined>();
  /** A step that has paused can go on under the same owner, and is judged only once. */
  readonly #admitted = new Set<string>();
  /** The ledger is loaded only where work may be done again, since that reads the whole audit. */
  #loading: Promise<LoadedLedger> | undefined;
  #ledger: Ledger | undefined;
  #add: ((entry: Entry) => void) | undefined;
  #ownResults: Map<string, StepEntry & { seq: number }> | undefined;

  private constructor(setting: UndoSetting) {
    this.#setting = setting;
    this.#writer = setting.writer;
  }

  static async open(setting: Omit<UndoSetting, "keys">, isFresh: boolean): Promise<RunEffects> {
    const { store, record } = setting.writer;
    const { rerun, rollback } = record.state;
    const mayBeUndone = rerun || rollback || (!isFresh && setting.versions.some(hasEffects));
    const keys: UndoneKeys = mayBeUndone
      ? await loadKeys(store, record.state)
      : { spent: new Set(), undone: new Set() };
    const effects = new RunEffects({ ...setting, keys });
    if (rerun && !rollback)
      effects.reuse = new Reuse(await effects.load(), record, keys.spent, setting.versions[0]?.spec);
    return effects;
  }

  load(): Promise<LoadedLedger> {
    const writer = this.#writer;
    this.#loading ??= (async () => {
      const [upTo, pending] = [writer.seq, [] as Entry[]];
      this.#add = (entry) => pending.push(entry);
      if (upTo > writer.record.seq) await writer.flush();
      const loaded = await loadLedger(writer.record, { ...this.#setting, store: writer.store, upTo });
      this.#add = (entry) => loaded.ledger.add(entry);
      pending.forEach(this.#add);
      this.#ledger = loaded.ledger;
      return loaded;
    })();
    return this.#loading;
  }

  /** Takes in an entry on its way to the audit, and gives it with the key of its step. */
  sign(entry: Entry): Entry {
    const { key, order } = ("step" in entry && this.#works.get(entry.step)) || {};
    const hash = key && this.#items.get((entry as StepEntry).step);
    const item = hash && { item: hash };
    let signed = entry;
    if (key && entry.kind === "tool") signed = { ...entry, ...item, stepKey: entry.stepKey ?? key };
    else if (key && (entry.kind === "step" || (entry.kind === "error" && entry.code !== "undo_failed")))
      signed = { ...entry, ...item, idempotencyKey: key, ...(order !== undefined && { order }) };
    this.#add?.(signed);
    return signed;
  }

  #chooseKey(path: string, given: StepInputs): string {
    const { state, thread } = this.#writer.record;
    const { spent } = this.#setting.keys;
    const usual = deriveKey(state, path, given);
    const earlier = this.reuse?.takeKey(toStem(usual), path);
    // If other work has had the usual key, such as a like item that has moved, this is new work.
    let key =
      earlier ?? (this.reuse?.hasHad(usual) || spent.has(usual) ? placeKey(toStem(usual), path, thread) : usual);
    while (spent.has(key)) key = placeKey(toStem(usual), key);
    return key;
  }

  keyFor(path: string, given: StepInputs): string {
    if (!this.#works.has(path)) this.#works.set(path, { key: this.#chooseKey(path, given) });
    return this.#works.get(path)?.key as string;
  }

  #keep<T extends StepEntry>(path: string, result: T | undefined): T | undefined {
    const key = result?.idempotencyKey;
    if (key && this.#setting.keys.spent.has(key)) return undefined;
    if (key) this.#works.set(path, { key });
    return result;
  }

  findEarlierResult(path: string, version: string, inputs: Values): ReturnType<Effects["findEarlierResult"]> {
    if (!this.reuse || this.#admitted.has(path) || this.#ledger?.hasBegun(path, inputs)) return undefined;
    return this.#keep(path, this.reuse.takeResult(path, version, inputs));
  }

  async findOwnResult(path: string, inputs: Values): ReturnType<Effects["findOwnResult"]> {
    const { audit, ledger } = await this.load();
    this.#ownResults ??= new Map(
      [...audit, ...ledger.records.flatMap(({ origin, result }) => (origin === "own" && result) || [])]
        .filter((entry) => entry.kind === "step")
        .sort((a, b) => a.seq - b.seq)
        .map((entry) => [entry.step, entry]),
    );
    const own = this.#ownResults.get(path);
    const isSame = own && own.status !== "failed" && fingerprint({ ...own.input, ...own.refs }) === fingerprint(inputs);
    return this.#keep(path, isSame ? own : undefined);
  }

  async admit(step: StepDefinition, execution: NodeExecution, given: StepInputs): Promise<void> {
    const { path, runtime, task } = execution;
    if (this.#admitted.has(path)) return;
    const isDoubtful = this.reuse || runtime.item?.isRestarted || this.#setting.keys.spent.size > 0;
    const ledger = isDoubtful ? (await this.load()).ledger : undefined;
    const isKnown = ledger?.knows(qualifyName(path));
    if (!mayAct(step) && !isKnown) return;
    this.#items.set(path, runtime.items && fingerprint(runtime.items).slice(0, 16));
    const records = (await task.progress.load()) as (StepStart | LoopRecord)[];
    const hasLoop = !!STEP_KINDS[step.kind].callsTools && !step.replaced;
    const begun = records.findLast((record) => record.type === "undoable" || record.type === "calls");
    const saved = begun && (begun.type === "calls" ? begun.stepKey : begun.key);
    // With no doubt, the step is where it was, and keeps its key whatever a deploy has done to its inputs.
    if (!ledger || !isKnown) {
      this.#admitted.add(path);
      this.#works.set(path, { key: saved ?? this.keyFor(path, given) });
      return hasLoop && !saved ? this.#pinLoop(this.keyFor(path, given)) : undefined;
    }

    const node = findStepSpec((this.#setting.versions[0] as WorkflowDefinition).spec, path) as StepSpec;
    const { same, undo, refused } = ledger.judge({
      path,
      key: this.keyFor(path, given),
      item: this.#items.get(path),
      given,
      node,
      hasLoop,
    });
    if (refused)
      throw recordError(
        runtime,
        new RunHalted("step_failed", path, describeRepeat(refused, ledger.isSpent(refused[0]))),
      );
    await undoEffects(undo, this.#setting, runtime);
    this.#admitted.add(path);
    this.#works.set(path, { key: same?.key ?? this.#chooseKey(path, given) });
    if (saved && saved !== same?.key) this.#dropProgress(execution);
    if (hasLoop && same?.origin !== "own") this.#pinLoop(this.keyFor(path, given), same);
    if (!hasLoop || !same?.loop || (saved && saved === same.key)) return;
    for (const record of [...same.loop, ...(same.origin === "own" ? [] : [{ type: "rerun" } satisfies LoopRecord])])
      task.progress.add(record);
  }

  /** The earlier run, if it was kept, may go on with the same loop. What it does from here on is no part of this run's. */
  #pinLoop(key: string, taken?: StepRecord): void {
    if (this.reuse) this.#writer.addProgress(INHERITANCE, { ...packInheritance(taken ? [taken] : []), pinned: key });
  }

  #dropProgress({ path, runtime, task }: NodeExecution): void {
    for (const entry of listCutShort(new Transcript(task.progress.clear()), path)) runtime.recorder?.note(entry);
    this.#writer.clearStep(path);
  }

  async saveStart(path: string, given: StepInputs, progress: Progress, order: number): Promise<void> {
    const key = this.keyFor(path, given);
    const earlier = ((await progress.load()) as StepStart[]).find((start) => start.key === key);
    this.#works.set(path, { key, order: earlier?.order ?? order });
    if (earlier) return;
    progress.add({
      type: "undoable",
      key,
      given,
      order,
      item: this.#items.get(path),
      seq: this.#writer.seq,
    } satisfies StepStart);
    await progress.flush();
  }

  async listThrown(path: string): Promise<ThrownCall[]> {
    const { ledger } = await this.load();
    const { spec } = this.#setting.versions[0] as WorkflowDefinition;
    const [agent, name] = [dropRounds(spec, path), qualifyName(path)];
    const turns = ledger.records.filter(
      ({ step, isTaken }) => isTaken && qualifyName(step) === name && dropRounds(spec, step) === agent,
    );
    return ledger
      .listStanding(turns.filter((record) => !ledger.isSpent(record)))
      .flatMap(([, { tool, args = {}, key, output }]) => (tool && !output ? [{ tool, args, key }] : []));
  }

  async leaveBehind(runtime: Runtime, prefix: string, isLeft = (_: string): boolean => true): Promise<void> {
    const { ledger } = await this.load();
    const left = ledger.listLeftBehind(prefix).filter(({ step }) => isLeft(step));
    const undoable = ledger.listStanding(left).filter((effect) => ledger.isUndoable(effect));
    await undoEffects(undoable, this.#setting, runtime);
    const { store, record } = this.#writer;
    const paused = left.flatMap(({ step, loop }) => (loop ? [step] : []));
    if (paused.length > 0) this.#writer.addWork(() => closeWaits(store.driver, record.thread, paused));
  }

  /** Fails a run whose path rests on an effect that a run which shares it has taken back. */
  async checkShared(runtime: Runtime): Promise<void> {
    const lost = this.#setting.keys.spent.size > 0 && findLostEffect((await this.load()).ledger);
    if (lost) throw recordError(runtime, lost);
  }

  /** Undoes all that the run answers for. */
  async undoAll(runtime: Runtime): Promise<void> {
    const { ledger } = await this.load();
    await undoEffects(ledger.listToRollBack(), this.#setting, runtime);
  }

  /** As the run ends: an open issue for each effect that stands, other than those on a completed run's path. */
  async nameStanding(hasFailed: boolean): Promise<OpenIssue[]> {
    if (!this.#loading && !(hasFailed && this.#setting.versions.some(hasEffects))) return [];
    const { ledger } = await this.load();
    const isRollback = !!this.#writer.record.state.rollback;
    const texts = new Map<string, string[]>();
    for (const effect of ledger
      .listStanding(ledger.records.filter(({ isTaken }) => isRollback || !isTaken))
      .reverse()) {
      const [{ step }] = effect;
      const text = describeStanding(effect, isRollback);
      if (!texts.get(step)?.push(text)) texts.set(step, [text]);
    }
    return [...texts].flatMap(([step, own]) => raiseIssues(step, own, EFFECT_ISSUES));
  }
}
