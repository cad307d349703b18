// A call's arguments, with every digit that the model wrote, or else the reason why the call must not run.
import { errorMessage } from "../../core/errors.js";
import type { Values } from "../../core/values/copy.js";
import { toText } from "../../core/values/json.js";
import { parseJson } from "../../core/values/parse-json.js";
import type { ToolCall } from "./turns.js";

/** A call as the model made it: `args` may be text yet to be parsed. */
export interface RawCall {
  id?: string | undefined;
  name?: string | undefined;
  args?: Values | string | undefined;
  /** The client may have parsed the text, and written it again. */
  mayBeRewritten?: boolean;
}

const ROUNDED =
  "The arguments hold an integer that is too large to be read exactly as a number, so the call did not run. Copy its digits from where you found them, and not from this call, and write them as text, in quotes.";

/** Past 1e21, a number with few digits is a measure such as 6.02e23, and no integer that was cut short. */
function isRounded(value: unknown, mayBeRewritten: boolean): boolean {
  if (typeof value === "bigint") return mayBeRewritten && String(Number(value)) === String(value);
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && /\d{13}/.test(String(value));
}

function holdsRounded(args: unknown, mayBeRewritten: boolean): boolean {
  const values = new Set([args]);
  for (const value of values) {
    if (isRounded(value, mayBeRewritten)) return true;
    if (typeof value === "object" && value !== null) for (const part of Object.values(value)) values.add(part);
  }
  return false;
}

export function readArguments({ args: given, mayBeRewritten }: RawCall): Omit<ToolCall, "id" | "name"> {
  const refuse = (fault: string) => ({ args: {}, malformed: toText(given), fault });
  const isText = typeof given === "string";
  try {
    // Some servers send nothing at all for a tool that takes nothing.
    const args = (isText ? parseJson(given.trim() || "{}", "The text of the arguments") : given) ?? {};
    return holdsRounded(args, isText && mayBeRewritten === true) ? refuse(ROUNDED) : { args: args as Values };
  } catch (error) {
    return refuse(errorMessage(error));
  }
}
