// A workflow as plain LangGraph: the engine's own compiled graph, with Baton's checks at the door.

import {
  type BaseCheckpointSaver,
  type CheckpointTuple,
  Command,
  CompiledStateGraph,
  END,
  isCommand,
  isGraphInterrupt,
  isInterrupted,
  type StateSnapshot,
} from "@langchain/langgraph";
import pLimit from "p-limit";
import { BatonError } from "../../core/errors.js";
import { hasSensitiveFields, parseContexts, type WorkflowDefinition } from "../../core/flow/definition.js";
import { MODEL, type Model, PRICES } from "../../core/model.js";
import { ANY, checkOptions, type Rules } from "../../core/options.js";
import { RunSecrets } from "../../core/redaction/run-secrets.js";
import type { Prices } from "../../core/steps/recorder.js";
import type { Runtime } from "../../core/steps/runtime.js";
import { traceGraph } from "../../core/tracing/trace-run.js";
import { isPlainObject, mapValues, type Values } from "../../core/values/copy.js";
import { toJson } from "../../core/values/json.js";
import { unseal } from "../../core/values/sealed.js";
import { parseInput, readResult } from "../../engine/input-result.js";
import { rootScope } from "../../engine/scope.js";
import { continueConversation, showConversations } from "../chat.js";
import {
  ENGINE,
  finishedTasks,
  getCheckpointer,
  isNested,
  type NodeConfig,
  openQuestions,
  servedUser,
} from "../internals.js";
import { refuseEditOverProgress } from "../kept-progress.js";
import { ThreadSecrets } from "../kept-secrets.js";
import type { AnyGraph } from "../state-graph.js";
import { getStateGraph } from "../state-graph.js";
import { scopeConfig, unwrapFailure } from "../subgraph.js";
import { refuseWithdrawn } from "../waits.js";
import { checkEdits, freshStart, nextNodes, parseEdit } from "./edit-state.js";
import { isServed, shownChunk, shownEvents, shownState, withResponse } from "./output.js";
import { checkNodes, keyAnswers } from "./resume.js";
import { RollbackNotice } from "./rollback-notice.js";

export interface CompileOptions<Context = unknown> {
  checkpointer?: BaseCheckpointSaver;
  model?: Model;
  /** By a model's name, in US dollars for a million tokens. They win over the built-in table. */
  prices?: Prices;
  context?: Context;
}

const OPTIONS: Rules<CompileOptions> = { checkpointer: ANY, model: MODEL, prices: PRICES, context: ANY };

/** On a compiled graph: the workflow and the options that it came from. It survives `withConfig`. */
export const SOURCE: unique symbol = Symbol.for("baton.source");

type Options = NonNullable<Parameters<AnyGraph["stream"]>[1]>;
type Updates = Parameters<AnyGraph["bulkUpdateState"]>[1];

/** A thread's checkpoint. A graph inside another, or a subgraph's checkpoint, is the outer graph's business. */
function loadThread(graph: AnyGraph, config: NodeConfig): Promise<CheckpointTuple | undefined> | undefined {
  const checkpointer = getCheckpointer(config) ?? graph.checkpointer;
  const { thread_id, checkpoint_id, checkpoint_ns } = config.configurable ?? {};
  if (typeof checkpointer !== "object" || isNested(config) || checkpoint_ns) return undefined;
  return checkpointer.getTuple({ configurable: { thread_id, checkpoint_ns: "", checkpoint_id } });
}

function openSecrets(definition: WorkflowDefinition, graph: AnyGraph, config: NodeConfig): RunSecrets {
  const checkpointer = getCheckpointer(config) ?? graph.checkpointer;
  const { thread_id } = config.configurable ?? {};
  if (typeof checkpointer !== "object" || thread_id === undefined || !hasSensitiveFields(definition))
    return new RunSecrets();
  return new ThreadSecrets(definition, checkpointer, thread_id, isNested(config));
}

function rethrowWithResponse(error: unknown): never {
  throw withResponse(error);
}

async function checkInput(
  definition: WorkflowDefinition,
  graph: AnyGraph,
  input: unknown,
  config: NodeConfig,
): Promise<unknown> {
  if (input !== null && input !== undefined && !isCommand(input)) {
    // As a node of another graph, it is handed all of that graph's state.
    const own = isNested(config)
      ? Object.fromEntries(definition.spec.input.map(({ name }) => [name, (input as Values)[name]]))
      : input;
    const loadValues = async (): Promise<Values | undefined> =>
      (await loadThread(graph, config))?.checkpoint.channel_values;
    const continued = await continueConversation(definition, loadValues, own);
    return freshStart(definition, graph, continued ?? (await parseInput(definition, own)));
  }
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
  try {
    if (saved && resume !== undefined) resume = keyAnswers(openQuestions(saved), resume);
  } catch (error) {
    const checkpointer = (getCheckpointer(config) ?? graph.checkpointer) as BaseCheckpointSaver;
    await refuseWithdrawn(checkpointer, config.configurable?.thread_id, resume);
    throw error;
  }
  const update = (await parseEdit({ definition, graph, saved }, command?.update)) as Values;
  return command && new Command({ resume, goto: command.goto, update });
}

export function compileWorkflow(workflow: object, definition: WorkflowDefinition, options: CompileOptions): AnyGraph {
  checkOptions("compile", options, OPTIONS);

  const serve = (value: unknown): unknown => showConversations(definition.fields, toJson(value));

  const rollbackNotice = new RollbackNotice(definition);

  class WorkflowGraph extends CompiledStateGraph<Values, Values, string> {
    get [SOURCE](): { workflow: object; options: CompileOptions } {
      return { workflow, options };
    }

    override async *_streamIterator(input: never, call: Options = {}): AsyncGenerator<never> {
      const config: NodeConfig = {
        ...this.config,
        ...call,
        configurable: { ...this.config?.configurable, ...call.configurable },
      };
      const runtime: Runtime = {
        engine: ENGINE,
        runId: config.configurable?.thread_id,
        tenant: servedUser({ serverInfo: { user: config.configurable?.langgraph_auth_user } } as NodeConfig).tenant,
        model: options.model,
        prices: options.prices,
        secrets: openSecrets(definition, this, config),
        ...(await parseContexts(definition, options.context ?? config.context)),
        ...(config.maxConcurrency && { limit: pLimit(config.maxConcurrency) }),
      };
      rollbackNotice.warn();
      const admitted = await checkInput(definition, this, input, config);
      if (isPlainObject(admitted))
        runtime.secrets?.learn(definition.sensitive, [mapValues(admitted, (stored) => unseal(stored).value)]);
      const durability = call.checkpointDuring === undefined ? { durability: call.durability ?? "sync" } : {};
      try {
        const chunks = super._streamIterator(admitted as never, {
          ...call,
          ...durability,
          // Every loop in a flow has its own bound.
          recursionLimit: 2 ** 31,
          // Under a limit the engine can skip tasks. `Runtime.limit` holds step bodies back instead.
          maxConcurrency: Number.MAX_SAFE_INTEGER,
          configurable: { ...call.configurable, ...scopeConfig(rootScope(runtime)) },
        });
        const served = isServed(config.configurable) && !isNested(config);
        const run = { workflow: definition.spec.name, id: runtime.runId, tenant: runtime.tenant };
        for await (const chunk of traceGraph(run, chunks, isGraphInterrupt))
          yield shownChunk(chunk, call.streamMode ?? this.streamMode[0], served ? serve : undefined) as never;
      } catch (error) {
        throw rollbackNotice.explain(unwrapFailure(error));
      }
    }

    override async invoke(input: never, call?: Options): Promise<never> {
      const values = await super.invoke(input, call as never);
      const whole = isPlainObject(values) && !isInterrupted(values) && !call?.outputKeys;
      return (whole ? { ...(await readResult(definition, values)), ...(values as Values) } : values) as never;
    }

    override streamEvents(input: never, call: Options & { version: string }, more?: never): never {
      return shownEvents(super.streamEvents(input, call as never, more), call, serve) as never;
    }

    override async getState(...call: Parameters<AnyGraph["getState"]>): Promise<StateSnapshot> {
      const snapshot = shownState(await super.getState(...call), serve);
      // The engine goes on listing the answered question of a branch that has ended, until all branches have.
      const mayBeStale = snapshot.tasks.length > 1 && !call[0].configurable?.checkpoint_id;
      const saved = mayBeStale && (await loadThread(this, snapshot.config));
      if (!saved) return snapshot;
      const finished = finishedTasks(saved);
      const tasks = snapshot.tasks.map((task) => (finished.has(task.id) ? { ...task, interrupts: [] } : task));
      return { ...snapshot, tasks };
    }

    override async *getStateHistory(...call: Parameters<AnyGraph["getStateHistory"]>): AsyncGenerator<StateSnapshot> {
      for await (const snapshot of super.getStateHistory(...call)) yield shownState(snapshot, serve);
    }

    override async bulkUpdateState(start: NodeConfig, supersteps: Updates): Promise<NodeConfig> {
      let config = start;
      for (const { updates } of supersteps) {
        const configurable: Values = {
          checkpoint_ns: "",
          ...this.config?.configurable,
          ...start.configurable,
          ...config.configurable,
        };
        const saved = await loadThread(this, { configurable });
        const edits = await checkEdits({ definition, graph: this, saved }, updates).catch(rethrowWithResponse);
        // Unless the edit stands in for a branch, all branches start again, and a finished one must not report twice.
        const standsIn = edits.some(({ asNode }) => asNode === END || nextNodes(saved).includes(asNode as string));
        if (saved && !standsIn) {
          configurable.checkpoint_id = saved.checkpoint.id;
          const checkpointer = (getCheckpointer({ configurable }) ?? this.checkpointer) as BaseCheckpointSaver;
          await refuseEditOverProgress(checkpointer, saved).catch(rethrowWithResponse);
        }
        config = await super.bulkUpdateState({ ...start, configurable }, [{ updates: edits }]);
      }
      return config;
    }
  }

  return new WorkflowGraph({ ...getStateGraph(definition), checkpointer: options.checkpointer } as never);
}
