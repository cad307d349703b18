// Builds a workflow's StateGraph: its channels, a node for each part of the flow, and the edges between them.

import { type BaseChannel, type CompiledStateGraph, END, START, StateGraph } from "@langchain/langgraph";
import { z } from "zod";
import { pick, type Values } from "../serialization/copy.js";
import { type JsonSchema, toJsonSchema } from "../serialization/json.js";
import { unseal } from "../serialization/sealed.js";
import { type IssueChange, stillOpen } from "../state/notes.js";
import { buildObjectSchema, optionalSlots, type Slot, slotNames } from "../state/slots.js";
import type { WorkflowDefinition } from "../workflow/definition.js";
import { getAnswerRules } from "../workflow/definition.js";
import { enterMarks } from "../workflow/influence/untrusted.js";
import { PREVIOUS_OUTPUTS } from "../workflow/lifetimes.js";
import { type FlowShape, findWriters, type NodeShape } from "../workflow/shape.js";
import { ChannelSchema, listChannel, ValueChannel, valueChannel } from "./channels.js";
import { type NodeFunction, skipStart, streamline } from "./internals.js";
import { adaptChild, CALL_INPUT, callInputNode, callNode } from "./nodes/call.js";
import { forEachNode } from "./nodes/for-each.js";
import { joinNode, parallelBranchNode, type Subgraph } from "./nodes/parallel.js";
import { branchNode, clearNode, type Routes, repeatNode } from "./nodes/routing.js";
import { stepNode } from "./nodes/step.js";
import type { NodeBody } from "./nodes/update.js";
import { HIDDEN, readScope } from "./scope.js";
import { runTask } from "./task.js";

export type AnyGraph = CompiledStateGraph<Values, Values, string>;
type Builder = StateGraph<ChannelSchema, Values, Values, string>;
type Channels = Record<string, BaseChannel>;

const NOTES = ["decisions", "openIssues"];

function tableChannel(): ValueChannel {
  return new ValueChannel({
    fold: (table, writes) =>
      writes.reduce((all, write) => write && { ...(all as Values), ...(unseal(write).value as Values) }, table),
  });
}

function createChannels(fields: string[], root: boolean): Channels {
  return {
    ...Object.fromEntries(fields.map((name) => [name, valueChannel()])),
    decisions: listChannel(),
    // A subgraph keeps what it resolved, since the issue may be one of the outer graph's.
    openIssues: listChannel<IssueChange>(root ? stillOpen : undefined),
    [PREVIOUS_OUTPUTS]: listChannel(),
    [HIDDEN.seed]: valueChannel(),
    [HIDDEN.rounds]: tableChannel(),
    [HIDDEN.stamps]: tableChannel(),
    [HIDDEN.reports]: listChannel(),
  };
}

function addNodesAndEdges(
  definition: WorkflowDefinition,
  builder: Builder,
  channels: Channels,
  whole: FlowShape,
  takeInput?: NodeBody,
): Map<string, NodeFunction> {
  const functions = new Map<string, NodeFunction>();
  const add = (
    name: string,
    owner: Pick<NodeShape, "name">,
    loops: string[],
    work: NodeBody,
    { reads, graph, ways }: { reads?: Slot[]; graph?: Subgraph; ways?: Routes },
  ): void => {
    const rules = getAnswerRules(definition, owner.name);
    const node: NodeFunction = (values, config) => {
      const scope = readScope(values, config, loops);
      const setting = { path: scope.prefix + owner.name, rules, config, recorder: scope.runtime.recorder };
      return runTask(setting, (task) => work({ scope, task, config, values }));
    };
    // A node that lists its reads costs the engine the same however many fields the state has.
    const input =
      reads && pick(channels, [...slotNames(reads), "openIssues", HIDDEN.seed, HIDDEN.rounds, HIDDEN.stamps]);
    builder.addNode(name, node as never, { input: input as never, subgraphs: graph && [graph as never] });
    functions.set(name, node);
    if (!ways) return;
    // The node routes with a Command. These edges are never taken: they put the choices' names in the picture.
    const labels = Object.entries(ways).flatMap(([choice, nodes]) =>
      nodes.map((to) => [nodes.length > 1 ? `${choice}: ${to}` : choice, to]),
    );
    builder.addConditionalEdges(name, () => [], Object.fromEntries(labels));
  };
  const link = (from: string, to: string[]): void => {
    for (const next of to) builder.addEdge(from, next);
  };

  /** The nodes at which a flow starts. */
  const entry = ([first]: FlowShape, next: string[]): string[] => {
    if (first?.type === "parallel") return first.branches.map(({ node }) => node);
    if (first?.type === "repeat") return first.clear ? [first.clear.node] : entry(first.flow, [first.node]);
    return first ? [first.node] : next;
  };

  function addNodes(node: NodeShape, next: string[], loops: string[]): void {
    switch (node.type) {
      case "step":
        add(node.node, node, loops, stepNode(definition, node), { reads: node.reads });
        link(node.node, next);
        return;
      case "parallel":
        // Each branch is one node, so all end in one superstep and the join runs once.
        for (const branch of node.branches) {
          const graph = buildSubgraph(definition, branch.flow, branch.node);
          add(branch.node, node, loops, parallelBranchNode(definition, node, branch, graph), { graph });
          link(branch.node, [node.node]);
        }
        add(node.node, node, loops, joinNode(definition, node), {});
        link(node.node, next);
        return;
      case "forEach": {
        const graph = buildSubgraph(definition, node.flow, node.node);
        add(node.node, node, loops, forEachNode(definition, node, graph), { graph });
        link(node.node, next);
        return;
      }
      case "call": {
        const child = { ...adaptChild(definition, node), marks: enterMarks(definition.marks, node.name) };
        const graph = buildSubgraph(child, child.shape.flow, node.node, callInputNode(definition, node, child));
        add(node.node, node, loops, callNode(definition, node, child, graph), { reads: node.reads, graph });
        link(node.node, next);
        return;
      }
      case "branch": {
        const ways = Object.fromEntries(Object.entries(node.cases).map(([name, flow]) => [name, entry(flow, next)]));
        add(node.node, node, loops, branchNode(definition, node, ways), { reads: node.reads, ways });
        for (const flow of Object.values(node.cases)) addFlow(flow, next, loops);
        return;
      }
      case "repeat": {
        const ways = { again: entry(node.flow, [node.node]), done: next };
        if (node.clear) {
          add(node.clear.node, node, loops, clearNode(definition, node), { reads: [] });
          link(node.clear.node, ways.again);
        }
        addFlow(node.flow, [node.node], [...loops, node.name]);
        add(node.node, node, loops, repeatNode(definition, node, ways), { reads: node.reads, ways });
      }
    }
  }

  function addFlow(flow: FlowShape, next: string[], loops: string[]): void {
    for (const [at, node] of flow.entries()) addNodes(node, entry(flow.slice(at + 1, at + 2), next), loops);
  }

  addFlow(whole, [END], []);
  if (takeInput) {
    add(CALL_INPUT, { name: CALL_INPUT }, [], takeInput, { reads: [] });
    link(START, [CALL_INPUT]);
  }
  link(takeInput ? CALL_INPUT : START, entry(whole, [END]));
  return functions;
}

export const notesSchema = {
  decisions: z.array(z.looseObject({ step: z.string(), settled: z.string() })),
  openIssues: z.array(z.object({ id: z.string(), step: z.string(), text: z.string() })),
};

function describeState(definition: WorkflowDefinition, slots: Slot[]): () => JsonSchema {
  return () => toJsonSchema(buildObjectSchema(definition.fields, slots).extend(notesSchema), "output");
}

function compile(
  definition: WorkflowDefinition,
  flow: FlowShape,
  name: string,
  channels: Channels,
  schemas: Record<string, ChannelSchema>,
  takeInput?: NodeBody,
): AnyGraph {
  const builder = new StateGraph(schemas as never) as unknown as Builder;
  const functions = addNodesAndEdges(definition, builder, channels, flow, takeInput);
  const graph = builder.compile({ name }) as unknown as AnyGraph;
  streamline(graph, functions);
  graph.streamChannels = Object.keys(channels).filter(
    (channel) => channel in definition.fields || NOTES.includes(channel),
  );
  return graph;
}

/** For a branch or an item; or, with `takeInput`, for a called workflow. */
function buildSubgraph(definition: WorkflowDefinition, flow: FlowShape, name: string, takeInput?: NodeBody): Subgraph {
  const fields = takeInput ? Object.keys(definition.fields) : [...findWriters(definition.shape, flow).keys()];
  const channels = createChannels(fields, false);
  const state = new ChannelSchema(channels, describeState(definition, optionalSlots(fields)));
  const graph = compile(definition, flow, name, channels, { state, input: state }, takeInput);
  skipStart(graph);
  return graph as unknown as Subgraph;
}

const graphs = new WeakMap<WorkflowDefinition, AnyGraph>();

/** Built on first use, with no checkpointer. */
export function getGraph(definition: WorkflowDefinition): AnyGraph {
  if (!graphs.has(definition)) graphs.set(definition, buildGraph(definition));
  return graphs.get(definition) as AnyGraph;
}

function buildGraph(definition: WorkflowDefinition): AnyGraph {
  const { shape, fields } = definition;
  const channels = createChannels(Object.keys(fields), true);
  return compile(definition, shape.flow, shape.name, channels, {
    state: new ChannelSchema(channels, describeState(definition, optionalSlots(Object.keys(fields)))),
    // The form shows the input fields alone, but a new input writes every channel, to clear what a thread held before.
    input: new ChannelSchema(channels, () => toJsonSchema(buildObjectSchema(fields, shape.input))),
    output: new ChannelSchema(
      pick(channels, [...slotNames(shape.result), ...NOTES]),
      describeState(definition, shape.result),
    ),
  });
}
