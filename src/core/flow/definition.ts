// A checked workflow: all that is needed to build its graph and to run it.

import type { z } from "zod";
import { describeSupplied } from "../conversation/turns.js";
import { BatonError } from "../errors.js";
import { fieldNames } from "../state/field-refs.js";
import type { StepDefinition } from "../steps/definition.js";
import { parseContext, type Runtime } from "../steps/runtime.js";
import { describeType } from "../text/wording.js";
import type { AnswerRules } from "../waits/answers.js";
import type { BuiltSpec, CallElement } from "./elements.js";
import type { Independence } from "./influence/independence.js";
import type { Marks } from "./influence/untrusted.js";
import type { Lifetimes } from "./lifetimes.js";
import { followCalls } from "./paths.js";
import { isLoop, listCleared, listNodes, nameInPath, type WorkflowSpec } from "./spec.js";

export interface WorkflowDefinition extends BuiltSpec {
  children: Map<string, WorkflowDefinition>;
  /** Where untrusted text can go. */
  marks: Marks;
  independent: Independence;
  labels: string[];
  lifetimes: Lifetimes;
  /** Fields whose writer must be remembered: those that merge, and those that a round may clear. */
  tracked: ReadonlySet<string>;
  onFailure: "rollback" | undefined;
  contextSchema: z.ZodType | undefined;
  /** Older code, newest first, for the runs that cannot go on under this. */
  previous: WorkflowDefinition[];
  /** The URL of the copy of the library that defined it, which is the only copy that can run it. */
  origin: string;
}

/** Holds a workflow's definition. It is registered, so that two copies of the package recognise each other's. */
export const WORKFLOW: unique symbol = Symbol.for("baton.workflow");

/** A workflow whose types do not matter. */
export interface AnyWorkflow {
  readonly name: string;
  readonly sample: unknown;
  readonly [WORKFLOW]: WorkflowDefinition;
}

export function getDefinition(workflow: AnyWorkflow): WorkflowDefinition {
  const definition = workflow?.[WORKFLOW];
  if (definition) return definition;
  throw new BatonError(
    "invalid_input",
    `Expected a workflow, not ${describeType(workflow)}. Pass what workflow() gave, before compile().`,
  );
}

/** Undefined if the call was given something other than a workflow. */
export function findCalled({ options }: CallElement): WorkflowDefinition | undefined {
  return (options.workflow as AnyWorkflow | undefined)?.[WORKFLOW];
}

export function findTrackedFields({ flow, fields }: WorkflowSpec): Set<string> {
  const inLoops = listNodes(flow).flatMap((node) => (isLoop(node) ? listNodes([node]) : []));
  const clearable = inLoops.flatMap((node) =>
    "writes" in node ? node.writes.filter((fieldRef) => fieldRef.optional) : [],
  );
  const cleared = listNodes(flow).flatMap(listCleared);
  return new Set([...fieldNames(clearable), ...cleared, ...Object.keys(fields).filter((name) => fields[name]?.merge)]);
}

/** The workflow whose fields, steps and context hold at a path: the one that is called there, or else `root`. */
export function findDefinition(root: WorkflowDefinition, path: string): WorkflowDefinition | undefined {
  return followCalls(root.spec, path)?.reduce(
    (parent, [child]) => parent.children.get(child) as WorkflowDefinition,
    root,
  );
}

/** A workflow and all that it calls, each once. */
export function listDefinitions(root: WorkflowDefinition): WorkflowDefinition[] {
  const found = new Set([root]);
  for (const { children } of found) for (const child of children.values()) found.add(child);
  return [...found];
}

export function hasSensitiveFields(root: WorkflowDefinition): boolean {
  return listDefinitions(root).some(({ sensitive }) => sensitive.size > 0);
}

/** The step at a path, unless that is a join's or a loop's. */
export function findStep(root: WorkflowDefinition, path: string): StepDefinition | undefined {
  const element = findDefinition(root, path)?.elements.get(nameInPath(path));
  return element && "writes" in element ? element : undefined;
}

export function getAnswerRules(definition: WorkflowDefinition, path: string): AnswerRules {
  const step = findStep(definition, path);
  const { fields = {}, elements } = findDefinition(definition, path) ?? {};
  const { by, checkArgs } = step ?? {};
  // Someone who gave no name here could not be kept from the later question.
  const needsName =
    !!by && [...(elements?.values() ?? [])].some((each) => "notBy" in each && each.notBy?.fields.includes(by));
  return { fields: step ? describeSupplied(step, fields).fields : fields, by, needsName, checkArgs };
}

/** Parses what the caller gave for each workflow by its own schema, so that a fault shows before anything runs. */
export async function parseContexts(
  root: WorkflowDefinition,
  given: unknown,
): Promise<Pick<Runtime, "context" | "contexts">> {
  const contexts = new Map<z.ZodType | undefined, unknown>();
  for (const { contextSchema } of listDefinitions(root))
    if (!contexts.has(contextSchema)) contexts.set(contextSchema, await parseContext(contextSchema, given));
  return { context: contexts.get(root.contextSchema), contexts };
}
