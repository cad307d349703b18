// Loads a run's ledger, with what it inherits from the runs that it is a rerun of, and with their undos.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { isWithin } from "../../core/flow/paths.js";
import type { WorkflowSpec } from "../../core/flow/spec.js";
import { type AuditEntry, listSpecs, loadAudit, storedSpec } from "../audit/entries.js";
import type { RunRecord, RunState } from "../runs/run.js";
import { loadUndoneKeys } from "../storage/runs/family-rows.js";
import { selectProgress } from "../storage/runs/progress-rows.js";
import type { RunStore } from "../storage/runs/run-store.js";
import { deriveKey } from "./keys.js";
import { type Effect, Ledger, type StepRecord, type UndoneKeys } from "./ledger.js";

type Store = RunStore<RunState>;

/** Where a rerun's saved progress keeps its inheritance, which outlasts the earlier run. No step can have this name. */
export const INHERITANCE = "__inheritance";

/** Each spec is stored once, and the records give its number. */
interface Inheritance {
  /** The key of an agent's work that the rerun has begun. The records are what it took over. */
  pinned?: string;
  specs: string[];
  records: (Omit<StepRecord, "spec"> & { spec: number })[];
}

export interface LoadedLedger {
  ledger: Ledger;
  audit: AuditEntry[];
  /** The run that it is a rerun of, unless that has been erased, and what it took over from there. */
  earlier?: LoadedLedger | undefined;
  inherited: StepRecord[];
}

export function isNamed({ step }: { step: string }, names: readonly string[]): boolean {
  return isWithin(step, names);
}

export async function loadKeys({ driver }: Store, { seed, undone = [] }: RunState): Promise<UndoneKeys> {
  const keys = await loadUndoneKeys(driver, seed);
  return { spent: new Set([...keys.spent, ...undone]), undone: new Set([...keys.undone, ...undone]) };
}

/** A run's records as its rerun gets them. */
export function passOn(records: StepRecord[], forced: string[], isReplaced: boolean): StepRecord[] {
  return records.map((record) => ({
    ...record,
    actions: record.actions.map((action) => ({ ...action })),
    origin: isReplaced && record.origin !== "earlier" ? "replaced" : "earlier",
    isTaken: false,
    isWaived: record.isWaived || isNamed(record, forced),
  }));
}

export function packInheritance(records: StepRecord[]): Inheritance {
  const specs = [...new Set(records.map(({ spec }) => spec))];
  return {
    specs: specs.map((spec) => storedSpec(spec).text),
    records: records.map((record) => ({ ...record, spec: specs.indexOf(record.spec) })),
  };
}

function unpackInheritance({ specs, records }: Inheritance): StepRecord[] {
  const parsed: WorkflowSpec[] = specs.map((text) => JSON.parse(text));
  return records.map((record) => ({ ...record, spec: parsed[record.spec] as WorkflowSpec }));
}

/** A rerun of format 10 or before kept only each effect's step and key. */
function readOldInheritance({ effects = [] }: RunState, spec: WorkflowSpec): StepRecord[] {
  return effects.map(({ runId, step, key = step, tool }) => ({
    ...{ runId, step, key, spec, origin: "earlier" },
    actions: [{ key, tool, hadUndo: !tool, started: 0, ended: 0 }],
  }));
}

export interface LedgerSource {
  store: Store;
  versions: WorkflowDefinition[];
  keys?: UndoneKeys | undefined;
  /** The last entry to read. */
  upTo?: number;
  /** What it inherited is enough, without what the earlier run has done since. */
  isShallow?: boolean;
}

export async function loadLedger(record: RunRecord, source: LedgerSource): Promise<LoadedLedger> {
  const { store, versions, upTo, isShallow } = source;
  const { id, tenant, thread, state } = record;
  const keys = source.keys ?? (await loadKeys(store, state));
  // Progress goes as its step ends, so the audit is read after it.
  const progress = await store.driver.read(() => selectProgress(store.driver, thread));
  const audit = await loadAudit(store.driver, thread, true, { upTo });
  const [packed, ...pins] = (progress.get(INHERITANCE) ?? []) as Inheritance[];

  const before = state.rerun && !(isShallow && packed) ? await store.get(tenant, state.rerun.id) : undefined;
  const exists = before && before.thread === state.rerun?.thread;
  const earlier = exists ? await loadLedger(before, { store, versions, keys, isShallow: true }) : undefined;
  const pinned = new Set(pins.map((pin) => pin.pinned));
  const live = earlier?.ledger.records.filter(({ key }) => !pinned.has(key)) ?? [];
  const inherited = [
    ...(packed
      ? unpackInheritance(packed)
      : earlier
        ? []
        : readOldInheritance(state, listSpecs(audit)[0] as WorkflowSpec)),
    ...passOn(live, state.rerun?.forced ?? [], before?.state.replacedBy === id),
    ...pins.flatMap(unpackInheritance),
  ];
  const setting = { runId: id, versions, keys, deriveKey: deriveKey.bind(undefined, state) };
  // The ledger changes the records that it takes over.
  const ledger = new Ledger(
    setting,
    inherited.map((each) => ({ ...each })),
  );
  for (const entry of audit) ledger.add(entry);
  ledger.addProgress(progress);
  return { ledger, audit, earlier, inherited };
}

/** The other runs that descend from one start, each with its ledger. */
export async function loadFamily(record: RunRecord, source: LedgerSource): Promise<[RunRecord, Ledger][]> {
  const family: [RunRecord, Ledger][] = [];
  for (const other of await source.store.listFamily(record.state.seed))
    if (other.thread !== record.thread)
      family.push([other, (await loadLedger(other, { ...source, upTo: undefined, isShallow: true })).ledger]);
  return family;
}

/** A run's effects, each with the ids of the other runs that share it. */
export async function listSharedEffects(
  record: RunRecord,
  source: LedgerSource,
): Promise<(Effect & { sharedWith: string[] })[]> {
  const { ledger } = await loadLedger(record, source);
  const effects = new Map(ledger.view().map((effect) => [effect.key, { ...effect, sharedWith: [] as string[] }]));
  for (const [{ id }, other] of effects.size > 0 ? await loadFamily(record, source) : []) {
    for (const { key, status } of other.view()) {
      const shared = effects.get(key);
      shared?.sharedWith.push(id);
      if (shared?.status === "started") shared.status = status;
    }
  }
  return [...effects.values()];
}
