import {
  type BaseCheckpointSaver,
  CompiledStateGraph,
  END,
  isCommand,
  isInterrupted,
  type StateSnapshot,
} from "@langchain/langgraph";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { MODEL, PRICES } from "../../core/model.js";
import { ANY, checkOptions, type Rules } from "../../core/options.js";
import { CALLBACKS } from "../../core/tracing/scope.js";
import { isPlainObject, type Values } from "../../core/values/copy.js";
import { toJson } from "../../core/values/json.js";
import { readResult } from "../../engine/input-result.js";
import { showConversations } from "../chat.js";
import { finishedTasks, getCheckpointer, isNested, type NodeConfig } from "../internals.js";
import { refuseEditOverProgress } from "../kept-progress.js";
import type { AnyGraph } from "../state-graph.js";
import { getStateGraph } from "../state-graph.js";
import { type CompileOptions, type Options, streamCall } from "./call.js";
import { checkEdits, nextNodes } from "./edit-state.js";
import { holdThread } from "./exclusive.js";
import { findAddress, loadThread, type RollbackClass } from "./input.js";
import { shownEvents, shownState, withResponse } from "./output.js";
import { findStrayNode } from "./resume.js";

const OPTIONS: Rules<CompileOptions> = {
  checkpointer: ANY,
  model: MODEL,
  prices: PRICES,
  callbacks: CALLBACKS,
  context: ANY,
};

/** On a compiled graph: the workflow and the options that it came from. It survives `withConfig`. */
export const SOURCE: unique symbol = Symbol.for("baton.source");

type Updates = Parameters<AnyGraph["bulkUpdateState"]>[1];

function rethrowWithResponse(error: unknown): never {
  throw withResponse(error);
}

export function compileWorkflow(
  workflow: object,
  definition: WorkflowDefinition,
  options: CompileOptions,
  Undoing: RollbackClass,
): AnyGraph {
  checkOptions("compile", options, OPTIONS);

  const serve = (value: unknown): unknown => showConversations(definition.fields, toJson(value));

  /** The newest `previous` code that fits a thread which this code does not. */
  async function findPrevious(graph: AnyGraph, config: NodeConfig): Promise<AnyGraph | undefined> {
    const saved = definition.previous.length > 0 && (await loadThread(graph, config));
    if (!saved || findStrayNode(graph, saved) === undefined) return undefined;
    const older = definition.previous.find((each) => findStrayNode(getStateGraph(each), saved) === undefined);
    const { checkpointer, store, config: own } = graph;
    return (
      older && Object.assign(compileWorkflow(workflow, older, options, Undoing), { checkpointer, store, config: own })
    );
  }

  class WorkflowGraph extends CompiledStateGraph<Values, Values, string> {
    get [SOURCE](): { workflow: object; options: CompileOptions } {
      return { workflow, options };
    }

    override async *_streamIterator(input: never, call: Options = {}): AsyncGenerator<never> {
      const configurable = { ...this.config?.configurable, ...call.configurable };
      const config = { ...this.config, ...call, configurable };
      const older = (input === null || input === undefined || isCommand(input)) && (await findPrevious(this, config));
      if (older) return yield* older._streamIterator(input, call) as AsyncGenerator<never>;
      const address = findAddress(this, config);
      const run = (): AsyncGenerator<never> =>
        streamCall({ definition, options, Undoing, serve }, this, input, call, config);
      yield* address && !isNested(config)
        ? holdThread(address.checkpointer, String(address.thread), call.signal, run)
        : run();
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
      const older = await findPrevious(this, {
        configurable: { ...this.config?.configurable, ...call[0].configurable },
      });
      if (older) return older.getState(...call);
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

  const { checkpointer, callbacks } = options;
  const graph = new WorkflowGraph({ ...getStateGraph(definition), checkpointer } as never);
  return callbacks ? graph.withConfig({ callbacks }) : graph;
}
