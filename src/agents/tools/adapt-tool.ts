// How a LangChain tool is offered to a model, and how the model's arguments are read back.

import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { toJsonSchema as convertSchema } from "@langchain/core/utils/json_schema";
import {
  type InteropZodType,
  interopSafeParseAsync,
  isInteropZodSchema,
  isZodSchemaV3,
} from "@langchain/core/utils/types";
import { z } from "zod";
import type { Problem } from "../../core/errors.js";
import { invalidOption } from "../../core/steps/problems.js";
import { describeType } from "../../core/text/wording.js";
import { checkSize, type Values } from "../../core/values/copy.js";
import { type JsonSchema, toJsonSchema } from "../../core/values/json.js";
import { admitValue, describeIssues, describeThrow, type Parsed } from "../../core/values/parse.js";
import { revive } from "../../core/values/revive.js";
import { anywhere, type Schema, zodDefinition } from "../../core/values/schema.js";
import { unsupportedIn } from "../envelope.js";
import type { ToolSpec } from "../models/request.js";
import { checkArguments as checkJson, fitsStrictMode, flattenRoot } from "../models/strict/json-schema.js";
import { respellPatterns } from "../models/strict/patterns.js";
import { toStrictSchema } from "../models/strict/translate.js";
import { runTool } from "./run-tool.js";
import { settleArguments } from "./settle-arguments.js";

/** On a tool that `asTool` gave: its workflow. */
export const SUB_AGENT: unique symbol = Symbol.for("baton.subAgent");

export interface Tool extends ToolSpec {
  /** The ordinary JSON Schema of its arguments, as a person who edits them sees it. */
  argsSchema: JsonSchema;
  /** The model's arguments as the tool takes them. */
  read(args: Values): unknown;
  /** Takes what `read` gave. Its value is what the tool's function will receive. */
  check(args: unknown): Promise<Parsed>;
  /** For a schema that transforms: what `check` accepted, in the form to show and run. */
  settle?(args: unknown): Promise<unknown>;
  /** It is Baton's own and has no effect, so even a backtest runs it. */
  isPure?: true;
  /** Its MCP server says that it changes nothing. */
  readOnlyHint?: boolean;
  /** It is a workflow, which the engine runs. */
  isSubAgent?: boolean;
  run(args: unknown, config: RunnableConfig): Promise<unknown>;
}

type Offer = Pick<Tool, "parameters" | "strict" | "read"> & { rules?: string };

const hasTransform = anywhere((schema) => {
  const { type, checks = [] } = zodDefinition(schema);
  return type === "pipe" || type === "transform" || checks.some((check) => check._zod.def.check === "overwrite");
});

const JSON_VALUE = z.json();

function translate(schema: Schema): Offer {
  const { json, isStrict, read } = toStrictSchema(schema, "arguments", true);
  return { parameters: json, strict: isStrict, read };
}

/** Undefined where strict mode cannot say what the schema says. */
function translateJsonSchema(json: JsonSchema): Offer | undefined {
  // Zod 3 may take a list or a single value, which only the translation can put under a key.
  if ((json.type ?? "object") === "object" && !fitsStrictMode(json)) return undefined;
  const takesNothing = json.properties && Object.keys(json.properties).length === 0;
  try {
    return translate(takesNothing ? z.object({}) : z.fromJSONSchema(json, { registry: z.globalRegistry }));
  } catch {
    // It is past one of strict mode's limits, or zod cannot read it.
    return undefined;
  }
}

/** `schema` says which integers may be BigInts. */
function withRevival(offer: Offer, schema: Schema): Offer {
  return { ...offer, read: (args) => revive(schema, offer.read(args)) };
}

/** Zod 3 and zod 4 report their issues in nearly the same shape. */
async function checkWithZod(schema: InteropZodType, args: unknown): Promise<Parsed> {
  const result = await interopSafeParseAsync(schema, args);
  if (result.success) return { value: result.data };
  return { faults: describeIssues("arguments", result.error.issues as unknown as z.core.$ZodIssue[]) };
}

function adaptSchema(schema: StructuredToolInterface["schema"]): Offer & Pick<Tool, "argsSchema" | "check" | "settle"> {
  const check = (args: unknown): Promise<Parsed> => checkWithZod(schema as InteropZodType, args);
  const settle = (args: unknown): Promise<unknown> => settleArguments(schema as InteropZodType, args);
  if ("_zod" in schema) {
    const own = schema as Schema;
    const offer = withRevival(translate(own), own);
    return { ...offer, argsSchema: toJsonSchema(own), check, ...(hasTransform(own) && { settle }) };
  }
  const json = respellPatterns(convertSchema(schema)) as JsonSchema;
  const offer = translateJsonSchema(json) ?? { ...flattenRoot(json), strict: false, read: (args: Values) => args };
  if (!isZodSchemaV3(schema))
    return { ...withRevival(offer, JSON_VALUE), argsSchema: json, check: async (args) => checkJson(json, args) };
  // This format is the only sign of a BigInt in a zod 3 schema.
  const takesBigInt = JSON.stringify(json).includes('"format":"int64"');
  return { ...(takesBigInt ? offer : withRevival(offer, JSON_VALUE)), argsSchema: json, check, settle };
}

export function hasReadOnlyHint(tool: StructuredToolInterface): boolean {
  const { metadata } = tool as { metadata?: { annotations?: { readOnlyHint?: unknown } } };
  return metadata?.annotations?.readOnlyHint === true;
}

export function adaptTool(tool: StructuredToolInterface): Tool {
  const { rules, ...offer } = adaptSchema(tool.schema);
  // LangChain checks the arguments too, and would stumble on the patterns as they were given.
  const schema = isInteropZodSchema(tool.schema) ? tool.schema : offer.argsSchema;
  return {
    ...offer,
    name: tool.name,
    readOnlyHint: hasReadOnlyHint(tool),
    isSubAgent: SUB_AGENT in tool,
    description: rules ? `${tool.description}\n\n${rules}` : tool.description,
    run: (args, config) => runTool(tool, schema, args, config),
  };
}

/** `args` is what the tool is called with, and `received` what its function then gets. */
export async function checkArguments(tool: Tool, raw: Values): Promise<Parsed<{ args: unknown; received: unknown }>> {
  try {
    checkSize(raw);
    const given = tool.read(raw);
    let checked = await tool.check(given);
    if (checked.faults) return checked;
    const args = tool.settle ? await tool.settle(given) : checked.value;
    // A computed default must be the one that is shown.
    if (tool.settle) checked = await tool.check(args);
    const { value, faults } = checked.faults ? checked : admitValue("arguments", args);
    return faults ? { faults } : { value: { args: value, received: checked.value } };
  } catch (thrown) {
    return { faults: [describeThrow("arguments", thrown)] };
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
