// Runs one tool call.

import { ToolMessage } from "@langchain/core/messages";
import { errorMessage } from "../errors.js";
import { countTokens } from "../models/tokens.js";
import type { ToolCall } from "../models/turns.js";
import type { Values } from "../serialization/copy.js";
import { toText } from "../serialization/json.js";
import { admitValue } from "../serialization/parse.js";
import { elapsedMs } from "../steps/attempts.js";
import type { Attempt } from "../steps/contract.js";
import type { Engine } from "../steps/engine.js";
import { redactCredentials } from "../steps/run-secrets.js";
import { describeType, quoted } from "../text/wording.js";

import type { Tool } from "./adapt-tool.js";

function readToolResult(returned: unknown, engine: Engine): { result: unknown; text: string } {
  if (engine.isCommand(returned)) {
    throw new Error("The tool returned a Command, which cannot act here. It should return data.");
  }
  if (ToolMessage.isInstance(returned) && returned.status === "error") throw new Error(returned.text);
  const value = ToolMessage.isInstance(returned) ? returned.content : returned;
  const text = value === undefined ? "Done." : toText(value);
  return { result: admitValue("result", value).value ?? text, text };
}

/** Runs one call and puts it in the audit. A tool's failure is the model's to deal with, so it is a result too. */
export async function runTool(call: ToolCall, tools: Tool[], { ctx, engine, note }: Attempt): Promise<ToolMessage> {
  const began = performance.now();
  const { id, name, args, malformed } = call;
  let input: unknown = malformed ?? args;
  let output: Values;
  let text: string;
  try {
    const tool = tools.find((candidate) => candidate.name === name);
    if (!tool) throw new Error(`There is no tool "${name}". You may call ${quoted(tools.map((t) => t.name))}.`);
    if (malformed !== undefined) throw new Error("The arguments are not valid JSON.");
    const given = tool.read(args);
    // A copy, since the tool may change its arguments.
    input = admitValue("arguments", given).value ?? args;
    const { result, text: said } = readToolResult(await tool.run(given, ctx.signal), engine);
    [output, text] = [{ result }, said];
  } catch (thrown) {
    ctx.signal.throwIfAborted();
    if (engine.isInterrupt(thrown)) throw thrown;
    const error = redactCredentials(errorMessage(thrown), ctx.context);
    [output, text] = [{ error }, `Error: ${error}`];
  }
  note({
    kind: "tool",
    tool: name,
    input: describeType(input) === "an object" ? (input as Values) : { input },
    output,
    tokens: { input: countTokens(input), output: countTokens(text) },
    durationMs: elapsedMs(began),
  });
  return new ToolMessage({ tool_call_id: id, content: text, status: "error" in output ? "error" : "success" });
}
