import type { Problem } from "../errors.js";
import type { Values } from "../serialization/copy.js";
import { counted } from "../text/wording.js";
import { listCalls } from "./paths.js";
import { findWriters, listNodes, listWorkflows, type Shape } from "./shape.js";

/** A `forEach` over more fails its run, which stays there to be read and rerun. */
export const MAX_ITEMS = 100_000;
/** An input this far past the limit is not worth parsing and storing for that. */
const MAX_INPUT_ITEMS = 2 * MAX_ITEMS;

/** One sentence for each input that would reach a `forEach` as it is, and is far too long for it. */
export function findOversizedLists(shape: Shape, input: Values): string[] {
  return Object.entries(input).flatMap(([name, list]) => {
    const count = Array.isArray(list) ? list.length : list instanceof Set ? list.size : 0;
    if (count <= MAX_INPUT_ITEMS || shape.fields[name]?.transforms || findWriters(shape, shape.flow).has(name))
      return [];
    const loop = listNodes(shape.flow).find((node) => node.type === "forEach" && node.over.name === name);
    const limit = `the limit for "${loop?.name}" is ${counted(MAX_ITEMS, "item")}`;
    return loop ? [`"${name}" has ${counted(count, "item")}, and ${limit}. Split them among several runs.`] : [];
  });
}

const MAX_CALL_DEPTH = 16;
/** A run stores the shape of each call's workflow, and calls that each make two would double that at every level. */
const MAX_CALLS = 1000;

export function callLimitProblems(shape: Shape): Problem[] {
  const prefixes = listWorkflows(shape).map(([prefix]) => prefix);
  const deep = prefixes.map(listCalls).find(({ length }) => length > MAX_CALL_DEPTH);
  if (deep) {
    const message = `Calls nest ${deep.length} deep at "${deep.join("/")}", and the limit is ${MAX_CALL_DEPTH}.`;
    return [{ code: "invalid_option", step: deep[0], message, fix: "Call the inner workflows from an outer one." }];
  }
  if (prefixes.length - 1 <= MAX_CALLS) return [];
  const message = `It has ${counted(prefixes.length - 1, "call")}, with those of the workflows that it calls, and the limit is ${counted(MAX_CALLS, "call")}.`;
  return [{ code: "invalid_option", message, fix: "Put a call that is made many times in a forEach or a repeat." }];
}
