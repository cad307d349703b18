// A workflow as an agent's tool, and the checks on an agent that has one.

import { DynamicStructuredTool, type StructuredToolInterface } from "@langchain/core/tools";
import { z } from "zod";
import { invalidInput, type Problem } from "../../core/errors.js";
import { type AnyWorkflow, getDefinition, listDefinitions } from "../../core/flow/definition.js";
import { listQualifiedSteps } from "../../core/flow/spec.js";
import { checkOptions, type Rules } from "../../core/options.js";
import { buildObjectSchema, fieldNames } from "../../core/state/field-refs.js";
import type { StepDefinition } from "../../core/steps/definition.js";
import { invalidOption } from "../../core/steps/problems.js";
import type { SubAgent } from "../../core/steps/task.js";
import { quoted } from "../../core/text/wording.js";
import { SUB_AGENT } from "./adapt-tool.js";
import type { ToolOptions } from "./tool-options.js";

export interface AsToolOptions<Name extends string = string> {
  /** The workflow's own by default. */
  name?: Name;
  /** Tells the model when to call it. */
  description: string;
}

export type WorkflowTool<Name extends string, Input> = StructuredToolInterface & {
  name: Name;
  schema: z.ZodType<Input>;
};

const OPTIONS: Rules<AsToolOptions> = {
  name: z.string().describe("text"),
  description: z.string().trim().min(1).describe("text that tells the model when to call it").nonoptional(),
};

export function createWorkflowTool(workflow: AnyWorkflow, options: AsToolOptions): StructuredToolInterface {
  checkOptions("asTool", options ?? {}, OPTIONS);
  const { name = workflow.name, description } = options;
  // It stands in paths, and goes to every provider.
  if (!/^(?!__)[\w-]{1,64}$/.test(name))
    throw invalidInput(`"${name}" cannot name a sub-agent. Give asTool() a name of up to 64 letters, digits, _ and -.`);
  const { fields, spec } = getDefinition(workflow);
  const func = async (): Promise<never> => {
    throw invalidInput(`The sub-agent "${name}" runs only inside a run. List it in the tools of a state.agent().`);
  };
  const tool = new DynamicStructuredTool({ name, description, schema: buildObjectSchema(fields, spec.input), func });
  return Object.assign(tool, { [SUB_AGENT]: workflow });
}

const findWorkflow = (tool: unknown): AnyWorkflow | undefined => Object(tool)[SUB_AGENT];

const isSubAgent = (tool: unknown): boolean => findWorkflow(tool) !== undefined;

type Options = ToolOptions & { tools?: unknown };

export function findSubAgents({ tools, trusted }: Options): SubAgent[] {
  const listed = (Array.isArray(tools) ? tools : []) as StructuredToolInterface[];
  const isTrusted = (name: string): boolean => Array.isArray(trusted) && trusted.includes(name);
  return listed.filter(isSubAgent).map((tool) => ({
    tool: tool.name,
    workflow: findWorkflow(tool),
    isExposed: listed.some((other) => other !== tool && !isTrusted(other?.name)),
  }));
}

export function describeVersions({ tool, workflow }: SubAgent): unknown {
  const steps = listQualifiedSteps(getDefinition(workflow as AnyWorkflow).spec.flow);
  return [tool, steps.map(([name, { version }]) => [name, version])];
}

/** What a function gives is not known before the step runs, so any of it may act. */
function mayAct({ undo, options, toolEffects }: StepDefinition): boolean {
  const { tools = [] } = options as { tools?: StructuredToolInterface[] | (() => unknown) };
  return !!undo || typeof tools === "function" || tools.some(({ name }) => !toolEffects?.isReadOnly(name));
}

function ownProblems(step: string, { tool, workflow }: SubAgent, { readOnly = [], undo = {} }: Options): Problem[] {
  const definition = getDefinition(workflow as AnyWorkflow);
  const problems = fieldNames(definition.spec.result)
    .filter((field) => definition.sensitive.has(field))
    .map((field): Problem => {
      const message = `Step "${step}" would show its model the sensitive field "${field}", which is in the result of "${tool}".`;
      return { code: "sensitive_read", step, field, message, fix: "Leave it out of that workflow's result." };
    });
  const acting = listDefinitions(definition)
    .flatMap(({ elements }) => [...elements.values()])
    .find((element) => "writes" in element && mayAct(element));
  if (acting && readOnly.includes(tool)) {
    const fix = "Name it in approve instead, where false lets every call run.";
    problems.push(
      invalidOption(step, `has "${tool}" in readOnly, and its step "${acting.name}" may have effects`, fix),
    );
  }
  if (Object.hasOwn(undo, tool)) {
    const fix = "Its call is no effect. Give the undo to the step or the tool inside it that acts.";
    problems.push(invalidOption(step, `has an undo for the sub-agent "${tool}"`, fix));
  }
  return problems;
}

/** An event is sent to its agent's name and its own, which does not say which sub-agent's it is. */
function eventProblems(step: string, subAgents: SubAgent[]): Problem[] {
  const first = new Map<string, SubAgent>();
  return subAgents.flatMap((subAgent) =>
    listQualifiedSteps(getDefinition(subAgent.workflow as AnyWorkflow).spec.flow).flatMap(([name, { kind }]) => {
      if (kind !== "event") return [];
      const other = first.get(name) ?? subAgent;
      first.set(name, other);
      const message = `Step "${step}" has the sub-agents ${quoted([other.tool, subAgent.tool])}, which both wait for an event "${name}".`;
      return other === subAgent ? [] : [{ code: "duplicate_name" as const, step, message, fix: "Rename one event." }];
    }),
  );
}

/** `tools` are the agent's list, or what its function gave. */
export function subAgentProblems(step: string, options: Options, tools: readonly StructuredToolInterface[]): Problem[] {
  const fix = "Give its tools as a list, so that the workflow's checks and a deploy can see inside it.";
  if (typeof options.tools === "function")
    return tools.filter(isSubAgent).map(({ name }) => invalidOption(step, `gets "${name}" from a function`, fix));
  const subAgents = findSubAgents(options);
  return [...subAgents.flatMap((each) => ownProblems(step, each, options)), ...eventProblems(step, subAgents)];
}
