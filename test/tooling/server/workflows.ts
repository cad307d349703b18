// Workflows that ask every kind of question, and a server for them.
import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { defineState, fact, handoff, openDatabase, output, parallel, workflow } from "../../../src/index.js";
import { authenticateTokens, createHandler } from "../../../src/tooling/server/index.js";

export const SSN = "078-05-1120";
export const CARD = "4111-1111-1111-1111";
/** In the run, and in none of its questions. */
export const UNSHOWN = "internal-memo-7731";

function defineClaim() {
  const state = defineState({
    cents: fact(z.bigint()),
    filedOn: fact(z.date()),
    memo: fact(z.string()),
    ssn: fact(z.string(), { sensitive: true }),
    card: fact(z.string(), { sensitive: true }),
    note: fact(z.string()),
    approved: fact(z.boolean()),
    approver: fact(z.string()),
    lawful: fact(z.boolean()),
    tracking: fact(z.string()),
  });
  const prepare = state.step("prepare", {
    reads: ["card", "memo"],
    writes: ["note"],
    run: ({ card }) => ({ note: `Paid with ${card}` }),
  });
  const credit = state.human("credit", {
    reads: ["cents", "filedOn", "note", "ssn"],
    allowSensitive: ["ssn"],
    writes: ["approved"],
    by: "approver",
    role: "credit",
    question: ({ ssn }) => `Pay ${ssn}?`,
    deadline: { after: "2d", otherwise: () => ({ approved: false }) },
  });
  const legal = state.human("legal", { reads: [], writes: ["lawful"], role: "legal", question: "Is it lawful?" });
  return workflow({
    name: "claim",
    state,
    input: ["cents", "filedOn", "memo", "ssn", "card"],
    result: ["approved", "approver", "cents", "card", "tracking"],
    flow: [prepare, parallel(credit, legal), state.event("shipped", { writes: ["tracking"] })],
    sample: { cents: 4500n, filedOn: new Date("2026-01-31T09:30:00Z"), memo: UNSHOWN, ssn: SSN, card: CARD },
  });
}

export const claim = defineClaim();
export const CLAIM = { cents: "4500", filedOn: "2026-01-31T09:30:00Z", memo: UNSHOWN, ssn: SSN, card: CARD };

/** One person's step, which writes `fields` and is shown `shown`. */
export function asking(name, fields, shown = {}, options = {}) {
  const [reads, writes] = [Object.keys(shown), Object.keys(fields)];
  const state = defineState({
    ...Object.fromEntries(reads.map((key) => [key, fact(z.any())])),
    ...Object.fromEntries(
      writes.map((key) => [key.replace("?", ""), fields[key].layer ? fields[key] : fact(fields[key])]),
    ),
  });
  const ask = state.human("ask", { reads, writes, role: "*", question: "Fill this in", ...options });
  return workflow({ name, state, input: reads, result: writes, flow: [ask], sample: shown });
}

/** A review, a conflict, a tool's approval and a loop's limit, all at once. `paid` lists the calls that ran. */
export function defineVerdicts(paid = [], args = {}) {
  const state = defineState({
    card: fact(z.string(), { sensitive: true }),
    title: fact(z.string()),
    words: fact(z.number()),
    copy: fact(z.string()),
    band: fact(z.string(), { merge: "escalate" }),
    receipt: fact(z.string()),
    tries: output(z.number()),
  });
  const draft = state.step("draft", {
    reads: ["card"],
    writes: ["title", "words", "copy"],
    role: "credit",
    run: ({ card }) =>
      handoff({
        status: "needs_review",
        reason: "It is short.",
        output: { title: "Tides", words: 40, copy: `On ${card}` },
      }),
  });
  const rate = (name, band) => state.step(name, { reads: [], writes: ["band"], role: "credit", run: () => ({ band }) });
  const pay = tool((args) => `paid ${paid.push(args)}`, {
    name: "pay",
    description: "Pays.",
    schema: z.object({ amount: z.number().max(1000), payee: z.string(), fee: z.number().optional() }),
  });
  const clerk = state.agent("clerk", {
    reads: [],
    writes: ["receipt"],
    instructions: "Pay.",
    tools: [pay],
    approve: { pay: true },
    role: "credit",
    offline: async (_, ctx) => ({
      receipt: JSON.stringify(await ctx.callTool("pay", { amount: 500, payee: "Ana", ...args })),
    }),
  });
  const once = state.step("once", { reads: [], writes: ["tries"], run: () => ({ tries: 1 }) });
  const loop = state.repeat("loop", { flow: [once], reads: ["tries"], until: () => false, max: 1, role: "legal" });
  return workflow({
    name: "verdicts",
    state,
    input: ["card"],
    result: ["title", "words", "copy", "band", "receipt"],
    flow: [parallel(draft, parallel(rate("cautious", "amber"), rate("bold", "green")), clerk, loop)],
    sample: { card: CARD },
  });
}

export const IBAN = "DE89370400440532013000";

/** An agent that finds an account, wires to it once that is approved, and only then writes it to the sensitive `iban`. */
export function defineWire({ name = "wire", iban = z.string(), pay = (_) => "sent", ...options } = {}) {
  const state = defineState({ iban: fact(iban, { sensitive: true }) });
  const find = tool(() => ({ account: IBAN }), { name: "find", description: "Finds.", schema: z.object({}) });
  const schema = z.object({ to: z.string(), amount: z.number(), on: z.iso.date() });
  const clerk = state.agent("clerk", {
    ...{ reads: [], writes: ["iban"], instructions: "Pay.", role: "credit", retry: { attempts: 1 } },
    tools: [find, tool((args) => pay(args), { name: "wire", description: "Wires.", schema })],
    readOnly: ["find"],
    approve: { wire: true },
    offline: async (_, { callTool }) => {
      await callTool("find", {});
      await callTool("wire", { to: IBAN, amount: 240, on: "2026-05-01" });
      return { iban: IBAN };
    },
    ...options,
  });
  return workflow({ name, state, input: [], result: ["iban"], flow: [clerk], sample: {} });
}

/** Reserves, refunds and mails, and then waits. Only the mail has no undo. `undone` lists the undos that ran. */
export function defineShop(undone = [], quote = () => ({ price: 90 })) {
  const state = defineState({ price: fact(z.number()), ok: fact(z.boolean()) });
  const act = (name, shape) => tool(() => "done", { name, description: "Acts.", schema: z.object(shape) });
  const settle = state.agent("settle", {
    ...{ reads: [], writes: [], instructions: "Settle it." },
    tools: [act("refund", { amount: z.number() }), act("mail", {})],
    approve: { refund: false, mail: false },
    undo: { refund: () => undone.push("refund") },
    offline: async (_, { callTool }) => {
      await callTool("refund", { amount: 90 });
      await callTool("mail", {});
      return {};
    },
  });
  const flow = [
    state.step("quote", { writes: ["price"], run: quote }),
    state.step("reserve", { writes: [], run: () => {}, undo: () => undone.push("reserve") }),
    settle,
    state.human("check", { writes: ["ok"], question: "OK?" }),
  ];
  return workflow({ name: "shop", state, input: [], result: ["price"], flow, sample: {} });
}

/** One step, whose body is `run`. */
export function running(name, run) {
  const state = defineState({ done: fact(z.boolean()) });
  return workflow({ name, state, input: [], result: ["done"], flow: [state.step("work", { writes: ["done"], run })] });
}

export const USERS = {
  olga: { tenant: "acme", name: "olga", roles: ["operator"] },
  kim: { tenant: "acme", name: "kim", roles: ["credit"] },
  kai: { tenant: "acme", name: "kai", roles: ["credit"] },
  lee: { tenant: "acme", name: "lee", roles: ["legal"] },
  nora: { tenant: "acme", name: "nora", roles: [] },
  gil: { tenant: "globex", name: "gil", roles: ["operator", "credit"] },
};
export const tokenOf = (name) => `token-of-${name}-0123456789`;

/** A handler on a database whose clock the test can move. */
export async function serve(workflows, atEnd, { address = ":memory:", ...options } = {}) {
  const clock = { ahead: 0 };
  const db = await openDatabase(address, { now: () => new Date(Date.now() + clock.ahead) });
  atEnd(() => db.close());
  const authenticate = authenticateTokens(
    Object.fromEntries(Object.values(USERS).map((user) => [tokenOf(user.name), user])),
  );
  const handler = createHandler({ db, workflows, authenticate, model: "offline", ...options });
  const send = (name, path, body?, headers = {}, init = {}) =>
    handler(
      new Request(`http://localhost${path}`, {
        method: body === undefined ? "GET" : "POST",
        headers: { ...(name && { authorization: `Bearer ${tokenOf(name)}` }), ...headers },
        body: body?.constructor === Object ? JSON.stringify(body) : body,
        ...init,
      }),
    );
  const api = async (name, path, ...rest) => {
    const response = await send(name, `/api${path}`, ...rest);
    return { http: response.status, ...(await response.json()) };
  };
  /** Gives the session's cookie, as `name=value`. */
  const signIn = async (name) => {
    const form = new URLSearchParams({ token: tokenOf(name) });
    return (await send(undefined, `${options.basePath ?? ""}/sign-in`, form)).headers.get("set-cookie").split(";")[0];
  };
  return { db, clock, handler, send, api, signIn, acme: db.tenant("acme") };
}
