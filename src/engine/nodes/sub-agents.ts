// Runs the workflows that an agent calls as tools. Each call is a subgraph of the agent's node, as a `call`'s is of its own.

import { AsyncResource } from "node:async_hooks";
import pLimit from "p-limit";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { nameSubAgent, type StepSpec } from "../../core/flow/spec.js";
import { joinNotes, stillOpen } from "../../core/state/notes.js";
import type { Delegated } from "../../core/steps/handoff.js";
import type { Delegation, SubAgents } from "../../core/steps/task.js";
import type { Values } from "../../core/values/copy.js";
import type { NodeCall } from "../graph.js";
import { readResult } from "../input-result.js";
import { childScope } from "./call.js";

/** In the agent's saved progress, since a call that has ended is not entered again. */
interface Noted extends Delegated {
  type: "noted";
  number: number;
}

/** Gives `work` the node's sub-agents, and settles only once none is running. */
export async function withSubAgents<T>(
  { children }: WorkflowDefinition,
  { name }: StepSpec,
  { scope, task, runSubgraph }: NodeCall,
  work: (subAgents: SubAgents) => Promise<T>,
): Promise<T> {
  const { items = [], agents = [], limit } = scope.runtime;
  // The agent holds a place under the limit, and lends it. Only the agent speaks to the user.
  const runtime = {
    ...scope.runtime,
    ...(limit && { limit: pLimit(1) }),
    onToken: (): void => {},
    keepPartial: undefined,
  };
  const started: Promise<unknown>[] = [];

  async function enter({ tool, key, stepKey, args, index, number }: Delegation): Promise<Values> {
    const child = children.get(nameSubAgent(name, tool)) as WorkflowDefinition;
    // To a rerun each call is an item, which it knows by its key.
    const around = { ...scope, runtime: { ...runtime, items: [...items, key], agents: [...agents, stepKey] } };
    const path = nameSubAgent(scope.prefix + name, tool, index);
    const end = await runSubgraph(childScope(around, path, child, args), number, tool);
    const { decisions, openIssues } = joinNotes([end]);
    if (decisions.length + openIssues.length > 0)
      task.progress.add({ type: "noted", number, decisions, openIssues: stillOpen(openIssues) } satisfies Noted);
    return readResult(child, end);
  }

  async function listNotes(): Promise<Delegated> {
    const noted = ((await task.progress.load()) as Noted[]).filter(({ type }) => type === "noted");
    const once = new Map(noted.map((each) => [each.number, each]));
    const { decisions, openIssues } = joinNotes([...once.values()].sort((a, b) => a.number - b.number));
    return { decisions, openIssues: stillOpen(openIssues) };
  }

  // The agent's body is cut off from the engine, and the sub-agent's nodes must not be.
  const run = AsyncResource.bind((call: Delegation): Promise<Values> => {
    const running = enter(call);
    started.push(running);
    return running;
  });
  try {
    return await work({ run, listNotes });
  } finally {
    await Promise.allSettled(started);
  }
}
