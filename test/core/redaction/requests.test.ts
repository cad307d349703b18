import { tool } from "@langchain/core/tools";
import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { conversation, defineState, fact, file, handoff, output, parallel, workflow } from "../../../src/index.js";
import { scriptedModel } from "../../../src/tooling/testing/index.js";
import { latch, open, runsOf } from "../../support/runs.js";

const SSN = "555-01-0000";
const IBAN = "DE89370400440532013000";
const TOKEN = "tok/9f8e7d6c5b4a";

const state = defineState({
  ssn: fact(z.string(), { sensitive: true }),
  iban: output(z.string(), { sensitive: true }),
  salary: output(z.number(), { sensitive: true }),
  verdict: output(z.enum(["declined", "granted"]), { sensitive: true }),
  scan: output(file(), { sensitive: true }),
  letter: fact(z.string().default("")),
  letters: fact(z.array(z.string()).default([])),
  item: output(z.string()),
  note: output(z.any()),
  short: output(z.string()),
  messages: conversation(),
  done: output(z.boolean()),
});
const write = (name, values, reads = []) => state.step(name, { reads, writes: Object.keys(values), run: () => values });
const agent = (more?) => state.agent("ask", { reads: ["note"], writes: [], instructions: "Go.", ...more });
const pause = state.human("pause", { reads: [], writes: [], question: "Go on?" });
const define = (...flow) =>
  workflow({ name: "w", state, input: ["ssn", "letter", "letters", "messages"], result: [], flow });
const toolOf = (run, name = "look") => tool(run, { name, description: "Looks.", schema: z.object({ q: z.string() }) });
const callOf = (q = "", name = "look") => ({ toolCalls: [{ name, args: { q } }] });

/** A model that gives these replies and then answers, and what it was sent. */
function listen(...replies) {
  const sent = [];
  const model = scriptedModel((request) => {
    sent.push(request);
    return replies[sent.length - 1] ?? (request.system.includes("plain text") ? "Fine." : {});
  });
  return {
    model,
    sent,
    text: () => sent.flatMap(({ system, messages }) => [system, ...messages.map((m) => m.content)]).join("\n"),
  };
}

/** Each runs a workflow to its end, and gives an empty answer to each question. */
const ENGINES = {
  async "a durable run"(flow, input, settings) {
    const runs = await runsOf(flow, settings);
    let run = await runs.start(input);
    while (run.status === "waiting") run = await runs.answer(run.id, run.waiting[0].id, {});
    expect(run.error).toBeUndefined();
  },
  async "a compiled graph"(flow, input, settings) {
    const [checkpointer, config] = [new MemorySaver(), { configurable: { thread_id: "t" } }];
    let end = await flow.compile({ checkpointer, ...settings }).invoke(input, config);
    while (end.__interrupt__) {
      const resume = { [end.__interrupt__[0].id]: {} };
      end = await flow.compile({ checkpointer, ...settings }).invoke(new Command({ resume }), config);
    }
  },
};

describe.each(Object.entries(ENGINES))("in %s, a model", (_, run) => {
  async function ask(flow, input = {}, ...replies) {
    const heard = listen(...replies);
    await run(define(...flow), { ssn: SSN, ...input }, { model: heard.model });
    return heard;
  }
  const check = write("check", { note: `${SSN} is valid` });

  test("is not sent a copy that a step wrote, even through its instructions or after a pause", async () => {
    const { text } = await ask([check, pause, agent({ instructions: ({ note }) => `Since ${note}, go.` })]);
    expect(text()).toMatch(/Since \[sensitive\] is valid.*\n\[sensitive\] is valid/s);
    expect(text()).not.toContain(SSN);
  });

  test("is sent it under allowSensitive, which frees no other field", async () => {
    const both = write("check", { iban: IBAN, note: `${SSN} owns ${IBAN}` });
    expect((await ask([both, agent({ allowSensitive: ["ssn"] })])).text()).toContain(`${SSN} owns [sensitive]`);
  });

  test("is not sent a value that an item or a call dropped before a pause", async () => {
    const find = write("find", { iban: IBAN, note: `Pay ${IBAN}` });
    const sub = workflow({ name: "sub", state, input: [], result: ["note"], flow: [find] });
    for (const first of [
      state.forEach("each", { over: "letters", as: "item", flow: [find, pause], collect: { note: "note" } }),
      [state.call("sub", { workflow: sub, input: {}, result: { note: "note" } }), pause],
    ])
      expect((await ask([first, agent()], { letters: ["a", "b"] })).text()).toContain("Pay [sensitive]");
  });

  test("in a called workflow is not sent its caller's value", async () => {
    const inner = defineState({ text: fact(z.string()), talk: conversation() });
    const read = inner.agent("read", { reads: ["text"], writes: [], conversation: "talk", instructions: "Go." });
    const sub = workflow({ name: "sub", state: inner, input: ["text", "talk"], result: [], flow: [read] });
    const call = state.call("sub", { workflow: sub, input: { text: "short", talk: "short" }, result: {} });
    const { text } = await ask([write("check", { short: `${SSN} is valid` }), call]);
    expect(text().match(/\[sensitive\] is valid/g)).toHaveLength(2);
  });

  test("is not sent a copy in a summary's source, a reference, earlier outputs or a tool's result", async () => {
    const long = write("check", { note: `${"word ".repeat(19_999)}${SSN} is valid` });
    const summary = state.summary("sum", { from: "note", to: "short", maxTokens: 20 });
    const tools = [
      toolOf(() => ({ [SSN]: `is ${SSN}` })),
      toolOf(() => Promise.reject(new Error(`No ${SSN}`)), "fail"),
    ];
    const lookUp = (page) => ({ name: "lookup_reference", args: { key: "note", page } });
    const toolCalls = [lookUp(1), lookUp(2), ...callOf().toolCalls, ...callOf("", "fail").toolCalls];
    const reader = agent({ reads: ["previousOutputs"], refs: ["note"], tools, approve: { "*": false } });
    const { sent, text } = await ask([long, summary, reader], {}, { short: "Valid." }, { toolCalls });
    expect(sent[2].messages.slice(-2).map(({ content }) => content)).toEqual([
      '{"[sensitive]":"is [sensitive]"}',
      "Error: No [sensitive]",
    ]);
    expect(text()).not.toMatch(/555-0|01-0000/);
  });

  test("is sent instructions, inputs, typed numbers, options and short values as they are", async () => {
    const note = { total: 120000, text: "120,000 of 91200007 was declined" };
    const steps = [
      write("facts", { iban: "Smith", salary: 120000, verdict: "declined", note: { ...note, by: "Smith" } }),
    ];
    const reader = agent({ reads: ["note", "letter", "item"], instructions: `Ask about ${SSN}.` });
    const each = state.forEach("each", { over: "letters", as: "item", flow: [reader] });
    const { text } = await ask([...steps, each], { letter: `I am ${SSN}`, letters: [`So is ${SSN}`] });
    const shown = JSON.stringify({ total: 120000, text: "[sensitive] of 91200007 was declined", by: "Smith" });
    for (const part of [`Ask about ${SSN}.`, `I am ${SSN}`, `So is ${SSN}`, shown]) expect(text()).toContain(part);
  });

  test("is not sent a copy of a sensitive file", async () => {
    const [scan, other] = [1, 2].map((byte) => ({ mimeType: "image/png", data: new Uint8Array([byte]) }));
    const { text } = await ask([write("copy", { scan, note: [scan, other] }), agent()]);
    expect(text()).toContain('["[sensitive]",{"mimeType":"image/png","data":"[attached as file 1]"}]');
  });

  test("is sent a user's messages and its own turns as they are, and another step's masked", async () => {
    const talk = agent({ reads: [], conversation: "messages" });
    const round = state.repeat("round", {
      flow: [write("say", { messages: `We hold ${SSN}` }), talk],
      reads: ["messages"],
      until: ({ messages }) => messages.length > 3,
      max: 2,
    });
    const { sent } = await ask([round], { messages: `I am ${SSN}` }, `Hello ${SSN}`);
    expect(sent[1].messages.map(({ content }) => content)).toEqual([
      `I am ${SSN}`,
      "We hold [sensitive]",
      `Hello ${SSN}`,
      "We hold [sensitive]",
    ]);
  });

  test("is told why a call that holds the mask did not run", async () => {
    const ran = [];
    const tools = [toolOf(({ q }) => ran.push(q))];
    const { sent } = await ask([check, agent({ tools })], {}, callOf("[sensitive]"), callOf("?id=%5Bsensitive%5D"));
    expect(ran).toEqual([]);
    expect(sent[2].messages.at(-1).content).toMatch(/"\[sensitive\]".*withheld.*did not run/);
  });
});

describe("a message is masked once", () => {
  test("so a value that becomes sensitive later changes no earlier turn", async () => {
    const { model, sent } = listen(callOf());
    const tools = [toolOf(() => `${SSN} has ${IBAN}`)];
    const talk = agent({ reads: [], conversation: "messages", tools, readOnly: ["look"] });
    const flow = [write("say", { messages: `${SSN} named ${IBAN}` }), talk, write("find", { iban: IBAN }), pause];
    const round = state.repeat("round", { flow, reads: [], until: () => sent.length > 2, max: 2 });
    await ENGINES["a durable run"](define(round), { ssn: SSN }, { model });
    expect(sent[1].messages.at(-1).content).toBe(`[sensitive] has ${IBAN}`);
    expect(sent[2].messages.slice(0, 3)).toEqual(sent[1].messages);
    expect(sent[2].messages.at(-1).content).toBe("[sensitive] named [sensitive]");
  });

  test("so a loop goes on from the same request after a pause", async () => {
    const [{ model, sent }, asked] = [listen(callOf()), latch()];
    const approve = { look: () => asked.release() ?? true };
    const find = state.step("find", {
      reads: [],
      writes: ["iban"],
      run: () => asked.reached.then(() => ({ iban: IBAN })),
    });
    const both = parallel(agent({ tools: [toolOf(() => IBAN)], approve }), find);
    const runs = await runsOf(define(write("check", { note: `${SSN} has ${IBAN}` }), both), { model });
    const run = await runs.start({ ssn: SSN });
    await runs.answer(run.id, run.waiting[0].id, { action: "accept" });
    expect(sent[1].messages[0]).toEqual(sent[0].messages[0]);
    expect(sent[1].messages.at(-1).content).toBe("[sensitive]");
  });
});

test("a rerun's model is not sent a value that a reused step wrote", async () => {
  const { model, text } = listen();
  const flow = define(write("find", { iban: IBAN, note: `Pay ${IBAN}` }), agent());
  const tenant = (await open()).tenant("acme");
  const first = await tenant.runs(flow, { model: listen().model }).start({ ssn: SSN });
  await tenant.runs(flow, { model }).rerun(first.id, { from: "ask" });
  expect(text()).toContain("Pay [sensitive]");
});

test("a thread's next message does not bring back a value that an earlier one dropped", async () => {
  const { model, text } = listen();
  const find = state.step("find", {
    reads: ["messages"],
    writes: ["iban?", "messages?"],
    run: ({ messages }) => (messages.length > 1 ? {} : { iban: IBAN, messages: `Pay ${IBAN}` }),
  });
  const checkpointer = (await open()).tenant("acme").checkpointer;
  const graph = define(find, agent({ reads: [], conversation: "messages" })).compile({ checkpointer, model });
  const config = { configurable: { thread_id: "t" } };
  for (const messages of ["Hello", "Again"]) await graph.invoke({ ssn: SSN, messages }, config);
  expect(text().match(/Pay \[sensitive\]/g)).toHaveLength(2);
});

describe("a secret of the context", () => {
  const url = `https://api.example.com/v1?token=${encodeURIComponent(TOKEN)}`;
  const shown = "https://api.example.com/v1?token=[sensitive]";
  const plain = defineState({ note: output(z.string()) });
  const reader = (run, reads = []) =>
    plain.agent("ask", { reads, writes: [], instructions: "Go.", tools: [toolOf(run)] });
  const flowOf = (...flow) => workflow({ name: "w", state: plain, input: [], result: [], flow });
  const context = { token: TOKEN };

  describe.each([
    ["returns", () => ({ next: url })],
    ["throws", () => Promise.reject(new Error(`Cannot get ${url}`))],
  ])("in a URL that a tool %s", (_, run) => {
    test("is masked for the model, in the audit and in callbacks", async () => {
      const told = [];
      const tell = (value) => void told.push(value?.message ?? JSON.stringify(value));
      const callbacks = [{ handleToolEnd: tell, handleToolError: tell, awaitHandlers: true }];
      const [durable, compiled, alone] = [1, 2, 3].map(() => listen(callOf()));
      const runs = await runsOf(flowOf(reader(run)), { model: durable.model, context, callbacks });
      const audit = JSON.stringify(await runs.audit((await runs.start({})).id));
      await flowOf(reader(run)).compile({ model: compiled.model, context }).invoke({}, { callbacks });
      await reader(run).invoke({}, { model: alone.model, context });
      await expect.poll(() => told).toHaveLength(2);
      for (const text of [durable.text(), compiled.text(), alone.text(), audit, ...told]) {
        expect(text).toContain(shown);
        expect(text).not.toContain("9f8e7d6c5b4a");
      }
    });
  });

  test("is masked in what a step wrote, and in its decisions", async () => {
    const { model, text } = listen();
    const run = () => handoff({ output: { note: "Used hunter2" }, decisions: [{ settled: "Tried hunter2" }] });
    const flow = flowOf(
      plain.step("log", { reads: [], writes: ["note"], run }),
      reader(() => "", ["note", "decisions"]),
    );
    await flow.compile({ model, context: { password: "hunter2" } }).invoke({});
    expect(text()).toMatch(/Used \[sensitive\].*Tried \[sensitive\]/s);
  });

  test("is told from the settings and data beside it, and found in a client, in a URL and once renewed", async () => {
    class Client {
      options = { apiKey: "live-key", baseUrl: "https://shop.example.com" };
    }
    const context = {
      client: new Client(),
      database: "postgres://app:p%40ssword@db.example.com/shop",
      bureau: "a1b2c3d4e5f6g7",
      headers: { Authorization: "Bearer abcdefgh" },
      customerId: "cus_1234567890",
      orders: [{ key: "ord_1234567890", item: "Walnut desk lamp" }],
      token: "first-token",
    };
    const kept = "https://shop.example.com cus_1234567890 ord_1234567890 Walnut desk lamp db.example.com";
    const { model, sent } = listen(callOf());
    const look = () => {
      context.token = "second-token";
      return `live-key p@ssword a1b2c3d4e5f6g7 abcdefgh second-token ${kept}`;
    };
    await reader(look).invoke({}, { model, context });
    expect(sent[1].messages.at(-1).content).toBe(`${"[sensitive] ".repeat(5)}${kept}`);
  });
});
