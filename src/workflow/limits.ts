import type { Values } from "../serialization/copy.js";
import { counted } from "../text/wording.js";
import { findWriters, listNodes, type Shape } from "./shape.js";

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
