// One call of a compiled graph: its runtime, its trace, and its rollback if it fails.

import type { Callbacks } from "@langchain/core/callbacks/manager";
import { mergeConfigs } from "@langchain/core/runnables";
import { type BaseCheckpointSaver, CompiledStateGraph, isGraphInterrupt } from "@langchain/langgraph";
import pLimit from "p-limit";
import { hasSensitiveFields, parseContexts, type WorkflowDefinition } from "../../core/flow/definition.js";
import type { Model } from "../../core/model.js";
import { RunSecrets } from "../../core/redaction/run-secrets.js";
import type { Prices } from "../../core/steps/recorder.js";
import type { Journal, Runtime } from "../../core/steps/runtime.js";
import { splitCallbacks, traceGraph } from "../../core/tracing/trace-graph.js";
import { isPlainObject, mapValues } from "../../core/values/copy.js";
import { unseal } from "../../core/values/sealed.js";
import { getGraph } from "../../engine/build-graph.js";
import { HIDDEN } from "../../engine/channels.js";
import { rootScope } from "../../engine/scope.js";
import { ENGINE, isNested, type NodeConfig, outsideGraph, servedUser } from "../internals.js";
import { ThreadSecrets } from "../kept-secrets.js";
import type { AnyGraph } from "../state-graph.js";
import { scopeConfig, unwrapFailure } from "../subgraph.js";
import { getTenantThreads } from "./exclusive.js";
import { checkInput, findAddress, loadThread, mayRestartItems, type RollbackClass } from "./input.js";
import { isServed, shownChunk } from "./output.js";

export interface CompileOptions<Context = unknown> {
  checkpointer?: BaseCheckpointSaver;
  model?: Model;
  /** By a model's name, in US dollars for a million tokens. They win over the built-in table. */
  prices?: Prices;
  /** LangChain handlers, which are told of each call, step, model call and tool call. */
  callbacks?: Callbacks;
  context?: Context;
}

export type Options = NonNullable<Parameters<AnyGraph["stream"]>[1]>;

interface Compiled {
  definition: WorkflowDefinition;
  options: CompileOptions;
  Undoing: RollbackClass;
  /** Gives a value as the LangGraph server is to send it. */
  serve(value: unknown): unknown;
}

/** `config` is the graph's own, with the call's laid over it. */
export async function* streamCall(
  { definition, options, Undoing, serve }: Compiled,
  graph: AnyGraph,
  input: unknown,
  call: Options,
  config: NodeConfig,
): AsyncGenerator<never> {
  const address = findAddress(graph, config);
  const givenContext = options.context ?? config.context;
  const rollback =
    definition.onFailure || mayRestartItems(definition) ? new Undoing(definition, address, givenContext) : undefined;
  const contexts = await parseContexts(definition, givenContext);
  const admitted = await checkInput({ definition, graph, config, rollback }, input);

  const isSensitive = hasSensitiveFields(definition);
  const secrets = address && isSensitive ? new ThreadSecrets(definition, address, isNested(config)) : new RunSecrets();
  const first = isPlainObject(admitted) ? mapValues(admitted, (stored) => unseal(stored).value) : {};
  secrets.learn(definition.sensitive, [first]);
  const { callbacks } = mergeConfigs({ callbacks: graph.config?.callbacks }, { callbacks: call.callbacks });
  const { listeners, streams } = isSensitive ? splitCallbacks(callbacks) : {};
  listeners?.addTags(config.tags ?? []);
  listeners?.addMetadata(config.metadata ?? {});
  const journal: Journal | undefined = rollback && {
    open: (seed) => rollback.open(seed, seed === first[HIDDEN.seed]),
    stage: (entry) => rollback.stage(entry),
    saveProgress: (...saved) => rollback.saveProgress(...saved),
    flush: () => rollback.flush(),
  };
  const user = config.configurable?.langgraph_auth_user;
  const runtime: Runtime = {
    ...{ engine: ENGINE, runId: config.configurable?.thread_id, model: options.model, prices: options.prices },
    tenant:
      getTenantThreads(address?.checkpointer)?.tenant ?? servedUser({ serverInfo: { user } } as NodeConfig).tenant,
    ...{ secrets, ...contexts, thread: { isMasked: !!listeners, journal } },
    ...(rollback && { recorder: rollback.recorder, effects: rollback.effects }),
    ...(config.maxConcurrency && { limit: pLimit(config.maxConcurrency) }),
  };

  async function* runEngine(): AsyncGenerator<unknown> {
    // The engine would add the graph's own callbacks to those that it is given.
    const engine = listeners
      ? Object.assign(Object.create(graph), { config: { ...graph.config, callbacks: undefined } })
      : graph;
    try {
      yield* CompiledStateGraph.prototype._streamIterator.call(engine, admitted, {
        ...call,
        ...(streams && { callbacks: streams }),
        ...(call.checkpointDuring === undefined && { durability: call.durability ?? "sync" }),
        // Every loop in a flow has its own bound.
        recursionLimit: 2 ** 31,
        // Under a limit the engine can skip tasks. `Runtime.limit` holds step bodies back instead.
        maxConcurrency: Number.MAX_SAFE_INTEGER,
        configurable: { ...call.configurable, ...scopeConfig(rootScope(runtime)) },
      });
    } catch (thrown) {
      const error = unwrapFailure(thrown);
      if (!rollback || !definition.onFailure) throw error;
      const seen = (await loadThread(graph, config))?.checkpoint.versions_seen;
      const mayHaveRun = (step: string): boolean => {
        const [node] = [...getGraph(definition).nodes].find(([, { owner }]) => owner === step) ?? [];
        return !seen || node === undefined || node in seen;
      };
      throw await outsideGraph(() => rollback.rollBack(error, { ...runtime, signal: config.signal }, mayHaveRun));
    }
  }

  const served = isServed(config.configurable) && !isNested(config);
  const run = {
    workflow: definition.spec.name,
    id: runtime.runId,
    tenant: runtime.tenant,
    masked: listeners && { listeners, secrets },
  };
  for await (const chunk of traceGraph(run, runEngine(), isGraphInterrupt))
    yield shownChunk(chunk, call.streamMode ?? graph.streamMode[0], served ? serve : undefined) as never;
}
