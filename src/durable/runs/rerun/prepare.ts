// What a rerun starts with, and what it takes over from a run that it replaces.
import { randomUUID } from "node:crypto";
import { BatonError, invalidInput } from "../../../core/errors.js";
import type { WorkflowDefinition } from "../../../core/flow/definition.js";
import { findCallPrefix, holdsAny, listLoops, qualifyName, resolveName } from "../../../core/flow/paths.js";
import { listQualifiedNodes, listQualifiedSteps, type WorkflowSpec } from "../../../core/flow/spec.js";
import { fieldNames, invalidValueError } from "../../../core/state/field-refs.js";
import { describeType, didYouMean } from "../../../core/text/wording.js";
import { fingerprint } from "../../../core/values/codec.js";
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import { type AuditEntry, listSpecs, type StartEntry } from "../../audit/entries.js";
import { History } from "../../audit/history.js";
import { Changed } from "../../deploy/changed-flow.js";
import { checkKeptEvent } from "../../deploy/changed-waits.js";
import { listVersions } from "../../deploy/compatibility.js";
import { INHERITANCE, loadKeys, loadLedger, packInheritance, passOn } from "../../effects/stored-ledger.js";
import { joinFamily } from "../../storage/runs/family-rows.js";
import { addProgress } from "../../storage/runs/progress-rows.js";
import type { RunStore } from "../../storage/runs/run-store.js";
import { insertEvent, type KeptEvent, loadKeptEvents } from "../../storage/waits/event-rows.js";
import { loadWaits } from "../../storage/waits/wait-rows.js";
import { toEventKey } from "../delivery.js";
import { type NewRun, prepareRun } from "../new-run.js";
import { hasEnded, type RunRecord, type RunState } from "../run.js";
import { checkRerun } from "./refusals.js";

export interface RerunOptions<Input = Values> {
  id?: string;
  /** Laid over the earlier input. */
  input?: Partial<Input>;
  /** Steps to run again even if nothing has changed, or if that repeats an effect. */
  from?: string | readonly string[];
  /** Steps whose results still hold, though their source text has changed. */
  reuse?: boolean | string | readonly string[];
  /** Also reuses each answer and event whose step would show the same values. */
  keepAnswers?: boolean;
  /** Leaves a run that has not ended as it is. By default the rerun takes its place. */
  keepOriginal?: boolean;
}

function pick(values: Values | undefined, wanted: (name: string) => boolean): Values {
  return Object.fromEntries(Object.entries(values ?? {}).filter(([name]) => wanted(name)));
}

/** Each is a step's name or path; a branch, a loop or a call stands for all the steps in it. */
function resolveSteps({ flow, name }: WorkflowSpec, given: string | readonly string[], use: string): string[] {
  const nodes = new Map(listQualifiedNodes(flow).filter(([, { type }]) => type !== "parallel"));
  const steps = [given].flat().flatMap((path) => {
    const meant = resolveName([...nodes.keys()], qualifyName(path)) ?? "";
    const node = nodes.get(meant);
    if (node?.type === "step") return [listLoops(path).length > 0 ? path : meant];
    if (node) return listQualifiedSteps([node], findCallPrefix(meant)).map(([step]) => step);
    throw invalidInput(`The workflow "${name}" has no step "${path}" to ${use}.${didYouMean(path, nodes.keys())}`);
  });
  return [...new Set(steps)];
}

/** A transform runs once. Only under a changed schema is its field parsed again, from what was given. */
function carryInput(definition: WorkflowDefinition, start: StartEntry, changes: Values): Promise<NewRun> {
  const { spec } = definition;
  const kept = fieldNames(spec.input).filter((name) => !Object.hasOwn(changes, name));
  const transformed = kept.filter((name) => start.shape.fields[name]?.transforms);
  const carried = transformed.filter((name) => start.shape.fields[name]?.schema === spec.fields[name]?.schema);
  const raw = {
    ...pick(start.input, (name) => kept.includes(name) && !transformed.includes(name)),
    ...pick(start.given, (name) => transformed.includes(name) && !carried.includes(name)),
    ...changes,
  };
  return prepareRun(definition, raw, {
    input: pick(start.input, (name) => carried.includes(name)),
    given: pick(start.given, (name) => carried.includes(name)),
  });
}

/** The events that no step has taken, those included that a wait holds for a step which has yet to go on. */
async function loadUntakenEvents(
  { driver, now }: RunStore<RunState>,
  { thread }: RunRecord,
  audit: AuditEntry[],
): Promise<KeptEvent[]> {
  const { positions } = new History(audit);
  const ended = new Set(audit.flatMap((entry) => (entry.kind === "step" ? [entry.step] : [])));
  const held = (await loadWaits(driver, thread)).flatMap(({ event, outcome, step }) =>
    event && outcome && !outcome.reused && !ended.has(step) && !positions.has(step)
      ? [{ event: { ...event, ...outcome }, sentAt: now(), expiresAt: null }]
      : [],
  );
  return [...held, ...(await loadKeptEvents(driver, thread, now()))];
}

async function checkEvents(
  events: KeptEvent[],
  definition: WorkflowDefinition,
  old: WorkflowSpec,
  id: string,
): Promise<void> {
  try {
    for (const { event } of events) await checkKeptEvent({ definition, old }, event);
  } catch (error) {
    if (!(error instanceof Changed)) throw error;
    const fix = "Cancel that run first, and send the event to the rerun.";
    throw invalidInput(`A rerun cannot take over the events of the run "${id}": ${error.message}. ${fix}`);
  }
}

/** `check` refuses a rerun that should not start. */
export async function prepareRerun(
  store: RunStore<RunState>,
  definition: WorkflowDefinition,
  record: RunRecord,
  { input: changes = {}, from = [], reuse, keepAnswers, keepOriginal }: RerunOptions,
): Promise<NewRun & { check(): Promise<void> }> {
  const { spec } = definition;
  if (!isPlainObject(changes))
    throw invalidValueError("invalid_input", `The input to "${spec.name}"`, [
      `Expected an object, not ${describeType(changes)}.`,
    ]);
  const forced = resolveSteps(spec, from, "rerun from");
  const vouched = reuse === true || resolveSteps(spec, reuse || [], "reuse");
  const keys = await loadKeys(store, record.state);
  const earlier = await loadLedger(record, { store, versions: listVersions(definition), keys });
  const { audit, ledger } = earlier;
  const start = audit[0] as StartEntry | undefined;
  if (!start) throw new BatonError("not_found", `The run "${record.id}" has just been erased.`);
  const paths = new Set([...audit, ...ledger.records].flatMap(({ step }) => step ?? []));
  const unknown = forced.find((path) => listLoops(path).length > 0 && !paths.has(path));
  if (unknown)
    throw invalidInput(`The run "${record.id}" has no step "${unknown}" to rerun from.${didYouMean(unknown, paths)}`);

  const run = await carryInput(definition, start, changes);
  const old = listSpecs(audit).at(-1) as WorkflowSpec;
  const versions = new Set(listQualifiedSteps(old.flow).map(([name, { version }]) => version + name));
  // An agent starts afresh if a step inside one of its sub-agents must.
  const changed = listQualifiedSteps(spec.flow).flatMap(([name, { version }]) =>
    versions.has(version + name) && !holdsAny(name, forced) ? [] : [name],
  );
  const inputs = fieldNames(spec.input).filter(
    (name) => fingerprint(start.input[name]) !== fingerprint(run.input[name]),
  );
  const salt = randomUUID();
  const salts = new Map([...record.state.salts, ...[...forced, ...changed].map((step) => [step, salt] as const)]);

  const replaces = !keepOriginal && !hasEnded(record.status);
  const events = replaces ? await loadUntakenEvents(store, record, audit) : [];
  const acting = new Set(ledger.listStanding().flatMap(([{ key, within = {} }]) => [key, ...Object.keys(within)]));
  const acted = ledger.records.filter(({ key }) => acting.has(key));
  const inheritance = packInheritance(passOn(acted, forced, replaces));
  const { id, thread, state } = record;
  const rerun = { id, thread, forced, ...(keepAnswers && { keepAnswers }) };
  return {
    ...run,
    state: { ...run.state, seed: state.seed, salts: [...salts], rerun, ...(state.undone && { undone: state.undone }) },
    entry: { ...run.entry, rerunOf: id },
    replaces: replaces ? record : undefined,
    *fill(created) {
      yield* joinFamily(store.driver, created, thread, state.seed);
      yield* addProgress(created, INHERITANCE, inheritance);
      for (const [at, kept] of events.entries())
        yield* insertEvent(created, toEventKey(kept.event.name, kept.event.key ?? `${salt} ${at}`), kept);
    },
    async check() {
      await checkRerun({ definition, earlier, keys, forced, changed, vouched, inputs });
      await checkEvents(events, definition, old, id);
    },
  };
}
