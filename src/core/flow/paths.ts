// A path names one execution of a node, such as `perVendor[3]/extract`. Only this file takes paths apart.
import { invalidInput } from "../errors.js";
import { quoted } from "../text/wording.js";
import {
  listCalled,
  listNodes,
  listQualifiedNodes,
  type NodeSpec,
  nameInPath,
  nameSubAgent,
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

const nodesByName = new WeakMap<WorkflowSpec, Map<string, NodeSpec>>();

function findOwnNode(spec: WorkflowSpec, name: string): NodeSpec | undefined {
  if (!nodesByName.has(spec))
    nodesByName.set(
      spec,
      new Map(
        listNodes(spec.flow)
          .reverse()
          .map((node) => [node.name, node]),
      ),
    );
  return nodesByName.get(spec)?.get(name);
}

/** The called workflows around a path, outermost first. A qualified name means the first sub-agent that has it. */
export function followCalls(root: WorkflowSpec, path: string): ReturnType<typeof listCalled> | undefined {
  const calls: ReturnType<typeof listCalled> = [];
  const segments = parsePath(path);
  for (const [at, { name, index }] of segments.entries()) {
    const next = segments[at + 1];
    if (!next || index !== undefined) continue;
    const node = findOwnNode(calls.at(-1)?.[1] ?? root, name);
    const called = (node ? listCalled(node) : []).find(
      ([child, spec]) =>
        child === name ||
        (next.index === undefined ? findOwnNode(spec, next.name) : child === nameSubAgent(name, next.name)),
    );
    if (!called) return undefined;
    calls.push(called);
  }
  return calls;
}

/** Tells apart the steps of one name in two of an agent's sub-agents, which share their qualified name. */
export const nameCalls = (root: WorkflowSpec | undefined, path: string): string =>
  (root &&
    followCalls(root, path)
      ?.map(([child]) => child)
      .join("/")) ??
  "";

/** `"each[3]/lead/research[0]"` gives `"each[3]/lead"`. */
export const findAgentPath = (call: string): string => call.slice(0, call.lastIndexOf("/"));

/** Whether a path is at or inside one of these, each of which is a path or a qualified name. */
export function isWithin(path: string, names: readonly string[]): boolean {
  const forms = [`${path}/`, `${qualifyName(path)}/`];
  return names.some((name) => forms.some((form) => form.startsWith(`${name}/`)));
}

/** Whether one of these paths or names lies in a sub-agent of the agent at `path`. */
export const holdsAny = (path: string, names: readonly string[]): boolean =>
  names.some((name) => qualifyName(name).startsWith(`${qualifyName(path)}/`));

/** The workflow whose fields and names hold at a path. */
export function findSpec(root: WorkflowSpec, path: string): WorkflowSpec | undefined {
  const calls = followCalls(root, path);
  return calls && (calls.at(-1)?.[1] ?? root);
}

export function findNode(root: WorkflowSpec, path: string): NodeSpec | undefined {
  const spec = findSpec(root, path);
  return spec && findOwnNode(spec, nameInPath(path));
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

export function findStepSpec(spec: WorkflowSpec, path: string): StepSpec | undefined {
  const node = findNode(spec, path);
  return node?.type === "step" ? node : undefined;
}

/** A path with its items and without its rounds, which names one agent through all the turns of a conversation. */
export function dropRounds(spec: WorkflowSpec, path: string): string {
  const items = listLoops(path).filter(([loop]) => findNode(spec, loop)?.type === "forEach");
  return `${qualifyName(path)} ${items.map(([, index]) => index)}`;
}
