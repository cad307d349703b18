// An agent that meets an outsider's text, in a read or in a tool's result, can be talked into any call.
// So its author must rule on each tool.
import type { Problem } from "../../core/errors.js";
import type { ToolGuard } from "../../core/steps/contract.js";
import { quoted } from "../../core/text/wording.js";
import { type ApprovalOptions, findApprovalRule } from "./approval.js";
import type { ToolOptions } from "./tool-options.js";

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
