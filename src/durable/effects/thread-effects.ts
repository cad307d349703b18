// The effects of one input to a compiled graph that may undo or repeat work. They are kept beside its thread, as the
// entries that an audit would have, and a durable run's ledger decides on them.

import type { LoopRecord } from "../../agents/transcript.js";
import { BatonError, StepError } from "../../core/errors.js";
import { findStep, type WorkflowDefinition } from "../../core/flow/definition.js";
import { findStepSpec, qualifyName } from "../../core/flow/paths.js";
import type { StepSpec } from "../../core/flow/spec.js";
import { listQualifiedSteps } from "../../core/flow/spec.js";
import { STEP_KINDS } from "../../core/kinds.js";
import type { ErrorEntry, Recorder, StagedEntry, StepEntry, UndoEntry } from "../../core/steps/recorder.js";
import type { ActingStep, NodeExecution } from "../../core/steps/runtime.js";
import { type Effects, RunHalted, type Runtime, type StepInputs, tick } from "../../core/steps/runtime.js";
import type { StepStart } from "../../core/steps/undo.js";
import { quoted } from "../../core/text/wording.js";
import { fingerprint } from "../../core/values/codec.js";
import type { Rollback } from "../../langgraph/compiled/input.js";
import { mayRestartItems } from "../../langgraph/compiled/input.js";
import { SideLog, type ThreadAddress } from "../../langgraph/side-log.js";
import type { Entry } from "../audit/entries.js";
import type { LedgerEffect } from "./ledger.js";
import { Ledger } from "./ledger.js";
import { chooseUndoCode, listSpent, runUndo } from "./undo.js";
import { describeRepeat, describeStanding } from "./wording.js";

const NAMESPACE = "__baton_effects";

type Cause = Pick<ErrorEntry, "code" | "step" | "message">;
type Told = Parameters<Recorder["note"]>[0] | StagedEntry | UndoEntry;
/** Without a `begin`, the input came before its effects were kept. */
type Item =
  | Told
  | { kind: "begin" | "rolled_back" }
  | { kind: "progress"; step: string; record: StepStart | LoopRecord; isFirst: boolean }
  | { kind: "spent"; keys: string[] }
  | { kind: "rollback"; cause: Cause };

export class ThreadEffects implements Rollback {
  readonly #definition: WorkflowDefinition;
  readonly #address: ThreadAddress | undefined;
  readonly #givenContext: unknown;
  /** By path: the key of the work that is there now. */
  readonly #keys = new Map<string, string>();
  readonly #mayRestart: boolean;
  readonly #items: Item[] = [];
  #log: SideLog<[order: number, Item]> | undefined;
  #opened: Promise<void> | undefined;
  #order = 0;
  readonly #keysTakenBack = { spent: new Set<string>(), undone: new Set<string>() };
  /** By path: each step's last entry. */
  readonly #results = new Map<string, StepEntry>();
  /** Made once an item has started again, and kept up from then on. */
  #ledger: Ledger | undefined;

  constructor(definition: WorkflowDefinition, address: ThreadAddress | undefined, givenContext: unknown) {
    this.#definition = definition;
    this.#mayRestart = mayRestartItems(definition);
    this.#address = address;
    this.#givenContext = givenContext;
  }

  readonly recorder: Recorder = {
    started: () => {},
    stopped: () => {},
    findDefaults: () => undefined,
    tick: () => (this.#order = Math.max(this.#order + 1, tick({}))),
    note: (entry) => this.stage(entry),
    undone: (entry) => this.#save(entry),
  };

  readonly effects: Effects = {
    keyFor: (path) => this.#keys.get(path) as string,
    admit: (step, execution, given) => this.#admit(step, execution, given),
    saveStart: (step, given, _, order) => {
      const record = { type: "undoable", key: this.#keys.get(step) as string, given, order, seq: 0 } as const;
      return this.#save({ kind: "progress", step, record, isFirst: true });
    },
    findOwnResult: async (path, inputs) => {
      const own = this.#results.get(path);
      if (!own || own.status === "failed" || this.#keysTakenBack.spent.has(own.idempotencyKey ?? "")) return undefined;
      if (fingerprint({ ...own.input, ...own.refs }) !== fingerprint(inputs)) return undefined;
      if (own.idempotencyKey) this.#keys.set(path, own.idempotencyKey);
      return { ...own, seq: 0 };
    },
    leaveBehind: (runtime, prefix, isLeft = () => true) => {
      const ledger = this.#getLedger(runtime);
      const left = ledger.listStanding(ledger.listLeftBehind(prefix).filter(({ step }) => isLeft(step)));
      return this.#undo(
        left.filter((effect) => ledger.isUndoable(effect)),
        runtime,
      );
    },
    findEarlierResult: () => undefined,
    listThrown: async () => [],
  };

  async #admit(step: ActingStep, { seed, path, runtime, task }: NodeExecution, given: StepInputs): Promise<void> {
    const chooseKey = (key = fingerprint([seed, path, given])): string =>
      this.#keysTakenBack.spent.has(key) ? chooseKey(fingerprint([key])) : key;
    const saved = ((await task.progress.load()) as LoopRecord[]).findLast((record) => record.type === "calls");
    this.#keys.set(path, saved?.stepKey ?? chooseKey());
    if (saved || !runtime.item?.isRestarted) return;
    const ledger = this.#getLedger(runtime);
    const node = findStepSpec(this.#definition.spec, path) as StepSpec;
    const hasLoop = !!STEP_KINDS[step.kind].callsTools && !step.replaced;
    const { same, undo, refused } = ledger.judge({ path, key: chooseKey(), given, node, hasLoop });
    if (refused) throw new RunHalted("step_failed", path, describeRepeat(refused, ledger.isSpent(refused[0])));
    await this.#undo(undo, runtime);
    this.#keys.set(path, same?.key ?? chooseKey());
    for (const record of [...((hasLoop && same?.loop) || [])]) task.progress.add(record);
  }

  async #undo(effects: LedgerEffect[], runtime: Runtime): Promise<void> {
    if (effects.length === 0) return;
    const chosen = await chooseUndoCode(effects, [this.#definition]);
    if (chosen instanceof StepError) throw chosen;
    // An undo that is cut short may have acted, so from here on nothing may count on these.
    await this.#save({ kind: "spent", keys: listSpent(effects, runtime) });
    for (const effect of effects) await runUndo(effect, this.#definition, this.#givenContext, runtime);
  }

  #take(item: Item): void {
    this.#items.push(item);
    if (item.kind === "spent") for (const key of item.keys) this.#keysTakenBack.spent.add(key);
    if (item.kind === "step") this.#results.set(item.step, item);
    if ("step" in item && item.kind !== "progress") this.#ledger?.add(item as Entry);
  }

  #add(item: Item): void {
    this.#take(item);
    this.#log?.add([this.recorder.tick(), item]);
  }

  #save(item: Item): Promise<void> {
    this.#add(item);
    return this.flush();
  }

  #find<Kind extends Item["kind"]>(kind: Kind): (Item & { kind: Kind }) | undefined {
    return this.#items.find((item): item is Item & { kind: Kind } => item.kind === kind);
  }

  stage(entry: Told): void {
    const key = this.#keys.get(entry.step);
    const step = findStep(this.#definition, entry.step);
    // A step of an item that may start again is not run twice on the same inputs.
    const isKept = step?.undo || step?.toolEffects?.hasTools || (this.#mayRestart && entry.step.includes("["));
    if (entry.kind === "tool") this.#add({ ...entry, stepKey: key });
    else if ((entry.kind === "error" && entry.restarted) || (entry.kind === "call" && entry.stepKey)) this.#add(entry);
    else if (isKept && (entry.kind === "step" || (entry.kind === "error" && entry.code !== "undo_failed")))
      this.#add({ ...entry, idempotencyKey: key });
  }

  saveProgress(step: string, record: unknown, index: number): void {
    if (this.#mayRestart && this.#keys.has(step))
      this.#add({ kind: "progress", step, record: record as LoopRecord, isFirst: index === 0 });
  }

  async flush(): Promise<void> {
    await this.#log?.flush();
  }

  async #load(seed: string): Promise<void> {
    this.#log = this.#address && new SideLog(this.#address, NAMESPACE, seed);
    const stored = ((await this.#log?.load()) ?? []).sort(([a], [b]) => a - b);
    this.#order = stored.at(-1)?.[0] ?? 0;
    for (const [, item] of stored) this.#take(item);
  }

  async open(seed: string, isNew: boolean): Promise<void> {
    this.#opened ??= this.#load(seed).then(() => (isNew ? this.#save({ kind: "begin" }) : undefined));
    await this.#opened;
    const { cause } = this.#find("rollback") ?? {};
    if (cause) throw new StepError(cause.code, cause.step, cause.message);
  }

  async hasRolledBack(seed: string): Promise<boolean> {
    const earlier = new ThreadEffects(this.#definition, this.#address, undefined);
    await earlier.#load(seed);
    if (!earlier.#find("rollback") || earlier.#find("rolled_back")) return !!earlier.#find("rollback");
    const fault = `The thread "${this.#address?.thread}" has undos left to run`;
    throw new BatonError("busy", `${fault}. Invoke it with null to finish them, and then give it the new input.`);
  }

  #fold({ runId = "" }: Runtime): Ledger {
    const setting = { runId, versions: [this.#definition], keys: this.#keysTakenBack };
    const ledger = new Ledger({ ...setting, deriveKey: (path) => path });
    ledger.add({ kind: "deploy", shape: this.#definition.spec } as Entry);
    const progress = new Map<string, unknown[]>();
    for (const item of this.#items) {
      if (!("step" in item)) continue;
      if (item.kind !== "progress") ledger.add(item as Entry);
      else if (item.isFirst || !progress.get(item.step)?.push(item.record)) progress.set(item.step, [item.record]);
      if (item.kind === "step" && item.status !== "failed") progress.delete(item.step);
    }
    ledger.addProgress(progress);
    return ledger;
  }

  #getLedger(runtime: Runtime): Ledger {
    this.#ledger ??= this.#fold(runtime);
    return this.#ledger;
  }

  /** The steps that may have had an effect of which nothing was kept. */
  #describeUnrecorded(ledger: Ledger, mayHaveRun: (step: string) => boolean): string[] {
    if (this.#find("begin")) return [];
    const known = new Set(ledger.records.flatMap(({ step }) => (step.includes("[") ? [] : [qualifyName(step)])));
    const steps = listQualifiedSteps(this.#definition.spec.flow).flatMap(([name]) => {
      const step = findStep(this.#definition, name);
      const acts = step?.undo ? !known.has(name) : step?.toolEffects?.hasTools;
      return acts && mayHaveRun(name) ? [name] : [];
    });
    const fault = `The thread began before its effects were recorded, so what ${quoted(steps)} did then was not undone`;
    return steps.length > 0 ? [`${fault}. Take it back by hand.`] : [];
  }

  async rollBack(error: unknown, runtime: Runtime, mayHaveRun: (step: string) => boolean): Promise<unknown> {
    if (!(error instanceof StepError) || error instanceof RunHalted || !this.#opened) return error;
    const { code, step, message } = error;
    if (!this.#find("rollback")) await this.#save({ kind: "rollback", cause: { code, step, message } });
    try {
      await this.#undo(this.#fold(runtime).listToRollBack(), runtime);
    } catch (failure) {
      if (failure instanceof StepError)
        failure.message += `\nInvoke the thread with null to go on with its undos. It is being rolled back for this: ${message}`;
      return failure;
    }
    if (!this.#find("rolled_back")) await this.#save({ kind: "rolled_back" });
    const ledger = this.#fold(runtime);
    const standing = ledger.listStanding().map((effect) => describeStanding(effect, true));
    error.message = [message, ...standing, ...this.#describeUnrecorded(ledger, mayHaveRun)].join("\n");
    return error;
  }
}
