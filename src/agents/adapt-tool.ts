// How a LangChain tool is offered to a model, and how the model's arguments are read back.

import type { StructuredToolInterface } from "@langchain/core/tools";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { z } from "zod";
import { errorMessage, type Problem } from "../errors.js";
import type { ToolSpec } from "../models/call.js";
import { toStrictSchema, UnsupportedSchema } from "../models/strict/translate.js";
import type { Values } from "../serialization/copy.js";
import { revive } from "../serialization/revive.js";
import type { Schema } from "../serialization/schema.js";
import { invalidOption } from "../steps/problems.js";
import { describeType } from "../text/wording.js";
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
