// The tool through which an agent reads its references: inputs, and what its window has set aside.
import { tool } from "@langchain/core/tools";
import { z } from "zod";
import type { Ref } from "../../core/steps/contract.js";
import { quoted } from "../../core/text/wording.js";
import type { FileValue } from "../../core/values/files.js";
import { toJsonSchema, toText } from "../../core/values/json.js";
import { listFiles } from "../models/attachments.js";
import type { ToolSpec } from "../models/request.js";
import { toStrictSchema } from "../models/strict/translate.js";
import { cutEnd, cutStart, takeWithin } from "../window/sizes.js";
import type { Tool } from "./adapt-tool.js";

export const LOOKUP = "lookup_reference";
/** The key of the turns that a window has set aside. */
export const EARLIER_TURNS = "earlier turns";

/** The size of a page, by what it is a page of. */
export interface PageTokens {
  input: number;
  result: number;
}

export interface Passage {
  content: string;
  files?: FileValue[];
}

/** What a loop adds to the inputs that can be looked up. */
export interface LoopReferences {
  name: string;
  find(key: string): Passage | undefined;
  getPageTokens(): PageTokens | undefined;
}

/** In characters: the longest page, and how much is shown on each side of a text that was found. */
const [PAGE, AROUND] = [100_000, 300];
/** For a page's number, and the least that is worth a call. */
const [FOOTER_TOKENS, LEAST_TOKENS] = [16, 32];

/** An agent with no inputs as references may have a tool of its own by the usual name. */
export function nameLookup(tools: ToolSpec[]): string {
  return tools.some(({ name }) => name === LOOKUP) ? `baton_${LOOKUP}` : LOOKUP;
}

export const pointTo = (lookup: string, key: string, what = "Set aside"): string => `[${what}: ${lookup} key "${key}"]`;

function splitPages(text: string, tokens: number): string[] {
  const room = Math.max(tokens - FOOTER_TOKENS, LEAST_TOKENS);
  const pages: string[] = [];
  for (let rest = text; rest !== "" || pages.length === 0; rest = rest.slice(pages.at(-1)?.length))
    pages.push(takeWithin(rest, room, cutStart, Math.min(PAGE, room * 8)));
  return pages;
}

function pickPage(pages: string[], page: unknown): string {
  if (pages.length === 1) return pages[0] as string;
  const content = typeof page === "number" ? pages[page - 1] : undefined;
  if (content === undefined) throw new Error(`There is no such page. Ask for one from 1 to ${pages.length}.`);
  return `${content}\n[Page ${page} of ${pages.length}]`;
}

/** Each place that holds `wanted`, in any case and also as JSON would write it, with the number of its page. */
function findPassages(text: string, pages: string[], wanted: string): string {
  const spellings = [wanted, JSON.stringify(wanted).slice(1, -1)];
  const pattern = new RegExp(spellings.map((each) => each.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "gi");
  const spans: { from: number; to: number }[] = [];
  for (const { index, 0: found } of text.matchAll(pattern)) {
    const last = spans.at(-1);
    if (last && index - last.to < 2 * AROUND) last.to = index + found.length;
    else spans.push({ from: index, to: index + found.length });
  }
  let [page, end] = [0, 0];
  const passages = spans.map(({ from, to }) => {
    while (end <= from) end += (pages[page++] as string).length;
    const around = [cutEnd(text.slice(0, from), AROUND), text.slice(from, to), cutStart(text.slice(to), AROUND)];
    return `[On page ${page}] ${around.join("")}`;
  });
  return passages.join("\n\n") || "No passage holds that text.";
}

function buildSchema(keys?: string[]): z.ZodType {
  return z.object({
    key: keys ? z.enum(keys) : z.string(),
    page: z.int().min(1).optional().describe("From 1."),
    find: z.string().optional().describe("Gives only the passages with this text."),
  });
}

/** `keys` are all that there are, while the window has set nothing aside. */
export function describeLookup(name: string, keys?: string[]): ToolSpec {
  const { json: parameters } = toStrictSchema(buildSchema(keys), "arguments");
  return { name, description: "Reads what a reference stands for, by its key.", parameters, strict: true };
}

/** It is given the step's references and its own loop, and nothing else, so it can reveal no more. */
export function lookupTool(refs: Ref[], loop?: LoopReferences): Tool {
  const [name, schema] = [loop?.name ?? LOOKUP, buildSchema()];
  // A model reads one reference page after page.
  let last: { text: string; tokens: number; pages: string[] } | undefined;

  async function lookUp({ key, page = 1, find }: { key?: unknown; page?: unknown; find?: unknown }): Promise<unknown> {
    const ref = refs.find((candidate) => candidate.key === key);
    const value = await ref?.load();
    const found = ref ? { content: toText(value), files: listFiles(value) } : loop?.find(String(key));
    if (!found) {
      const keys = refs.length > 0 ? quoted(refs.map((each) => each.key)) : "a key that you have been given";
      throw new Error(`There is no reference ${JSON.stringify(key)}. You may look up ${keys}.`);
    }
    const { content: text, files = [] } = found;
    const tokens = loop?.getPageTokens()?.[ref ? "input" : "result"] ?? Infinity;
    if (last?.text !== text || last.tokens !== tokens) last = { text, tokens, pages: splitPages(text, tokens) };
    const { pages } = last;
    if (find) return pickPage(splitPages(findPassages(text, pages, String(find)), tokens), page);
    if (files.length === 0) return pickPage(pages, page);
    // Files go with the first page.
    return ref && pages.length === 1 ? value : { text: pickPage(pages, page), ...(page === 1 && { files }) };
  }

  return {
    ...describeLookup(name),
    argsSchema: toJsonSchema(schema),
    read: toStrictSchema(schema, "arguments").read,
    // `run` refuses a wrong key or page, in words that say which ones exist.
    check: async (args) => ({ value: args }),
    isPure: true,
    readOnlyHint: true,
    // As a LangChain tool, it shows in traces.
    run: (args, config) => tool(lookUp, { name, schema: z.any() }).invoke(args, config),
  };
}
