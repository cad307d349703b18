// What a tool returned, as the run stores it.
import { ToolMessage } from "@langchain/core/messages";
import { describeBytes } from "../serialization/bytes.js";
import { bytesOf, type Values } from "../serialization/copy.js";
import { toJsonWith } from "../serialization/json.js";
import { admitValue } from "../serialization/parse.js";
import type { Engine } from "../steps/engine.js";
import { readFileBlocks } from "./tool-files.js";

/** A class's instance becomes JSON, in which bytes would be a list of numbers. */
function describeUnstorable(value: unknown): string {
  function replace(this: Values, key: string, part: unknown): unknown {
    const bytes = bytesOf(this[key]);
    return bytes ? describeBytes(bytes) : part;
  }
  return JSON.stringify(toJsonWith(value, describeBytes), replace) ?? "";
}

export function readResult(returned: unknown, engine: Engine): unknown {
  if (engine.isCommand(returned))
    throw new Error("The tool returned a Command, which cannot act here. It should return data.");
  if (ToolMessage.isInstance(returned) && returned.status === "error") throw new Error(returned.text);
  const value = ToolMessage.isInstance(returned) ? returned.content : returned;
  return (
    readFileBlocks(admitValue("result", value).value) ?? (value === undefined ? "Done." : describeUnstorable(value))
  );
}
