// A compiled graph whose threads are durable runs. It keeps nothing: each call goes to a run, and shows what that holds.

import type { Callbacks } from "@langchain/core/callbacks/manager";
import { ensureConfig, mergeConfigs } from "@langchain/core/runnables";
import {
  type Command,
  CompiledStateGraph,
  GraphInterrupt,
  type Interrupt,
  isCommand,
  START,
  StateGraph,
  type StateSnapshot,
} from "@langchain/langgraph";
import { z } from "zod";
import type { TokenListener } from "../../core/conversation/token-stream.js";
import { invalidInput } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { fieldNames } from "../../core/state/field-refs.js";
import { joinNode } from "../../core/tracing/trace-step.js";
import { copy, pick, type Values } from "../../core/values/copy.js";
import { toJson } from "../../core/values/json.js";
import { showConversations } from "../chat.js";
import { isNested, type NodeConfig, servedUser } from "../internals.js";
import { MessageStream } from "../message-stream.js";
import { type AnyGraph, getStateGraph } from "../state-graph.js";
import type { CompileOptions, Options } from "./call.js";
import { SOURCE } from "./compile.js";
import { isServed, shownEvents, withResponse } from "./output.js";
import { identifyCaller, takeParentAnswers } from "./parent.js";

/** Where a thread's newest run stands. */
export interface ThreadState {
  runId: string;
  checkpointId: string;
  updatedAt: string;
  values: Values;
  /** One for each node that runs next. */
  tasks: StateSnapshot["tasks"];
}

export interface ThreadCall {
  thread: string | undefined;
  /** The execution of another graph's node that the run belongs to, and whether that may have begun one before. */
  caller?: { id: string; mayHaveRun: boolean } | undefined;
  input?: unknown;
  /** An answer, or answers by id. A node of another graph gets them once it is known to have a run. */
  resume?: unknown;
  takeResume?: (() => Promise<unknown>) | undefined;
  by: string | undefined;
  context: unknown;
  callbacks: Callbacks | undefined;
  signal: AbortSignal | undefined;
  onToken: TokenListener | undefined;
  onSuperstep: ((updates: [node: string, update: Values][], values: Values) => void) | undefined;
}

export interface Threads {
  load(thread: string): Promise<ThreadState | undefined>;
  /** Takes the thread on until it has ended or waits. A failure is thrown. */
  run(call: ThreadCall): Promise<ThreadState>;
}

type Chunk = [namespace: string[], mode: string, payload: unknown];
type Work = (config: NodeConfig) => Promise<void>;

const WORK = "__baton_work";

/** The work runs as this graph's one node, so the engine sets up callbacks and streams, and is shown no value. */
const host = new StateGraph(z.object({}))
  .addNode("run", async (_, config: NodeConfig) => (await config.configurable?.[WORK](config)) ?? {})
  .addEdge(START, "run")
  .compile({ checkpointer: false }) as unknown as AnyGraph;

const refuseEdit = (what: string): unknown =>
  withResponse(
    invalidInput(
      `A durable run's past is fixed, so it takes no ${what}. Use rerun to change an input or repeat a step.`,
    ),
  );

function readThreadId({ configurable }: NodeConfig): string {
  const id = configurable?.thread_id;
  if (typeof id === "string" || typeof id === "number") return String(id);
  throw invalidInput("A durable graph needs a thread. Call it with { configurable: { thread_id } }.");
}

function readCommand({ resume, update, goto }: Command): unknown {
  if (update !== undefined || [goto ?? []].flat().length > 0) throw refuseEdit("update and no goto");
  return resume;
}

/** Tells the engine's message streams what each agent says. */
function hearMessages(config: NodeConfig): { onToken: TokenListener | undefined; end(): void } {
  const streams = new Map<string, MessageStream>();
  const onToken: TokenListener = (token, id) => {
    const metadata = { ...config.metadata, langgraph_node: token.step.split("/").at(-1) };
    if (!streams.has(token.step)) streams.set(token.step, new MessageStream({ ...config, metadata }));
    streams.get(token.step)?.add(token, id);
  };
  function end(): void {
    for (const stream of streams.values()) stream.end();
  }
  return { onToken: new MessageStream(config).isHeard ? onToken : undefined, end };
}

function formatChunk([namespace, mode, payload]: Chunk, call: Options): unknown {
  const { subgraphs, encoding, streamMode } = call;
  if (encoding && !("version" in call)) return [subgraphs ? namespace : null, mode, payload];
  const parts = [...(subgraphs ? [namespace] : []), ...(Array.isArray(streamMode) ? [mode] : [])];
  return parts.length > 0 ? [...parts, payload] : payload;
}

export function compileDurable(
  source: { workflow: object; options: CompileOptions },
  definition: WorkflowDefinition,
  threads: Threads,
): AnyGraph {
  const plain = getStateGraph(definition);
  const fields = plain.streamChannels as string[];
  const show = (values: Values, keys = fields): Values =>
    copy(pick({ decisions: [], openIssues: [], ...values }, keys));
  const serve = (value: unknown): unknown => showConversations(definition.fields, toJson(value));

  function toSnapshot(state: ThreadState | undefined, thread_id: string): StateSnapshot {
    if (!state) return { values: {}, next: [], tasks: [], config: { configurable: { thread_id } } };
    const { runId, checkpointId, updatedAt, values, tasks } = state;
    return {
      values: show(values),
      next: tasks.map(({ name }) => name),
      tasks,
      config: { configurable: { thread_id, checkpoint_ns: "", checkpoint_id: checkpointId } },
      metadata: { source: "loop", step: 0, parents: {}, ...{ runId } },
      createdAt: updatedAt,
    };
  }

  async function loadNewest(config: NodeConfig): Promise<ThreadState | undefined> {
    const state = await threads.load(readThreadId(config));
    const wanted = config.configurable?.checkpoint_id;
    if (wanted && wanted !== state?.checkpointId) throw refuseEdit("checkpoint_id but its newest");
    return state;
  }

  async function describeCall(input: unknown, config: NodeConfig): Promise<Partial<ThreadCall>> {
    if (isNested(config)) {
      const thread = config.configurable?.thread_id === undefined ? undefined : readThreadId(config);
      // As a node of another graph, it is handed all of that graph's state.
      const own = pick((input ?? {}) as Values, fieldNames(definition.spec.input));
      return { thread, input: own, caller: identifyCaller(config), takeResume: () => takeParentAnswers(config) };
    }
    if (config.configurable?.checkpoint_id) await loadNewest(config);
    const thread = readThreadId(config);
    return isCommand(input) ? { thread, resume: readCommand(input) } : { thread, input: input ?? undefined };
  }

  class DurableGraph extends CompiledStateGraph<Values, Values, string> {
    get [SOURCE](): typeof source {
      return source;
    }

    #merge(call: NodeConfig): NodeConfig {
      return mergeConfigs(this.config, ensureConfig(call));
    }

    override async *_streamIterator(input: never, call: Options & { lastOnly?: true } = {}): AsyncGenerator<never> {
      const config = this.#merge(call);
      if (call.interruptBefore?.length || call.interruptAfter?.length)
        throw invalidInput("A durable run pauses only at its own waits. Add a human step, or a review.");
      const described = await describeCall(input, config);
      const modes: string[] = [call.streamMode ?? this.streamMode].flat();
      const keys = call.outputKeys === undefined ? fields : ([call.outputKeys].flat() as string[]);
      const isHeard = !call.lastOnly && (modes.includes("updates") || modes.includes("values"));
      let running: Promise<ThreadState> | undefined;

      const work: Work = async (node) => {
        const messages = hearMessages(node);
        const write = (mode: string, payload: unknown): void => node.writer?.([mode, payload]);
        const onSuperstep: ThreadCall["onSuperstep"] = (updates, values) => {
          messages.end();
          for (const [name, update] of updates) write("updates", { [name]: copy(pick(update, keys)) });
          if (modes.includes("values")) write("values", show(values, keys));
        };
        running = threads.run({
          thread: undefined,
          ...described,
          ...{
            by: servedUser(node).name,
            context: config.context,
            callbacks: joinNode(node.callbacks),
            signal: node.signal,
          },
          onToken: messages.onToken,
          onSuperstep: isHeard ? onSuperstep : undefined,
        });
        // The words of a refusal may quote a value, so they go to the caller alone.
        await running.catch(() => {});
        messages.end();
      };

      const served = isServed(config.configurable) && !isNested(config);
      let lastValues: unknown;
      function* emit(...chunk: Chunk): Generator<never> {
        if (chunk[1] === "values") lastValues = chunk[2];
        const shown = served && chunk[1] !== "messages" ? serve(chunk[2]) : chunk[2];
        if (modes.includes(chunk[1])) yield formatChunk([chunk[0], chunk[1], shown], call) as never;
      }
      const hosted = host._streamIterator({} as never, {
        ...(config as Options),
        ...{ runName: call.runName ?? this.name, outputKeys: undefined, encoding: undefined, subgraphs: true },
        streamMode: modes.includes("messages") ? ["custom", "messages"] : ["custom"],
        configurable: { ...config.configurable, [WORK]: work },
      }) as AsyncGenerator<Chunk>;
      try {
        for await (const [, mode, payload] of hosted)
          yield* mode === "custom" ? emit([], ...(payload as [string, unknown])) : emit([], mode, payload);
      } finally {
        // A call that is stopped gives its run up before it returns.
        await running?.catch(() => {});
      }

      const state = await (running as Promise<ThreadState>);
      const interrupts: Interrupt[] = state.tasks.flatMap((task) => task.interrupts);
      if (interrupts.length > 0 && isNested(config)) throw new GraphInterrupt(interrupts);
      if (lastValues === undefined) yield* emit([], "values", show(state.values, keys));
      if (interrupts.length > 0)
        for (const mode of ["updates", "values"]) yield* emit([], mode, { __interrupt__: interrupts });
      // The server learns from this whether the thread waits.
      const snapshot = toSnapshot(modes.some((mode) => /debug|checkpoints/.test(mode)) ? state : undefined, "");
      snapshot.config.configurable = { ...snapshot.config.configurable, thread_id: described.thread };
      yield* emit([], "debug", { type: "checkpoint", step: 0, timestamp: state.updatedAt, payload: snapshot });
      if (!("version" in call)) yield* emit([], "checkpoints", snapshot);
    }

    override invoke(input: never, call: Options = {}): Promise<never> {
      const lastOnly = (call.streamMode ?? "values") === "values";
      return super.invoke(input, { ...call, ...(lastOnly && { lastOnly }) } as never) as never;
    }

    override streamEvents(input: never, call: Options & { version: string }, more?: never): never {
      return shownEvents(super.streamEvents(input, call as never, more), call, serve) as never;
    }

    override async getState(call: NodeConfig): Promise<StateSnapshot> {
      const config = this.#merge(call);
      const snapshot = toSnapshot(await loadNewest(config), readThreadId(config));
      // Only the server gives this graph a checkpointer, which stays unused.
      return this.checkpointer ? { ...snapshot, values: serve(snapshot.values) } : snapshot;
    }

    /** Only the newest state. The run's audit is its history. */
    override async *getStateHistory(call: NodeConfig, options?: { before?: unknown }): AsyncGenerator<StateSnapshot> {
      const snapshot = await this.getState(call);
      if (snapshot.metadata && !options?.before) yield snapshot;
    }

    override async bulkUpdateState(): Promise<never> {
      throw refuseEdit("update");
    }
  }

  return new DurableGraph({ ...plain, checkpointer: undefined } as never);
}
