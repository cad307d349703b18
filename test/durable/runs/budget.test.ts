import { tool } from "@langchain/core/tools";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, output, parallel, workflow } from "../../../src/index.js";
import { agentWriting } from "../../support/agents.js";
import { newAddress, reaches, until } from "../../support/databases.js";
import { answers, calls, message, mockOpenAI } from "../../support/mock-openai.js";
import { latch, open, runsOf } from "../../support/runs.js";

// Each of the mock's replies uses 11 tokens of input and 7 of output.
const QUESTION = { question: "Why?" };

async function looping(options = {}) {
  const looked = [];
  const look = tool(({ n }) => String(looked.push(n)), {
    name: "look",
    description: "Looks.",
    schema: z.object({ n: z.number() }),
  });
  const mock = await mockOpenAI(({ messages }) => {
    const n = messages.filter(({ role }) => role === "tool").length;
    return n < 3 ? calls(["look", { n }]) : answers({ answer: "done" });
  });
  const { flow } = agentWriting(undefined, { tools: [look], ...options });
  const db = await open(await newAddress());
  return { mock, looked, flow, db, runs: db.tenant("acme").runs(flow) };
}

test("starts no request once the budget is reached, whatever onError and retry say, and goes on under a larger one", async () => {
  const { mock, looked, runs } = await looping({ onError: "continue", writes: ["answer?"] });
  const stopped = await runs.start(QUESTION, { id: "R", budget: { tokens: 36 } });
  expect(stopped).toMatchObject({ status: "failed", usage: { input: 22, output: 14 }, openIssues: [] });
  expect(stopped.error).toMatchObject({ code: "over_budget", step: "ask", message: expect.stringContaining("36") });
  expect(stopped.progress.failures).toEqual({ ask: 1 });

  expect((await runs.resume("R")).error.code).toBe("over_budget");
  expect(mock.requests).toHaveLength(2);

  // The reply that passes the budget is kept, and may end the run.
  const run = await runs.resume("R", { budget: { tokens: 55 } });
  expect(run).toMatchObject({ result: { answer: "done" }, usage: { input: 44, output: 28 } });
  expect([mock.requests.length, looked]).toEqual([4, [0, 1, 2]]);
  expect((await runs.list()).runs[0].usage).toEqual(run.usage);
});

test("a worker honours the stored budget, and a rerun inherits it unless it is given its own", async () => {
  const { mock, db, flow, runs } = await looping();
  await runs.start(QUESTION, { id: "R", budget: { tokens: 1 }, wait: false });
  const worker = await db.work([flow]);
  expect((await reaches(runs, "R", "failed")).error.code).toBe("over_budget");
  await worker.stop();
  expect(mock.requests).toHaveLength(1);

  expect(await runs.rerun("R", { keepOriginal: true })).toMatchObject({
    error: { code: "over_budget" },
    usage: { input: 11, output: 7 },
  });
  expect((await runs.rerun("R", { budget: { tokens: 1000 } })).status).toBe("completed");
});

test("usage counts a reply that failed its step", async () => {
  await mockOpenAI(message({ refusal: "No." }));
  const run = await (await runsOf(agentWriting().flow, {}, await newAddress())).start(QUESTION);
  expect(run).toMatchObject({ error: { code: "model_refused" }, usage: { input: 11, output: 7 } });
});

function twoAgents(between) {
  const state = defineState({ a: output(z.string()), b: output(z.string()) });
  const agent = (name) => state.agent(`write_${name}`, { reads: [], writes: [name], instructions: "Write." });
  const flow = between(state, agent("a"), agent("b"));
  return workflow({ name: "two", state, input: [], result: ["b"], flow });
}

const ask = (state) => state.human("check", { reads: [], writes: [], question: "Go on?" });

test.each([
  ["answer", ask, (runs, options) => runs.answer("R", "check", {}, options)],
  ["send", (state) => state.event("go", { writes: [] }), (runs, options) => runs.send("R", "go", {}, options)],
  [
    "resume of a waiting run",
    ask,
    (runs, options) => runs.resume("R", options).then(() => runs.answer("R", "check", {})),
  ],
])("%s replaces the budget", async (_, pause, goOn) => {
  await mockOpenAI();
  const flow = twoAgents((state, a, b) => [a, pause(state), b]);
  const runs = await runsOf(flow, {}, await newAddress());
  await runs.start({}, { id: "R", budget: { tokens: 1 } });
  expect((await goOn(runs, { budget: { tokens: 100 } })).status).toBe("completed");
});

test("an answer's budget reaches the owner of a run that is running elsewhere, and a refused answer's does not", async () => {
  const mock = await mockOpenAI();
  const [held, address] = [latch(), await newAddress()];
  const flow = twoAgents((state, a, b) => {
    const slow = state.step("slow", { reads: [], writes: [], run: () => held.reached });
    return [a, parallel(ask(state), [slow, b])];
  });
  const [owner, other] = [await runsOf(flow, {}, address), await runsOf(flow, {}, address)];
  await owner.start({}, { id: "R", budget: { tokens: 1000 }, wait: false });
  const running = owner.resume("R");
  await until(async () => (await other.get("R")).waiting.length === 1);

  expect((await other.answer("R", "check", {}, { budget: { tokens: 10 } })).status).toBe("running");
  await expect(other.answer("R", "check", {}, { budget: { tokens: 500 } })).rejects.toThrow("not waiting");
  held.release();
  expect((await running).error).toMatchObject({ code: "over_budget", step: "write_b" });
  expect((await other.resume("R")).error.message).toContain("its budget is 10.");
  expect(mock.requests).toHaveLength(1);
});

test("refuses a budget that is no whole number of tokens", async () => {
  const runs = await runsOf(agentWriting().flow, {}, await newAddress());
  for (const budget of [100, {}, null, { tokens: -1 }, { tokens: "5" }, { tokens: 5, dollars: 1 }])
    await expect(runs.start(QUESTION, { budget })).rejects.toMatchObject({ code: "invalid_input" });
  expect((await runs.list()).runs).toEqual([]);
});

test("rolls nothing back at the budget, so that a larger one can go on", async () => {
  await mockOpenAI(answers({ first: "a" }), answers({ second: "b" }));
  const state = defineState({ first: output(z.string()), second: output(z.string()) });
  const undone = [];
  const charge = state.step("charge", { run: () => ({}), undo: () => void undone.push("charge") });
  const asks = ["first", "second"].map((name) => state.agent(name, { writes: [name], instructions: "Write it." }));
  const flow = [charge, ...asks];
  const undoing = workflow({ name: "w", state, input: [], result: ["second"], flow, onFailure: "rollback" });
  const runs = await runsOf(undoing, {}, await newAddress());
  const stopped = await runs.start({}, { budget: { tokens: 18 } });
  expect([stopped.status, stopped.error.code, undone]).toEqual(["failed", "over_budget", []]);
  expect((await runs.resume(stopped.id, { budget: { tokens: 99 } })).result).toEqual({ second: "b" });
});
