// Makes a StateGraph of a workflow's graph.

import { type BaseChannel, Command, type CompiledStateGraph, END, START, StateGraph } from "@langchain/langgraph";
import { z } from "zod";
import { getAnswerRules, type WorkflowDefinition } from "../core/flow/definition.js";
import { buildObjectSchema, type FieldRef, fieldNames, optionalFields } from "../core/state/field-refs.js";
import { mapValues, pick, type Values } from "../core/values/copy.js";
import { type JsonSchema, toJsonSchema } from "../core/values/json.js";
import { seal } from "../core/values/sealed.js";
import { getGraph } from "../engine/build-graph.js";
import { HIDDEN } from "../engine/channels.js";
import type { Graph, GraphNode } from "../engine/graph.js";
import { ChannelSchema, toEngineChannel } from "./channels.js";
import { type NodeFunction, skipStart, streamline } from "./internals.js";
import { ThreadSecrets } from "./kept-secrets.js";
import { invokeSubgraph, readScope } from "./subgraph.js";
import { runTask } from "./task.js";
import type { Won } from "./waits.js";

export type AnyGraph = CompiledStateGraph<Values, Values, string>;
type Builder = StateGraph<ChannelSchema, Values, Values, string>;
type Channels = Record<string, BaseChannel>;

const NOTES = ["decisions", "openIssues"];

export const notesSchema = {
  decisions: z.array(z.looseObject({ step: z.string(), settled: z.string() })),
  openIssues: z.array(z.object({ id: z.string(), step: z.string(), text: z.string() })),
};

const orEnd = (nodes: string[]): string[] => (nodes.length > 0 ? nodes : [END]);

function toNodeFunction(
  definition: WorkflowDefinition,
  node: GraphNode,
  subgraphs: Map<string | undefined, AnyGraph>,
): NodeFunction {
  const rules = getAnswerRules(definition, node.owner);
  return async (values, config) => {
    const scope = readScope(values, config, node.loops);
    const won = values[HIDDEN.won] as Won | undefined;
    const journal = scope.runtime.thread?.journal;
    if (journal) await journal.open(scope.seed);
    const { update, next } = await runTask(
      { path: scope.prefix + node.owner, rules, config, won, journal },
      async (task, waits) => {
        const result = await node.run({
          scope,
          task,
          values,
          callbacks: config.callbacks,
          runSubgraph: (inner, number = 0, tool) =>
            invokeSubgraph(subgraphs.get(tool) as AnyGraph, inner, config, waits, number),
        });
        if (won || waits.won) result.update[HIDDEN.won] = waits.won;
        if (waits.won?.outcome) scope.runtime.secrets?.learn(definition.sensitive, [waits.won.outcome.output]);
        return result;
      },
    );
    const { secrets } = scope.runtime;
    if (secrets instanceof ThreadSecrets) await secrets.save();
    const sealed = mapValues(update, seal);
    return next ? new Command({ goto: orEnd(next), update: sealed }) : sealed;
  };
}

function addEdges(builder: Builder, name: string, { next, routes }: GraphNode): void {
  if (!routes) {
    for (const to of orEnd(next)) builder.addEdge(name, to);
    return;
  }
  // The node routes with a Command. These edges are never taken: they put the choices' names in the picture.
  const labels = Object.entries(routes).flatMap(([choice, nodes]) =>
    orEnd(nodes).map((to) => [nodes.length > 1 ? `${choice}: ${to}` : choice, to]),
  );
  builder.addConditionalEdges(name, () => [], Object.fromEntries(labels));
}

function compile(graph: Graph, channels: Channels, schemas: Record<string, ChannelSchema>): AnyGraph {
  const builder = new StateGraph(schemas as never) as unknown as Builder;
  const functions = new Map<string, NodeFunction>();
  for (const [name, node] of graph.nodes) {
    const subgraph = node.subgraph && compileSubgraph(node.subgraph);
    const subgraphs = new Map<string | undefined, AnyGraph>(subgraph && [[undefined, subgraph]]);
    for (const [tool, called] of node.subAgents ?? []) subgraphs.set(tool, compileSubgraph(called));
    const run = toNodeFunction(graph.definition, node, subgraphs);
    // A node that lists its reads costs the engine the same however many fields the state has.
    const input =
      node.reads &&
      pick(channels, [...fieldNames(node.reads), "openIssues", HIDDEN.seed, HIDDEN.rounds, HIDDEN.writers, HIDDEN.won]);
    builder.addNode(name, run as never, { input: input as never, subgraphs: subgraph && [subgraph as never] });
    functions.set(name, run);
    addEdges(builder, name, node);
  }
  for (const to of orEnd(graph.first)) builder.addEdge(START, to);
  const compiled = builder.compile({ name: graph.name }) as unknown as AnyGraph;
  streamline(compiled, functions);
  compiled.streamChannels = [...graph.fields, ...NOTES];
  return compiled;
}

function describeState(definition: WorkflowDefinition, fieldRefs: FieldRef[]): () => JsonSchema {
  return () => toJsonSchema(buildObjectSchema(definition.fields, fieldRefs).extend(notesSchema), "output");
}

function compileSubgraph(graph: Graph): AnyGraph {
  const channels = mapValues(graph.channels, toEngineChannel);
  const state = new ChannelSchema(channels, describeState(graph.definition, optionalFields(graph.fields)));
  const compiled = compile(graph, channels, { state, input: state });
  skipStart(compiled);
  return compiled;
}

function compileRoot(definition: WorkflowDefinition): AnyGraph {
  const { spec, fields } = definition;
  const graph = getGraph(definition);
  const channels = mapValues(graph.channels, toEngineChannel);
  return compile(graph, channels, {
    state: new ChannelSchema(channels, describeState(definition, optionalFields(graph.fields))),
    // The form shows the input fields alone, but a new input writes every channel, to clear what a thread held before.
    input: new ChannelSchema(channels, () => toJsonSchema(buildObjectSchema(fields, spec.input))),
    output: new ChannelSchema(
      pick(channels, [...fieldNames(spec.result), ...NOTES]),
      describeState(definition, spec.result),
    ),
  });
}

const graphs = new WeakMap<WorkflowDefinition, AnyGraph>();

/** Built on first use, with no checkpointer. */
export function getStateGraph(definition: WorkflowDefinition): AnyGraph {
  if (!graphs.has(definition)) graphs.set(definition, compileRoot(definition));
  return graphs.get(definition) as AnyGraph;
}
