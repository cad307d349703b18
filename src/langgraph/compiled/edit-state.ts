// Edits to a thread's state. Left alone, the engine takes any value, and can lose the thread's place in the flow.

import { type CheckpointTuple, Command, isCommand, START } from "@langchain/langgraph";
import { z } from "zod";
import { BatonError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { fact } from "../../core/state/field.js";
import { optionalFields, parseSupplied } from "../../core/state/field-refs.js";
import { quoted } from "../../core/text/wording.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { toJson, toText } from "../../core/values/json.js";
import { seal, unseal } from "../../core/values/sealed.js";
import { HIDDEN } from "../../engine/channels.js";
import { firstUpdate, parseInput } from "../../engine/input-result.js";
import { finishedTasks, pendingNodes } from "../internals.js";
import { type AnyGraph, notesSchema } from "../state-graph.js";
import { nodesBefore } from "./resume.js";

export interface Edit {
  values?: unknown;
  asNode?: string;
}

/** The thread that is edited, as it was last saved. */
export interface Target {
  definition: WorkflowDefinition;
  graph: AnyGraph;
  saved: CheckpointTuple | undefined;
}

const NOTES = {
  decisions: fact(notesSchema.decisions),
  openIssues: fact(z.array(z.union([notesSchema.openIssues.element, z.object({ resolved: z.string() })]))),
};

/** A new input writes every channel, to clear what the thread held before. */
export function freshStart(definition: WorkflowDefinition, graph: AnyGraph, input: Values): Values {
  return {
    ...mapValues(graph.builder.channels, () => undefined),
    ...mapValues(firstUpdate(definition, input), seal),
  };
}

/** An edit is checked like any other write. What it only repeats from the state is neither parsed nor added again. */
export async function parseEdit({ definition, graph, saved }: Target, edit: unknown): Promise<unknown> {
  if (isCommand(edit)) {
    const update = (await parseEdit({ definition, graph, saved }, edit.update)) as Values;
    return new Command({ resume: edit.resume, goto: edit.goto, update });
  }
  const values = Array.isArray(edit) ? Object.fromEntries(edit) : edit;
  if (values === null || values === undefined) return values;
  const held = (name: string): unknown => unseal(saved?.checkpoint.channel_values[name]).value;
  const fields = { ...definition.fields, ...NOTES };
  const fieldRefs = optionalFields(Object.keys(fields));
  const parse = (raw: unknown, only = fieldRefs): Promise<Values> =>
    parseSupplied(fields, only, raw, "invalid_input", "The update");
  if (!isPlainObject(values)) return parse(values);

  const isOwn = ([name]: [string, unknown]): boolean => !(name in fields) && name in graph.channels;
  const repeats = ([name, value]: [string, unknown]): boolean =>
    held(name) !== undefined && toText(toJson([value])) === toText(toJson([held(name)]));
  const changed = Object.entries(values).filter((entry) => !repeats(entry));
  const given = Object.fromEntries(changed.filter((entry) => !isOwn(entry)));
  // Fields that the edit leaves out must not get their defaults; they are listed only to correct a misspelt name.
  const known = Object.keys(given).every((name) => name in fields);
  const parsed = await parse(given, known ? fieldRefs.filter(({ name }) => name in given) : fieldRefs);
  if (parsed.decisions) {
    const made = new Set(((held("decisions") ?? []) as unknown[]).map((decision) => toText(decision)));
    parsed.decisions = (given.decisions as unknown[]).filter((decision) => !made.has(toText(decision)));
  }
  return { ...Object.fromEntries(changed), ...mapValues(parsed, seal) };
}

/** The nodes that the thread would run next. */
export function nextNodes(saved: CheckpointTuple | undefined): string[] {
  return saved ? pendingNodes(saved.checkpoint.channel_values) : [];
}

async function placeEdit(target: Target, { values, asNode }: Edit): Promise<Edit> {
  const { definition, graph, saved } = target;
  if (asNode === "__copy__" && Array.isArray(values)) {
    const edits = await checkEdits(
      target,
      values.map(([values, asNode]) => ({ values, asNode })),
    );
    return { asNode, values: edits.map((edit) => [edit.values, edit.asNode]) };
  }
  if (asNode === "__copy__" || ((values === null || values === undefined) && asNode === undefined))
    return { values, asNode };
  const started = saved?.checkpoint.channel_values[HIDDEN.seed] !== undefined;
  if (isPlainObject(values) && (asNode === "__input__" || (asNode === START && !started))) {
    const given = Object.entries(values).filter(([name]) => name in definition.fields || !(name in graph.channels));
    return { asNode, values: freshStart(definition, graph, await parseInput(definition, Object.fromEntries(given))) };
  }

  const next = nextNodes(saved);
  // With no node named, the thread stays where it is: the edit is made as the node that led there.
  const node = asNode ?? nodesBefore(graph, next[0]).find((from) => saved && from in saved.checkpoint.versions_seen);
  const update = await parseEdit(target, values);
  // A branch or a repeat routes with a Command, so an edit in its name would lead nowhere.
  const routes = node !== undefined && node in graph.builder.branches && !isCommand(update);
  return { asNode: node, values: routes ? new Command({ update: (update ?? {}) as Values, goto: next }) : update };
}

/** Checks the edits of one superstep. */
export async function checkEdits(target: Target, edits: Edit[]): Promise<Edit[]> {
  const next = nextNodes(target.saved);
  const standIns = next.filter((node) => edits.some(({ asNode }) => asNode === node));
  if (target.saved && standIns.length > 0 && standIns.length + finishedTasks(target.saved).size < next.length) {
    throw new BatonError(
      "invalid_input",
      `An update as ${quoted(standIns)} would skip the branches that run beside it. Answer its question, or update the state without naming a node.`,
    );
  }
  return Promise.all(edits.map((edit) => placeEdit(target, edit)));
}
