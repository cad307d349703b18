// Which tool calls wait for a person, and how they are asked.

import type { ToolCall } from "@langchain/core/messages";
import { z } from "zod";
import type { Problem } from "../../core/errors.js";
import { COUNT, DURATION, type Duration, FLAG, FUNCTION, type Rules } from "../../core/options.js";
import { AttemptError } from "../../core/steps/attempt-error.js";
import type { Attempt, StepDefinition, ToolGuard } from "../../core/steps/definition.js";
import { invalidOption } from "../../core/steps/problems.js";
import { didYouMean, quoted } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { admitValue } from "../../core/values/parse.js";
import { describeCall, explainRepeat } from "../../core/waits/call-question.js";
import { dueAfter } from "../../core/waits/deadline.js";
import { DUE, type Outcome, Paused, type WaitRequest } from "../../core/waits/wait.js";
import type { Call } from "../transcript.js";
import { checkArguments, type Tool } from "./adapt-tool.js";
import { LOOKUP } from "./lookup-tool.js";
import type { ArgsOf, NamesOf, ToolOptions } from "./tool-options.js";
import type { ApprovalContext } from "./trust.js";

const OTHERS = "*";

/** How many different people must accept a call. `true` is one. */
type Approvers = boolean | number;

/** As a method, so that a rule may annotate its arguments more narrowly. */
type Rule<Args, In> = {
  rule(args: Args, inputs: In, context: ApprovalContext): Approvers | Promise<Approvers>;
}["rule"];

type Wording<Args, In> = { word(args: Args, inputs: In): string | Promise<string> }["word"];

export interface ApprovalOptions<In = Values, Tools = { name: string; schema: unknown }> {
  /**
   * The tools whose calls wait for a person: always, never, for a number of people, or as a function says.
   * `"*"` stands for those that are neither named here nor listed in `readOnly`.
   */
  approve?: NoInfer<{
    [Name in NamesOf<Tools> | typeof OTHERS]?:
      | Approvers
      | Rule<Name extends typeof OTHERS ? ToolCall["args"] : ArgsOf<Tools, Name>, In>;
  }>;
  /** What an approver is asked about a tool's call. By default it names the tool and its first short arguments. */
  question?: NoInfer<{ [Name in NamesOf<Tools>]?: Wording<ArgsOf<Tools, Name>, In> }>;
  /** Rejects a call that nobody has answered by then. */
  deadline?: { after: Duration };
}

/** With the agent whose options they are. */
export type Approval = ApprovalOptions & { step?: StepDefinition };

export const APPROVAL_OPTIONS: Rules<ApprovalOptions> = {
  approve: z
    .record(z.string(), z.union([FLAG, COUNT, FUNCTION]))
    .describe("an object that maps a tool's name to true, false, a number of people from 1, or a function"),
  question: z.record(z.string(), FUNCTION).describe("an object that maps a tool's name to a function that gives text"),
  deadline: z.strictObject({ after: DURATION.nonoptional() }),
};

export function approvalProblems(step: string, options: ApprovalOptions, tools: string[]): Problem[] {
  return (["approve", "question"] as const).flatMap((option) =>
    Object.keys(options[option] ?? {})
      .filter((name) => !tools.includes(name) && (name !== OTHERS || option === "question"))
      .map((name) =>
        invalidOption(
          step,
          `has "${name}" in ${option}, which is not one of its tools`,
          `Correct the name.${didYouMean(name, tools) || ` It has ${quoted(tools)}.`}`,
        ),
      ),
  );
}

export function findApprovalRule(
  { approve = {}, readOnly = [] }: ApprovalOptions & ToolOptions,
  tool: string,
): Approvers | Rule<Values, Values> | undefined {
  const named = Object.hasOwn(approve, tool) ? approve[tool] : undefined;
  return named ?? (tool === LOOKUP || readOnly.includes(tool) ? undefined : approve[OTHERS]);
}

/** How many people must accept the call. Only `false` makes it none. */
export async function countApprovers(
  options: ApprovalOptions,
  tool: string,
  args: unknown,
  inputs: Values,
  context: ApprovalContext,
  inDoubt = 1,
): Promise<number> {
  const rule = findApprovalRule(options, tool);
  if (typeof rule !== "function") return Number(rule ?? 0);
  try {
    const given = await rule((admitValue("arguments", args).value ?? args) as Values, inputs, context);
    if (given === false) return 0;
    // A rule that is in doubt must not let a call through.
    return Number(given) >= 1 ? Math.min(Math.ceil(Number(given)), Number.MAX_SAFE_INTEGER) : inDoubt;
  } catch {
    return inDoubt;
  }
}

/** The faults of an edit that gives no name, as far as its rule can judge while its step is not running. */
export async function checkUnnamedEdit(options: ApprovalOptions, tool: string, args: unknown): Promise<string[]> {
  // Any use of it throws, which leaves the rule in doubt. The step then judges, and does not count the editor.
  const { proxy: unknown, revoke } = Proxy.revocable({}, {});
  revoke();
  const needed = await countApprovers(options, tool, args, unknown, unknown as ApprovalContext);
  return needed > 1
    ? [`The edited call needs ${needed} people, so it matters who edits it. Give their name as "by".`]
    : [];
}

export const DEADLINE_REJECTION: Outcome = {
  by: "deadline",
  action: "reject",
  reason: "Nobody approved it before its deadline.",
  output: {},
};

/** Words that fail must not keep a call from its approver, who sees its arguments in any case. */
async function wordQuestion(
  { question = {} }: ApprovalOptions,
  call: Call,
  tool: Tool | undefined,
  inputs: Values,
): Promise<string> {
  const word = Object.hasOwn(question, call.tool) ? question[call.tool] : undefined;
  try {
    const checked = word && tool && (await checkArguments(tool, call.args as Values)).value;
    const words = checked && (await word?.(checked.received as Values, inputs));
    if (typeof words === "string" && words.trim() !== "") return words;
  } catch {}
  return describeCall(call.tool, call.args);
}

/** Gives the answer, or throws `Paused` until there is one. */
export async function askApproval(
  options: ApprovalOptions & { role?: string },
  call: Call,
  tool: Tool | undefined,
  { path, waits, ctx, inputs }: Attempt,
): Promise<Outcome> {
  if (!waits) {
    const fix = "Run it in a workflow, where it can pause.";
    throw new AttemptError(
      "step_failed",
      `its call of "${call.tool}" needs approval, and a step that runs alone cannot wait. ${fix}`,
    );
  }
  const { deadline, role } = options;
  const words = await wordQuestion(options, call, tool, inputs);
  ctx.signal.throwIfAborted();
  const { misfits = [], needed = 1, acceptedBy = [], recounts } = call;
  const again = misfits.length > 0 ? explainRepeat(misfits.at(-1)) : "";
  const request: WaitRequest = {
    kind: "tool",
    step: path,
    part: call.key + (again && ` ${misfits.length}`) + (recounts ? ` recount ${recounts}` : ""),
    question: words + (again || (call.doubt && !recounts ? ` ${call.doubt}` : "")),
    shown: { tool: call.tool, args: call.args },
    writes: [],
    role,
    ...(needed > 1 && { needed, acceptedBy }),
    ...(tool && { argsSchema: tool.argsSchema }),
    ...dueAfter(deadline?.after),
  };
  // A refused answer is no failure of the step's, so it must pass by its retries and its `onError`.
  const outcome = await waits.check(request).catch((cause: unknown) => {
    throw new Paused(undefined, { cause });
  });
  if (!outcome) throw new Paused();
  return outcome === DUE ? DEADLINE_REJECTION : outcome;
}

// An agent that meets an outsider's text, in a read or in a tool's result, can be talked into any call.
// So its author must rule on each tool.

type Options = ApprovalOptions & ToolOptions;
type Tools = readonly { name: string }[];

const listUntrusted = ({ trusted = [] }: Options, tools: Tools): string[] =>
  tools.map(({ name }) => name).filter((name) => !trusted.includes(name));

/** `chain` says how marked text gets to the step, if any does. */
export function unguardedProblems(step: string, chain: string | undefined, options: Options, tools: Tools): Problem[] {
  const untrusted = listUntrusted(options, tools);
  if (!chain && (tools.length === 1 || untrusted.length === 0)) return [];
  const unlisted = tools
    .map(({ name }) => name)
    .filter((name) => !options.readOnly?.includes(name) && findApprovalRule(options, name) === undefined);
  if (unlisted.length === 0) return [];
  const cause = chain ? `reads untrusted text (${chain})` : `gets untrusted text from ${quoted(untrusted)}`;
  const message = `Step "${step}" ${cause}, and has ${quoted(unlisted)} in neither readOnly nor approve.`;
  const example = JSON.stringify(unlisted[0]);
  const fix = [
    `Add approve: { ${example}: true } to have a person check its calls, or readOnly: [${example}] if it changes nothing.`,
    'In approve, false lets every call run, and "*" stands for the rest.',
    ...(chain ? [] : ["If no tool returns an outsider's words, list them all in trusted."]),
  ];
  return [{ code: "unguarded_tool", step, message, fix: fix.join(" ") }];
}

/** What a function gives is checked when it returns. Until then, any of it may be untrusted. */
export function describeToolGuard(options: Options & { tools?: Tools | ((...args: never[]) => unknown) }): ToolGuard {
  const { tools = [] } = options;
  return {
    marksWrites: () => typeof tools === "function" || listUntrusted(options, tools).length > 0,
    problems: (path, chain) => (typeof tools === "function" ? [] : unguardedProblems(path, chain, options, tools)),
  };
}
