// A flow as a Mermaid diagram.

import type { FlowSpec, NodeSpec, WorkflowSpec } from "../../../core/flow/spec.js";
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
    switch (node.type) {
      case "step":
        return [
          {
            from: add(
              node.undo ? `${node.name}, with undo` : node.name,
              OUTLINES[STEP_KINDS[node.kind].outline],
              loose,
            ),
          },
        ];
      case "parallel":
        return node.branches.flatMap((branch) => walk(branch.flow, loose));
      case "branch": {
        const from = add(node.name, ["{", "}"], loose);
        return Object.entries(node.cases).flatMap(([label, part]) => walk(part, [{ from, label }]));
      }
      case "repeat": {
        const round = add(node.name, ["{{", "}}"], loose);
        const ends = walk(node.flow, [{ from: round }]);
        const gate = add("until", ["{", "}"], ends);
        link([{ from: gate, label: `again, up to ${node.max} rounds` }], round);
        return [{ from: gate, label: "done" }];
      }
      case "forEach":
        return frame(`${node.name}, for each ${node.as} in ${node.over.name}`, node.flow, loose);
      case "call":
        return frame(`${node.name}, calls ${node.workflow.name}`, node.workflow.flow, loose);
    }
  }

  function frame(title: string, part: FlowSpec, loose: Loose[]): Loose[] {
    nodes.push(`subgraph n${nodes.length}[${text(title)}]`);
    const ends = walk(part, loose);
    nodes.push("end");
    return ends;
  }

  function walk(part: FlowSpec, loose: Loose[]): Loose[] {
    return part.reduce((ends, node) => draw(node, ends), loose);
  }

  add("result", ["([", "])"], walk(flow, [{ from: add(name, ["([", "])"], []) }]));
  return ["flowchart TD", ...[...nodes, ...arrows].map((line) => `  ${line}`)].join("\n");
}
