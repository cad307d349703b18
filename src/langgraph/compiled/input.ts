// What a call may do to its thread: begin it afresh, add a message to it, or go on with it.

import { type CheckpointTuple, Command, isCommand } from "@langchain/langgraph";
import { isConversation } from "../../core/conversation/field.js";
import { BatonError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { listDefinitions } from "../../core/flow/definition.js";
import type { Recorder } from "../../core/steps/recorder.js";
import type { Effects, Journal, Runtime } from "../../core/steps/runtime.js";
import { pick, type Values } from "../../core/values/copy.js";
import { HIDDEN } from "../../engine/channels.js";
import { parseInput } from "../../engine/input-result.js";
import { continueConversation } from "../chat.js";
import { getCheckpointer, isNested, type NodeConfig, openQuestions } from "../internals.js";
import { hasProgress } from "../kept-progress.js";
import type { ThreadAddress } from "../side-log.js";
import type { AnyGraph } from "../state-graph.js";
import { refuseWithdrawn } from "../waits.js";
import { freshStart, parseEdit } from "./edit-state.js";
import { checkNodes, keyAnswers, listClosedIds } from "./resume.js";

export function mayRestartItems(root: WorkflowDefinition): boolean {
  const elements = listDefinitions(root).flatMap(({ elements }) => [...elements.values()]);
  return elements.some(({ options }) => (options as { maxFailures?: number }).maxFailures !== undefined);
}

/** What one call knows of its input's effects, under `onFailure: "rollback"` or `maxFailures`. */
export interface Rollback extends Omit<Journal, "open"> {
  recorder: Recorder;
  effects: Effects;
  open(seed: string, isNew: boolean): Promise<void>;
  /** Of an earlier input. Throws if its undos have begun and not ended. */
  hasRolledBack(seed: string): Promise<boolean>;
  /** Runs the undos that a failure calls for, and gives what to throw. */
  rollBack(error: unknown, runtime: Runtime, mayHaveRun: (step: string) => boolean): Promise<unknown>;
}

export type RollbackClass = new (
  definition: WorkflowDefinition,
  address: ThreadAddress | undefined,
  context: unknown,
) => Rollback;
/** A thread's checkpoint. A graph inside another, or a subgraph's checkpoint, is the outer graph's business. */
export function loadThread(graph: AnyGraph, config: NodeConfig): Promise<CheckpointTuple | undefined> | undefined {
  const checkpointer = getCheckpointer(config) ?? graph.checkpointer;
  const { thread_id, checkpoint_id, checkpoint_ns } = config.configurable ?? {};
  if (typeof checkpointer !== "object" || isNested(config) || checkpoint_ns) return undefined;
  return checkpointer.getTuple({ configurable: { thread_id, checkpoint_ns: "", checkpoint_id } });
}

export function findAddress(graph: AnyGraph, config: NodeConfig): ThreadAddress | undefined {
  const checkpointer = getCheckpointer(config) ?? graph.checkpointer;
  const thread = config.configurable?.thread_id;
  return typeof checkpointer === "object" && thread !== undefined ? { checkpointer, thread } : undefined;
}

interface Call {
  definition: WorkflowDefinition;
  graph: AnyGraph;
  config: NodeConfig;
  rollback: Rollback | undefined;
}

/** Gives the engine's input for a new input, or `null` if it has been added to the thread as it stands. */
async function admitInput({ definition, graph, config, rollback }: Call, input: unknown): Promise<Values | null> {
  // As a node of another graph, it is handed all of that graph's state.
  const own = isNested(config)
    ? Object.fromEntries(definition.spec.input.map(({ name }) => [name, (input as Values)[name]]))
    : input;
  let saved = rollback && (await loadThread(graph, config));
  const seed = saved?.checkpoint.channel_values[HIDDEN.seed] as string | undefined;
  const hasRolledBack = seed !== undefined && (await rollback?.hasRolledBack(seed));
  const loadValues = async (): Promise<Values | undefined> => {
    saved ??= await loadThread(graph, config);
    return saved?.checkpoint.channel_values;
  };
  const continued = await continueConversation(definition, loadValues, own);
  const { checkpointer } = findAddress(graph, config) ?? {};
  if (!continued || !saved || !checkpointer || hasRolledBack || !(await hasProgress(checkpointer, saved)))
    return freshStart(definition, graph, continued ?? (await parseInput(definition, own)));
  // An agent is among its tool calls. It goes on with them, and reads the new messages at its next request.
  const talks = Object.keys(own as Values).filter((name) => isConversation(definition.fields, name));
  await graph.updateState({ configurable: config.configurable }, pick(continued, talks));
  return null;
}

export async function checkInput(call: Call, input: unknown): Promise<unknown> {
  const { definition, graph, config } = call;
  if (input !== null && input !== undefined && !isCommand(input)) return admitInput(call, input);
  const command = isCommand(input) ? input : undefined;
  let resume: unknown = command?.resume;
  const thread = loadThread(graph, config);
  const saved = await thread;
  if (thread && !saved) {
    throw new BatonError(
      "not_found",
      `There is no thread "${config.configurable?.thread_id}" to resume. Check the thread_id, or start it with an input.`,
    );
  }
  if (saved) checkNodes(graph, saved);
  if (saved && resume !== undefined) {
    const { checkpointer, thread } = findAddress(graph, config) as ThreadAddress;
    const open = openQuestions(saved);
    if (listClosedIds(open, resume).length > 0) await refuseWithdrawn(checkpointer, thread, resume);
    resume = keyAnswers(open, resume);
  }
  const update = (await parseEdit({ definition, graph, saved }, command?.update)) as Values;
  return command && new Command({ resume, goto: command.goto, update });
}
