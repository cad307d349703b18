// An agent's tools: how they are offered to a model, and how one call is run.

import { ToolMessage } from "@langchain/core/messages";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { isCommand } from "@langchain/langgraph";
import { z } from "zod";
import { errorMessage, type Problem } from "../errors.js";
import type { ToolCall, ToolSpec } from "../models/call.js";
import { toStrictSchema, UnsupportedSchema } from "../models/strict/translate.js";
import { countTokens } from "../models/tokens.js";
import type { Values } from "../serialization/copy.js";
import { toText } from "../serialization/json.js";
import { admitValue } from "../serialization/parse.js";
import { revive } from "../serialization/revive.js";
import type { Schema } from "../serialization/schema.js";
import { toAttemptError } from "../steps/attempt-error.js";
import { elapsedMs } from "../steps/attempts.js";
import type { Attempt } from "../steps/contract.js";
import { secretsScrubber } from "../steps/inputs.js";
import { invalidOption } from "../steps/problems.js";
import { describeType, quoted } from "../text/wording.js";
import { unsupportedIn } from "./envelope.js";

export interface Tool extends ToolSpec {
  /** The model's arguments as the tool takes them. */
  read(args: Values): unknown;
  run(args: unknown, signal: AbortSignal): Promise<unknown>;
}

function schemaOf({ schema }: StructuredToolInterface): Schema {
  if ("_zod" in schema) return schema as Schema;
  try {
    // Zod 3, or the JSON Schema of an MCP tool.
    const json = { type: "object", ...toJsonSchema(schema) } as z.core.JSONSchema.JSONSchema;
    const takesNothing = json.properties && Object.keys(json.properties).length === 0 && !json.additionalProperties;
    return takesNothing ? z.object({}) : z.fromJSONSchema(json, { registry: z.globalRegistry });
  } catch (error) {
    throw new UnsupportedSchema(`cannot be read (${errorMessage(error)})`);
  }
}

export function adaptTool(tool: StructuredToolInterface): Tool {
  const schema = schemaOf(tool);
  const strict = toStrictSchema(schema, "arguments");
  return {
    name: tool.name,
    description: tool.description,
    parameters: strict.json,
    read: (args) => revive(schema, strict.read(args)),
    run: (args, signal) => tool.invoke(args, { signal }),
  };
}

/** `taken` holds the names of the tools that Baton adds. */
export function toolProblems(step: string, tools: unknown, taken: string[]): Problem[] {
  const fix = 'Give it a list of tools made by tool() from "@langchain/core/tools", or a function that returns one.';
  if (!Array.isArray(tools)) return [invalidOption(step, `has ${describeType(tools)} as its tools`, fix)];
  const names = new Set(taken);
  return tools.flatMap((tool: StructuredToolInterface | undefined): Problem[] => {
    if (typeof tool?.invoke !== "function" || !tool.schema) {
      return [invalidOption(step, `has ${describeType(tool)} among its tools`, fix)];
    }
    const { name } = tool;
    if (!/^[\w-]{1,64}$/.test(name ?? "")) {
      return [invalidOption(step, `has a tool named "${name}"`, "Name it with up to 64 letters, digits, _ and -.")];
    }
    if (names.has(name)) {
      const message = `Step "${step}" has two tools named "${name}".`;
      return [{ code: "duplicate_name", step, message, fix: "Rename one." }];
    }
    names.add(name);
    const fault = unsupportedIn(() => adaptTool(tool));
    const message = `Step "${step}" cannot offer the tool "${name}" to a model: its schema ${fault}.`;
    return fault ? [{ code: "unsupported_schema", step, message, fix: "Have the tool take simpler, plain data." }] : [];
  });
}

function resultOf(returned: unknown): { result: unknown; text: string } {
  if (isCommand(returned) && returned.constructor !== Object) {
    throw new Error("The tool returned a Command, which cannot act here. It should return data.");
  }
  if (ToolMessage.isInstance(returned) && returned.status === "error") throw new Error(returned.text);
  const value = ToolMessage.isInstance(returned) ? returned.content : returned;
  const text = value === undefined ? "Done." : toText(value);
  return { result: admitValue("result", value).value ?? text, text };
}

/** Inside a tool, `interrupt()` finds the tool's own config, and complains of that. */
function rethrowIfInterrupt(thrown: unknown): void {
  const message = errorMessage(thrown);
  if (/No configurable found|No checkpointer set|interrupt\(\) outside/.test(message))
    throw toAttemptError(new Error("interrupt() outside"));
}

/** Runs one call and puts it in the audit. A tool's failure is the model's to deal with, so it is a result too. */
export async function runTool(call: ToolCall, tools: Tool[], { ctx, note }: Attempt): Promise<ToolMessage> {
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
    const { result, text: said } = resultOf(await tool.run(given, ctx.signal));
    [output, text] = [{ result }, said];
  } catch (thrown) {
    ctx.signal.throwIfAborted();
    rethrowIfInterrupt(thrown);
    const error = secretsScrubber(ctx.context)(errorMessage(thrown));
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
