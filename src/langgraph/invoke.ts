// What goes into a workflow's graph and what comes out, whether it runs durably or as plain LangGraph.

import { randomUUID } from "node:crypto";
import { CompiledStateGraph } from "@langchain/langgraph";
import type { Values } from "../serialization/copy.js";
import { isPlainObject } from "../serialization/copy.js";
import { seal } from "../serialization/sealed.js";
import { readDefault } from "../state/field.js";
import { invalidValueError, parseSupplied } from "../state/slots.js";
import { RunSecrets } from "../steps/run-secrets.js";
import type { Runtime } from "../steps/runtime.js";
import { muteEngine } from "../tracing/trace-run.js";
import type { WorkflowDefinition } from "../workflow/definition.js";
import { droppedFields } from "../workflow/lifetimes.js";
import { findOversizedLists } from "../workflow/limits.js";
import { getGraph } from "./build-graph.js";
import { ENGINE, outsideGraph } from "./internals.js";
import { firstFailure } from "./nodes/parallel.js";
import type { RunCheckpointer } from "./run-checkpointer.js";
import { HIDDEN, rootScope, scopeConfig } from "./scope.js";

export async function parseInput({ fields, shape }: WorkflowDefinition, raw: unknown): Promise<Values> {
  const subject = `The input to "${shape.name}"`;
  const oversized = isPlainObject(raw) ? findOversizedLists(shape, raw) : [];
  if (oversized.length > 0) throw invalidValueError("invalid_input", subject, oversized);
  return parseSupplied(fields, shape.input, raw, "invalid_input", subject);
}

/** The first write to a thread, from a parsed input. */
export function firstUpdate({ shape, lifetimes }: WorkflowDefinition, input: Values): Values {
  const unread = droppedFields(shape, Object.keys(input), lifetimes.start);
  const kept = Object.entries(input).filter(([name]) => !unread.includes(name));
  return {
    ...Object.fromEntries(kept.map(([name, value]) => [name, seal(value)])),
    decisions: undefined,
    openIssues: undefined,
    [HIDDEN.seed]: randomUUID(),
  };
}

export function engineOptions(
  runtime: Runtime,
  configurable: Values | undefined,
): { recursionLimit: number; maxConcurrency: number; configurable: Values } {
  return {
    // Every loop in a flow has its own bound.
    recursionLimit: 2 ** 31,
    // Under a limit the engine can skip tasks. `Runtime.limit` holds step bodies back instead.
    maxConcurrency: Number.MAX_SAFE_INTEGER,
    configurable: { ...configurable, ...scopeConfig(rootScope({ secrets: new RunSecrets(), ...runtime })) },
  };
}

/** Runs a durable run's graph until it ends or pauses: from its input, or from its last checkpoint. */
export async function invokeGraph(
  definition: WorkflowDefinition,
  runtime: Omit<Runtime, "engine">,
  checkpointer: RunCheckpointer,
  input: Values | undefined,
): Promise<void> {
  const graph = new CompiledStateGraph<Values, Values, string>({ ...getGraph(definition), checkpointer } as never);
  const options = engineOptions({ ...runtime, engine: ENGINE }, { thread_id: runtime.runId });
  try {
    // A run that is started from inside a node is a run of its own, not that node's subgraph.
    await outsideGraph(() =>
      graph.invoke((input ? firstUpdate(definition, input) : null) as never, {
        ...options,
        ...muteEngine(),
        durability: "sync",
        outputKeys: [],
      }),
    );
  } catch (error) {
    throw firstFailure(error);
  }
}

export async function readResult({ fields, shape }: WorkflowDefinition, values: Values): Promise<Values> {
  const result: Values = {};
  for (const { name } of shape.result) {
    const value = values[name] === undefined ? await readDefault(fields[name]) : values[name];
    if (value !== undefined) result[name] = value;
  }
  return result;
}
