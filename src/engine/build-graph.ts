// Builds a workflow's graph: a node for each part of the flow, and the edges between them.

import type { WorkflowDefinition } from "../core/flow/definition.js";
import { enterMarks } from "../core/flow/influence/untrusted.js";
import { isRanked, listNeeded } from "../core/flow/lifetimes.js";
import {
  type FlowSpec,
  findWriters,
  listDeciding,
  listNodes,
  type NodeSpec,
  nameSubAgent,
  type StateSpec,
  type StepSpec,
} from "../core/flow/spec.js";
import { END } from "../core/flow/states.js";
import { fieldNames } from "../core/state/field-refs.js";
import type { StepDefinition } from "../core/steps/definition.js";
import { describeWrite, runStep, type StepResult } from "../core/steps/run-step.js";
import { traceStep } from "../core/tracing/trace-step.js";
import { createChannels } from "./channels.js";
import type { Graph, GraphNode, NodeBody } from "./graph.js";
import { adaptChild, CALL_INPUT, callInputNode, callNode } from "./nodes/call.js";
import { firstOfNode } from "./nodes/first-of.js";
import { forEachNode } from "./nodes/for-each.js";
import { machineNode } from "./nodes/machine.js";
import { joinNode, parallelBranchNode } from "./nodes/parallel.js";
import { branchNode, clearNode, repeatNode } from "./nodes/routing.js";
import { withSubAgents } from "./nodes/sub-agents.js";
import { clearOmitted, createExecution, createUpdater } from "./nodes/update.js";

/** The nodes at which a flow starts. */
function findEntry([first]: FlowSpec, next: string[]): string[] {
  if (first?.type === "parallel") return first.branches.map(({ node }) => node);
  if (first?.type === "repeat") return first.clear ? [first.clear.node] : findEntry(first.flow, [first.node]);
  return first ? [first.node] : next;
}

function buildNodes(definition: WorkflowDefinition, whole: FlowSpec): Graph["nodes"] {
  const nodes: Graph["nodes"] = new Map();

  function addNodes(node: NodeSpec, next: string[], loops: string[]): void {
    const add = (name: string, own: Pick<GraphNode, "run"> & Partial<GraphNode>): void =>
      void nodes.set(name, { owner: node.name, loops, next: own.routes ? [] : next, ...own });
    switch (node.type) {
      case "step":
        add(node.node, {
          run: stepNode(definition, node),
          reads: node.reads,
          subAgents: buildSubAgents(definition, node),
        });
        return;
      case "parallel":
        // Each branch is one node, so all end in one superstep and the join runs once.
        for (const branch of node.branches) {
          const subgraph = buildBranch(definition, branch.flow, branch.node);
          const names = new Set(listNodes(branch.flow).map(({ name }) => name));
          add(branch.node, { run: parallelBranchNode(definition, node, branch), subgraph, names, next: [node.node] });
        }
        add(node.node, { run: joinNode(definition, node) });
        return;
      case "forEach": {
        const subgraph = buildBranch(definition, node.flow, node.node);
        add(node.node, { run: forEachNode(definition, node), subgraph, hasItems: true });
        return;
      }
      case "call": {
        const child = { ...adaptChild(definition, node), marks: enterMarks(definition.marks, node.name) };
        const subgraph = buildCalled(child, node.node, callInputNode(definition.fields, node.input, child));
        add(node.node, { run: callNode(definition, node, child), reads: node.reads, subgraph });
        return;
      }
      case "branch":
      case "firstOf": {
        const cases = Object.entries(node.cases);
        const routes = Object.fromEntries(cases.map(([name, flow]) => [name, findEntry(flow, next)]));
        const run =
          node.type === "branch" ? branchNode(definition, node, routes) : firstOfNode(definition, node, routes);
        add(node.node, { run, reads: listDeciding(node), routes });
        for (const [, flow] of cases) addFlow(flow, next, loops);
        return;
      }
      case "repeat": {
        const routes = { again: findEntry(node.flow, [node.node]), done: next };
        if (node.clear) add(node.clear.node, { run: clearNode(definition, node), reads: [], next: routes.again });
        addFlow(node.flow, [node.node], [...loops, node.name]);
        add(node.node, { run: repeatNode(definition, node, routes), reads: node.reads, routes });
        return;
      }
      case "machine": {
        const enter = (name: string): [string, string[]] => {
          const state = node.states[name] as StateSpec;
          return [name, findEntry(state.flow, [state.node])];
        };
        const first = Object.fromEntries([enter(node.start)]);
        add(node.node, { run: machineNode(definition, node, first), reads: [], routes: first });
        for (const [name, state] of Object.entries(node.states)) {
          // A picture shows only the ways that were declared, and not the one out at `max`.
          const ways = Object.fromEntries(state.to.map(enter));
          const all = { ...ways, [END]: next };
          const needed = listNeeded(definition.lifetimes.of(node).after).map((field) => ({
            name: field,
            optional: true,
          }));
          addFlow(state.flow, [state.node], [...loops, node.name]);
          const run = machineNode(definition, node, all, name);
          add(state.node, { run, reads: [...state.reads, ...needed], routes: state.to.length > 0 ? ways : all });
        }
        return;
      }
      default:
        node satisfies never;
    }
  }

  function addFlow(flow: FlowSpec, next: string[], loops: string[]): void {
    for (const [at, node] of flow.entries()) addNodes(node, findEntry(flow.slice(at + 1, at + 2), next), loops);
  }

  addFlow(whole, [], []);
  return nodes;
}

function buildGraph(
  definition: WorkflowDefinition,
  flow: FlowSpec,
  name: string,
  fields: string[],
  isRoot = false,
): Graph {
  const [channels, nodes] = [createChannels(fields, isRoot), buildNodes(definition, flow)];
  return { name, definition, fields, channels, nodes, first: findEntry(flow, []) };
}

/** A branch or an item holds only the fields that it writes. */
function buildBranch(definition: WorkflowDefinition, flow: FlowSpec, name: string): Graph {
  return buildGraph(definition, flow, name, [...findWriters(definition.spec, flow).keys()]);
}

/** A called workflow begins at the node that takes its input. */
function buildCalled(child: WorkflowDefinition, name: string, run: NodeBody): Graph {
  const called = buildGraph(child, child.spec.flow, name, Object.keys(child.fields));
  called.nodes.set(CALL_INPUT, { owner: CALL_INPUT, loops: [], run, reads: [], next: called.first });
  return { ...called, first: [CALL_INPUT] };
}

function buildSubAgents({ children, marks }: WorkflowDefinition, node: StepSpec): GraphNode["subAgents"] {
  const built = node.subAgents?.map(({ tool, workflow }): [string, Graph] => {
    const name = nameSubAgent(node.name, tool);
    const child = { ...(children.get(name) as WorkflowDefinition), marks: enterMarks(marks, name) };
    const wiring = Object.fromEntries(workflow.input.map((fieldRef) => [fieldRef.name, fieldRef]));
    return [tool, buildCalled(child, tool, callInputNode({}, wiring, child))];
  });
  return built && new Map(built);
}

const graphs = new WeakMap<WorkflowDefinition, Graph>();

/** Built on first use. */
export function getGraph(definition: WorkflowDefinition): Graph {
  const { spec, fields } = definition;
  if (!graphs.has(definition))
    graphs.set(definition, buildGraph(definition, spec.flow, spec.name, Object.keys(fields), true));
  return graphs.get(definition) as Graph;
}

export function stepNode(definition: WorkflowDefinition, node: StepSpec): NodeBody {
  const step = definition.elements.get(node.name) as StepDefinition;
  const { before, after } = definition.lifetimes.of(node);
  const writes = fieldNames(node.writes);
  const update = createUpdater(definition, [...before, ...writes], after);
  const contested = writes.filter((name) => isRanked(after, name));
  const untrusted = definition.marks.agents.get(node.name);
  const origins = definition.marks.origins.get(node.name);
  return async (call) => {
    const { scope } = call;
    const execution = { ...createExecution(definition, node.name, call), contested, untrusted, origins };
    const run = (): Promise<StepResult> =>
      node.subAgents
        ? withSubAgents(definition, node, call, (subAgents) => runStep(step, { ...execution, subAgents }))
        : runStep(step, execution);
    const performed = await traceStep(step, execution, call, run);
    const writers = clearOmitted(scope, node.writes);
    for (const name of writes) if (name in performed.output) writers[name] = describeWrite(name, step, performed);
    return { update: update({ ...performed, values: performed.output, writers }) };
  };
}
