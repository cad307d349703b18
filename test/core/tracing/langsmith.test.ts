import { createServer } from "node:http";
import { awaitAllCallbacks } from "@langchain/core/callbacks/promises";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import { Command, MemorySaver } from "@langchain/langgraph";
import { ChatOpenAI } from "@langchain/openai";
import { traceable } from "langsmith/traceable";
import { afterAll, beforeAll, beforeEach, expect, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, output, parallel, workflow } from "../../../src/index.js";
import { answers, calls, mockOpenAI, says } from "../../support/mock-openai.js";
import { runsOf } from "../../support/runs.js";

const [SSN, IBAN] = ["078-05-1120", "DE89370400440532013000"];
let uploads = [];
const server = createServer(async (request, response) => {
  uploads.push(Buffer.concat(await request.toArray()).toString());
  response.writeHead(200, { "content-type": "application/json" }).end("{}");
});

beforeAll(() => new Promise((resolve) => server.listen(0, "127.0.0.1", resolve)));
afterAll(() => server.close().closeAllConnections());
beforeEach(() => {
  uploads = [];
  vi.stubEnv("LANGSMITH_TRACING", "true");
  vi.stubEnv("LANGSMITH_API_KEY", "mock");
  vi.stubEnv("LANGSMITH_ENDPOINT", `http://127.0.0.1:${server.address().port}`);
  return () => vi.unstubAllEnvs();
});

async function uploaded() {
  await awaitAllCallbacks();
  return uploads.join("\n");
}

const state = defineState({
  name: fact(z.string()),
  ssn: fact(z.string(), { sensitive: true }),
  iban: output(z.string(), { sensitive: true }),
  note: output(z.string()),
  greeting: output(z.string()),
});
const input = { name: "Ada Lovelace", ssn: SSN };
const flowOf = (...flow) => workflow({ name: "onboard", state, input: ["name", "ssn"], result: ["greeting?"], flow });
const greet = state.step("greet", {
  reads: ["name"],
  writes: ["greeting"],
  run: ({ name }) => ({ greeting: `Hello, ${name}` }),
});

test("a durable run uploads its steps, and no sensitive field, even from a branch", async () => {
  const idle = state.step("idle", { reads: [], writes: [], run: () => ({}) });
  await (await runsOf(flowOf(parallel(greet, idle)))).start(input);
  const text = await uploaded();
  expect(text).toContain("Hello, Ada Lovelace");
  expect(text).not.toContain(SSN);
});

test("no prompt, tool call, error or call of a step's own uploads one, before or after a pause", async () => {
  await mockOpenAI(calls(["bank", { ssn: SSN }]), answers({ iban: IBAN, note: `${SSN} has ${IBAN}` }), says("Noted"));
  const bank = tool(() => ({ account: IBAN }), {
    name: "bank",
    description: "…",
    schema: z.object({ ssn: z.string() }),
  });
  const find = state.agent("find", {
    reads: ["ssn"],
    writes: ["iban", "note"],
    allowSensitive: ["ssn", "iban"],
    instructions: "Find the account.",
    tools: [bank],
  });
  const confirm = state.human("confirm", { reads: [], writes: [], question: "Go on?" });
  const own = state.step("own", {
    reads: ["note"],
    writes: [],
    run: async ({ note }) => {
      const model = new ChatOpenAI({ model: "gpt-4o" });
      await RunnableLambda.from((text) => model.invoke(text)).invoke(`In a chain: ${note}`);
      for await (const _ of await model.stream(`Streamed: ${note}`, { callbacks: [{}] }));
      await traceable(async (text) => text, { name: "own" })(`Traceable: ${note}`);
      throw new Error(`Gave up on ${note}`);
    },
  });
  const runs = await runsOf(flowOf(find, confirm, own));
  const { id } = await runs.start(input);
  expect((await runs.answer(id, "confirm", {})).status).toBe("failed");
  const text = await uploaded();
  for (const words of ["In a chain:", "Streamed:", "Traceable:", "Gave up on"])
    expect(text).toContain(`${words} [sensitive] has [sensitive]`);
  expect(text).toContain('"name":"bank"');
  expect(text).toContain('"input_tokens":11');
  expect(text).not.toMatch(new RegExp(`${SSN}|${IBAN}`));
});

test.for(["alone", "inside a traceable"])(
  "a compiled graph uploads its steps %s, and no sensitive field",
  async (how) => {
    const confirm = state.human("confirm", { reads: [], writes: [], question: "Go on?" });
    const route = state.branch("route", {
      reads: ["ssn"],
      choose: ({ ssn }) => RunnableLambda.from(() => "a").invoke(ssn),
      cases: { a: [parallel(greet, confirm)] },
    });
    const graph = flowOf(route).compile({ checkpointer: new MemorySaver() });
    async function run() {
      for (const given of [input, new Command({ resume: {} })])
        await graph.invoke(given, { configurable: { thread_id: "t" } });
    }
    await (how === "alone" ? run : traceable(run))();
    const text = await uploaded();
    expect(text).toContain("Hello, Ada Lovelace");
    expect(text).not.toContain(SSN);
  },
);
