import { tool } from "@langchain/core/tools";
import { z } from "zod";
import type { Ref } from "../../core/steps/contract.js";
import { quoted } from "../../core/text/wording.js";
import { toJsonSchema, toText } from "../../core/values/json.js";
import { startOf } from "../../core/values/tokens.js";
import { listFiles } from "../models/attachments.js";
import { toStrictSchema } from "../models/strict/translate.js";
import type { Tool } from "./adapt-tool.js";

export const LOOKUP = "lookup_reference";

/** In characters. A reference can be far larger than any model's context. */
const PAGE = 100_000;

function pageOf(text: string, page: unknown): string {
  const pages = Math.ceil(text.length / PAGE);
  if (pages <= 1) return text;
  if (typeof page !== "number" || !Number.isInteger(page) || page < 1 || page > pages) {
    throw new Error(`There is no such page. Ask for one from 1 to ${pages}.`);
  }
  const content = startOf(text, page * PAGE).slice(startOf(text, (page - 1) * PAGE).length);
  return `${content}\n[Page ${page} of ${pages}]`;
}

/** The tool through which an agent reads its references. It is given those and nothing else, so it can reveal no more. */
export function lookupTool(refs: Ref[]): Tool {
  const keys = refs.map(({ key }) => key);
  const page = z.int().min(1).optional().describe("For a value of several pages.");
  const schema = z.object({ key: z.enum(keys), page });
  const strict = toStrictSchema(schema, "arguments");
  async function lookUp({ key, page = 1 }: { key?: unknown; page?: unknown }): Promise<unknown> {
    const ref = refs.find((candidate) => candidate.key === key);
    if (!ref) throw new Error(`There is no reference ${JSON.stringify(key)}. You may look up ${quoted(keys)}.`);
    const value = await ref.load();
    const [text, files] = [toText(value), listFiles(value)];
    if (files.length === 0) return pageOf(text, page);
    // Files go with the first page.
    return text.length <= PAGE ? value : { text: pageOf(text, page), ...(page === 1 && { files }) };
  }
  return {
    name: LOOKUP,
    description: "Gives the value of an input that was passed as a reference, by its key.",
    parameters: strict.json,
    strict: true,
    argsSchema: toJsonSchema(schema),
    read: strict.read,
    // `run` refuses a wrong key or page, in words that say which ones exist.
    check: async (args) => ({ value: args }),
    isPure: true,
    // As a LangChain tool, it shows in traces.
    run: (args, config) => tool(lookUp, { name: LOOKUP, schema: z.any() }).invoke(args, config),
  };
}
