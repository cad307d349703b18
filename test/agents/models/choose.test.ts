import { execFileSync } from "node:child_process";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { afterEach, expect, test, vi } from "vitest";
import { agentWriting, audited, errorOf } from "../../support/agents.js";
import { root } from "../../support/files.js";
import { answers, fails, mockOpenAI } from "../../support/mock-openai.js";

const offline = () => ({ answer: "rules" });
const saying = (answer) => fakeModel().respond(new AIMessage(JSON.stringify({ answer })));
const modelOf = (name) => (name === "offline" || name === undefined ? name : saying(name));

afterEach(() => vi.unstubAllEnvs());

test.each([
  [undefined, undefined, {}, "default"],
  [undefined, "run", {}, "run"],
  ["step", "run", {}, "step"],
  ["step", undefined, {}, "step"],
  ["step", "offline", {}, "rules"],
  ["offline", "run", {}, "rules"],
  ["step", undefined, { BATON_OFFLINE: "1" }, "rules"],
  [undefined, "run", { BATON_OFFLINE: "1" }, "run"],
  [undefined, undefined, { BATON_OFFLINE: "0" }, "default"],
  [undefined, undefined, { OPENAI_API_KEY: "" }, "rules"],
  [undefined, undefined, { OPENAI_API_KEY: " " }, "rules"],
  [undefined, "offline", { NODE_ENV: "production" }, "rules"],
  [undefined, undefined, { NODE_ENV: "production", OPENAI_API_KEY: "", BATON_OFFLINE: "1" }, "rules"],
])("the step's model %s and the run's %s, under %j, give: %s", async (own, run, env, answer) => {
  const { ask } = agentWriting(undefined, { offline, model: modelOf(own) });
  await mockOpenAI(answers({ answer: "default" }));
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  expect((await ask({ model: modelOf(run) })).output).toEqual({ answer });
});

test("the default model is unstreamed Chat Completions, whatever its name", async () => {
  const mock = await mockOpenAI();
  vi.stubEnv("BATON_MODEL", "gpt-5-codex");
  await agentWriting().ask();
  expect(mock.requests).toMatchObject([{ model: "gpt-5-codex", stream: false }]);
  const authorization = `Bearer ${mock.env.OPENAI_API_KEY}`;
  expect(mock.arrivals).toMatchObject([{ path: "/v1/chat/completions", headers: { authorization } }]);
});

test("in production, rules do not run unasked", async () => {
  vi.stubEnv("NODE_ENV", "production");
  const error = await errorOf(agentWriting(undefined, { offline }).ask());
  expect(error).toMatchObject({
    code: "model_failed",
    message: expect.stringMatching(/OPENAI_API_KEY.*BATON_OFFLINE=1/),
  });
});

test.each([undefined, "offline"])("an agent with no rules and the model %s says what to set", async (model) => {
  const error = await errorOf(agentWriting().ask({ model }));
  expect(error).toMatchObject({ code: "model_failed", message: expect.stringContaining("OPENAI_API_KEY") });
});

test("a model that fails never falls back to rules", async () => {
  await mockOpenAI(fails(500));
  const rules = vi.fn(offline);
  expect((await errorOf(agentWriting(undefined, { offline: rules }).ask())).code).toBe("model_failed");
  expect(rules).not.toHaveBeenCalled();
});

test("a model's name in place of a model is refused, with the fix", async () => {
  expect((await errorOf(agentWriting().ask({ model: "gpt-4o" }))).message).toContain("new ChatOpenAI(");
});

test("a run says whether rules did an agent's work", async () => {
  const { flow } = agentWriting(undefined, { offline });
  expect((await audited(flow)).run).toMatchObject({ offline: true, result: { answer: "rules" } });
  await mockOpenAI();
  expect((await audited(flow)).run).toMatchObject({ offline: false, result: { answer: "text" } });
});

test("importing Baton loads neither the OpenAI client nor a tokenizer", () => {
  const hook = `export function resolve(name, context, next) {
    if (name === "@langchain/openai") throw new Error("loaded " + name);
    return next(name, context);
  }`;
  const program = `
    const { createRequire, register } = await import("node:module");
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hook)}`)});
    await import("./src/index.ts");
    console.log(Object.keys(createRequire(import.meta.url).cache).some((file) => file.includes("gpt-tokenizer")));`;
  const flags = ["--import=tsx", "--input-type=module", "--eval", program];
  expect(execFileSync(process.execPath, flags, { cwd: root, encoding: "utf8" })).toBe("false\n");
});
