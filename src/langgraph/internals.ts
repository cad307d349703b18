// Helpers that reach into LangGraph. docs/architecture.md lists each internal that this folder uses.

import { getCallbackManagerForConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton } from "@langchain/core/singletons";
import {
  _markInvalidResume,
  type BaseCheckpointSaver,
  type CheckpointTuple,
  type CompiledStateGraph,
  END,
  type Interrupt,
  isCommand,
  isGraphInterrupt,
  type LangGraphRunnableConfig,
  START,
} from "@langchain/langgraph";
import { errorMessage } from "../core/errors.js";
import type { Engine } from "../core/steps/task.js";
import { startChain, withListenersOnly, withoutConfig } from "../core/tracing/scope.js";
import type { Values } from "../core/values/copy.js";
import { ValueChannel } from "./channels.js";

export type NodeConfig = LangGraphRunnableConfig;

interface Scratchpad {
  interruptCounter: number;
  resume: unknown[];
  nullResume: unknown;
}

/** Runs `work` where `getConfig()` and its kin find no graph. */
export const outsideGraph = withoutConfig;

export const ENGINE: Engine = {
  isolate: withListenersOnly,
  // Out of a graph's reach, `interrupt()` throws a plain Error. Inside a tool it finds that tool's config, and complains of that.
  isInterrupt: (thrown) =>
    isGraphInterrupt(thrown) ||
    /interrupt\(\) outside|No configurable found|No checkpointer set/.test(errorMessage(thrown)),
  isCommand: (value) => isCommand(value) && value.constructor !== Object,
};

/** The LangGraph server's authenticated user. Unlike `context`, the caller cannot choose it. */
export function servedUser(config: NodeConfig | undefined): { tenant: string; name?: string } {
  const user = config?.serverInfo?.user;
  const name = typeof user?.identity === "string" ? user.identity : undefined;
  return { tenant: typeof user?.tenant === "string" ? user.tenant : (name ?? "default"), name };
}

/** Runs `work` where `interrupt()` finds this node. */
export function insideNode<T>(config: NodeConfig, work: () => T): T {
  return AsyncLocalStorageProviderSingleton.runWithConfig(config, work);
}

/** The engine aborts a failed node's siblings and drops their work, unless the error has this mark. */
export function sparingSiblings<T>(error: T): T {
  if (Object.isExtensible(error)) _markInvalidResume(error);
  return error;
}

export function isNested(config: NodeConfig | undefined): boolean {
  return config?.configurable?.__pregel_read !== undefined;
}

export function getCheckpointer(config: NodeConfig | undefined): BaseCheckpointSaver | undefined {
  return config?.configurable?.__pregel_checkpointer;
}

export function getTaskId(config: NodeConfig): string {
  return config.executionInfo?.taskId ?? "";
}

/** What the next `interrupt()` would return. Once it has returned, the engine keeps even a wrong answer for good. */
export function peekAnswer(config: NodeConfig): unknown {
  const scratchpad: Scratchpad = config.configurable?.__pregel_scratchpad;
  const { interruptCounter, resume, nullResume } = scratchpad;
  return interruptCounter + 1 < resume.length ? resume[interruptCounter + 1] : nullResume;
}

/** The engine would offer a bare answer again each time that the thread is invoked, until it leaves its checkpoint. */
export async function forgetBareAnswer(config: NodeConfig): Promise<void> {
  const { thread_id, checkpoint_map } = config.configurable ?? {};
  const root = { configurable: { thread_id, checkpoint_ns: "", checkpoint_id: checkpoint_map?.[""] } };
  await getCheckpointer(config)?.putWrites(root, [["__resume__", undefined]], "00000000-0000-0000-0000-000000000000");
}

/** Which of its node's subgraph calls this is, from 0. */
export function countSubgraphCall(config: NodeConfig): number {
  const scratchpad = config.configurable?.__pregel_scratchpad ?? { subgraphCounter: 0 };
  return scratchpad.subgraphCounter++;
}

/** The answer that was given to an interrupt with an id of our own making. */
export function peekAnswerById(config: NodeConfig, id: string): unknown {
  return config.configurable?.__pregel_resume_map?.[id];
}

export function hasAnswersById(config: NodeConfig): boolean {
  return config.configurable?.__pregel_resume_map !== undefined;
}

/** Whether an answer has been given, by id, to a question of this node's. */
export function isAnswered(config: NodeConfig): boolean {
  return config.configurable?.__pregel_scratchpad.resume.length > 0;
}

/**
 * The config for a node's `index`th subgraph call. The engine numbers calls as they arrive, which differs on resume.
 * It also leaves a listener on the signal for each call, so the subgraph gets none: its steps watch the run's own.
 */
export function subgraphConfig({ signal: _, ...config }: NodeConfig, index: number, extra: object): NodeConfig {
  const scratchpad = { ...config.configurable?.__pregel_scratchpad, subgraphCounter: index };
  const configurable = {
    ...config.configurable,
    ...extra,
    __pregel_scratchpad: scratchpad,
    __pregel_abort_signals: undefined,
  };
  return { ...config, configurable };
}

/** A node runs when the channel of this name, followed by its own, is written. */
const TRIGGER = "branch:to:";

/** The nodes that a checkpoint would run next. */
export function pendingNodes(channelValues: Values): string[] {
  return Object.entries(channelValues).flatMap(([channel, value]) =>
    channel.startsWith(TRIGGER) && value !== undefined ? [channel.slice(TRIGGER.length)] : [],
  );
}

export function finishedTasks({ pendingWrites = [] }: CheckpointTuple): Set<string> {
  return new Set(pendingWrites.flatMap(([task, channel]) => (channel.startsWith("__") ? [] : [task])));
}

/** The ids of a checkpoint's open questions, or of one task's. */
export function openQuestions(saved: CheckpointTuple, only?: string): string[] {
  const finished = finishedTasks(saved);
  const open = (saved.pendingWrites ?? []).filter(
    ([task, channel]) => channel === "__interrupt__" && !finished.has(task) && (only ?? task) === task,
  );
  return open.flatMap(([, , value]) => [value as Interrupt | Interrupt[]].flat().map(({ id }) => id as string));
}

type Graph = CompiledStateGraph<Values, Values, string>;
export type NodeFunction = (values: Values, config: NodeConfig) => Promise<object>;

const triggersOf = (nodes: string[]): [string, null][] =>
  nodes.flatMap((node) => (node === END ? [] : [[TRIGGER + node, null]]));
const edgesFrom = ({ builder }: Graph, node: string): string[] =>
  [...builder.edges].flatMap(([from, to]) => (from === node ? [to] : []));

/** The engine's own trigger throws whenever it is found empty, which is at every step for every other node. */
class Trigger extends ValueChannel {
  constructor(stored?: unknown) {
    super({ fold: (_, writes) => writes.at(-1) }, stored);
  }

  override fromCheckpoint(stored?: unknown): this {
    return new Trigger(stored) as this;
  }

  override update(writes: unknown[]): boolean {
    return super.update(writes.length === 0 ? [undefined] : writes);
  }
}

/** Tells the callbacks of a node as the engine would, except that a pause is no error. */
async function reportNode(name: string, run: NodeFunction, values: Values, config: NodeConfig): Promise<object> {
  const callbacks = await getCallbackManagerForConfig(config);
  const chain = callbacks && (await startChain(callbacks, name, values));
  const returned = await run(values, { ...config, callbacks: chain?.getChild() }).catch(async (error: unknown) => {
    await (isGraphInterrupt(error) ? chain?.handleChainEnd({}) : chain?.handleChainError(error));
    throw error;
  });
  await chain?.handleChainEnd(returned);
  return returned;
}

/**
 * Cuts what the engine spends around each node. It would wrap a node and its writes in a chain of runnables.
 * Here the node is called, and its writes are sent, directly.
 */
export function streamline(graph: Graph, functions: Map<string, NodeFunction>): void {
  for (const [name, run] of functions) {
    const node = graph.nodes[name] as Graph["nodes"][string];
    const edges = triggersOf(edgesFrom(graph, name));
    const direct = async (values: Values, config: NodeConfig): Promise<object> => {
      const returned = await run(values, config);
      const [update, next] = isCommand(returned)
        ? [returned.update, triggersOf(returned.goto as string[])]
        : [returned, edges];
      const writes = Object.entries(update ?? {}).filter(([channel]) => channel in graph.builder.channels);
      config.configurable?.__pregel_send([...writes, ...next]);
      return returned;
    };
    const invoke = (values: Values, config: NodeConfig): unknown =>
      outsideGraph(() => (config.callbacks ? reportNode(name, direct, values, config) : direct(values, config)));
    node.getNode = () => ({ invoke }) as never;
    graph.channels[TRIGGER + name] = new Trigger();
  }
}

/** Makes a graph that takes no input begin at its first nodes, without the superstep that would pass the input on. */
export function skipStart(graph: Graph): void {
  const first = Object.fromEntries(triggersOf(edgesFrom(graph, START)));
  if (Object.keys(first).length > 0)
    Object.assign(graph, { inputChannels: Object.keys(first), _validateInput: async () => first });
}

/** The checkpoint from which this node runs. */
export function checkpointConfig({ executionInfo }: NodeConfig): NodeConfig {
  const namespace = executionInfo?.checkpointNs.split("|").slice(0, -1).join("|");
  return {
    configurable: {
      thread_id: executionInfo?.threadId,
      checkpoint_ns: namespace,
      checkpoint_id: executionInfo?.checkpointId,
    },
  };
}

/** Only the first superstep of a resumed run can have run before, unless a hand-written graph retries the node. */
export function mayHaveRun(config: NodeConfig): boolean {
  return config.configurable?.__pregel_resuming === true || (config.executionInfo?.nodeAttempt ?? 1) > 1;
}
