import type { Problem } from "../errors.js";
import { counted } from "../text/wording.js";
import type { Values } from "../values/copy.js";
import { listCalls } from "./paths.js";
import {
  childFlows,
  type FlowSpec,
  findWriters,
  listCleared,
  listReads,
  listWorkflows,
  type WorkflowSpec,
} from "./spec.js";

export const MAX_ITEMS = 100_000;

/** The first `forEach` that a field reaches as it is, in this flow or in a workflow that it calls. */
function findLoopOver(spec: WorkflowSpec, flow: FlowSpec, field: string): string | undefined {
  for (const node of flow) {
    if (node.type === "forEach" && node.over.name === field) return node.name;
    if (node.type === "call") {
      const { workflow, input, name } = node;
      for (const [to, from] of Object.entries(input)) {
        const { transforms, schema } = workflow.fields[to] ?? {};
        if (from.name !== field || (transforms && schema !== spec.fields[field]?.schema)) continue;
        const loop = findLoopOver(workflow, workflow.flow, to);
        if (loop) return `${name}/${loop}`;
      }
    }
    if (listCleared(node).includes(field)) return undefined;
    // Only a machine's first state is sure to run.
    if (node.type === "machine" && listReads(node).some(({ name }) => name === field))
      return findLoopOver(spec, node.states[node.start]?.flow ?? [], field);
    const loops = childFlows(node).map((part) => findLoopOver(spec, part, field));
    // A branch that reads the list may be sending a long one another way.
    const mayAvoid = "cases" in node && listReads(node).some(({ name }) => name === field) && !loops.every(Boolean);
    const loop = mayAvoid ? undefined : loops.find(Boolean);
    if (loop || findWriters(spec, [node]).has(field)) return loop;
  }
  return undefined;
}

/** One sentence for each input that would reach a `forEach` as it is, and is too long for it. */
export function findOversizedLists(spec: WorkflowSpec, input: Values): string[] {
  return Object.entries(input).flatMap(([name, list]) => {
    const count = Array.isArray(list) ? list.length : list instanceof Set ? list.size : 0;
    const loop = count > MAX_ITEMS && findLoopOver(spec, spec.flow, name);
    const limit = `the limit for "${loop}" is ${counted(MAX_ITEMS, "item")}`;
    return loop ? [`"${name}" has ${counted(count, "item")}, and ${limit}. Split them among several runs.`] : [];
  });
}

const MAX_CALL_DEPTH = 16;
/** A run stores the spec of each call's workflow, and calls that each make two would double that at every level. */
const MAX_CALLS = 1000;

export function callLimitProblems(spec: WorkflowSpec): Problem[] {
  const prefixes = listWorkflows(spec).map(([prefix]) => prefix);
  const deep = prefixes.map(listCalls).find(({ length }) => length > MAX_CALL_DEPTH);
  if (deep) {
    const message = `Calls nest ${deep.length} deep at "${deep.join("/")}", and the limit is ${MAX_CALL_DEPTH}.`;
    return [{ code: "invalid_option", step: deep[0], message, fix: "Call the inner workflows from an outer one." }];
  }
  if (prefixes.length - 1 <= MAX_CALLS) return [];
  const message = `It has ${counted(prefixes.length - 1, "call")}, with those of the workflows that it calls, and the limit is ${counted(MAX_CALLS, "call")}.`;
  return [{ code: "invalid_option", message, fix: "Put a call that is made many times in a forEach or a repeat." }];
}
