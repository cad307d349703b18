// What a run has done to the world, folded from its audit and its saved progress, and the one rule for doing it again.

import { LOOKUP } from "../../agents/tools/lookup-tool.js";
import { listCutShort, rebuildLoop } from "../../agents/tools/tool-entry.js";
import { Transcript } from "../../agents/transcript.js";
import { findStep, type WorkflowDefinition } from "../../core/flow/definition.js";
import { findAgentPath, findStepSpec, formatPrefix, listLoops, qualifyName } from "../../core/flow/paths.js";
import type { StepSpec, WorkflowSpec } from "../../core/flow/spec.js";
import { fieldNames } from "../../core/state/field-refs.js";
import type { ErrorEntry, StepEntry, ToolEntry, UndoEntry } from "../../core/steps/recorder.js";
import type { StepInputs } from "../../core/steps/runtime.js";
import type { StepStart } from "../../core/steps/undo.js";
import { fingerprint } from "../../core/values/codec.js";
import type { Values } from "../../core/values/copy.js";
import type { Entry, EntryOf } from "../audit/entries.js";
import { toStem } from "./keys.js";

/** A code step that has an `undo`, or a call of a tool that is not read-only. */
export interface Effect {
  step: string;
  tool?: string;
  key: string;
  /** One that has only started may or may not have acted. */
  status: "started" | "done" | "undone";
  undoable: boolean;
}

/** A step's body or a tool's call, which is an effect unless today's code says otherwise. */
export interface Action {
  key: string;
  tool?: string;
  args?: Values;
  isApproved?: boolean;
  /** Absent if it failed or was cut short. */
  output?: Values | undefined;
  /** As the code said at the time. */
  hadUndo?: boolean | undefined;
  /** Its places among the starts and among the ends. */
  started: number;
  ended: number;
}

/** One step's work under one key. */
export interface StepRecord {
  runId: string;
  step: string;
  key: string;
  given?: StepInputs;
  /** See `StepEntry.item`. */
  item?: string | undefined;
  /** The workflow as it was when the step ran. */
  spec: WorkflowSpec;
  actions: Action[];
  result?: EntryOf<"step"> | undefined;
  /** What an unfinished agent goes on from. */
  loop?: unknown[] | undefined;
  /** This run did it or took it over; or a run that this one replaced did; or some other run that it is a rerun of. */
  origin: "own" | "replaced" | "earlier";
  /** The run's present path has gone past it. */
  isTaken?: boolean;
  /** A rerun named its step in `from`. */
  isWaived?: boolean;
  /** Inside a sub-agent: by the key of each agent around it, the rest of its path from there. */
  within?: Record<string, string>;
}

export type LedgerEffect = [record: StepRecord, action: Action];

/** The keys that a run and its reruns have taken back. One is `spent` from when its undo begins. */
export interface UndoneKeys {
  spent: Set<string>;
  undone: Set<string>;
}

export interface LedgerSetting {
  runId: string;
  /** Today's code, newest first. Without any, what was stored decides alone. */
  versions: WorkflowDefinition[];
  keys: UndoneKeys;
  /** For a step whose body never asked for its key. */
  deriveKey(path: string, given: StepInputs): string;
}

/** A step that is about to start, under the key that it would have as new work. */
export interface Start extends Pick<StepRecord, "key" | "item"> {
  path: string;
  given: StepInputs;
  node: StepSpec;
  /** It is an agent, which can go on from a saved loop. */
  hasLoop: boolean;
}

/** What must happen before a step starts. */
export interface Verdict {
  /** The same work, which goes on under its key. */
  same?: StepRecord | undefined;
  /** The effects to take back first, unless one is `refused`. */
  undo: LedgerEffect[];
  refused?: LedgerEffect | undefined;
}

type Sequenced<T> = T & { seq: number };

/** An entry for a call that never started has no `order`, but neither has one of format 10 or before. */
const NEVER_STARTED = /^(There is no tool "|The arguments (are not valid JSON|do not fit the tool's schema))/;

function readGiven({ input = {}, refs = {} }: Pick<ErrorEntry, "input" | "refs">): StepInputs {
  const values = Object.fromEntries(Object.entries(input).filter(([name]) => !Object.hasOwn(refs, name)));
  return { values, refs, variant: undefined };
}

/** An attempt that `maxInputTokens` stopped never reached the step's body. */
const hasBegun = ({ attempt, code }: ErrorEntry): boolean =>
  attempt !== undefined && code !== "over_budget" && code !== "undo_failed";

function addTo<K, V>(index: Map<K, Set<V>>, key: K, value: V): void {
  index.set(key, (index.get(key) ?? new Set()).add(value));
}

/** Whether the fields that a step read then and reads now are as they were. A deploy may have changed its reads. */
function agrees({ step, spec, given: was }: StepRecord, now: StepSpec, given: StepInputs): boolean {
  const read = fieldNames(findStepSpec(spec, step)?.reads ?? []);
  const common = fieldNames(now.reads).filter((name) => read.includes(name));
  const describe = ({ values, refs }: StepInputs): string =>
    fingerprint(common.map((name) => refs[name] ?? values[name]));
  return !!was && describe(was) === describe(given);
}

export class Ledger {
  readonly #setting: LedgerSetting;
  readonly #records = new Map<string, StepRecord>();
  readonly #calls = new Map<string, LedgerEffect>();
  /** A record that a rerun has moved is under both of its paths. */
  readonly #byPath = new Map<string, Set<StepRecord>>();
  /** The run's own, by the prefix of each round and item around them. */
  readonly #byLoop = new Map<string, Set<StepRecord>>();
  /** Those that it inherits, by their items. */
  readonly #byItem = new Map<string, Set<StepRecord>>();
  readonly #names = new Set<string>();
  /** What was done inside sub-agents, by the key of each agent around it. */
  readonly #byAgent = new Map<string, Set<StepRecord>>();
  /** By the path of each sub-agent's call that the run has entered since its item last started: its agent's key. */
  readonly #callers = new Map<string, string>();
  /** The work at each path since its item last started. */
  readonly #current = new Map<string, StepRecord>();
  /** By path: the calls of a loop that has not ended. Those of format 10 and before do not name their step's key. */
  readonly #loops = new Map<string, Sequenced<ToolEntry>[]>();
  /** The prefixes of the items that have started again. */
  readonly #restarted = new Set<string>();
  #spec!: WorkflowSpec;
  #seq = 0;

  /** `inherited` is what the runs before this one left. Of two records under one key, the later counts. */
  constructor(setting: LedgerSetting, inherited: StepRecord[] = []) {
    this.#setting = setting;
    const records = [...new Map(inherited.map((record) => [record.key, record])).values()];
    const actions = records.flatMap(({ actions }) => actions);
    for (const order of ["started", "ended"] as const)
      for (const [at, action] of actions.toSorted((a, b) => a[order] - b[order]).entries())
        action[order] = at - actions.length;
    for (const record of records) {
      this.#index(record);
      if (record.item) addTo(this.#byItem, record.item, record);
      for (const action of record.actions) if (action.tool) this.#calls.set(action.key, [record, action]);
    }
  }

  get records(): StepRecord[] {
    return [...this.#records.values()];
  }

  #index(record: StepRecord): void {
    this.#records.set(record.key, record);
    this.#names.add(qualifyName(record.step));
    addTo(this.#byPath, record.step, record);
    for (const agent in record.within) addTo(this.#byAgent, agent, record);
  }

  /** The run's work at this path under this key. */
  #enter(path: string, key: string, given?: StepInputs, item?: string): StepRecord {
    const { runId } = this.#setting;
    const record = this.#records.get(key) ?? { runId, step: path, key, spec: this.#spec, actions: [], origin: "own" };
    if (record.origin !== "own") this.#moveEnds(record);
    for (const [loop, index] of this.#callers.size > 0 ? listLoops(path) : []) {
      const agent = this.#callers.get(formatPrefix(loop, index));
      if (agent) record.within = { ...record.within, [agent]: path.slice(findAgentPath(loop).length) };
    }
    this.#index(
      Object.assign(
        record,
        { runId, step: path, origin: "own" },
        given && { given, spec: this.#spec },
        item && { item },
      ),
    );
    for (const [loop, index] of listLoops(path)) addTo(this.#byLoop, formatPrefix(loop, index), record);
    const before = this.#current.get(path);
    if (before && before !== record) before.isTaken = false;
    this.#current.set(path, record);
    return record;
  }

  #listInside({ key }: StepRecord): StepRecord[] {
    return [...(this.#byAgent.get(key) ?? [])].filter(({ isWaived }) => !isWaived);
  }

  /** An agent that was reused, or went on from a saved loop, takes over what its finished sub-agents had done. */
  #adoptInside(agent: StepRecord): void {
    const lastEnd = ({ actions }: StepRecord): number =>
      actions.reduce((last, { ended }) => Math.max(last, ended), -Infinity);
    const inside = this.#listInside(agent).sort((a, b) => lastEnd(a) - lastEnd(b) || 0);
    for (const [at, record] of inside.entries()) {
      const rest = record.within?.[agent.key] as string;
      const call = agent.step + rest.slice(0, rest.indexOf("]/") + 2);
      if (this.#callers.get(call) === agent.key || this.isSpent(record)) continue;
      const isMoved = record.origin !== "own";
      this.#enter(agent.step + rest, record.key).isTaken = true;
      // They keep their order among themselves.
      for (const action of isMoved ? record.actions : [])
        action.ended = this.#seq - 1 + (at + action.ended - this.#seq + 1) / inside.length;
    }
  }

  /** Work that is taken over is undone as if it had ended here. */
  #moveEnds({ actions }: StepRecord): void {
    for (const [at, action] of actions.toSorted((a, b) => a.ended - b.ended).entries())
      action.ended = this.#seq - 1 + (at + 1) / (actions.length + 1);
  }

  #addAction(record: StepRecord, action: Omit<Action, "started" | "ended">, order?: number, seq = this.#seq): void {
    const [holder, earlier] = action.tool ? (this.#calls.get(action.key) ?? []) : [record, record.actions[0]];
    // A call that threw in one turn of a conversation has lent its key to a later turn's.
    if (holder && holder !== record) holder.actions = holder.actions.filter((each) => each !== earlier);
    const added = Object.assign(earlier ?? { started: order ?? seq }, action, { ended: seq });
    if (holder !== record || !earlier) record.actions.push(added);
    if (action.tool) this.#calls.set(action.key, [record, added]);
  }

  #addCall(record: StepRecord, entry: Sequenced<ToolEntry>): void {
    const { tool, callKey, input: args, output, order, readOnly, undoable: hadUndo, approvedBy, seq } = entry;
    if (readOnly || (order === undefined && NEVER_STARTED.test(String(output.error)))) return;
    const call = {
      key: callKey ?? fingerprint([record.key, seq]),
      tool,
      args,
      hadUndo,
      isApproved: approvedBy !== undefined,
    };
    this.#addAction(record, { ...call, output: "result" in output ? output : undefined }, order, seq);
  }

  /** Gives an agent's record the calls that did not name it, and the loop to go on from if it has no other. */
  #closeLoop(record: StepRecord): void {
    const entries = this.#loops.get(record.step) ?? [];
    for (const entry of entries) if (!entry.stepKey) this.#addCall(record, entry);
    if (record.result) record.loop = undefined;
    else if (entries.some(({ stepKey }) => !stepKey)) record.loop = rebuildLoop(record.key, entries);
    this.#loops.delete(record.step);
  }

  #addAttempt(entry: StepEntry | ErrorEntry): void {
    const { step: path } = entry;
    const node = findStepSpec(this.#spec, path);
    const given = (): StepInputs => readGiven(entry);
    const isCode = node?.undo || this.#setting.versions.some((code) => findStep(code, path)?.undo);
    const known = entry.idempotencyKey ?? (node?.kind === "agent" ? this.#current.get(path)?.key : undefined);
    if (!isCode && !this.#loops.has(path) && !this.#records.has(known ?? "") && node?.kind !== "agent") return;
    const record = this.#enter(path, known ?? this.#setting.deriveKey(path, given()), given(), entry.item);
    const hasEnded = entry.kind === "step";
    const result = hasEnded && entry.status !== "failed" ? (entry as EntryOf<"step">) : undefined;
    if (result) record.result = { ...result, seq: this.#seq, idempotencyKey: record.key };
    const isRepeated = hasEnded && entry.reused && record.actions[0]?.output;
    if (node?.kind === "step" && (result || !hasEnded) && !isRepeated)
      this.#addAction(record, { key: record.key, output: result?.output, hadUndo: node.undo }, entry.order);
    if (!hasEnded) return;
    record.isTaken = true;
    this.#closeLoop(record);
    this.#adoptInside(record);
  }

  #addUndo({ step, tool, undoes, input }: UndoEntry): void {
    const { spent, undone } = this.#setting.keys;
    const isKnown = tool ? this.#calls.has(undoes) : this.#records.has(undoes);
    // Format 10 gave a step with no key one of its own choosing.
    const key = (!isKnown && !tool && input && this.#current.get(step)?.result?.idempotencyKey) || undoes;
    for (const keys of [spent, undone]) keys.add(key);
    // Only saved progress, which has gone since, said that it had begun.
    if (!tool && !this.#records.has(key)) this.#addAction(this.#enter(step, key), { key, hadUndo: true });
  }

  /** Entries come in the audit's order, with none left out. */
  add(entry: Entry): void {
    this.#seq += 1;
    if ("shape" in entry) this.#spec = entry.shape;
    if (entry.kind === "step" || (entry.kind === "error" && hasBegun(entry))) this.#addAttempt(entry);
    if (entry.kind === "undo") this.#addUndo(entry);
    if (entry.kind === "call" && entry.stepKey) {
      this.#callers.set(`${entry.step}/`, entry.stepKey);
      this.#enter(findAgentPath(entry.step), entry.stepKey);
    }
    if (entry.kind === "tool") {
      const call = { ...entry, seq: this.#seq };
      if (!this.#loops.get(entry.step)?.push(call)) this.#loops.set(entry.step, [call]);
      if (entry.stepKey) this.#addCall(this.#enter(entry.step, entry.stepKey, undefined, entry.item), call);
    }
    if (entry.kind === "error")
      for (const index of entry.restarted ?? []) this.#restart(formatPrefix(entry.step, index));
  }

  #restart(item: string): void {
    this.#restarted.add(item);
    for (const call of this.#callers.keys()) if (call.startsWith(item)) this.#callers.delete(call);
    for (const record of this.#byLoop.get(item) ?? []) {
      record.isTaken = false;
      this.#current.delete(record.step);
    }
  }

  /** Takes in what steps have saved as they began, once the audit so far has been added. */
  addProgress(progress: Map<string, unknown[]>): void {
    const find = (path: string, key: string, given?: StepInputs, item?: string): StepRecord => {
      const record = this.#records.get(key);
      if (record?.origin === "own") return record;
      const entered = this.#enter(path, key, given, item);
      // It may have been saved before its item started again.
      if (listLoops(path).some(([loop, index]) => this.#restarted.has(formatPrefix(loop, index))))
        this.#current.delete(path);
      return entered;
    };
    for (const [path, records] of progress) {
      for (const { type, key, given, order, item, seq } of records as StepStart[]) {
        if (type !== "undoable" || this.#records.get(key)?.origin === "own") continue;
        this.#addAction(find(path, key, given, item), { key, hadUndo: true }, order ?? seq + 0.5, this.#seq + 0.5);
      }
      const transcript = new Transcript(records);
      if (!transcript.stepKey) continue;
      const record = find(path, transcript.stepKey);
      this.#closeLoop(record);
      record.loop = records;
      for (const entry of listCutShort(transcript, path)) this.#addCall(record, { ...entry, seq: this.#seq + 0.5 });
    }
    for (const [path, [first]] of this.#loops)
      this.#closeLoop(this.#current.get(path) ?? this.#enter(path, fingerprint([path, first?.seq])));
  }

  /** Whether a step of this name has done any work. */
  knows(name: string): boolean {
    return this.#names.has(name);
  }

  /** Whether work at this path has begun to act and has not finished. No result from elsewhere can stand in for it. */
  hasBegun(path: string, inputs: Values): boolean {
    const here = [...(this.#byPath.get(path) ?? [])].filter((record) => !record.isWaived && !this.isSpent(record));
    const begun = here.filter(({ result, loop, actions }) => !result && (loop || actions.length > 0));
    if (begun.length === 0) return false;
    if (begun.includes(this.#current.get(path) as StepRecord)) return true;
    const isLike = ({ given }: StepRecord): boolean =>
      !!given && fingerprint({ ...given.values, ...given.refs }) === fingerprint(inputs);
    return here.every(({ result }) => !result) && begun.some(isLike);
  }

  #isEffect({ step }: StepRecord, { tool }: Action): boolean {
    const today = this.#setting.versions[0] && findStep(this.#setting.versions[0], step)?.toolEffects;
    return !tool || !(tool === LOOKUP || today?.isReadOnly(tool));
  }

  isUndoable([{ step }, { tool, hadUndo }]: LedgerEffect): boolean {
    const steps = this.#setting.versions.map((code) => findStep(code, step));
    return !!hadUndo || steps.some((each) => (tool ? each?.toolEffects?.findUndo(tool) : each?.undo));
  }

  listEffects(records = this.records): LedgerEffect[] {
    return records.flatMap((record) =>
      record.actions.flatMap((action): LedgerEffect[] => (this.#isEffect(record, action) ? [[record, action]] : [])),
    );
  }

  /** The effects that have not been undone, in the order in which to undo them: first those that gave no output. */
  listStanding(records = this.records): LedgerEffect[] {
    return this.listEffects(records)
      .filter(([, { key }]) => !this.#setting.keys.undone.has(key))
      .sort(([, a], [, b]) => Number(!!a.output) - Number(!!b.output) || b.ended - a.ended);
  }

  listToRollBack(): LedgerEffect[] {
    return this.listStanding(this.#listAnswerable()).filter((effect) => this.isUndoable(effect));
  }

  #listAnswerable(): StepRecord[] {
    return this.records.filter(({ origin }) => origin !== "earlier");
  }

  /** Whether an undo has begun on any of it. It then cannot be reused or go on. */
  isSpent({ key, actions }: StepRecord): boolean {
    const { spent } = this.#setting.keys;
    return spent.has(key) || actions.some((action) => spent.has(action.key));
  }

  /** The effects that the run answers for, in the order of their starts. */
  view(): Effect[] {
    return this.listEffects(this.#listAnswerable())
      .sort(([, a], [, b]) => a.started - b.started)
      .map((effect): Effect => {
        const [{ step }, { tool, key, output }] = effect;
        const status = this.#setting.keys.undone.has(key) ? "undone" : output ? "done" : "started";
        return { step, ...(tool && { tool }), key, status, undoable: this.isUndoable(effect) };
      });
  }

  /** The run's own work in a round or an item that its present path has not gone past. */
  listLeftBehind(prefix: string): StepRecord[] {
    const [loop = "", index = 0] = listLoops(prefix).at(-1) ?? [];
    const records = [...(this.#byLoop.get(formatPrefix(loop, index)) ?? [])];
    return records.filter(({ step, isTaken }) => !isTaken && step.startsWith(prefix));
  }

  /**
   * The rule. An effect keeps one key for life, so a step that has had one either goes on with that work, or has it
   * undone first. Another run's effect is never undone unasked: only `from` lets its step start afresh.
   */
  judge({ path, key, item = "", given, node: now, hasLoop }: Start): Verdict {
    // An item that has moved in its list is still that item. With the same inputs, it would have found its own key.
    const moved = [...(this.#byItem.get(item) ?? [])].filter(
      (record) =>
        record.origin !== "own" && qualifyName(record.step) === qualifyName(path) && toStem(record.key) !== toStem(key),
    );
    const here = [...new Set([...(this.#byPath.get(path) ?? []), ...moved])].filter(({ isWaived }) => !isWaived);
    const isOwn = ({ origin, step }: StepRecord): boolean => origin === "own" && step === path;
    const isSame = (record: StepRecord): boolean => {
      if (isOwn(record)) return this.#current.get(path) === record || agrees(record, now, given);
      const isUnchanged = findStepSpec(record.spec, record.step)?.version === now.version;
      return !hasLoop && !record.result && record.step === path && isUnchanged && agrees(record, now, given);
    };
    const same = [this.#records.get(key), ...here.filter(isSame).reverse()].find((each) => each && !this.isSpent(each));
    // A model that starts afresh may make other calls, or the same ones under other keys.
    const hasCalled = same && (same.actions.some(({ tool }) => tool) || this.#byAgent.has(same.key));
    const canGoOn = !hasCalled || (hasLoop && !!same.loop?.length);
    const rivals = same ? [...new Set([same, ...here.filter(isOwn)])].slice(canGoOn ? 1 : 0) : here;
    const undo = this.listStanding([...new Set(rivals.flatMap((rival) => [rival, ...this.#listInside(rival)]))]);
    const isInside = ({ origin, step }: StepRecord): boolean => origin === "own" && step.startsWith(`${path}/`);
    const refused = undo.find((effect) => !(isOwn(effect[0]) || isInside(effect[0])) || !this.isUndoable(effect));
    return { same: rivals.includes(same as StepRecord) && undo.length > 0 ? undefined : same, undo, refused };
  }
}
