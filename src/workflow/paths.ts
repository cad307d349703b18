// A path names one execution of a node, such as `perVendor[3]/extract`. Only this file takes paths apart.
import type { Shape } from "./shape.js";
import { listNodes } from "./shape.js";

export interface Segment {
  name: string;
  /** The round or item, if the segment is a loop. */
  index?: number;
}

const LOOP = /\[(\d+)\]\//g;

/** `"perVendor[3]/extract"` gives `[{ name: "perVendor", index: 3 }, { name: "extract" }]`. */
export function parsePath(path: string): Segment[] {
  return path.split("/").map((segment) => {
    const [name = "", index] = segment.split("[");
    return index === undefined ? { name } : { name, index: Number.parseInt(index, 10) };
  });
}

/** The loops around a path, outermost first: `"perVendor[3]/extract"` gives `[["perVendor", 3, "extract"]]`. */
export function listLoops(path: string): [loop: string, index: number, rest: string][] {
  return Array.from(path.matchAll(LOOP), ({ 0: found, 1: index, index: at }) => [
    path.slice(0, at),
    Number(index),
    path.slice(at + found.length),
  ]);
}

/** What the paths within one round or item start with. */
export const formatPrefix = (loop: string, index: number): string => `${loop}[${index}]/`;

/** Gives a text for each path that sorts in the order of the flow, and then of the rounds or items. */
export function createRanker({ flow }: Shape): (path: string) => string {
  const names = listNodes(flow).map(({ name }) => name);
  const pad = (number: number): string => String(number).padStart(7, "0");
  return (path) =>
    parsePath(path)
      .map(({ name, index = 0 }) => pad(names.indexOf(name)) + pad(index))
      .join("/");
}
