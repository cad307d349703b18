import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { runsOf } from "../../support/runs.js";

export const range = (count) => Array.from({ length: count }, (_, index) => index);

/** Text of about two tokens a word, which shares no long stretch with that of another seed. */
export const prose = (seed, words = 200) =>
  range(words)
    .map((index) => `${seed}${(index * 7) % 97}`)
    .join(" ");

/** A state of loosely typed outputs, so that a test shows only what it is about. */
export function stateOf(names, fields = {}) {
  const outputs = Object.fromEntries(names.map((name) => [name, output(z.any())]));
  const state = defineState({ topic: fact(z.string()), ...outputs, ...fields });
  /** A step that touches all that it reads. */
  const step = (name, reads, writes, run) => state.step(name, { reads, writes, run: (inputs) => run({ ...inputs }) });
  return { state, step };
}

/** A model that gives these replies in turn: a string as it is, a list as tool calls, and an object as its output. */
export function scripted(...replies) {
  const messageOf = (reply) => {
    if (!Array.isArray(reply))
      return new AIMessage(typeof reply === "string" ? reply : JSON.stringify({ output: reply }));
    return new AIMessage({ content: "", tool_calls: reply.map((call, index) => ({ id: `call_${index}`, ...call })) });
  };
  return replies.reduce((model, reply) => model.respond(messageOf(reply)), fakeModel());
}

export const toolOf = (name, run) =>
  tool(run, { name, description: "Looks it up.", schema: z.object({ query: z.union([z.string(), z.number()]) }) });

export async function started(
  state,
  flow,
  { input = { topic: "tides" }, result = [], name = "test", ...settings } = {},
) {
  const runs = await runsOf(workflow({ name, state, input: Object.keys(input), result, flow }), settings);
  const run = await runs.start(input, { id: "R-1" });
  return { runs, run, entries: await runs.audit(run.id) };
}
