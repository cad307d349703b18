// The step that a backtest is about, and whether it may run.

import { invalidInput } from "../../../core/errors.js";
import { findStep, type WorkflowDefinition } from "../../../core/flow/definition.js";
import { isRanked } from "../../../core/flow/lifetimes.js";
import { findNode, followCalls, qualifyName, resolveName } from "../../../core/flow/paths.js";
import {
  listNodes,
  listQualifiedNodes,
  listQualifiedSteps,
  listWorkflows,
  type NodeSpec,
} from "../../../core/flow/spec.js";
import { STEP_KINDS } from "../../../core/kinds.js";
import type { Origins } from "../../../core/redaction/origins.js";
import { fieldNames, parseFieldRef } from "../../../core/state/field-refs.js";
import type { StepDefinition } from "../../../core/steps/definition.js";
import { didYouMean, quoted } from "../../../core/text/wording.js";
import { adaptChild } from "../../../engine/nodes/call.js";

export interface Subject {
  root: WorkflowDefinition;
  /** The workflow that the step is in: the root, or one that it calls. */
  definition: WorkflowDefinition;
  /** Its qualified name, such as `kyc/checkId`. */
  name: string;
  step: StepDefinition;
  /** See `Execution.contested`. */
  contested: string[];
  origins: Origins | undefined;
  without: string[];
}

function resolveStep({ spec }: WorkflowDefinition, wanted: unknown): string {
  const steps = listQualifiedSteps(spec.flow).map(([name]) => name);
  const known = `Its steps are ${quoted(new Set(steps))}.`;
  if (typeof wanted !== "string") throw invalidInput(`Give backtest() the name of a step of "${spec.name}". ${known}`);
  const name = resolveName(steps, wanted);
  const holders = listWorkflows(spec).filter(([prefix, { flow }]) =>
    listNodes(flow).some((node) => prefix + node.name === name),
  );
  if (holders.length > 1)
    throw invalidInput(`More than one sub-agent has the step "${name}". Rename one, or backtest their agent.`);
  if (name) return name;
  if (steps.includes(qualifyName(wanted)))
    throw invalidInput(`A backtest takes every round and item of a step. Give "${qualifyName(wanted)}".`);
  const node = new Map(listQualifiedNodes(spec.flow)).get(wanted);
  if (node) throw invalidInput(`"${wanted}" is a ${node.type}, and a backtest runs one step. ${known}`);
  throw invalidInput(`The workflow "${spec.name}" has no step "${wanted}".${didYouMean(wanted, steps) || ` ${known}`}`);
}

function refuseEffects(name: string, { body, undo, kind, replaced }: StepDefinition, runCode: boolean): void {
  if (!body) throw invalidInput(`Step "${name}" waits, so it has no code to backtest. Name a step that runs.`);
  if (undo)
    throw invalidInput(
      `Step "${name}" has an undo, so it has effects, and a backtest never runs it. Move what it decides into a step of its own.`,
    );
  if ((STEP_KINDS[kind].work === "code" || replaced) && !runCode)
    throw invalidInput(
      `Step "${name}" is code, which may have effects, and a backtest would run it once for each case. If that is safe, pass runCode: true, or --run-code to the command.`,
    );
}

export function findSubject(
  root: WorkflowDefinition,
  wanted: string,
  { without = [], runCode = false }: { without?: readonly string[] | undefined; runCode?: boolean | undefined },
): Subject {
  const name = resolveStep(root, wanted);
  const step = findStep(root, name) as StepDefinition;
  refuseEffects(name, step, runCode);
  const reads = fieldNames([...step.reads, ...step.refs]);
  const withheld = fieldNames(without.map(parseFieldRef));
  for (const read of withheld.filter((each) => !reads.includes(each))) {
    const hint = didYouMean(read, reads) || ` It reads ${reads.length > 0 ? quoted(reads) : "nothing"}.`;
    throw invalidInput(`Step "${name}" does not read "${read}", so that cannot be withheld.${hint}`);
  }
  const calls = (followCalls(root.spec, name) ?? []).map(([child]) => child);
  const definition = calls.reduce((parent, child) => {
    const node = findNode(parent.spec, child);
    return node?.type === "call" ? adaptChild(parent, node) : (parent.children.get(child) as WorkflowDefinition);
  }, root);
  const origins = root.marks.origins.get([...calls, step.name].join("/"));
  const { after } = definition.lifetimes.of(findNode(definition.spec, step.name) as NodeSpec);
  const contested = fieldNames(step.writes).filter((field) => isRanked(after, field));
  return { root, definition, name, step, contested, origins, without: withheld };
}
