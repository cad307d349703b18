// Who writes and reads each field of a workflow, and when it leaves the state.

import { fieldNames } from "../state/field-refs.js";
import type { WorkflowDefinition } from "./definition.js";
import { droppedFields, findGate, isKept, type Live, PREVIOUS_OUTPUTS } from "./lifetimes.js";
import {
  childFlows,
  type FieldSpec,
  type FlowSpec,
  findWriters,
  isFanOut,
  listNodes,
  listReads,
  listWrites,
  mergedFields,
  type NodeSpec,
} from "./spec.js";

const INPUT = "(input)";
const RESULT = "(result)";

export interface FieldUse {
  field: string;
  layer: FieldSpec["layer"];
  sensitive: boolean;
  merge?: string | undefined;
  writtenBy: string[];
  readBy: string[];
  /** Each point at which it may leave the state. Empty when it is kept. */
  dropped: string[];
}

export interface Warning {
  code: "unread_output";
  field: string;
  message: string;
}

const readsOf = (node: NodeSpec): string[] => fieldNames(listReads(node));
const writesOf = (node: NodeSpec): string[] => [...(node.type === "forEach" ? [node.as] : []), ...listWrites(node)];

function dropsIn({ spec, lifetimes }: WorkflowDefinition): [field: string, when: string][] {
  const drops: [string, string][] = [];

  /** A branch or an item can drop only its `own` values; the rest go when it has ended. */
  function walk(flow: FlowSpec, own: (field: string) => boolean): void {
    const drop = (held: Iterable<string>, live: Live, when: (field: string) => string): void => {
      for (const field of droppedFields(spec, held, live).filter(own)) drops.push([field, when(field)]);
    };
    for (const node of flow) {
      const { before, after, gate = [] } = lifetimes.of(node);
      if ("writes" in node) drop([...before, ...writesOf(node)], after, () => `after ${node.name}`);
      if (node.type === "repeat") {
        walk(node.flow, own);
        drop(gate, after, () => `after ${node.name}`);
      }
      if (node.type === "machine") {
        for (const [name, { flow: part, to }] of Object.entries(node.states)) {
          const [lifetime, held] = [lifetimes.of(node), findGate(lifetimes.of(node), name)];
          walk(part, own);
          if (to.length === 0) drop(held, after, () => `after ${node.name}`);
          for (const next of to) {
            const live = lifetimes.entering(node.states[next]?.flow ?? [], findGate(lifetime, next));
            drop(held, live, () => `if ${node.name} goes from ${name} to ${next}`);
          }
        }
      }
      if ("cases" in node) {
        const cases = Object.entries(node.cases).map(([name, part]) => ({
          name,
          part,
          live: lifetimes.entering(part, after),
        }));
        for (const { name, part, live } of cases) {
          const always = (field: string): boolean => cases.every((each) => !isKept(each.live, field));
          drop(before, live, (field) => (always(field) ? `after ${node.name}` : `if ${node.name} takes ${name}`));
          walk(part, own);
        }
      }
      if (isFanOut(node)) {
        for (const part of childFlows(node))
          walk(part, (field) => findWriters(spec, part).has(field) || writesOf(node)[0] === field);
        const readers = (field: string): string[] =>
          listNodes([node])
            .filter((each) => readsOf(each).includes(field))
            .map(({ name }) => name);
        const last = (field: string): string =>
          node.type === "forEach" ? node.name : readers(field).join(" and ") || "the join";
        drop([...before, ...mergedFields(spec, node), ...listWrites(node)], after, (field) => `after ${last(field)}`);
        if (node.type === "forEach")
          for (const { name } of Object.values(node.collect)) drops.push([name, "after each item"]);
      }
    }
  }

  for (const field of droppedFields(spec, fieldNames(spec.input), lifetimes.start)) drops.push([field, "at the start"]);
  walk(spec.flow, () => true);
  return drops;
}

function listOwnUses(definition: WorkflowDefinition): FieldUse[] {
  const { spec } = definition;
  const nodes = listNodes(spec.flow);
  const drops = dropsIn(definition);
  const named = (test: (node: NodeSpec) => boolean): string[] => [
    ...new Set(nodes.filter(test).map(({ name }) => name)),
  ];
  const uses = Object.entries(spec.fields).map(([field, { layer, sensitive, merge }]) => ({
    ...{ field, layer, sensitive, merge: layer === "conversation" ? undefined : merge },
    writtenBy: [
      ...(fieldNames(spec.input).includes(field) ? [INPUT] : []),
      ...named((node) => writesOf(node).includes(field)),
    ],
    readBy: [
      ...named((node) => readsOf(node).includes(field)),
      ...(fieldNames(spec.result).includes(field) ? [RESULT] : []),
    ],
    dropped: [...new Set(drops.flatMap(([name, when]) => (name === field && layer === "output" ? when : [])))],
  }));
  // A state may be shared with other workflows, whose fields are no concern of this one.
  return uses.filter(({ writtenBy, readBy }) => writtenBy.length + readBy.length > 0);
}

function listOwnWarnings(definition: WorkflowDefinition): Warning[] {
  const [{ spec }, uses] = [definition, listOwnUses(definition)];
  const nodes = listNodes(spec.flow);
  const lastHistorian = nodes.findLastIndex((node) => readsOf(node).includes(PREVIOUS_OUTPUTS));
  const inHistory = nodes.slice(0, Math.max(0, lastHistorian)).flatMap(writesOf);
  return uses
    .filter(({ field, layer, readBy }) => layer === "output" && readBy.length === 0 && !inHistory.includes(field))
    .map(
      ({ field, writtenBy }): Warning => ({
        code: "unread_output",
        field,
        message: `Nobody reads the output "${field}", which ${writtenBy.join(" and ")} writes. Read it, put it in the result, or remove it.`,
      }),
    );
}

/** The workflow's fields, and then those of each workflow that it calls, under names such as `kyc/personId`. */
export function fieldUses(definition: WorkflowDefinition): FieldUse[] {
  const called = [...definition.children].flatMap(([call, child]) =>
    fieldUses(child).map((use) => ({ ...use, field: `${call}/${use.field}` })),
  );
  return [...listOwnUses(definition), ...called];
}

export function warningsOf(definition: WorkflowDefinition): Warning[] {
  const called = [...definition.children].flatMap(([call, child]) =>
    warningsOf(child).map(({ code, field, message }) => ({
      code,
      field: `${call}/${field}`,
      message: `In the call "${call}": ${message}`,
    })),
  );
  return [...listOwnWarnings(definition), ...called];
}
