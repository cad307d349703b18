// What an agent says of each of its tools: whether it acts, whether its words can be trusted, and how it is undone.

import type { ToolCall } from "@langchain/core/messages";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { z } from "zod";
import type { Problem } from "../../core/errors.js";
import { FUNCTION, type Rules } from "../../core/options.js";
import type { Undo, UndoContext } from "../../core/steps/contract.js";
import type { ToolEffects } from "../../core/steps/definition.js";
import { invalidOption } from "../../core/steps/problems.js";
import { didYouMean, quoted } from "../../core/text/wording.js";
import { adaptTool, checkArguments, hasReadOnlyHint } from "./adapt-tool.js";
import { LOOKUP } from "./lookup-tool.js";

/** The arguments of the tool with this name, as its function receives them. Without a zod 4 schema they are unchecked. */
export type ArgsOf<Tools, Name> = Tools extends { name: infer Own; schema: infer Schema }
  ? Name extends Own
    ? Schema extends z.ZodType
      ? z.output<Schema>
      : ToolCall["args"]
    : never
  : never;

export type NamesOf<Tools> = Tools extends { name: infer Name extends string } ? Name : never;

/** `result` is undefined if the call threw or was cut short. As a method, so that it may annotate what it takes. */
type ToolUndo<Args, Context> = { undo(args: Args, result: unknown, ctx: UndoContext<Context>): unknown }["undo"];

export interface ToolOptions<Tools = { name: string; schema: unknown }, Context = unknown> {
  /** The tools that change nothing. A call of any other is an effect, which happens once or is undone. */
  readOnly?: NoInfer<readonly NamesOf<Tools>[]>;
  /** The tools that return no outsider's words. */
  trusted?: NoInfer<readonly NamesOf<Tools>[]>;
  /** Takes back a call of a tool, when the run is rolled back. */
  undo?: NoInfer<{ [Name in NamesOf<Tools>]?: ToolUndo<ArgsOf<Tools, Name>, Context> }>;
}

const NAMES = z.array(z.string()).describe("a list of tools' names");

export const TOOL_OPTIONS: Rules<ToolOptions> = {
  readOnly: NAMES,
  trusted: NAMES,
  undo: z.record(z.string(), FUNCTION).describe("an object that maps a tool's name to a function"),
};

/** `tools` are the names of the agent's tools. */
export function toolOptionProblems(step: string, options: ToolOptions, tools: string[]): Problem[] {
  const { readOnly = [], trusted = [], undo = {} } = options;
  const unknown = Object.entries({ readOnly, trusted, undo: Object.keys(undo) }).flatMap(([option, names]) =>
    [...names]
      .filter((name) => !tools.includes(name))
      .map((name) =>
        invalidOption(
          step,
          `has "${name}" in ${option}, which is not one of its tools`,
          `Correct the name.${didYouMean(name, tools) || ` It has ${quoted(tools)}.`}`,
        ),
      ),
  );
  const both = Object.keys(undo).filter((name) => readOnly.includes(name));
  const fix = "A tool that changes nothing needs no undo. Remove it from one of them.";
  return [...unknown, ...both.map((name) => invalidOption(step, `has "${name}" in both readOnly and undo`, fix))];
}

export function describeToolEffects({
  tools,
  readOnly = [],
  undo = {},
}: ToolOptions & { tools?: unknown }): ToolEffects {
  // What a function gives is not known until the step runs.
  const listed = (Array.isArray(tools) ? tools : []) as StructuredToolInterface[];
  const findUndo = (tool: string): Undo<unknown, unknown> | undefined =>
    Object.hasOwn(undo, tool) ? (undo[tool] as Undo<unknown, unknown>) : undefined;
  return {
    findUndo,
    async parseArgs(name, args, inputs, ctx) {
      const given = typeof tools === "function" ? await tools(inputs, ctx) : listed;
      const tool = (given as StructuredToolInterface[]).find((each) => each.name === name);
      return (tool && (await checkArguments(adaptTool(tool), args)).value?.received) ?? args;
    },
    hasTools: typeof tools === "function" || listed.length > 0,
    isReadOnly: (tool, hint = listed.some((each) => each.name === tool && hasReadOnlyHint(each))) =>
      tool === LOOKUP || readOnly.includes(tool) || (hint && !findUndo(tool)),
  };
}
