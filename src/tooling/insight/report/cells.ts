// What became of a field at one visit.

import { isDroppable, isKept, type Lifetimes, type Live } from "../../../core/flow/lifetimes.js";
import type { Holdings } from "../../../durable/audit/holdings.js";
import type { Visit } from "../../../durable/audit/trace.js";

export type Mark = "read" | "reference" | "written" | "withheld" | "dropped";

function findLiveAround({ node, choice }: Visit, lifetimes: Lifetimes): [before: Live, after: Live] {
  const { before, after, gate } = lifetimes.of(node);
  if (node.type === "repeat") return [gate as Live, choice === "again" ? before : after];
  return [before, node.type === "branch" ? lifetimes.entering(node.cases[choice ?? ""] ?? [], after) : after];
}

/** The fields that a visit took. One that has not ended has only its contract to show. */
export function listReads({ node, input, result, choice, holdings, index }: Visit): string[] {
  if (node.type === "forEach") return [node.over.name];
  if (node.type === "parallel" || result || choice !== undefined) return Object.keys(input);
  return node.reads.flatMap(({ name }) => (Object.hasOwn(input, name) || holdings.get(name, index) ? [name] : []));
}

export function findMarks(visit: Visit, lifetimes: Lifetimes): (field: string) => Mark[] {
  const { node, shape, holdings, index, output, result, choice } = visit;
  const [before, after] = findLiveAround(visit, lifetimes);
  const reads = new Set(listReads(visit));
  const hasEnded = !!result || choice !== undefined || node.type === "parallel";

  /** A value from outside a branch or an item stays in the state until their join. */
  function isInState(field: string, within: Holdings | undefined, live: Live): boolean {
    if (!within) return false;
    if (within.own(field, index)) return !isDroppable(shape, field) || isKept(live, field);
    return !!within.node && !!within.around && isInState(field, within.around, lifetimes.of(within.node).before);
  }

  return (field) => {
    const written = Object.hasOwn(output, field);
    const marks: Mark[] = [];
    if (reads.has(field)) marks.push(result?.refs && Object.hasOwn(result.refs, field) ? "reference" : "read");
    if (written) marks.push("written");
    const isHere = written || (!!holdings.own(field, index) && isKept(before, field));
    if (hasEnded && isHere && isDroppable(shape, field) && !isKept(after, field)) marks.push("dropped");
    const passesBy = node.type === "parallel" && !!holdings.own(field, index) && isKept(after, field);
    return marks.length === 0 && (passesBy || isInState(field, holdings, before)) ? ["withheld"] : marks;
  };
}
