// A support agent that looks orders up and refunds them, with approval above 100.
import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../src/index.js";
import { answers } from "./mock-openai.js";

export const ACCEPT = { action: "accept" };
export const done = answers({ outcome: "done" });
export const refundOf = (amount, order = "A") => ["refund", { order, amount }];
export const LOOK_UP = ["find", { order: "A" }];

/** What the model was told of its calls. */
export const resultsIn = (request) =>
  request.messages.filter(({ role }) => role === "tool").map(({ content }) => content);

/** A model that makes this reply's calls, and answers once it has their results. */
export const callsThenDone = (reply) => (request) => (resultsIn(request).length > 0 ? done : reply);

/** `ran` gets each start of a tool. Each `build` is a deploy, with these options on the agent. */
export function refunds({ during = async (_args, _config) => {}, schema = {} } = {}) {
  const ran = [];
  const toolOf = (name, shape) =>
    tool(
      async (args, config) => {
        ran.push({ name, args, key: config.configurable.idempotencyKey });
        await during({ name, ...args }, config);
        return `${name} ok`;
      },
      { name, description: `Does ${name}.`, schema: z.object(shape) },
    );
  const tools = [
    toolOf("find", { order: z.string() }),
    toolOf("refund", { order: z.string(), amount: z.number().positive(), ...schema }),
  ];
  function build(options = {}, arrange = (agent, _state) => [agent]) {
    const state = defineState({
      ticket: output(z.string().default("T")),
      tickets: fact(z.array(z.string()).default([])),
      note: fact(z.string().default("")),
      outcome: output(z.string()),
      outcomes: output(z.array(z.string())),
      ok: fact(z.boolean()),
    });
    const agent = state.agent("assist", {
      reads: ["ticket"],
      writes: ["outcome"],
      instructions: "Help.",
      tools,
      readOnly: ["find"],
      approve: { refund: ({ amount }) => amount > 100 },
      retry: { attempts: 3, backoffMs: 0 },
      ...options,
    });
    const flow = arrange(agent, state);
    const looped = arrange === forEachTicket;
    const [input, result] = looped ? [["tickets"], ["outcomes"]] : [["ticket", "note"], ["outcome?"]];
    return Object.assign(workflow({ name: "support", state, input, result, flow }), { parts: { state, agent } });
  }
  return { ran, tools, build, amounts: () => ran.flatMap(({ args }) => args.amount ?? []) };
}

export const forEachTicket = (agent, state) => [
  state.forEach("each", { over: "tickets", as: "ticket", flow: [agent], collect: { outcomes: "outcome" } }),
];
