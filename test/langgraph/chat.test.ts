import { HumanMessage } from "@langchain/core/messages";
import { Command, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { handoff, parallel } from "../../src/index.js";
import { helpDesk, linesOf } from "../support/chat.js";
import { answers, calls, mockOpenAI, says } from "../support/mock-openai.js";

const thread = { configurable: { thread_id: "1" } };
const counting = { offline: ({ messages }) => handoff({ reply: `Heard ${messages.length}.` }) };

async function collect(stream) {
  const items = [];
  for await (const item of await stream) items.push(item);
  return items;
}

test("streams what an agent says, from a branch too, and nothing of an envelope or of another agent", async () => {
  await mockOpenAI(
    answers({ topic: "private" }),
    calls(["refund", { amount: 1 }]),
    answers({ topic: "x" }, { reply: "It is refunded." }),
  );
  const { state, assist, define } = helpDesk({ writes: ["topic"] });
  const classify = state.agent("classify", { reads: ["messages"], writes: ["topic"], instructions: "Classify." });
  const graph = define([classify, parallel(assist, [])]).compile();
  const chunks = await collect(graph.stream({ messages: "Refund." }, { streamMode: "messages" }));
  expect(chunks.length).toBeGreaterThan(2);
  expect(chunks.map(([message]) => message.text).join("")).toBe("It is refunded.");
  expect(new Set(chunks.map(([{ id, type }, { step, attempt }]) => [id, type, step, attempt].join())).size).toBe(1);
  expect(chunks[0][1]).toMatchObject({ step: "assist", attempt: 1 });
});

test("streams the same through version 3 of streamEvents", async () => {
  await mockOpenAI(says("Hello there, Ana."));
  const { assist, define } = helpDesk();
  const run = await define([assist]).compile().streamEvents({ messages: "Hi" }, { version: "v3" });
  const texts = [];
  for await (const message of run.messages) texts.push(await message.text);
  expect(texts).toEqual(["Hello there, Ana."]);
});

test("adds a new input to a thread's conversation, unless it is about someone else", async () => {
  const graph = helpDesk(counting).flow.compile({ checkpointer: new MemorySaver() });
  const say = async (input) => linesOf((await graph.invoke(input, thread)).messages);
  await say({ customerId: "C-7", messages: "One" });
  await say(new Command({ resume: { done: false, message: "Two" } }));
  const lines = await say({ messages: [{ id: "x", type: "human", content: [{ type: "text", text: "Three" }] }] });
  expect(lines.slice(3)).toEqual(["assistant: Heard 3.", "user: Three", "assistant: Heard 5."]);
  expect((await graph.getState(thread)).values.customerId).toBe("C-7");
  expect(await say({ customerId: "C-8", messages: "Hi" })).toEqual(["user: Hi", "assistant: Heard 1."]);
});

test("gives the server a schema and messages that a chat client knows", async () => {
  const graph = helpDesk(counting).flow.compile();
  const { messages } = graph.builder._inputRuntimeDefinition.getInputJsonSchema().properties;
  expect(messages.langgraph_type).toBe("messages");
  const served = {
    configurable: { graph_id: "desk", assistant_id: "a" },
    streamMode: "values",
    interruptAfter: ["assist"],
  };
  const values = await collect(graph.stream({ messages: "Hi" }, served));
  expect(values.findLast((each) => each.messages).messages).toMatchObject([
    { id: "messages-0", type: "human", content: "Hi" },
    { id: "messages-1", type: "ai", content: "Heard 1." },
  ]);
});

test.for(["Baton's", "LangGraph's"])("takes turns as a node of a hand-written graph with %s state", async (whose) => {
  const mock = await mockOpenAI(calls(["refund", { amount: 1 }]), says("Done."), says("Bye."));
  const { state, assist } = helpDesk({ reads: [] });
  const graph = new StateGraph(whose === "Baton's" ? state.annotation : MessagesAnnotation)
    .addNode("assist", assist.node)
    .addEdge(START, "assist")
    .compile({ checkpointer: new MemorySaver() });
  await graph.invoke({ messages: [new HumanMessage("Refund.")] }, thread);
  const { messages } = await graph.invoke({ messages: [new HumanMessage("Thanks.")] }, thread);
  expect(messages.map(({ content }) => content)).toEqual(["Refund.", "", "refund-1", "Done.", "Thanks.", "Bye."]);
  expect(linesOf(mock.requests[2].messages)).toContain("tool: refund-1");
});
