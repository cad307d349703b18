// A conversation in which each turn has one tool call, on Baton and on LangChain's `createAgent` with `SqliteSaver`.
import { statSync } from "node:fs";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessage, type BaseMessage } from "@langchain/core/messages";
import type { ChatResult } from "@langchain/core/outputs";
import { tool } from "@langchain/core/tools";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { createAgent } from "langchain";
import { z } from "zod";
import { conversation, defineState, openDatabase, output, workflow } from "../src/index.js";
import { withFile } from "./databases.js";
import { median, printTable, ratios, rounded, target } from "./report.js";
import { check, upTo } from "./workloads.js";

const [TURNS, ROUNDS] = [10, 5];
const INSTRUCTIONS = "Help the customer with their order.";
const ask = (turn: number): string => `Where is order ${turn}? ${"I have been waiting for some days. ".repeat(4)}`;

const findOrder = tool(({ id }) => `Order ${id} is on its way. ${"It has left the warehouse. ".repeat(8)}`, {
  name: "find_order",
  description: "Finds an order.",
  schema: z.object({ id: z.number() }),
});

/** Calls the tool for each question, and then answers. It counts its own tokens, as a provider does. */
class ScriptedModel extends BaseChatModel {
  _llmType(): string {
    return "scripted";
  }

  override bindTools(): this {
    return this;
  }

  async _generate(messages: BaseMessage[]): Promise<ChatResult> {
    const [last, id] = [messages.at(-1) as BaseMessage, messages.length];
    const said =
      last.type === "tool"
        ? { content: `I have looked. ${last.text}` }
        : { content: "", tool_calls: [{ id: `call_${id}`, name: "find_order", args: { id } }] };
    const message = new AIMessage({ ...said, usage_metadata: { input_tokens: 9, output_tokens: 9, total_tokens: 18 } });
    return { generations: [{ text: message.text, message }] };
  }
}

const state = defineState({ messages: conversation(), done: output(z.boolean()) });
const turn = { reads: [], conversation: "messages" } as const;
const assist = state.agent("assist", {
  ...turn,
  writes: [],
  instructions: INSTRUCTIONS,
  tools: [findOrder],
  readOnly: [findOrder.name],
});
const customer = state.human("customer", { ...turn, writes: ["done"], question: "Your reply" });
const talk = state.repeat("talk", { flow: [assist, customer], reads: ["done"], until: ({ done }) => done, max: 5000 });
const support = workflow({ name: "support", state, input: ["messages"], result: ["messages"], flow: [talk] });
const oneTurn = workflow({ name: "turn", state, input: ["messages"], result: ["messages"], flow: [assist] });

interface Chat {
  say(text: string): Promise<void>;
  /** Gives the number of messages held. */
  close(): Promise<number>;
}

/** A chat client's way: each message is a new input on one thread. */
function chatWith(
  graph: { invoke(input: never, config: object): Promise<{ messages: unknown[] }> },
  close: () => void,
): Chat {
  let held = 0;
  return {
    async say(content) {
      const input = { messages: [{ role: "user", content }] };
      held = (await graph.invoke(input as never, { configurable: { thread_id: "chat" } })).messages.length;
    },
    async close() {
      close();
      return held;
    },
  };
}

const CHATS = {
  async baton(file: string): Promise<Chat> {
    const db = await openDatabase(file);
    const runs = db.tenant("bench").runs(support, { model: new ScriptedModel({}) });
    let asked: string | undefined;
    return {
      async say(message) {
        const run = asked
          ? await runs.answer("chat", asked, { done: false, message })
          : await runs.start({ messages: message }, { id: "chat" });
        asked = run.waiting[0]?.id;
      },
      async close() {
        const { result } = await runs.answer("chat", asked ?? "", { done: true });
        await db.close();
        return result?.messages.length ?? 0;
      },
    };
  },
  async compiled(file: string): Promise<Chat> {
    const checkpointer = SqliteSaver.fromConnString(file);
    return chatWith(oneTurn.compile({ checkpointer, model: new ScriptedModel({}) }), () => checkpointer.db.close());
  },
  async createAgent(file: string): Promise<Chat> {
    const checkpointer = SqliteSaver.fromConnString(file);
    const agent = createAgent({
      model: new ScriptedModel({}),
      tools: [findOrder],
      systemPrompt: INSTRUCTIONS,
      checkpointer,
    });
    return chatWith(agent, () => checkpointer.db.close());
  },
};

interface Cost {
  /** For each turn. */
  cpuMs: number;
  /** What the turns added to an empty file. */
  bytes: number;
}

function measure(engine: keyof typeof CHATS, turns: number): Promise<Cost> {
  return withFile(async (file) => {
    const empty = `${file}.empty`;
    await (await openDatabase(empty)).close();
    const chat = await CHATS[engine](file);
    const before = process.cpuUsage();
    for (const number of upTo(turns)) await chat.say(ask(number));
    const { user, system } = process.cpuUsage(before);
    check(await chat.close(), turns * 4);
    return {
      cpuMs: (user + system) / 1000 / turns,
      bytes: statSync(file).size - (engine === "baton" ? statSync(empty).size : 0),
    };
  });
}

export async function measureConversation(): Promise<void> {
  const engines = ["baton", "compiled", "createAgent"] as const;
  const of = (costs: Cost[], key: keyof Cost): number[] => costs.map((cost) => cost[key]);
  // Both engines are timed warm, as in a server.
  for (const engine of engines) for (const _ of upTo(ROUNDS)) await measure(engine, TURNS * 2);
  const [rows, bytes]: [unknown[][], number[][]] = [[], []];
  for (const turns of [TURNS, TURNS * 10]) {
    const costs = { baton: [] as Cost[], compiled: [] as Cost[], createAgent: [] as Cost[] };
    for (const _ of upTo(ROUNDS)) for (const engine of engines) costs[engine].push(await measure(engine, turns));
    for (const [engine, own] of Object.entries(costs))
      rows.push([turns, engine, rounded(median(of(own, "cpuMs"))), rounded(median(of(own, "bytes")) / 1000)]);
    const cpu = ratios(of(costs.baton, "cpuMs"), of(costs.createAgent, "cpuMs"));
    target(`CPU for a turn over \`createAgent\`'s, in ${turns} turns`, cpu, "at most", 1.25);
    const onSaver = ratios(of(costs.compiled, "cpuMs"), of(costs.createAgent, "cpuMs"));
    target(`The same for \`compile()\`, in ${turns} turns`, onSaver, "at most", 1.25);
    bytes.push(of(costs.baton, "bytes"));
  }
  target("A conversation's bytes at ten times the turns", ratios(bytes[1] ?? [], bytes[0] ?? []), "at most", 12);
  printTable("A conversation", ["Turns", "Engine", "CPU for a turn, ms", "Disk, KB"], rows);
}
