import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { tool } from "@langchain/core/tools";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { agentWriting, errorOf } from "../../support/agents.js";
import { outsideData } from "../../support/files.js";
import { mockOpenAI } from "../../support/mock-openai.js";

const dir = outsideData("openai");
const weather = { city: z.string(), temperature: z.number(), units: z.enum(["c", "f"]) };
const read = (file) => readFileSync(join(dir, file), "utf8");
const messageIn = (name) => JSON.parse(read(`${name}.json`)).choices[0].message;

/** As the real server does, it streams when asked to. */
const recorded = (name) => (request) =>
  request.stream && existsSync(join(dir, `${name}.sse`))
    ? { headers: { "content-type": "text/event-stream" }, body: read(`${name}.sse`) }
    : { status: Number(name.match(/^error-(\d+)/)?.[1] ?? 200), body: read(`${name}.json`) };

async function streamEvents(graph, input) {
  let last = null;
  for await (const event of graph.streamEvents(input, { version: "v2" })) last = event;
  return last.data.output;
}

describe.skipIf(!dir).each([
  ["invoke", (graph, input) => graph.invoke(input)],
  ["streamEvents", streamEvents],
])("OpenAI's recorded replies under %s", (_, call) => {
  const run = (options) =>
    call(agentWriting(weather, { approve: { "*": false }, ...options }).flow.compile(), { question: "Weather?" });

  test("a structured reply is stored", async () => {
    await mockOpenAI(recorded("structured"));
    expect(await run()).toMatchObject(JSON.parse(messageIn("structured").content));
  });

  test("prose is sent back, and the next reply is stored", async () => {
    const mock = await mockOpenAI(recorded("text"), recorded("structured"));
    expect(await run()).toMatchObject(JSON.parse(messageIn("structured").content));
    expect(mock.requests[1].messages.slice(2)).toEqual([
      { role: "assistant", content: messageIn("text").content },
      { role: "user", content: expect.stringContaining("not JSON") },
    ]);
  });

  test("a refusal keeps its words", async () => {
    const mock = await mockOpenAI(recorded("refusal"));
    const error = await errorOf(run());
    expect([error.code, mock.requests.length]).toEqual(["model_refused", 1]);
    expect(error.message).toContain(messageIn("refusal").refusal);
  });

  test("a cut reply says that it was cut", async () => {
    await mockOpenAI(recorded("length"));
    expect(await errorOf(run())).toMatchObject({ code: "model_failed", message: expect.stringContaining("cut off") });
  });

  test.each(["tool-call", "parallel-tool-calls"])("%s gets a result for each call", async (name) => {
    const mock = await mockOpenAI(recorded(name), recorded("structured"));
    const asked = messageIn(name).tool_calls;
    const tools = asked.map((made) => {
      const keys = Object.keys(JSON.parse(made.function.arguments));
      const schema = z.object(Object.fromEntries(keys.map((key) => [key, z.string()])));
      return tool((args) => args, { name: made.function.name, schema });
    });
    await run({ tools });
    const results = mock.requests[1].messages.filter(({ role }) => role === "tool");
    expect(results.map((result) => [result.tool_call_id, JSON.parse(result.content)])).toEqual(
      asked.map((made) => [made.id, JSON.parse(made.function.arguments)]),
    );
  });

  test.each([
    "error-400-context-length.responses-api",
    "error-400-null-code",
    "error-400-unsupported-value",
    "error-404-model-not-found",
    "error-429-request-too-large",
  ])("%s is asked once, and keeps the server's words", async (name) => {
    const mock = await mockOpenAI(recorded(name));
    const error = await errorOf(run());
    expect([error.code, mock.requests.length]).toEqual(["model_failed", 1]);
    expect(error.message).toContain(JSON.parse(read(`${name}.json`)).error.message);
  });
});
