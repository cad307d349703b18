// Takes effects back. Each undo is on disk before the next begins, so any owner can go on.

import { errorMessage, StepError } from "../../core/errors.js";
import { findDefinition, findStep, parseContexts, type WorkflowDefinition } from "../../core/flow/definition.js";
import { findSpec, findStepSpec } from "../../core/flow/paths.js";
import { elapsedMs, runAttempts } from "../../core/steps/attempts.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { describeInputs } from "../../core/steps/inputs.js";
import type { Recorder } from "../../core/steps/recorder.js";
import { RunHalted, type Runtime, recordError, type StepInputs, timestamp } from "../../core/steps/runtime.js";
import { deriveUndoKey, toUndoStep } from "../../core/steps/undo.js";
import { traceUndo } from "../../core/tracing/trace-step.js";
import { findValueFault } from "../deploy/stored-values.js";
import type { RunWriter } from "../execution/run-writer.js";
import { hasEnded, type RunRecord } from "../runs/run.js";
import { saveFailure } from "../storage/notice-rows.js";
import { saveUndoneKeys } from "../storage/runs/family-rows.js";
import type { Ledger, LedgerEffect, UndoneKeys } from "./ledger.js";
import { loadFamily } from "./stored-ledger.js";

export interface UndoSetting {
  writer: RunWriter;
  /** The code that an undo may come from: the run's, and then the workflow's others, newest first. */
  versions: WorkflowDefinition[];
  /** The context before any of that code has parsed it. */
  givenContext: unknown;
  keys: UndoneKeys;
}

const NO_INPUTS: StepInputs = { values: {}, refs: {} };

/** Why this code cannot undo the effect. The rest of its flow does not matter. */
async function findChange(
  [{ step: path, given = NO_INPUTS, spec }, { tool }]: LedgerEffect,
  definition: WorkflowDefinition,
): Promise<string | undefined> {
  const [step, now] = [findStep(definition, path), findStepSpec(definition.spec, path)];
  const was = findStepSpec(spec, path);
  if (!step || !now) return "it is no longer in the flow";
  if (tool) return step.toolEffects?.findUndo(tool) ? undefined : `it no longer has an undo for ${tool}`;
  if (!step.undo) return "it no longer has an undo";
  if (now.version !== was?.version) return "its version or its writes have changed since it ran";
  const owner = findDefinition(definition, path) as WorkflowDefinition;
  for (const [fieldRefs, values, verb] of [
    [step.reads, given.values, "reads"],
    [step.refs, given.refs, "refers to"],
  ] as const) {
    for (const { name, optional } of fieldRefs) {
      const wasRead = was.reads.some((fieldRef) => fieldRef.name === name && (optional || !fieldRef.optional));
      const wasGiven = Object.hasOwn(given.values, name) || Object.hasOwn(given.refs, name);
      if (Object.hasOwn(values, name)) {
        const fault = await findValueFault(owner, name, values[name], findSpec(spec, path));
        if (fault) return fault;
      } else if (wasGiven || !(optional || wasRead)) return `it now ${verb} "${name}", which it did not when it ran`;
    }
  }
  return undefined;
}

/** The first of a workflow's versions that can undo each effect, or else the error of the first that has none. */
export async function chooseUndoCode(
  effects: LedgerEffect[],
  versions: WorkflowDefinition[],
): Promise<WorkflowDefinition[] | StepError> {
  const chosen: WorkflowDefinition[] = [];
  for (const effect of effects) {
    const changes = await Promise.all(versions.map((definition) => findChange(effect, definition)));
    const code = versions[changes.indexOf(undefined)];
    const [{ step }] = effect;
    const fix = 'List the code that the step ran with under "previous", and try again.';
    if (!code) return new StepError("undo_failed", step, `Step "${step}" must be undone, but ${changes[0]}. ${fix}`);
    chosen.push(code);
  }
  return chosen;
}

/** The call has parsed its context only for the code that it began with. */
async function findContext(path: string, code: WorkflowDefinition, runtime: Runtime, given: unknown): Promise<unknown> {
  if (runtime.contexts?.has(code.contextSchema)) return runtime.contexts.get(code.contextSchema);
  try {
    return (await parseContexts(code, given)).context;
  } catch (error) {
    const message = `The undo of "${path}" cannot run under its previous code. ${errorMessage(error)}`;
    throw recordError(runtime, new StepError("undo_failed", path, message));
  }
}

/** `onUndone` is called just before the undo's entry is stored. */
export async function runUndo(
  [{ step: path, given = NO_INPUTS }, action]: LedgerEffect,
  definition: WorkflowDefinition,
  givenContext: unknown,
  runtime: Runtime,
  onUndone?: () => void,
): Promise<void> {
  const { key: undoes, tool, output } = action;
  const recorder = runtime.recorder as Recorder;
  const step = findStep(definition, path) as StepDefinition;
  const undo = toUndoStep(step, action);
  const read = (name: string): unknown => (tool ? undefined : output?.[name]);
  const owner = findDefinition(definition, path) as WorkflowDefinition;
  const { sensitive } = owner;
  const context = await findContext(path, owner, runtime, givenContext);
  const execution = { path, runtime: { ...runtime, context }, read, sensitive, contested: [], seed: "", isUndo: true };
  const [startedAt, began] = [timestamp(runtime), performance.now()];
  recorder.started(path, true);
  try {
    const { attempts } = await traceUndo(step, execution, given.values, async () => {
      const { error, metadata } = await runAttempts(undo, undo.body, execution, given);
      if (error) throw error;
      return { attempts: metadata.attempts, output: {} };
    });
    onUndone?.();
    await recorder.undone({
      ...{ kind: "undo", step: path, undoes, idempotencyKey: deriveUndoKey(undoes) },
      // The call's own entry has what its undo was given.
      ...(tool ? { tool } : { input: describeInputs(given), ...(output && { output }) }),
      ...{ attempts, startedAt, durationMs: elapsedMs(began) },
    });
  } catch (error) {
    recorder.stopped(path, error instanceof StepError ? "failed" : "interrupted", true);
    throw error;
  }
}

/** The failure of a run that has gone past an effect whose undo has begun since. */
export function findLostEffect(ledger: Ledger): StepError | undefined {
  const lost = ledger.records.find((record) => record.isTaken && record.result && ledger.isSpent(record));
  const fault = "was undone by a run that shared its effect, so this run cannot go on from it";
  const fix = "Use rerun to do that work again, or roll this run back too.";
  return lost && new RunHalted("step_failed", lost.step, `Step "${lost.step}" ${fault}. ${fix}`);
}

/** Fails each unfinished run that shares what is about to be undone, so that none goes on as if it stood. */
async function stopSharers({ writer: { store, record }, versions, keys }: UndoSetting, spent: string[]): Promise<void> {
  const findCause = ({ status, state }: RunRecord, ledger: Ledger): StepError | undefined => {
    if (hasEnded(status) || status === "failed" || state.rollback) return undefined;
    // Its owner has yet to hear of the undo, and may be about to reuse the step.
    const coming = status === "running" && ledger.records.find(({ key }) => spent.includes(key));
    const message = `The run "${record.id}" began to undo a step that this run shares. Resume this run to go on.`;
    return findLostEffect(ledger) ?? (coming ? new StepError("step_failed", coming.step, message) : undefined);
  };
  for (let isDone = false; !isDone; ) {
    isDone = true;
    for (const [other, ledger] of await loadFamily(record, { store, versions, keys })) {
      const cause = findCause(other, ledger);
      if (!cause) continue;
      const error = { code: cause.code, step: cause.step, message: cause.message };
      const failed = {
        status: "failed",
        owner: null,
        state: { ...other.state, error },
        delivery: () => saveFailure(other, error),
      } as const;
      if (!(await store.transition(other, { ...failed, entries: [{ kind: "error", ...error }] }))) isDone = false;
    }
  }
}

/** An agent's result rests on what its sub-agents did, unless they are still at work and take it back themselves. */
export function listSpent(effects: LedgerEffect[], { agents = [] }: Runtime): string[] {
  const keys = effects.flatMap(([{ key, within = {} }, action]) => [key, action.key, ...Object.keys(within)]);
  return [...new Set(keys)].filter((key) => !agents.includes(key));
}

/** `effects` are in the order in which to undo them. */
export async function undoEffects(effects: LedgerEffect[], setting: UndoSetting, runtime: Runtime): Promise<void> {
  if (effects.length === 0) return;
  const { writer, versions, keys } = setting;
  const chosen = await chooseUndoCode(effects, versions);
  if (chosen instanceof StepError) throw recordError(runtime, chosen);
  // An undo that is cut short may have acted, so from here on nothing may count on these.
  const spent = listSpent(effects, runtime);
  for (const key of spent) keys.spent.add(key);
  writer.addWork(() => saveUndoneKeys(writer.store.driver, writer.record, { spent }));
  await writer.flush();
  await stopSharers(setting, spent);
  for (const [at, effect] of effects.entries())
    await runUndo(effect, chosen[at] as WorkflowDefinition, setting.givenContext, runtime, () =>
      writer.addWork(() => saveUndoneKeys(writer.store.driver, writer.record, { undone: [effect[1].key] })),
    );
}
