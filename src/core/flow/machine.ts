// A machine's spec, and the faults that it has on its own.

import type { Problem } from "../errors.js";
import { definitionProblems } from "../options.js";
import type { Fields } from "../state/field.js";
import { fieldNames } from "../state/field-refs.js";
import { parseFieldRefs } from "../steps/definition.js";
import { invalidOption, optionProblems, unknownFields } from "../steps/problems.js";
import { didYouMean, quoted } from "../text/wording.js";
import { isPlainObject, mapValues } from "../values/copy.js";
import {
  type Flow,
  type FlowItem,
  MACHINE_OPTIONS,
  type MachineElement,
  NEXT_OPTIONS,
  STATE_OPTIONS,
} from "./elements.js";
import { nameFieldProblems } from "./first-of.js";
import { type FlowSpec, listReads, type MachineSpec, type StateSpec } from "./spec.js";
import { END, findState, findWays, listEnds } from "./states.js";

const listNames = (names: unknown): string[] => [...new Set([names ?? []].flat().map(String))];

export function buildMachineSpec(
  { name, options: { start, as, max, states } }: MachineElement,
  node: string,
  nodeFor: (name: string) => string,
  flowOf: (flow: Flow | FlowItem) => FlowSpec,
): MachineSpec {
  const specs = mapValues(isPlainObject(states) ? states : {}, (state, key): StateSpec => {
    const { flow, next, clear } = state ?? {};
    const choice = typeof next === "object" ? next : undefined;
    return {
      node: nodeFor(`${name}_${key.replace(/[^\p{L}\p{N}]/gu, "_")}`),
      flow: flowOf(flow),
      reads: parseFieldRefs(choice?.reads ?? []),
      to: listNames(choice ? choice.to : next),
      clear: listNames(clear),
    };
  });
  return { type: "machine", name, node, start, ...(as !== undefined && { as }), max, states: specs };
}

function edgeProblems(node: MachineSpec): Problem[] {
  const { name, start, states } = node;
  const names = Object.keys(states);
  const refuse = (fault: string, to: string): Problem[] => {
    const fix = `Its states are ${quoted(names)}.${didYouMean(to, names)}`;
    return findState(node, to) ? [] : [invalidOption(name, `${fault} "${to}", which is not one of its states`, fix)];
  };
  const unknown = [
    ...refuse("starts at", start),
    ...Object.entries(states).flatMap(([from, { to }]) => to.flatMap((each) => refuse(`goes from "${from}" to`, each))),
  ];
  if (unknown.length > 0) return unknown;
  const [reached, ends] = [findWays(node, [start]), listEnds(node)];
  return names.flatMap((key) => {
    const refuseState = (fault: string, fix: string): Problem =>
      invalidOption(name, `has the state "${key}", which ${fault}`, fix);
    if (key === END) return refuseState("is the audit's word for its end", "Give it another name.");
    if (!reached.has(key))
      return refuseState(`cannot be reached from "${start}"`, "Name it in another state's next, or remove it.");
    const onward = findWays(node, [key]);
    if (ends.some((end) => onward.has(end))) return [];
    return refuseState("cannot reach an end", "Give it a way to a state that has no next.");
  });
}

export function machineProblems({ options }: MachineElement, node: MachineSpec, fields: Fields): Problem[] {
  const { name, as } = node;
  const own = optionProblems(name, options, MACHINE_OPTIONS);
  if (own.length > 0) return own;
  const names = Object.keys(node.states);
  if (names.length === 0) return [invalidOption(name, "has no states", "Give it at least one.")];
  const ofStates = Object.entries(options.states).flatMap(([key, state]) => {
    const subject = `state "${key}" of "${name}"`;
    return [
      ...definitionProblems(`The ${subject}`, state, STATE_OPTIONS),
      ...(isPlainObject(state.next) ? definitionProblems(`The next of the ${subject}`, state.next, NEXT_OPTIONS) : []),
    ].map((problem) => ({ ...problem, step: name }));
  });
  const cleared = Object.values(node.states).flatMap(({ clear }) => clear);
  return [
    ...(ofStates.length > 0 ? ofStates : edgeProblems(node)),
    ...unknownFields(fields, name, "reads", fieldNames(listReads(node))),
    ...unknownFields(fields, name, "clears", cleared),
    ...unknownFields(fields, name, "keeps", listNames(options.keep)),
    ...(as === undefined ? [] : nameFieldProblems(name, String(as), names, fields)),
  ];
}
