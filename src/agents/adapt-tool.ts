// How a LangChain tool is offered to a model, and how the model's arguments are read back.

import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { toJsonSchema as convertSchema } from "@langchain/core/utils/json_schema";
import { type InteropZodType, interopSafeParseAsync, isZodSchemaV3 } from "@langchain/core/utils/types";
import { z } from "zod";
import { errorMessage, type Problem } from "../errors.js";
import { withSettings } from "../models/clients/exchange.js";
import type { ToolSpec } from "../models/request.js";
import { checkArguments as checkJson, fitsStrictMode, flattenRoot } from "../models/strict/json-schema.js";
import { toStrictSchema } from "../models/strict/translate.js";
import type { Values } from "../serialization/copy.js";
import { type JsonSchema, toJsonSchema } from "../serialization/json.js";
import { admitValue, describeIssues, type Parsed } from "../serialization/parse.js";
import { revive } from "../serialization/revive.js";
import { anywhere, type Schema, zodDefinition } from "../serialization/schema.js";
import { invalidOption } from "../steps/problems.js";
import { describeType } from "../text/wording.js";
import { unsupportedIn } from "./envelope.js";
import { addResources } from "./tool-files.js";

export interface Tool extends ToolSpec {
  /** The ordinary JSON Schema of its arguments, as a person who edits them sees it. */
  argsSchema: JsonSchema;
  /** The model's arguments as the tool takes them. */
  read(args: Values): unknown;
  /** Takes what `read` gave. Its value is what the tool's function will receive. */
  check(args: unknown): Promise<Parsed>;
  /** Whether the value from `check` could change if it were parsed again, as `run` would. */
  transforms: boolean;
  /** It is Baton's own and has no effect, so even a backtest runs it. */
  isPure?: true;
  /** Its MCP server says that it changes nothing. */
  readOnlyHint?: boolean;
  run(args: unknown, config: RunnableConfig): Promise<unknown>;
}

type Offer = Pick<Tool, "parameters" | "strict" | "read"> & { rules?: string };

const hasTransform = anywhere((schema) => {
  const { type, checks = [] } = zodDefinition(schema);
  return type === "pipe" || type === "transform" || checks.some((check) => check._zod.def.check === "overwrite");
});

function offerStrictly(schema: Schema): Offer {
  const strict = toStrictSchema(schema, "arguments");
  return { parameters: strict.json, strict: true, read: (args) => revive(schema, strict.read(args)) };
}

/** Undefined where strict mode cannot say what the schema says. */
function translateJsonSchema(json: JsonSchema): Offer | undefined {
  // Zod 3 may take a list or a single value, which only the translation can put under a key.
  if ((json.type ?? "object") === "object" && !fitsStrictMode(json)) return undefined;
  const takesNothing = json.properties && Object.keys(json.properties).length === 0;
  try {
    return offerStrictly(takesNothing ? z.object({}) : z.fromJSONSchema(json, { registry: z.globalRegistry }));
  } catch {
    // It is past one of strict mode's limits, or zod cannot read it.
    return undefined;
  }
}

/** Zod 3 and zod 4 report their issues in nearly the same shape. */
async function checkWithZod(schema: InteropZodType, args: unknown): Promise<Parsed> {
  const result = await interopSafeParseAsync(schema, args);
  if (result.success) return { value: result.data };
  return { faults: describeIssues("arguments", result.error.issues as unknown as z.core.$ZodIssue[]) };
}

function adaptSchema({ schema }: StructuredToolInterface): Offer & Pick<Tool, "argsSchema" | "check" | "transforms"> {
  if ("_zod" in schema) {
    const own = schema as Schema;
    const check = (args: unknown): Promise<Parsed> => checkWithZod(own, args);
    return { ...offerStrictly(own), argsSchema: toJsonSchema(own), check, transforms: hasTransform(own) };
  }
  const json = convertSchema(schema) as JsonSchema;
  const offer = translateJsonSchema(json) ?? { ...flattenRoot(json), strict: false, read: (args: Values) => args };
  if (!isZodSchemaV3(schema)) {
    return { ...offer, argsSchema: json, check: async (args) => checkJson(json, args), transforms: false };
  }
  // Baton does not look inside a zod 3 schema, so it may hold a transform.
  return { ...offer, argsSchema: json, check: (args) => checkWithZod(schema, args), transforms: true };
}

async function invokeTool(tool: StructuredToolInterface, args: unknown, config: RunnableConfig): Promise<unknown> {
  if (!("func" in tool) || Reflect.get(tool, "responseFormat") !== "content_and_artifact")
    return tool.invoke(args, config);
  // In this format it gives its artifact too, which it would drop.
  return addResources(await withSettings(tool, { responseFormat: "content" }).invoke(args, config));
}

export function hasReadOnlyHint(tool: StructuredToolInterface): boolean {
  const { metadata } = tool as { metadata?: { annotations?: { readOnlyHint?: unknown } } };
  return metadata?.annotations?.readOnlyHint === true;
}

export function adaptTool(tool: StructuredToolInterface): Tool {
  const { rules, ...offer } = adaptSchema(tool);
  return {
    ...offer,
    name: tool.name,
    readOnlyHint: hasReadOnlyHint(tool),
    description: rules ? `${tool.description}\n\n${rules}` : tool.description,
    run: (args, config) => invokeTool(tool, args, config),
  };
}

/** `args` is what the tool is called with, and `received` what its function then gets. */
export async function checkArguments(tool: Tool, raw: Values): Promise<Parsed<{ args: unknown; received: unknown }>> {
  try {
    const given = tool.read(raw);
    const { value: received, faults } = await tool.check(given);
    if (faults) return { faults };
    // With its defaults filled in, a call is shown as it will run. A transform must run only once.
    const admitted = admitValue("arguments", tool.transforms ? given : received);
    return admitted.faults ? admitted : { value: { args: admitted.value, received } };
  } catch (thrown) {
    return { faults: [errorMessage(thrown)] };
  }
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
    if (!/^[\w./:-]{1,128}$/.test(name ?? "")) {
      return [
        invalidOption(step, `has a tool named "${name}"`, "Name it with up to 128 letters, digits and _ - . / :"),
      ];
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
