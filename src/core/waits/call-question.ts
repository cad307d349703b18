// The words in which a person is asked about a tool's call.
import { MASK } from "../redaction/secrets.js";
import { isPlainObject } from "../values/copy.js";

const MOST_ARGUMENTS = 3;
/** A longer argument is left out. Part of a secret would not be known for a copy, so none is cut. */
const LONGEST_ARGUMENT = 60;
const MISFIT = " The last edit did not fit, and nothing ran. ";
const REVISED = " Its tool has changed since it was last asked about.";

function formatArgument(value: unknown): string | undefined {
  if (typeof value !== "string") return ["number", "bigint", "boolean"].includes(typeof value) ? `${value}` : undefined;
  return value === MASK || value.length > LONGEST_ARGUMENT ? undefined : JSON.stringify(value);
}

/** The tool and its first short arguments: `Approve refund with order "A-1", amount 240?` */
export function describeCall(tool: string, args: unknown): string {
  const all = Object.entries(isPlainObject(args) ? args : {});
  const main = all
    .flatMap(([name, value]) => (/^\w{1,40}$/.test(name) && formatArgument(value)?.replace(/^/, `${name} `)) || [])
    .slice(0, MOST_ARGUMENTS);
  const rest = all.length > main.length ? ` and ${all.length - main.length} more` : "";
  return `Approve ${tool}${main.length > 0 ? ` with ${main.join(", ")}${rest}` : ""}?`;
}

/** What follows the question when a call is asked about again. A revision has no fault. */
export const explainRepeat = (fault: string | undefined): string => (fault ? MISFIT + fault : REVISED);

/** A question may spell its call's arguments in any way, so where any is masked it is worded anew from what is left. */
export function rewordCall(question: string, tool: string, masked: unknown): string {
  const at = Math.max(question.lastIndexOf(MISFIT), question.endsWith(REVISED) ? question.length - REVISED.length : -1);
  return describeCall(tool, masked) + (at < 0 ? "" : question.slice(at));
}
