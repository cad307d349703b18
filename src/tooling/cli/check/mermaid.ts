// A flow as a Mermaid diagram.

import type { FlowSpec, MachineSpec, NodeSpec, WorkflowSpec } from "../../../core/flow/spec.js";
import { listParts, listSubAgents, traitsOf } from "../../../core/flow/spec.js";
import { STEP_KINDS, type StepTraits } from "../../../core/kinds.js";

/** An arrow that has a start and awaits its end. */
type Loose = { from: string; label?: string };

const OUTLINES: Record<StepTraits["outline"], [open: string, close: string]> = {
  box: ["[", "]"],
  rounded: ["(", ")"],
  slanted: ["[/", "/]"],
  flag: [">", "]"],
  circle: ["((", "))"],
};

const text = (words: string): string =>
  `"${words.replace(/[^\p{L}\p{N} _.,-]/gu, (mark) => `#${mark.codePointAt(0)};`)}"`;

export function mermaidOf({ name, flow }: WorkflowSpec): string {
  // Mermaid puts a node in the subgraph that first mentions it, so all arrows come last.
  const [nodes, arrows]: [string[], string[]] = [[], []];

  function link(loose: Loose[], to: string): void {
    for (const { from, label } of loose)
      arrows.push(`${from} -->${label === undefined ? "" : `|${text(label)}|`} ${to}`);
  }

  function add(label: string, [open, close]: [string, string], loose: Loose[]): string {
    const id = `n${nodes.length}`;
    nodes.push(`${id}${open}${text(label)}${close}`);
    link(loose, id);
    return id;
  }

  function draw(node: NodeSpec, loose: Loose[]): Loose[] {
    const traits = traitsOf(node);
    const title = [node.name, traits.detail?.(node)].filter(Boolean).join(", ");
    const enter = (start: Loose[]): Loose[] =>
      listParts(node).flatMap(({ name, flow }) =>
        walk(
          flow,
          start.map((each) => ({ ...each, label: name ?? each.label })),
        ),
      );
    switch (traits.runs) {
      case "alone": {
        const from = add(title, OUTLINES["kind" in node ? STEP_KINDS[node.kind].outline : "box"], loose);
        for (const { tool, workflow } of listSubAgents(node)) {
          nodes.push(`subgraph n${nodes.length}[${text(`${tool}, a sub-agent`)}]`);
          link(walk(workflow.flow, [{ from, label: tool }]), from);
          nodes.push("end");
        }
        return [{ from }];
      }
      case "allOf":
        return enter(loose);
      case "oneOf":
        return enter([{ from: add(title, ["{", "}"], loose) }]);
      case "inRounds": {
        const round = add(title, ["{{", "}}"], loose);
        const gate = add("until", ["{", "}"], enter([{ from: round }]));
        link([{ from: gate, label: "max" in node ? `again, up to ${node.max} rounds` : "again" }], round);
        return [{ from: gate, label: "done" }];
      }
      case "byEdges": {
        const { start, states } = node as MachineSpec;
        nodes.push(`subgraph n${nodes.length}[${text(title)}]`);
        const heads = new Map(Object.keys(states).map((state) => [state, add(state, ["{{", "}}"], [])]));
        link(loose, heads.get(start) as string);
        const ends = Object.entries(states).flatMap(([state, { flow, to }]) => {
          const last = walk(flow, [{ from: heads.get(state) as string }]);
          const gate = to.length > 1 && add("next", ["{", "}"], last);
          for (const label of to) link(gate ? [{ from: gate, label }] : last, heads.get(label) as string);
          return to.length > 0 ? [] : last;
        });
        nodes.push("end");
        return ends;
      }
      case "perItem":
      case "once": {
        nodes.push(`subgraph n${nodes.length}[${text(title)}]`);
        const ends = enter(loose);
        nodes.push("end");
        return ends;
      }
    }
  }

  function walk(part: FlowSpec, loose: Loose[]): Loose[] {
    return part.reduce((ends, node) => draw(node, ends), loose);
  }

  add("result", ["([", "])"], walk(flow, [{ from: add(name, ["([", "])"], []) }]));
  return ["flowchart TD", ...[...nodes, ...arrows].map((line) => `  ${line}`)].join("\n");
}
