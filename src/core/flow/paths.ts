// A path names one execution of a node, such as `perVendor[3]/extract`. Only this file takes paths apart.
import { invalidInput } from "../errors.js";
import { quoted } from "../text/wording.js";
import {
  listNodes,
  listQualifiedNodes,
  listQualifiedSteps,
  type NodeSpec,
  nameInPath,
  type StepSpec,
  type WorkflowSpec,
} from "./spec.js";

interface Segment {
  name: string;
  /** The round or item, if the segment is a loop. */
  index?: number;
}

const LOOP = /\[(\d+)\]\//g;

/** `"perVendor[3]/extract"` gives `[{ name: "perVendor", index: 3 }, { name: "extract" }]`. */
function parsePath(path: string): Segment[] {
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

/** A path without its loops, which names one node of a workflow: `"each[3]/kyc/checkId"` gives `"kyc/checkId"`. */
export function qualifyName(path: string): string {
  return path.replace(/(?<=^|\/)[^/[]*\[\d+\]\//g, "");
}

/** Names the workflow that a path is in: `"each[3]/kyc/checkId"` gives `"kyc/"`, and a path outside any call `""`. */
export function findCallPrefix(path: string): string {
  return qualifyName(path.slice(0, path.lastIndexOf("/") + 1));
}

/** The names of the calls around a path, outermost first. */
export const listCalls = (path: string): string[] => findCallPrefix(path).split("/").slice(0, -1);

/** The workflow whose fields and names hold at a path. */
export function findSpec(root: WorkflowSpec, path: string): WorkflowSpec | undefined {
  return listCalls(path).reduce<WorkflowSpec | undefined>((spec, call) => {
    const node = listNodes(spec?.flow ?? []).find(({ name }) => name === call);
    return node?.type === "call" ? node.workflow : undefined;
  }, root);
}

export function findNode(root: WorkflowSpec, path: string): NodeSpec | undefined {
  return listNodes(findSpec(root, path)?.flow ?? []).find(({ name }) => name === nameInPath(path));
}

/** The qualified name that a caller means: the one that they gave in full, or else the only one that ends with it. */
export function resolveName(names: string[], wanted: string): string | undefined {
  if (names.includes(wanted)) return wanted;
  const meant = [...new Set(names.filter((name) => name.endsWith(`/${wanted}`)))];
  if (meant.length <= 1) return meant[0];
  throw invalidInput(`More than one called workflow has a step "${wanted}". Give its path: ${quoted(meant, "or")}.`);
}

/** Gives a text for each path that sorts in the order of the flow, and then of the rounds or items. */
export function createRanker({ flow }: WorkflowSpec): (path: string) => string {
  const names = listQualifiedNodes(flow).map(([name]) => name);
  const pad = (number: number): string => String(number).padStart(7, "0");
  return (path) => {
    let calls = "";
    const ranks = parsePath(path).map(({ name, index }) => {
      const rank = pad(names.indexOf(calls + name)) + pad(index ?? 0);
      if (index === undefined) calls += `${name}/`;
      return rank;
    });
    return ranks.join("/");
  };
}

const stepsByName = new WeakMap<WorkflowSpec, Map<string, StepSpec>>();

export function findStepSpec(spec: WorkflowSpec, path: string): StepSpec | undefined {
  if (!stepsByName.has(spec)) stepsByName.set(spec, new Map(listQualifiedSteps(spec.flow)));
  return stepsByName.get(spec)?.get(qualifyName(path));
}

/** A path with its items and without its rounds, which names one agent through all the turns of a conversation. */
export function dropRounds(spec: WorkflowSpec, path: string): string {
  const items = listLoops(path).filter(([loop]) => findNode(spec, loop)?.type === "forEach");
  return `${qualifyName(path)} ${items.map(([, index]) => index)}`;
}
