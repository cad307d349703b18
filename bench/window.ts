// What a long tool loop's input costs with a window, on Baton and with LangChain's `contextEditingMiddleware`.
import { existsSync, readFileSync } from "node:fs";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { tool } from "@langchain/core/tools";
import { convertToOpenAITool } from "@langchain/core/utils/function_calling";
import { ClearToolUsesEdit, contextEditingMiddleware, createAgent } from "langchain";
import { z } from "zod";
import type { WindowOptions } from "../src/agents/window/window.js";
import { countTokens } from "../src/core/values/tokens.js";
import { conversation, defineState, openDatabase, workflow } from "../src/index.js";
import { median, printTable, ratios, rounded, target } from "./report.js";
import { check, upTo } from "./workloads.js";

/** In characters: the instructions, and each turn's reply and result. */
interface Sizes {
  start: number;
  turns: [reply: number, result: number][];
}

const WINDOW = 24_000;
/** Anthropic's rates for reading and for writing its cache, over the price of a token. */
const [READ, WRITE] = [0.1, 1.25];
const DATA = `${process.env.BATON_TEST_DATA}/agent-runs/sizes.jsonl`;
const WORDS = "the and for not you are was but can has one out new use get set run".split(" ");

let seed = 1;
function random(): number {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}

const TEXT = upTo(100_000)
  .map(() => WORDS[Math.floor(random() * WORDS.length)])
  .join(" ");

/** Four characters a token, and different in each turn. */
const fill = (length: number, turn: number): string => TEXT.slice(turn * 4, turn * 4 + length);

function generateRun(calls: number): Sizes {
  const draw = (least: number, spread: number): number => Math.round(least * spread ** random());
  return { start: 7000, turns: upTo(calls).map(() => [draw(150, 15), draw(100, 100)]) };
}

/** Replays one run, and prices each request against the one before. */
class ReplayModel extends BaseChatModel {
  readonly bill = { cost: 0, largest: 0, over: 0, requests: 0 };
  readonly #sizes: Sizes;
  readonly #isPriced: boolean;
  readonly #tokens = new Map<string, number>();
  #tools = "";
  #previous: string[] = [];

  constructor(sizes: Sizes, isPriced = true) {
    super({});
    this.#sizes = sizes;
    this.#isPriced = isPriced;
  }

  _llmType(): string {
    return "replay";
  }

  override bindTools(tools: object[]): this {
    this.#tools = JSON.stringify(tools.map((each) => convertToOpenAITool(each)));
    return this;
  }

  #charge(messages: BaseMessage[]): void {
    const calls = (message: AIMessage): string =>
      message.tool_calls?.length ? JSON.stringify(message.tool_calls) : "";
    // A provider puts the tools first, so a change to them spoils all of its cache.
    const parts = [this.#tools, ...messages.map((message) => message.text + calls(message as AIMessage))];
    let [isCached, size] = [true, 0];
    for (const [at, part] of parts.entries()) {
      const tokens = this.#tokens.get(part) ?? countTokens(part);
      this.#tokens.set(part, tokens);
      isCached &&= part === this.#previous[at];
      this.bill.cost += tokens * (isCached ? READ : WRITE);
      size += tokens;
    }
    this.#previous = parts;
    this.bill.largest = Math.max(this.bill.largest, size);
    this.bill.over += Number(size > WINDOW);
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    if (this.#isPriced) this.#charge(messages);
    const turn = this.bill.requests++;
    const [length] = this.#sizes.turns[turn] ?? [];
    const tool_calls = length === undefined ? [] : [{ id: `call_${turn}`, name: "shell", args: { turn } }];
    const usage_metadata = { input_tokens: 9, output_tokens: 9, total_tokens: 18 };
    const message = new AIMessage({ content: fill(length ?? 20, turn), tool_calls, usage_metadata });
    return { generations: [{ text: message.text, message }] };
  }
}

const createShell = ({ turns }: Sizes) =>
  tool(({ turn }) => fill(turns[turn]?.[1] ?? 0, turn + 1000), {
    name: "shell",
    description: "Runs a command.",
    schema: z.object({ turn: z.number() }),
  });

async function runBaton(sizes: Sizes, model: ReplayModel, window: WindowOptions): Promise<void> {
  const state = defineState({ messages: conversation() });
  const work = state.agent("work", {
    reads: [],
    writes: [],
    conversation: "messages",
    instructions: fill(sizes.start, 0),
    tools: [createShell(sizes)],
    readOnly: ["shell"],
    maxTurns: 1000,
    window,
  });
  const db = await openDatabase(":memory:");
  const flow = workflow({ name: "long", state, input: ["messages"], result: [], flow: [work] });
  await db.tenant("bench").runs(flow, { model }).start({ messages: "Begin." });
  await db.close();
}

const ENGINES: Record<string, (sizes: Sizes, model: ReplayModel) => Promise<unknown>> = {
  "Sending everything": (sizes, model) => runBaton(sizes, model, { maxResultTokens: 1e9 }),
  "Baton's window": (sizes, model) => runBaton(sizes, model, { maxTokens: WINDOW }),
  "`contextEditingMiddleware`": (sizes, model) =>
    createAgent({
      model,
      tools: [createShell(sizes)],
      systemPrompt: fill(sizes.start, 0),
      middleware: [contextEditingMiddleware({ edits: [new ClearToolUsesEdit({ trigger: { tokens: WINDOW } })] })],
    }).invoke({ messages: "Begin." }, { recursionLimit: 2000 }),
};

async function measureCost(): Promise<void> {
  const lines = existsSync(DATA) ? readFileSync(DATA, "utf8").trim().split("\n") : undefined;
  if (!lines)
    console.log("\nBATON_TEST_DATA has no agent-runs/sizes.jsonl, so the window is measured on generated runs.");
  const runs = lines?.map((line): Sizes => JSON.parse(line)) ?? upTo(30).map((run) => generateRun(60 + run * 2));
  const rows: unknown[][] = [];
  let whole: number | undefined;
  for (const [engine, run] of Object.entries(ENGINES)) {
    const bills: ReplayModel["bill"][] = [];
    for (const sizes of runs) {
      const model = new ReplayModel(sizes);
      await run(sizes, model);
      check(model.bill.requests, sizes.turns.length + 1);
      bills.push(model.bill);
    }
    const sum = (key: keyof ReplayModel["bill"]): number => bills.reduce((all, bill) => all + bill[key], 0);
    whole ??= sum("cost");
    const largest = Math.max(...bills.map((bill) => bill.largest));
    rows.push([engine, rounded(sum("cost") / whole), largest, `${sum("over")} of ${sum("requests")}`]);
    if (!engine.startsWith("Baton")) continue;
    target("A window's cost over sending everything", [sum("cost") / whole], "at most", 0.8);
    target("Requests over the window", [sum("over")], "at most", 0, "");
  }
  const title = `A window of ${rounded(WINDOW)} tokens, on ${runs.length} ${lines ? "recorded" : "generated"} runs`;
  printTable(title, ["Engine", "Cost of input", "Largest request, tokens", "Requests over the window"], rows);
}

async function measureTurn(calls: number): Promise<number> {
  const sizes: Sizes = { start: 7000, turns: upTo(calls).map(() => [800, 4000]) };
  const before = process.cpuUsage();
  await runBaton(sizes, new ReplayModel(sizes, false), { maxTokens: WINDOW });
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 / calls;
}

export async function measureWindow(): Promise<void> {
  await measureCost();
  const [short, long]: [number[], number[]] = [[], []];
  for (const _ of upTo(3)) {
    short.push(await measureTurn(50));
    long.push(await measureTurn(500));
  }
  target("CPU for a turn at 500 calls over 50", ratios(long, short), "at most", 1.5);
  const rows = [50, 500].map((calls, at) => [calls, rounded(median(at ? long : short))]);
  printTable("A long loop", ["Calls", "CPU for a turn, ms"], rows);
}
