// Who writes and reads each field of a workflow, and when it leaves the state.

import { slotNames } from "../state/field-refs.js";
import type { WorkflowDefinition } from "./definition.js";
import { droppedFields, isKept, type Live, PREVIOUS_OUTPUTS } from "./lifetimes.js";
import {
  childFlows,
  type FieldShape,
  type FlowShape,
  findWriters,
  listNodes,
  mergedFields,
  type NodeShape,
} from "./spec.js";

const INPUT = "(input)";
const RESULT = "(result)";

export interface FieldUse {
  field: string;
  layer: FieldShape["layer"];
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

function readsOf(node: NodeShape): string[] {
  if (node.type === "forEach") return slotNames([node.over, ...Object.values(node.collect)]);
  return node.type === "parallel" ? [] : slotNames(node.reads);
}

function writesOf(node: NodeShape): string[] {
  if (node.type === "forEach") return [node.as, ...Object.keys(node.collect)];
  return "writes" in node ? slotNames(node.writes) : [];
}

function dropsIn({ shape, lifetimes }: WorkflowDefinition): [field: string, when: string][] {
  const drops: [string, string][] = [];

  /** A branch or an item can drop only its `own` values; the rest go when it has ended. */
  function walk(flow: FlowShape, own: (field: string) => boolean): void {
    const drop = (held: Iterable<string>, live: Live, when: (field: string) => string): void => {
      for (const field of droppedFields(shape, held, live).filter(own)) drops.push([field, when(field)]);
    };
    for (const node of flow) {
      const { before, after, gate = [] } = lifetimes.of(node);
      if ("writes" in node) drop([...before, ...writesOf(node)], after, () => `after ${node.name}`);
      if (node.type === "repeat") {
        walk(node.flow, own);
        drop(gate, after, () => `after ${node.name}`);
      }
      if (node.type === "branch") {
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
      if (node.type === "parallel" || node.type === "forEach") {
        for (const part of childFlows(node))
          walk(part, (field) => findWriters(shape, part).has(field) || writesOf(node)[0] === field);
        const readers = (field: string): string[] =>
          listNodes([node])
            .filter((each) => readsOf(each).includes(field))
            .map(({ name }) => name);
        const last = (field: string): string =>
          node.type === "forEach" ? node.name : readers(field).join(" and ") || "the join";
        drop(
          [...before, ...mergedFields(shape, node), ...writesOf(node).slice(1)],
          after,
          (field) => `after ${last(field)}`,
        );
        if (node.type === "forEach")
          for (const { name } of Object.values(node.collect)) drops.push([name, "after each item"]);
      }
    }
  }

  for (const field of droppedFields(shape, slotNames(shape.input), lifetimes.start))
    drops.push([field, "at the start"]);
  walk(shape.flow, () => true);
  return drops;
}

function listOwnUses(definition: WorkflowDefinition): FieldUse[] {
  const { shape } = definition;
  const nodes = listNodes(shape.flow);
  const drops = dropsIn(definition);
  const named = (test: (node: NodeShape) => boolean): string[] => [
    ...new Set(nodes.filter(test).map(({ name }) => name)),
  ];
  const uses = Object.entries(shape.fields).map(([field, { layer, sensitive, merge }]) => ({
    ...{ field, layer, sensitive, merge: layer === "conversation" ? undefined : merge },
    writtenBy: [
      ...(slotNames(shape.input).includes(field) ? [INPUT] : []),
      ...named((node) => writesOf(node).includes(field)),
    ],
    readBy: [
      ...named((node) => readsOf(node).includes(field)),
      ...(slotNames(shape.result).includes(field) ? [RESULT] : []),
    ],
    dropped: [...new Set(drops.flatMap(([name, when]) => (name === field && layer === "output" ? when : [])))],
  }));
  // A state may be shared with other workflows, whose fields are no concern of this one.
  return uses.filter(({ writtenBy, readBy }) => writtenBy.length + readBy.length > 0);
}

function listOwnWarnings(definition: WorkflowDefinition): Warning[] {
  const [{ shape }, uses] = [definition, listOwnUses(definition)];
  const nodes = listNodes(shape.flow);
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
