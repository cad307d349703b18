import { tool } from "@langchain/core/tools";
import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { agentWriting, audited, errorOf } from "../../support/agents.js";
import { until } from "../../support/databases.js";
import { library, project, start } from "../../tooling/cli/bundled.js";

const refusal = { code: "model_failed", message: expect.stringMatching(/OPENAI_API_KEY.*BATON_OFFLINE=1/) };

afterEach(() => vi.unstubAllEnvs());

test.each([
  ["staging", 0],
  ["production", 0],
  ["", 0],
  [undefined, 0],
  ["development", 1],
  ["test", 1],
])("with no key and NODE_ENV=%s, the rules pay %i times", async (mode, times) => {
  const paid = vi.fn(() => "paid");
  const pay = tool(paid, { name: "pay", schema: z.object({}) });
  const offline = async (_, { callTool }) => ({ answer: (await callTool("pay", {})).result });
  vi.stubEnv("NODE_ENV", mode);
  const { run } = await audited(agentWriting(undefined, { tools: [pay], offline }).flow);
  expect(run).toMatchObject(times ? { status: "completed" } : { status: "failed", error: refusal });
  expect(paid).toHaveBeenCalledTimes(times);
});

describe("a missing model", () => {
  const state = defineState({
    notes: fact(z.array(z.string())),
    note: fact(z.string()),
    brief: output(z.string()),
    briefs: output(z.array(z.unknown())),
  });
  const onError = "continue";
  const agent = { reads: [], writes: ["brief"], instructions: "Be brief.", onError };
  const ask = state.agent("ask", { ...agent, offline: () => ({ brief: "Short." }) });
  const each = { over: "notes", as: "note", flow: ask, collect: { briefs: "brief?" }, maxFailures: 5 };
  const input = { notes: ["The bridge is closed. ".repeat(20)] };
  const flowOf = (flow, options = {}) =>
    workflow({ name: "brief", state, input: ["notes"], result: [], flow, ...options });

  test.each([
    ["an agent", ask],
    ["an agent in a forEach", state.forEach("each", each)],
    ["a summary", state.summary("shorten", { from: "notes", to: "brief", maxTokens: 20, onError })],
  ])("fails the run at %s whatever onError says, undoes nothing, and can be mended", async (_, item) => {
    const [run, undo] = [vi.fn(() => ({})), vi.fn()];
    const charge = state.step("charge", { reads: [], writes: [], run, undo });
    vi.stubEnv("NODE_ENV", "staging");
    const started = await audited(flowOf([charge, item], { onFailure: "rollback" }), input);
    expect(started.run).toMatchObject({ status: "failed", error: refusal });
    vi.stubEnv("BATON_OFFLINE", "1");
    expect((await started.runs.resume(started.run.id)).status).toBe("completed");
    expect([run.mock.calls.length, undo.mock.calls.length]).toEqual([1, 0]);
  });

  test("fails a compiled graph, and an agent that has no rules, whatever onError says", async () => {
    expect((await audited(flowOf([state.agent("bare", agent)]), input)).run.error.code).toBe("model_failed");
    vi.stubEnv("NODE_ENV", "staging");
    expect(await errorOf(flowOf([ask]).compile().invoke(input))).toMatchObject(refusal);
  });
});

describe("the command", () => {
  const files = {
    "langgraph.json": { graphs: { greet: "./greet.mjs:greet" } },
    "greet.mjs": `import { defineState, workflow } from ${JSON.stringify(library)};
      const state = defineState({});
      const say = state.agent("say", { reads: [], writes: [], instructions: "Greet.", offline: () => ({}) });
      export const greet = workflow({ name: "greet", state, input: [], result: [], flow: [say] });`,
    "tokens.json": { ["t".repeat(40)]: { tenant: "default", name: "kim", roles: ["operator"] } },
  };
  const SAID = "agents run their offline rules";

  test("that a person types runs the rules and says so, unless NODE_ENV names a deploy", async () => {
    const { dir } = project(files);
    const run = (NODE_ENV) => start(dir, ["run", "greet", "--json"], { env: { NODE_ENV } }).ended;
    expect(await run(undefined)).toMatchObject({ status: 0, stderr: expect.stringContaining(SAID) });
    expect((await run("staging")).json().error).toMatchObject(refusal);
  });

  test.each([
    ["worker", { NODE_ENV: "development" }, "failed"],
    ["worker", { BATON_OFFLINE: "1" }, "completed"],
    ["serve --port 0 --auth tokens.json", { NODE_ENV: "development" }, "failed"],
    ["serve --port 0", { NODE_ENV: undefined }, "completed"],
  ])("baton %s, under %j, leaves a queued run %s", async (line, env, status) => {
    const { dir, baton } = project(files);
    await baton("run", "greet", "--id", "G", "--no-wait");
    await start(dir, line.split(" "), { env }).says("G  ");
    const show = async () => (await baton("show", "G", "--json")).json();
    await until(async () => (await show()).status !== "running");
    expect(await show()).toMatchObject({ status, ...(status === "failed" && { error: refusal }) });
  });
});
