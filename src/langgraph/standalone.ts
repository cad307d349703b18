// Baton's steps as nodes of a hand-written StateGraph.

import { randomUUID } from "node:crypto";
import { BaseMessage } from "@langchain/core/messages";
import { isConversation } from "../core/conversation/field.js";
import type { Message } from "../core/conversation/messages.js";
import { describeSupplied } from "../core/conversation/turns.js";
import { DefinitionError, StepError } from "../core/errors.js";
import { spreadMarksAmong } from "../core/flow/influence/untrusted.js";
import { findSensitiveFields, parseField } from "../core/redaction/sensitive.js";
import { findField } from "../core/state/field.js";
import { fieldNames } from "../core/state/field-refs.js";
import { joinNotes, type StepNotes } from "../core/state/notes.js";
import type { StateDefinition, StepDefinition } from "../core/steps/definition.js";
import { assertValidStep } from "../core/steps/problems.js";
import type { MergePoint } from "../core/steps/resolve-merge.js";
import { resolveMerge } from "../core/steps/resolve-merge.js";
import { describeWrite, runStep } from "../core/steps/run-step.js";
import type { NodeExecution, Runtime } from "../core/steps/runtime.js";
import { parseContext } from "../core/steps/runtime.js";
import type { Task } from "../core/steps/task.js";
import { traceStep } from "../core/tracing/trace-step.js";
import { mapValues, type Values } from "../core/values/copy.js";
import { admitValue } from "../core/values/parse.js";
import { hasTransform } from "../core/values/schema.js";
import { buildUpdate, Conflict } from "./annotation.js";
import { toChatMessage } from "./chat.js";
import { ENGINE, getTaskId, type NodeConfig, servedUser } from "./internals.js";
import { runTask } from "./task.js";

export type GraphNode = (values: Values, config: NodeConfig) => Promise<Values>;

/** Settles the conflicts that a superstep's merge left in the named fields. */
async function settleAll(
  { fields }: StateDefinition,
  names: string[],
  values: Values,
  point: MergePoint,
): Promise<[Values, StepNotes]> {
  const settled: Values = {};
  const allNotes: Partial<StepNotes>[] = [];
  for (const name of names) {
    const value = values[name];
    if (!(value instanceof Conflict)) continue;
    const { winner, ...stepNotes } = await resolveMerge(fields, name, value.conflict, point);
    settled[name] = winner.value;
    allNotes.push(stepNotes);
  }
  return [settled, joinNotes(allNotes)];
}

/** Checks what the step is given of another graph's state. A conversation there may be of LangChain's messages. */
async function checkReads({ name: path, state, reads, refs, writes }: StepDefinition, values: Values): Promise<void> {
  const extended = writes.filter(({ name }) => isConversation(state.fields, name));
  for (const name of fieldNames([...reads, ...refs, ...extended])) {
    const field = findField(state.fields, name);
    if (!field || values[name] === undefined) continue;
    const isTalk = field.layer === "conversation";
    const { value, faults } =
      hasTransform(field.schema) && !isTalk
        ? admitValue(name, values[name])
        : await parseField(name, field, values[name]);
    if (faults)
      throw new StepError(
        "contract_violation",
        path,
        `Step "${path}" was given a value that does not fit its field. ${faults.join(" ")}`,
      );
    if (isTalk) values[name] = value;
  }
}

/** LangChain's messages are held by a reducer that appends, so it is given only the new ones. */
function toForeignOutput({ fields }: StateDefinition, values: Values, output: Values): Values {
  return mapValues(output, (value, name) => {
    const held = values[name];
    const appends = isConversation(fields, name) && Array.isArray(held) && held.every(BaseMessage.isInstance);
    return appends ? (value as Message[]).slice(held.length).map(toChatMessage) : value;
  });
}

/** The steps of each state that were made nodes, and how untrusted text reaches the agents among them. */
const peers = new WeakMap<StateDefinition, { steps: StepDefinition[]; agents: ReadonlyMap<string, string> }>();

function joinPeers(step: StepDefinition): void {
  const steps = [...(peers.get(step.state)?.steps ?? []).filter(({ name }) => name !== step.name), step];
  const { agents, problems } = spreadMarksAmong(steps.some(({ guard }) => guard) ? steps : []);
  if (problems.length > 0) throw new DefinitionError(`The graph with "${step.name}"`, problems);
  peers.set(step.state, { steps, agents });
}

export function standaloneNode(step: StepDefinition): GraphNode {
  assertValidStep(step);
  joinPeers(step);
  const { state, name: path } = step;
  const sensitive = findSensitiveFields(state.fields);
  const rules = { fields: describeSupplied(step).fields, by: step.by, checkArgs: step.checkArgs };
  const run = async (values: Values, config: NodeConfig, task: Task): Promise<Values> => {
    const { tenant } = servedUser(config);
    const runtime: Runtime = {
      engine: ENGINE,
      runId: config.configurable?.thread_id,
      tenant,
      context: await parseContext(state.context, config.context),
      signal: config.signal,
    };
    const [settled, merges] = await settleAll(state, fieldNames([...step.reads, ...step.refs]), values, {
      path,
      runtime,
      task,
    });
    const visible: Values = { decisions: [], openIssues: [], previousOutputs: [], ...values, ...settled, tenant };
    // Baton's own channels always hold this list. Any other graph's have checked nothing, and take plain values.
    const foreign = !Array.isArray(values.previousOutputs);
    if (foreign) await checkReads(step, visible);
    // Task ids come from the checkpoint's, so one is the same after a crash and differs between threads and rounds.
    const seed = getTaskId(config) || randomUUID();
    const execution: NodeExecution = {
      path,
      runtime,
      task,
      read: (name) => visible[name],
      sensitive,
      contested: [],
      untrusted: peers.get(state)?.agents.get(path),
      seed,
    };
    const performed = await traceStep(step, execution, config, () => runStep(step, execution));
    if (foreign) {
      const notes = Object.entries({ decisions: performed.decisions, openIssues: performed.openIssues });
      return {
        ...toForeignOutput(state, values, performed.output),
        ...Object.fromEntries(notes.filter(([, items]) => items.length > 0)),
      };
    }
    const stepNotes = joinNotes([merges, performed]);
    if (!state.steps.some(({ reads }) => fieldNames(reads).includes("previousOutputs"))) stepNotes.previousOutputs = [];
    const claims = Object.keys(performed.output).map((name) => [
      name,
      { ...describeWrite(name, step, performed), order: state.steps.indexOf(step) },
    ]);
    return buildUpdate(state.fields, { ...settled, ...performed.output }, Object.fromEntries(claims), stepNotes);
  };
  return (values, config) => runTask({ path, rules, config }, (task) => run(values, config, task));
}

export function settleNode(state: StateDefinition): GraphNode {
  return (values, config) =>
    runTask({ path: "settle", rules: state, config }, async (task) => {
      const point = { path: "settle", runtime: {}, task };
      const [settled, notes] = await settleAll(state, Object.keys(state.fields), values, point);
      return buildUpdate(state.fields, settled, {}, notes);
    });
}
