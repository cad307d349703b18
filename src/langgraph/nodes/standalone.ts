// Baton's steps as nodes of a hand-written StateGraph.
import { randomUUID } from "node:crypto";
import { isGraphBubbleUp } from "@langchain/langgraph";
import { StepError } from "../../errors.js";
import { scrubber } from "../../redaction/scrub.js";
import type { Values } from "../../serialization/copy.js";
import { admitValue, parseValue } from "../../serialization/parse.js";
import { hasTransform } from "../../serialization/schema.js";
import { findField } from "../../state/field.js";
import { joinNotes, type StepNotes } from "../../state/notes.js";
import { slotNames } from "../../state/slots.js";
import type { Asker } from "../../steps/ask.js";
import type { StateDefinition, StepDefinition } from "../../steps/contract.js";
import { assertValidStep, sensitiveFields } from "../../steps/problems.js";
import { resolveMerge } from "../../steps/resolve-merge.js";
import { runStep, stampOn } from "../../steps/run-step.js";
import { parseContext, servedUser } from "../../steps/runtime.js";
import { buildUpdate, Conflict } from "../annotation.js";
import { type NodeConfig, sparingSiblings, taskIdOf } from "../internals.js";

export type GraphNode = (values: Values, config: NodeConfig) => Promise<Values>;

/** A node whose failure lets the nodes beside it finish. */
export function sparingNode<T>(node: (values: Values, config: NodeConfig) => Promise<T>): typeof node {
  return (values, config) =>
    node(values, config).catch((error: unknown) => {
      throw isGraphBubbleUp(error) ? error : sparingSiblings(error);
    });
}

/** Settles the conflicts that a superstep's merge left in the named fields. */
async function settleAll(
  { fields }: StateDefinition,
  names: string[],
  values: Values,
  path: string,
  asker: Asker,
): Promise<[Values, StepNotes]> {
  const settled: Values = {};
  const allNotes: Partial<StepNotes>[] = [];
  for (const name of names) {
    const value = values[name];
    if (!(value instanceof Conflict)) continue;
    const { winner, ...stepNotes } = await resolveMerge(fields, name, value.conflict, path, asker);
    settled[name] = winner.value;
    allNotes.push(stepNotes);
  }
  return [settled, joinNotes(allNotes)];
}

async function checkReads({ name: path, state, reads, refs }: StepDefinition, values: Values): Promise<void> {
  for (const name of slotNames([...reads, ...refs])) {
    const field = findField(state.fields, name);
    if (!field || values[name] === undefined) continue;
    const { faults } = hasTransform(field.schema)
      ? admitValue(name, values[name])
      : await parseValue(name, field.schema, values[name]);
    const reason = faults && scrubber(field.sensitive ? [values[name]] : [])(faults.join(" "));
    if (reason)
      throw new StepError(
        "contract_violation",
        path,
        `Step "${path}" was given a value that does not fit its field. ${reason}`,
      );
  }
}

export function standaloneNode(step: StepDefinition): GraphNode {
  assertValidStep(step);
  const { state, name: path } = step;
  const sensitive = sensitiveFields(state.fields);
  return sparingNode(async (values, config) => {
    const { tenant } = servedUser(config);
    const runtime = { tenant, context: await parseContext(state.context, config.context), signal: config.signal };
    const [settled, merges] = await settleAll(state, slotNames([...step.reads, ...step.refs]), values, path, {
      runtime,
      config,
    });
    const visible: Values = { decisions: [], openIssues: [], previousOutputs: [], ...values, ...settled, tenant };
    // Baton's own channels always hold this list. Any other graph's have checked nothing, and take plain values.
    const foreign = !Array.isArray(values.previousOutputs);
    if (foreign) await checkReads(step, values);
    // Task ids come from the checkpoint's, so one is the same after a crash and differs between threads and rounds.
    const seed = taskIdOf(config) || randomUUID();
    const performed = await runStep(step, {
      path,
      runtime,
      config,
      read: (name) => visible[name],
      sensitive,
      contested: [],
      seed,
    });
    if (foreign) {
      const notes = Object.entries({ decisions: performed.decisions, openIssues: performed.openIssues });
      return { ...performed.output, ...Object.fromEntries(notes.filter(([, items]) => items.length > 0)) };
    }
    const stepNotes = joinNotes([merges, performed]);
    if (!state.steps.some(({ reads }) => slotNames(reads).includes("previousOutputs"))) stepNotes.previousOutputs = [];
    const claims = Object.keys(performed.output).map((name) => [
      name,
      { ...stampOn(name, step, performed), order: state.steps.indexOf(step) },
    ]);
    return buildUpdate(state.fields, { ...settled, ...performed.output }, Object.fromEntries(claims), stepNotes);
  });
}

export function settleNode(state: StateDefinition): GraphNode {
  return sparingNode(async (values, config) => {
    const runtime = { tenant: servedUser(config).tenant, context: undefined };
    const [settled, stepNotes] = await settleAll(state, Object.keys(state.fields), values, "settle", {
      runtime,
      config,
    });
    return buildUpdate(state.fields, settled, {}, stepNotes);
  });
}
