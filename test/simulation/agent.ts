// A generated agent: its tools, and the mind behind both its model and its offline rules.
import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { defineState, fact, workflow } from "../../src/index.js";
import { scriptedModel } from "../../src/tooling/testing/scripted-model.js";
import { dice, digest } from "../core/flow/reference.js";

const PAYMENT = z.object({ place: z.string(), slot: z.number(), amount: z.number(), reason: z.string() });
const lookup = tool(() => "found", { name: "lookup", description: "Looks.", schema: z.object({}) });

/** An edit adds 100, and so can raise the count. */
export function countApprovers({ approve, together }, amount) {
  if (approve === "over 50") return [50, 75, 160].filter((limit) => amount > limit).length;
  return approve ? 1 + Number(!!together) : 0;
}
export const describeTerms = ({ amount, reason }) => `${amount} for ${reason}`;

/** Such an agent is sent only the ends of a payment's result, and must look its receipt up. */
const hasSmallWindow = (node) => node.calls.length % 2 === 1;
const FILLER = " and so on".repeat(60);

function createPaymentTool(node, name, world) {
  const pay = async (args, { configurable }) => {
    const { place, slot, amount } = args;
    const request = { place, tool: name, slot, amount, terms: describeTerms(args), undoable: name === "refund" };
    const payment = await world.pay(node, configurable.idempotencyKey, request);
    const outcome = `slot ${slot} has receipt ${payment.receipt} for ${amount}`;
    if (!node.toolThrows || world.count("tool", place) > 1)
      return hasSmallWindow(node) ? `${FILLER} ${outcome}${FILLER}` : outcome;
    payment.threw = true;
    throw new Error(`planned: the line dropped, though ${outcome}`);
  };
  return tool(pay, { name, description: "Pays.", schema: PAYMENT });
}

/** Each payment of such an agent is made by a sub-agent, whose one step has the agent's name and its rules. */
const delegates = (node) => !node.toolThrows && dice(3, node.name) === 0;

function createSubAgent(node, payment, rules) {
  const fields = Object.entries({ ...PAYMENT.shape, outcome: z.string() });
  const state = defineState(Object.fromEntries(fields.map(([name, schema]) => [name, fact(schema)])));
  const input = Object.keys(PAYMENT.shape);
  const step = state.agent(node.name, {
    ...{ reads: input, writes: ["outcome"], instructions: "Pay it.", tools: [payment], model: "offline", ...rules },
    offline: async (args, { callTool }) => ({ outcome: Object.values(await callTool(payment.name, args)).join() }),
  });
  const child = workflow({ name: payment.name, state, input, result: ["outcome"], flow: [step] });
  return child.asTool({ description: "Pays." });
}

/** Gives the next calls, or the handoff, after these results. It asks for each of its payments once. */
function decide(node, world, inputs, results, finish) {
  const place = world.placeOf(node, inputs);
  const mood = node.lookup === "varies" ? world.count("start", place, results.length === 0) : 0;
  if (results.length === 0 && (node.lookup === "first" || (mood > 0 && mood % 2 === 0)))
    return { calls: [{ name: "lookup", args: {} }] };
  const calls = node.calls.flatMap((name, slot) => {
    const last = results.findLast(({ args }) => args.slot === slot);
    if (!last) return [{ name, args: { place, slot, amount: dice(100, mood, slot, inputs), reason: digest(inputs) } }];
    const dropped = node.toolThrows === "and is called again" && /dropped.* for (\d+)/.exec(last.text);
    return dropped ? [{ name, args: { ...last.args, amount: Number(dropped[1]) } }] : [];
  });
  if (calls.length === 0 || !node.failsAfterActing) world.failIfPlanned(node, place);
  if (calls.length > 0) return { calls: node.together ? calls : calls.slice(0, 1) };
  return {
    handoff: finish(
      inputs,
      results.flatMap(({ text }) => /receipt (\d+)/.exec(text)?.[1] ?? []),
    ),
  };
}

function readRequest(messages) {
  const data = messages[0].content.matchAll(/<data name="(\w+)">\n(.*?)\n<\/data>/gs);
  const inputs = Array.from(data, ([, name, text]) => [name, name === "list" ? JSON.parse(text) : text]);
  const replies = messages.filter(({ role }) => role === "tool");
  const results = messages
    .flatMap(({ toolCalls = [] }) => toolCalls)
    .map(({ args }, at) => ({ args, text: replies[at].content }));
  const readAside = (text) => {
    const [, key] = /lookup_reference key "(.+?)"/.exec(text) ?? [];
    return key ? { key, text: results.find(({ args }) => args.key === key)?.text } : { text };
  };
  const own = results.filter(({ args }) => !args.key).map(({ args, text }) => ({ args, ...readAside(text) }));
  return [Object.fromEntries(inputs), own];
}

/** A scripted model repeats its reply to a request that it has seen. A real one need not. */
const createForgetfulModel = (script) =>
  Object.assign(scriptedModel(script), { _generate: (...request) => scriptedModel(script)._generate(...request) });

/** The options that make a step an agent. `finish` gives the handoff for its inputs and receipts. */
export function createAgentOptions(node, world, finish, toHandoff) {
  const tools = [...new Set(node.calls)];
  const model = createForgetfulModel(({ messages }) => {
    const [inputs, results] = readRequest(messages);
    const unread = results.filter(({ text }) => text === undefined);
    if (unread.length > 0)
      return { toolCalls: unread.map(({ key }) => ({ name: "lookup_reference", args: { key, find: "receipt" } })) };
    const { calls, handoff } = decide(node, world, inputs, results, finish);
    return calls ? { toolCalls: calls } : JSON.stringify(handoff);
  });
  async function offline(inputs, { callTool }) {
    // Rules must make the same calls each time that they run.
    const steady = { ...node, lookup: node.lookup && "first" };
    for (const results = []; ; ) {
      const { calls, handoff } = decide(steady, world, inputs, results, finish);
      if (!calls) return toHandoff(handoff);
      for (const { name, args } of calls) results.push({ args, text: JSON.stringify(await callTool(name, args)) });
    }
  }
  const rule =
    typeof node.approve === "boolean"
      ? countApprovers(node) || false
      : ({ amount }) => countApprovers(node, amount) || false;
  const listRules = (names) => ({
    approve: Object.fromEntries(names.map((name) => [name, rule])),
    ...(names.includes("refund") && { undo: { refund: (_args, _result, ctx) => world.reverse(node, ctx) } }),
    ...(node.deadline && { deadline: { after: "2d" } }),
  });
  const payments = tools.map((name) => createPaymentTool(node, name, world));
  const delegate = (payment) => createSubAgent(node, payment, listRules([payment.name]));
  return {
    instructions: `Pay what is due. Wording ${node.prompt ?? 0}.`,
    ...(node.offline ? { model: "offline", offline } : { model }),
    tools: [lookup, ...(delegates(node) ? payments.map(delegate) : payments)],
    readOnly: ["lookup"],
    ...(hasSmallWindow(node) && { window: { maxTokens: 4000, maxResultTokens: 250 }, maxTurns: 20 }),
    ...(delegates(node) ? { approve: { "*": false } } : listRules(tools)),
  };
}
