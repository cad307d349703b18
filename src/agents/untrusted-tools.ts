// An agent that reads an outsider's text can be talked into any call, so its author must rule on each tool.
import type { Problem } from "../errors.js";
import { quoted } from "../text/wording.js";
import type { ApprovalOptions } from "./approval.js";

/** `chain` says how the text gets to the step. */
export function unguardedProblems(
  step: string,
  chain: string,
  { approve = {} }: ApprovalOptions,
  tools: readonly { name: string }[],
): Problem[] {
  const unnamed = tools.map(({ name }) => name).filter((name) => !Object.hasOwn(approve, name));
  if (unnamed.length === 0) return [];
  const message = `Step "${step}" reads untrusted text (${chain}), and does not name ${quoted(unnamed)} in approve.`;
  const fix = "Give each tool true or a function, so that a person checks its calls, or false if any call is harmless.";
  return [{ code: "unguarded_tool", step, message, fix }];
}
