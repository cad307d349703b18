import type { StructuredToolInterface } from "@langchain/core/tools";
import type { Message } from "../core/conversation/messages.js";
import {
  CONVERSATION,
  type ConversationOption,
  describeSupplied,
  withConversation,
} from "../core/conversation/turns.js";
import type { Problem } from "../core/errors.js";
import { MODEL, type Model } from "../core/model.js";
import { ANY, COUNT, FUNCTION } from "../core/options.js";
import type { Fields } from "../core/state/field.js";
import { fieldNames } from "../core/state/field-refs.js";
import type { OpenIssue } from "../core/state/notes.js";
import { AttemptError } from "../core/steps/attempt-error.js";
import type { AnyContract, ContractOptions, Inputs, OwnRules, Ref, Run, StepContext } from "../core/steps/contract.js";
import { type Attempt, parseContract, type StateDefinition, type StepDefinition } from "../core/steps/definition.js";
import { peekRef } from "../core/steps/inputs.js";
import { invalidOption } from "../core/steps/problems.js";
import { describeType } from "../core/text/wording.js";
import { mapValues, type Values } from "../core/values/copy.js";
import { buildReplyFormat, listFinishedCalls, toRequestTurns } from "./chat-reply.js";
import { asHandoff, buildAnswerFormat, writeProblems } from "./envelope.js";
import { checkFiles, resolveModel } from "./model-turn.js";
import { buildPrompt, type Prompt } from "./models/prompt.js";
import type { RulesContext } from "./offline.js";
import { runRules } from "./offline.js";
import { maskInputs, RequestMask } from "./request-mask.js";
import { runToolLoop } from "./tool-loop.js";
import { adaptTool, checkArguments, type Tool, toolProblems } from "./tools/adapt-tool.js";
import type { Approval, ApprovalOptions } from "./tools/approval.js";
import {
  APPROVAL_OPTIONS,
  approvalProblems,
  checkUnnamedEdit,
  describeToolGuard,
  unguardedProblems,
} from "./tools/approval.js";
import { LOOKUP, lookupTool } from "./tools/lookup-tool.js";
import { describeVersions, findSubAgents, subAgentProblems } from "./tools/sub-agent.js";
import { describeToolEffects, TOOL_OPTIONS, type ToolOptions, toolOptionProblems } from "./tools/tool-options.js";
import { WINDOW, type WindowOptions } from "./window/window.js";

const MAX_TURNS = 10;

export type AnyTool = StructuredToolInterface;

interface ModelOptions<In, Context, T> {
  instructions: string | ((inputs: In) => string);
  tools?: readonly T[] | ((inputs: In, ctx: StepContext<Context>) => readonly T[] | Promise<readonly T[]>);
  /** Wins over the run's model, unless the run is offline. */
  model?: Model;
  /** How many replies the model may take to reach its answer. The default is 10. */
  maxTurns?: number;
  /** Bounds what the model is sent. The run stores every result whole. */
  window?: WindowOptions;
}

export interface AgentOptions<F extends Fields, Context, R, W, Refs, Result, T = AnyTool, C = never>
  extends ContractOptions<F, R, W, Refs>,
    ModelOptions<Inputs<F, R | C, Refs>, Context, T>,
    ApprovalOptions<Inputs<F, R | C, Refs>, T>,
    ToolOptions<T, Context> {
  /** The conversation in which it answers the user. Its turns are added to that field. */
  conversation?: ConversationOption<C>;
  /** Rules that do the agent's job when no model is configured. */
  offline?: Run<Inputs<F, R | C, Refs>, Context, W, Result, RulesContext<Context>>;
}

type AnyAgent = AnyContract &
  ModelOptions<Values, unknown, AnyTool> &
  ToolOptions &
  ApprovalOptions & { conversation?: ConversationOption; offline?: (inputs: Values, ctx: RulesContext) => unknown };

const OPTIONS: OwnRules<AnyAgent> = {
  instructions: ANY,
  tools: ANY,
  model: MODEL,
  maxTurns: COUNT,
  window: WINDOW,
  conversation: CONVERSATION,
  offline: FUNCTION,
  ...APPROVAL_OPTIONS,
  ...TOOL_OPTIONS,
};

function isText(instructions: unknown): instructions is string {
  return typeof instructions === "string" && instructions.trim() !== "";
}

function toolListProblems(step: StepDefinition, options: AnyAgent, tools: readonly AnyTool[]): Problem[] {
  const problems = toolProblems(step.name, tools, step.refs.length > 0 ? [LOOKUP] : []);
  if (problems.length > 0) return problems;
  const names = tools.map(({ name }) => name);
  return [
    ...approvalProblems(step.name, options, names),
    ...toolOptionProblems(step.name, options, names),
    ...subAgentProblems(step.name, options, tools),
  ];
}

function agentProblems(step: StepDefinition, options: AnyAgent): Problem[] {
  const { instructions, tools = [] } = options;
  const { name } = step;
  const instructed = isText(instructions) || typeof instructions === "function";
  return [
    ...(instructed ? [] : [invalidOption(name, "has no instructions", "Give it text, or a function of its inputs.")]),
    ...(typeof tools === "function" ? [] : toolListProblems(step, options, tools)),
    ...writeProblems({ ...step, writes: describeSupplied(step).writes }),
  ];
}

function listRefs({ refs }: StepDefinition, inputs: Values): Ref[] {
  return refs.flatMap(({ name }) => (inputs[name] as Ref | undefined) ?? []);
}

async function loadTools(step: StepDefinition, options: AnyAgent, attempt: Attempt): Promise<Tool[]> {
  const { inputs, ctx, path, untrusted } = attempt;
  const { tools = [] } = options;
  const given = typeof tools === "function" ? await tools(inputs, ctx) : tools;
  // A list was checked when the workflow was defined; what a function returns can only be checked now.
  const problems = given === tools ? [] : toolListProblems(step, options, given);
  const unguarded = problems.length === 0 ? unguardedProblems(path, untrusted, options, given) : [];
  if (problems.length + unguarded.length > 0) {
    const faults = [...problems, ...unguarded].map(({ message, fix }) => `${message} ${fix}`);
    throw new AttemptError(
      unguarded.length > 0 ? "unguarded_tool" : "step_failed",
      `its tools cannot be used. ${faults.join(" ")}`,
      { failsRun: unguarded.length > 0 },
    );
  }
  const mask = RequestMask.of(attempt);
  return given.map(adaptTool).map((tool) => mask?.guard(tool) ?? tool);
}

async function buildAgentPrompt(
  step: StepDefinition,
  { instructions }: AnyAgent,
  attempt: Attempt,
  inputs: Values,
  howToAnswer: string | undefined,
): Promise<Prompt> {
  const refs = fieldNames(step.refs);
  const shown = mapValues(inputs, (value, name) => {
    if (!refs.includes(name)) return value;
    return { key: (value as Ref).key, bytes: (value as Ref).bytes, readWith: LOOKUP };
  });
  if (step.conversation) delete shown[step.conversation.field];
  checkFiles(mapValues(inputs, (value, name) => (refs.includes(name) ? peekRef(attempt.inputs[name] as Ref) : value)));
  const text: unknown = typeof instructions === "function" ? await instructions(inputs) : instructions;
  if (isText(text)) return buildPrompt(text, shown, howToAnswer);
  throw new AttemptError(
    "step_failed",
    `its instructions function returned ${text === "" ? "no words" : describeType(text)}. Return text.`,
  );
}

async function runAgent(step: StepDefinition, options: AnyAgent, attempt: Attempt): Promise<unknown> {
  const { needsConfidence } = attempt;
  const approval: Approval = { ...options, step };
  const model = await resolveModel(attempt, options.model, options.offline !== undefined);
  if (!model) {
    const load = async (): Promise<Tool[]> => {
      await RequestMask.open(step, attempt);
      const refs = listRefs(step, attempt.inputs);
      return [...(await loadTools(step, options, attempt)), ...(refs.length > 0 ? [lookupTool(refs)] : [])];
    };
    return options.offline && runRules(options.offline, load, approval, attempt);
  }
  const inputs = await maskInputs(step, attempt, options.tools !== undefined || step.refs.length > 0);
  const issues = ((inputs.openIssues ?? []) as OpenIssue[]).map(({ id }) => id);
  const { conversation } = step;
  const { schema, read, howToAnswer } = conversation
    ? buildReplyFormat(step, { issues, needsConfidence })
    : buildAnswerFormat(step, { issues, needsConfidence });
  const history = conversation && {
    turns: toRequestTurns(inputs[conversation.field] as Message[]),
    maxTokens: conversation.maxTokens,
  };
  const tools = await loadTools(step, options, attempt);
  const prompt = await buildAgentPrompt(step, options, attempt, inputs, howToAnswer);
  const text = await runToolLoop(
    model,
    {
      prompt,
      schema,
      history,
      tools,
      refs: listRefs(step, inputs),
      window: options.window,
      approval,
      maxTurns: options.maxTurns ?? MAX_TURNS,
    },
    attempt,
  );
  return asHandoff(read(text));
}

function checkEdit(options: AnyAgent, name: string, args: Values, isNamed: boolean): Promise<string[]> | undefined {
  const { tools } = options;
  const tool = typeof tools === "function" ? undefined : tools?.find((candidate) => candidate.name === name);
  return (
    tool &&
    checkArguments(adaptTool(tool), args).then(
      ({ value, faults }) => faults ?? (isNamed ? [] : checkUnnamedEdit(options, name, value.received)),
    )
  );
}

export function agentStep(state: StateDefinition, name: string, options: AnyAgent): StepDefinition {
  const { instructions } = options;
  const step: StepDefinition = {
    kind: "agent",
    ...withConversation(parseContract(state, name, options, OPTIONS), options.conversation, (progress) =>
      listFinishedCalls(step, progress),
    ),
    ...(typeof instructions === "function" ? { variant: instructions } : { settings: instructions }),
    body: (attempt) => runAgent(step, options, attempt),
    toolEffects: describeToolEffects(options),
    checkArgs: (...edit) => checkEdit(options, ...edit),
    problems: () => agentProblems(step, options),
    guard: describeToolGuard(options),
  };
  const subAgents = findSubAgents(options);
  // What it gave is out of date once a step inside a sub-agent has changed.
  if (subAgents.length > 0)
    Object.assign(step, { subAgents, settings: [step.settings, subAgents.map(describeVersions)] });
  return step;
}
