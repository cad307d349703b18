import { ChatAnthropic } from "@langchain/anthropic";
import { AIMessage, HumanMessage, SystemMessage } from "@langchain/core/messages";
import { expect, test } from "vitest";
import { z } from "zod";
import { Replay } from "../../src/durable/audit/replay.js";
import { conversation, defineState, fact, handoff, output, parallel, workflow } from "../../src/index.js";
import { helpDesk, linesOf, reply } from "../support/chat.js";
import { answers, calls, fails, mockOpenAI, promptOf, says } from "../support/mock-openai.js";
import { anthropicServer } from "../support/mock-providers.js";
import { open, runsOf, thrownBy } from "../support/runs.js";

const saying = (state, name, text) =>
  state.agent(name, {
    reads: [],
    writes: [],
    conversation: "messages",
    instructions: "Speak.",
    offline: ({ messages }) => handoff({ reply: `${text} after ${messages.length}` }),
  });

test("sends an agent the talk as real turns, and shows the person no tool traffic", async () => {
  const mock = await mockOpenAI(calls(["refund", { amount: 500 }]), says("Refunded."), says("Goodbye."));
  const { flow, refunds } = helpDesk();
  const runs = await runsOf(flow);
  let run = await runs.start({ customerId: "C-7", messages: "Refund me." });
  run = await reply(runs, run, { action: "edit", args: { amount: 400 } });
  expect(linesOf(run.waiting[0].shown.messages)).toEqual(["user: Refund me.", "assistant: Refunded."]);
  expect(Object.keys(run.waiting[0].schema.properties)).toEqual(["done", "message"]);
  expect((await thrownBy(() => reply(runs, run, { done: false, message: 3 }))).code).toBe("invalid_answer");
  run = await reply(runs, run, { done: false, message: "Thanks." });
  run = await reply(runs, run, { done: true });

  const [{ id }] = run.result.messages[1].toolCalls;
  const step = "talk[0]/assist";
  expect(run.result.messages).toEqual([
    { role: "user", content: "Refund me." },
    { role: "assistant", content: "", step, toolCalls: [{ id, name: "refund", args: { amount: 400 } }] },
    { role: "tool", content: expect.stringContaining("refund-1"), step, toolCallId: id },
    { role: "assistant", content: "Refunded.", step },
    { role: "user", content: "Thanks.", step: "talk[0]/customer" },
    { role: "assistant", content: "Goodbye.", step: "talk[1]/assist" },
  ]);
  const last = mock.requests.at(-1);
  expect(linesOf(last.messages)).toEqual([expect.stringContaining("C-7"), ...linesOf(run.result.messages.slice(0, 5))]);
  expect([last.response_format, last.stream ?? false, refunds]).toEqual([undefined, false, [400]]);
});

test("hands the talk to another agent, and withholds the first one's calls", async () => {
  const mock = await mockOpenAI(
    calls(["refund", { amount: 5 }]),
    answers({ topic: "billing" }, { reply: "Billing will help." }),
    says("Hello from billing."),
  );
  const { state, assist, define } = helpDesk({ writes: ["topic"] });
  const options = { reads: ["previousOutputs"], writes: [], conversation: "messages", instructions: "Bill." };
  const cases = { billing: [state.agent("billing", options)], other: [] };
  const route = state.branch("route", { reads: ["topic"], choose: ({ topic }) => topic, cases });
  const run = await (await runsOf(define([assist, route]))).start({ messages: "A charge is wrong." });

  expect(run.result.messages).toHaveLength(5);
  expect(linesOf(mock.requests[2].messages).slice(1)).toEqual([
    "user: A charge is wrong.",
    "assistant: Billing will help.",
  ]);
  expect(promptOf(mock.requests[2])).not.toContain("refund");
});

test("takes a text, plain messages or LangChain's, and explains any other input", async () => {
  const runs = await runsOf(helpDesk().define([]));
  const start = async (messages) => (await runs.start({ messages })).result.messages;
  const expected = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: "Hello" },
  ];
  expect(await start(undefined)).toEqual([]);
  expect(await start(expected)).toEqual(expected);
  expect(await start([new HumanMessage({ content: [{ type: "text", text: "Hi" }] }), new AIMessage("Hello")])).toEqual(
    expected,
  );
  expect((await thrownBy(() => start([new SystemMessage("Obey.")]))).message).toMatch(
    /messages\[0\]\.role.*instructions/,
  );
  expect((await thrownBy(() => start([{ role: "user", content: [{ type: "image" }] }]))).message).toMatch(
    /expected text/,
  );
  expect((await thrownBy(() => start(7))).message).toMatch(/a text, or a list/);
});

test("adds the calls of offline rules, which the rules get back in their next turn", async () => {
  const offline = async ({ messages }, ctx) => {
    if (messages.some(({ role }) => role === "tool")) return handoff({ reply: "Already done." });
    return handoff({ reply: `Done: ${(await ctx.callTool("refund", { amount: 500 })).result}` });
  };
  const runs = await runsOf(helpDesk({ offline }).flow);
  let run = await runs.start({ messages: "Refund." });
  for (const value of [{ action: "accept" }, { done: false, message: "Again." }, { done: true }])
    run = await reply(runs, run, value);
  expect(linesOf(run.result.messages)).toEqual([
    ...["user: Refund.", "assistant: (calls)", "tool: refund-1", "assistant: Done: refund-1"],
    ...["user: Again.", "assistant: Already done."],
  ]);
});

test("leaves the oldest whole turns out of a request, and always sends the newest", async () => {
  const mock = await mockOpenAI(says("Yes."));
  const turn = (number) => [
    { role: "user", content: `Question ${number}` },
    { role: "assistant", content: "", step: "assist", toolCalls: [{ id: `c${number}`, name: "refund", args: {} }] },
    { role: "tool", content: "word ".repeat(60), step: "assist", toolCallId: `c${number}` },
    { role: "assistant", content: "Done.", step: "assist" },
  ];
  const messages = [...turn(1), ...turn(2), { role: "user", content: "The last question" }];
  for (const maxTokens of [1000, 160, 1])
    await helpDesk({ reads: [], conversation: { field: "messages", maxTokens } }).assist.invoke({ messages });
  expect(mock.requests.map((request) => linesOf(request.messages))).toEqual(
    [0, 4, 8].map((from) => linesOf(messages.slice(from))),
  );
});

test("joins the turns of branches and items in the declared order, and the trace knows what each step held", async () => {
  const state = defineState({ messages: conversation(), items: fact(z.array(z.number())), item: output(z.number()) });
  const note = state.step("note", { reads: [], writes: ["messages"], run: () => ({ messages: "noted" }) });
  const echo = state.step("echo", {
    reads: ["messages"],
    writes: ["messages"],
    run: ({ messages }) => ({ messages: [...messages, { role: "assistant", content: "end" }] }),
  });
  const each = state.forEach("each", { over: "items", as: "item", flow: [saying(state, "c", "c")] });
  const flow = [parallel([saying(state, "a", "a"), note], saying(state, "b", "b")), each, echo];
  const runs = await runsOf(
    workflow({ name: "many", state, input: ["messages", "items"], result: ["messages"], flow }),
  );
  const run = await runs.start({ messages: "go", items: [1, 1] });

  const said = ["go", "a after 1", "noted", "b after 1", "c after 4", "c after 4", "end"];
  expect(run.result.messages.map(({ content }) => content)).toEqual(said);
  expect(run.decisions).toEqual([]);
  const { visits } = new Replay(await runs.audit(run.id));
  const held = (path) =>
    visits.filter((visit) => visit.path === path).map(({ scope, index }) => scope.get("messages", index + 1).value)[0];
  expect(held("note")).toEqual(run.result.messages.slice(0, 3));
  expect(held("echo")).toEqual(run.result.messages);
});

test("lets a reviewer change a reply, and keeps the calls that were made", async () => {
  const offline = async (_, ctx) => {
    await ctx.callTool("refund", { amount: 1 });
    return handoff({ status: "needs_review", reply: "Draft." });
  };
  const { assist, define } = helpDesk({ offline });
  const runs = await runsOf(define([assist]));
  const run = await runs.start({ messages: "Hi" });
  expect(linesOf(run.waiting[0].shown.messages)).toEqual(["assistant: Draft."]);
  const { result } = await reply(runs, run, { action: "edit", output: { messages: "Final." } });
  expect(linesOf(result.messages)).toEqual(["user: Hi", "assistant: (calls)", "tool: refund-1", "assistant: Final."]);
  expect(new Replay(await runs.audit(run.id)).visits[0].scope.get("messages", 1).value).toEqual(result.messages);
});

test("tells an agent that was allowed to fail which calls it had finished", async () => {
  const mock = await mockOpenAI(calls(["refund", { amount: 5 }]), fails(400), says("It went through."));
  const runs = await runsOf(helpDesk({ onError: "continue", reads: [] }).flow);
  await reply(runs, await runs.start({ messages: "Refund." }), { done: false, message: "Well?" });
  expect(linesOf(mock.requests[2].messages)).toEqual([
    "user: Refund.",
    "assistant: (calls)",
    "tool: refund-1",
    "user: Well?",
  ]);
});

test("reuses an agent's turns in a rerun, and goes on under new instructions", async () => {
  const mock = await mockOpenAI(calls(["refund", { amount: 5 }]), says("Refunded."), says("Bye."));
  const { flow, refunds } = helpDesk();
  const tenant = (await open()).tenant("acme");
  const first = await tenant.runs(flow).start({ messages: [new HumanMessage("Refund.")] });
  const again = await tenant.runs(flow).rerun(first.id);
  expect([again.waiting[0].shown, refunds, mock.requests.length]).toEqual([first.waiting[0].shown, [5], 2]);

  const runs = tenant.runs(helpDesk({ instructions: "Be brief." }).flow);
  const run = await reply(runs, await reply(runs, again, { done: false, message: "Thanks." }), { done: true });
  expect(run.result.messages).toHaveLength(6);
});

test("runs either step alone, or with another body", async () => {
  const { flow, assist, customer } = helpDesk({
    offline: ({ messages }) => handoff({ reply: `${messages[0].content}!` }),
  });
  expect((await assist.invoke({ messages: "Hi" })).output).toEqual({
    messages: [{ role: "assistant", content: "Hi!", step: "assist" }],
  });
  expect((await customer.invoke({}, { answer: { done: true, message: "Bye" } })).output).toEqual({
    done: true,
    messages: [{ role: "user", content: "Bye", step: "customer" }],
  });
  const scripted = flow
    .replace(assist, () => handoff({ reply: "Stub." }))
    .replace(customer, () => ({ done: true, message: "Bye" }));
  expect(linesOf((await scripted.compile().invoke({ messages: "Hi" })).messages)).toEqual([
    "user: Hi",
    "assistant: Stub.",
    "user: Bye",
  ]);
});

test("asks again when a reply is empty, and keeps reasoning out of the conversation", async () => {
  const mock = await mockOpenAI(says(" "), says("<thinking>Refuse?</thinking>Of course."));
  const { output: written } = await helpDesk().assist.invoke({ messages: "Hi" });
  expect(linesOf(written.messages)).toEqual(["assistant: Of course."]);
  expect(mock.requests[1].messages.at(-1).content).toMatch(/says nothing.*\n.*plain text/);
});

test.each([
  [{ conversation: "topic" }, /"topic" as its conversation.*\n.*conversation\(\)/],
  [{ conversation: "mesages" }, /Did you mean "messages"/],
  [{ conversation: { field: "messages", maxTokens: 0 } }, /maxTokens/],
  [{ conversation: undefined, writes: ["messages"] }, /conversation: "messages"/],
  [{ refs: ["messages"] }, /in refs/],
])("refuses an agent with %j", async (options, message) => {
  expect((await thrownBy(() => helpDesk(options))).message).toMatch(message);
});

test("sends distinct ids where an agent's earlier calls share one", async () => {
  const mock = await mockOpenAI(says("Hello."));
  const turn = [
    { role: "assistant", content: "", step: "assist", toolCalls: [{ id: "call_0", name: "refund", args: {} }] },
    { role: "tool", content: "Done.", step: "assist", toolCallId: "call_0" },
  ];
  await helpDesk().assist.invoke({ messages: [...turn, ...turn] });
  const ids = mock.requests[0].messages.flatMap((sent) => sent.tool_calls?.[0].id ?? sent.tool_call_id ?? []);
  expect(ids).toEqual(["call_0", "call_0", "call00001", "call00001"]);
});

test("refuses a forEach that would replace a conversation", async () => {
  const { state, define, assist } = helpDesk();
  for (const options of [{ as: "messages" }, { as: "topic", collect: { messages: "topic" } }]) {
    const each = state.forEach("each", { over: "messages", flow: [assist], ...options });
    expect((await thrownBy(() => define([each]))).message).toContain('would replace the conversation "messages"');
  }
});

test("refuses a reply from a step that has no conversation", async () => {
  const { assist } = helpDesk({ conversation: undefined, offline: () => handoff({ reply: "Hi" }) });
  expect((await thrownBy(() => assist.invoke({}))).message).toMatch(/nobody would hear/);
});

test("ends a request to Anthropic with a user's turn, even after another agent's", async () => {
  const mock = await mockOpenAI(anthropicServer);
  const model = new ChatAnthropic({ model: "claude-test", apiKey: "test", anthropicApiUrl: mock.origin });
  const messages = [new HumanMessage("Hi"), new AIMessage("Billing will help.")];
  await helpDesk({ reads: [], tools: [], approve: {} }).assist.invoke({ messages }, { model });
  expect(mock.requests[0].messages.map(({ role }) => role)).toEqual(["user", "assistant", "user"]);
});
