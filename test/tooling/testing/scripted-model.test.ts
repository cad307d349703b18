import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { conversation, defineState, fact, openDatabase, workflow } from "langgraph-baton";
import { scriptedModel, testClock } from "langgraph-baton/testing";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";

const state = defineState({
  topic: fact(z.string()),
  note: fact(z.string()),
  due: fact(z.date()),
  messages: conversation(),
});
const find = tool(({ id }) => `Order ${id}`, {
  name: "find",
  description: "Finds.",
  schema: z.object({ id: z.int() }),
});
const options = { reads: ["topic"], writes: ["note"], instructions: "Write a note." };
const write = state.agent("write", { ...options, tools: [find], readOnly: ["find"] });
const flowOf = (step) => workflow({ name: "notes", state, input: ["topic"], result: ["note"], flow: [step] });
const notes = flowOf(write);
const call = { toolCalls: [{ name: "find", args: { id: 7 } }] };
const input = { topic: "lamps" };

async function open() {
  const db = await openDatabase(":memory:", { now: testClock().now });
  onTestFinished(() => db.close());
  return db.tenant("test");
}
const runOn = async (model) => (await open()).runs(notes, { model }).start(input);

test.for([
  ["the step's writes", { note: "Hi" }],
  ["a whole handoff", { status: "completed", output: { note: "Hi" }, decisions: [], openIssues: [] }],
  ["text", '{ "note": "Hi" }'],
  ["a message", new AIMessage('{ "note": "Hi" }')],
])("a reply may be %s, in a run, a compiled graph and a step alone", async ([, reply]) => {
  expect((await runOn(scriptedModel([call, reply]))).result).toEqual({ note: "Hi" });
  expect(await notes.compile({ model: scriptedModel([call, reply]) }).invoke(input)).toMatchObject({ note: "Hi" });
  expect((await write.invoke(input, { model: scriptedModel([call, reply]) })).output).toEqual({ note: "Hi" });
});

test("a write may be a date", async () => {
  const due = new Date("2030-01-01");
  const plan = state.agent("plan", { ...options, writes: ["due"] });
  expect((await plan.invoke(input, { model: scriptedModel([{ due }]) })).output).toEqual({ due });
});

test("a function is given the request, and is asked about each one once", async () => {
  let count = 0;
  const model = scriptedModel(async ({ messages }) =>
    messages.at(-1).role === "tool" ? { note: `${++count}` } : call,
  );
  expect([(await runOn(model)).result, (await runOn(model)).result]).toEqual([{ note: "1" }, { note: "1" }]);
  expect(model.requests[1]).toEqual({
    system: expect.stringContaining("Write a note."),
    tools: ["find"],
    messages: [
      { role: "user", content: expect.stringContaining("lamps") },
      { role: "assistant", content: "", ...call },
      { role: "tool", content: "Order 7" },
    ],
  });
});

test("a list gives the same reply to the same request, and says when it has run out", async () => {
  const model = scriptedModel(["one", "two"]);
  const say = async (text) => (await model.invoke(text)).text;
  expect([await say("a"), await say("a"), await say("b"), await say("a")]).toEqual(["one", "one", "two", "one"]);
  const { error, progress } = await runOn(scriptedModel([call]));
  expect(error.message).toMatch(/script has run out: .* its 1 reply, and a new request ends with "Order 7"/);
  expect(progress.failures).toEqual({ write: 1 });
});

test("a list that is made afresh goes on where a paused run had got to", async () => {
  const guarded = flowOf(state.agent("write", { ...options, tools: [find], approve: { find: true } }));
  const tenant = await open();
  const runs = () => tenant.runs(guarded, { model: scriptedModel([call, { note: "Hi" }]) });
  const { id, waiting } = await runs().start(input);
  expect((await runs().answer(id, waiting[0].id, { action: "accept" })).result).toEqual({ note: "Hi" });
});

test("an error is thrown, and the retry takes the next reply, or the error again if there is none", async () => {
  expect((await runOn(scriptedModel([new Error("Down"), { note: "Hi" }]))).result).toEqual({ note: "Hi" });
  expect((await runOn(scriptedModel([new Error("Down")]))).error.message).toMatch(/after 3 attempts: .*Down/);
});

test("a conversation's reply is streamed a word at a time, after its calls", async () => {
  const agent = { ...options, reads: [], writes: [], conversation: "messages", tools: [find], readOnly: ["find"] };
  const flow = [state.agent("talk", agent)];
  const chat = workflow({ name: "chat", state, input: ["messages"], result: ["messages"], flow });
  const script = [call, "It has shipped."];
  const heard = [];
  const runs = (await open()).runs(chat, { model: scriptedModel(script) });
  const { result } = await runs.start({ messages: "Where?" }, { onToken: ({ text }) => heard.push(text) });
  expect(result.messages.map(({ content }) => content)).toEqual(["Where?", "", "Order 7", "It has shipped."]);
  expect(heard).toHaveLength(3);
  expect(heard.join("")).toBe("It has shipped.");

  let streamed = "";
  const graph = chat.compile({ model: scriptedModel(script) });
  for await (const [{ type, text }] of await graph.stream({ messages: "Where?" }, { streamMode: "messages" }))
    if (type === "ai") streamed += text;
  expect(streamed).toBe("It has shipped.");
});

test("what is no script or no reply is refused", async () => {
  expect(() => scriptedModel("Hi")).toThrow("was given a string. Give a list of replies, or a function.");
  expect(() => scriptedModel(["Hi", 2])).toThrow("Reply 2 of scriptedModel() is a number.");
  expect(() => scriptedModel([{ toolCalls: [{ tool: "find" }] }])).toThrow("not a list of { name, args }");
  expect((await runOn(scriptedModel(() => {}))).error.message).toContain("function is nothing. Give text");
});
