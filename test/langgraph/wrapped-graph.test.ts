// The recipe in docs/adopting.md, as it is printed there.
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { workflow } from "../../src/index.js";
import { root, tempDir } from "../support/files.js";
import { runsOf } from "../support/runs.js";

async function runWrapped(build) {
  const dir = tempDir();
  const page = readFileSync(join(root, "docs/adopting.md"), "utf8");
  symlinkSync(join(root, "node_modules"), join(dir, "node_modules"), "junction");
  writeFileSync(join(dir, "recipe.ts"), /## An agent or a graph as a step.*?```ts\n(.*?)```/s.exec(page)[1]);
  const { state, wrapGraph } = await import(join(dir, "recipe.ts"));
  const flow = workflow({ name: "w", state, input: ["question"], result: ["answer"], flow: [wrapGraph(build)] });
  return (await runsOf(flow)).start({ question: "Why?" });
}

function agentWith(run, middleware = []) {
  const model = fakeModel()
    .respondWithTools([{ name: "look", args: {}, id: "1" }])
    .respond(new AIMessage("Because."));
  const tools = [tool(run, { name: "look", description: "Looks.", schema: z.object({}) })];
  return (checkpointer) => createAgent({ model, tools, middleware, checkpointer });
}

const graphWith = (options) => (checkpointer) =>
  new StateGraph(MessagesAnnotation)
    .addNode("reply", () => ({ messages: [new AIMessage("Because.")] }))
    .addEdge(START, "reply")
    .compile({ checkpointer, ...options });

test.each([
  ["createAgent", agentWith(() => "seen")],
  ["a compiled graph", graphWith({})],
])("%s runs as a step", async (_, build) => {
  expect((await runWrapped(build)).result).toEqual({ answer: "Because." });
});

test.each([
  ["a tool", agentWith(() => interrupt("Go on?"))],
  ["a middleware", agentWith(() => "seen", [humanInTheLoopMiddleware({ interruptOn: { look: true } })])],
  ["a breakpoint", graphWith({ interruptBefore: ["reply"] })],
])("the step fails, and says why, if %s pauses the graph", async (_, build) => {
  expect((await runWrapped(build)).error).toMatchObject({
    step: "ask",
    message: expect.stringContaining("graph paused"),
  });
});
