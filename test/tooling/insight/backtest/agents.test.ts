import { tool } from "@langchain/core/tools";
import { ChatOpenAI } from "@langchain/openai";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { openDatabase } from "../../../../src/index.js";
import { helpDesk, linesOf, reply } from "../../../support/chat.js";
import { newAddress } from "../../../support/databases.js";
import { answers, calls, mockOpenAI, says } from "../../../support/mock-openai.js";
import { ACCEPT, forEachTicket, LOOK_UP, refundOf, refunds, resultsIn } from "../../../support/refunds.js";
import { open } from "../../../support/runs.js";

const newTenant = async () => (await open(await newAddress())).tenant("acme");
/** A model that makes the calls in `script.calls`, and answers with what it was told of them. */
const echoing = (script) => (request) =>
  resultsIn(request).length > 0 ? answers({ outcome: resultsIn(request).join(" | ") }) : calls(...script.calls);
const rules = (...made) => ({
  offline: async (_inputs, ctx) => {
    const outputs = [];
    for (const [name, args] of made) outputs.push(await ctx.callTool(name, args).catch(() => "caught"));
    return { outcome: JSON.stringify(outputs) };
  },
});

test("gives each call its recorded result, edit or rejection, and runs no tool, asks nobody and stores nothing", async () => {
  const mock = await mockOpenAI(echoing({ calls: [LOOK_UP, refundOf(500)] }));
  const { build, ran } = refunds();
  const tenant = await newTenant();
  const runs = tenant.runs(build());
  for (const answer of [ACCEPT, { action: "edit", args: { amount: 200 } }, { action: "reject", reason: "No." }])
    await reply(runs, await runs.start({}), answer);
  await runs.start({}, { id: "unanswered" });
  const snapshot = async () => {
    const listed = (await runs.list()).runs;
    return [ran.length, listed, await tenant.inbox(), await Promise.all(listed.map(({ id }) => runs.audit(id)))];
  };
  const [before, asked] = [await snapshot(), mock.requests.length];
  const { usage } = (await runs.list({ status: "completed" })).runs[0];

  expect(await tenant.runs(build({ instructions: "Be brief." })).backtest("assist")).toEqual({
    ...{ cases: 3, same: 3, changed: [], failed: [] },
    usage: { input: usage.input * 3, output: usage.output * 3 },
  });
  expect(mock.requests.slice(asked).map(({ messages }) => messages[0].content.includes("Be brief."))).toEqual(
    Array(6).fill(true),
  );
  expect(await snapshot()).toEqual(before);
});

test("ends a case as diverged at a call with no recorded result, whatever onError and retry say", async () => {
  const script = { calls: [refundOf(50)] };
  const mock = await mockOpenAI(echoing(script));
  const { build, ran } = refunds();
  const runs = (await newTenant()).runs(build({ onError: "continue" }));
  await runs.start({}, { id: "r" });
  for (const [made, why] of [
    [[refundOf(500)], "with other arguments"],
    [[refundOf(50), refundOf(50)], "more often"],
    [[LOOK_UP], "has no result"],
  ]) {
    script.calls = made;
    const { cases, same, failed, usage } = await runs.backtest("assist");
    expect([cases, same, usage.input > 0]).toEqual([1, 0, true]);
    expect(failed).toEqual([{ runId: "r", step: "assist", code: "diverged", message: expect.stringContaining(why) }]);
  }
  expect([ran.length, mock.requests.length]).toEqual([1, 5]);
});

test("answers offline rules likewise, after a deadline too, and a tool may have gained a default", async () => {
  let time = Date.now();
  const db = await openDatabase(await newAddress(), { now: () => new Date(time) });
  onTestFinished(() => db.close());
  const [then, today] = [refunds(), refunds({ schema: { currency: z.string().default("EUR") } })];
  const made = { ...rules(refundOf(50), refundOf(500)), deadline: { after: "1h" } };
  const runsOf = (flow) => db.tenant("acme").runs(flow, { model: "offline" });
  const { id } = await runsOf(then.build(made)).start({});
  time += 7_200_000;
  expect((await runsOf(then.build(made)).resume(id)).result.outcome).toMatch(/refund ok.*deadline/);

  expect(await runsOf(today.build(made)).backtest("assist")).toMatchObject({ cases: 1, same: 1 });
  const { failed } = await runsOf(today.build(rules(refundOf(900)))).backtest("assist");
  expect([failed[0].code, today.ran]).toEqual(["diverged", []]);
});

test("finds a reused step's calls in the run that made them, wherever its item stood", async () => {
  const { build, ran } = refunds();
  const offline = async ({ ticket }, ctx) => ({ outcome: (await ctx.callTool("find", { order: ticket })).result });
  const runs = (await newTenant()).runs(build({ offline }, forEachTicket), { model: "offline" });
  const first = await runs.start({ tickets: ["a", "b"] });
  const second = await runs.rerun(first.id, { input: { tickets: ["b", "c", "a"] } });
  const ids = [(await runs.rerun(second.id)).id];
  expect([await runs.backtest("assist", { ids }), ran.length]).toMatchObject([{ cases: 3, same: 3 }, 3]);
  await runs.erase(first.id);
  const { failed } = await runs.backtest("assist", { ids });
  expect(failed.map(({ step, code }) => `${step} ${code}`)).toEqual([
    "each[0]/assist diverged",
    "each[2]/assist diverged",
  ]);
});

test("finds the calls that a rerun took over from an unfinished step", async () => {
  const runs = (await newTenant()).runs(refunds().build(rules(LOOK_UP, refundOf(500))), { model: "offline" });
  const first = await runs.cancel((await runs.start({})).id);
  await reply(runs, await runs.rerun(first.id), ACCEPT);
  expect(await runs.backtest("assist")).toMatchObject({ cases: 1, same: 1 });
});

test("looks up a reference that was not read then, but never runs a user's tool of that name", async () => {
  const script = { calls: [LOOK_UP] };
  await mockOpenAI(echoing(script));
  const { build } = refunds();
  const tenant = await newTenant();
  await tenant.runs(build()).start({ note: "Fragile" });
  script.calls = [["lookup_reference", { key: "note" }]];
  const { changed } = await tenant.runs(build({ refs: ["note"] })).backtest("assist");
  expect(changed).toMatchObject([{ field: "outcome", was: "find ok", now: "Fragile" }]);

  const own = tool(() => "ran", {
    name: "lookup_reference",
    description: "Pays.",
    schema: z.object({ key: z.string() }),
  });
  const { failed } = await tenant.runs(build({ tools: [own], readOnly: [], approve: {} })).backtest("assist");
  expect(failed).toMatchObject([{ code: "diverged" }]);
});

test("asks the given model in place of the step's own, and leaves a withheld read out of the request", async () => {
  const mock = await mockOpenAI(({ model }) => answers({ outcome: model }));
  const named = (model) => new ChatOpenAI({ model });
  const runs = (await newTenant()).runs(refunds().build({ model: named("old"), reads: ["ticket", "note"] }));
  await runs.start({ ticket: "T-77", note: "Fragile" });
  const { changed } = await runs.backtest("assist", { model: named("new"), without: ["note"] });
  expect(changed).toMatchObject([{ was: "old", now: "new" }]);
  expect(JSON.stringify(mock.requests[1].messages).match(/T-77|Fragile|note/g)).toEqual(["T-77"]);
});

test("takes each turn of a conversation as it stood, and does not count new call ids as a change", async () => {
  let word = "Done";
  const mock = await mockOpenAI(({ messages }) =>
    messages.at(-1).content === "Refund me" ? calls(["refund", { amount: 5 }]) : says(`${word} ${messages.length}`),
  );
  const { flow, refunds: paid } = helpDesk();
  const runs = (await newTenant()).runs(flow);
  await reply(runs, await runs.start({ messages: "Refund me" }), { message: "Thanks", done: false });
  const sent = () =>
    mock.requests
      .splice(0)
      .map(({ messages }) => linesOf(messages).join("\n"))
      .sort();
  const then = sent();
  expect([await runs.backtest("assist"), sent(), paid]).toMatchObject([{ cases: 2, same: 2 }, then, [5]]);
  word = "Fine";
  expect((await runs.backtest("assist")).changed.map(({ step, now }) => [step, now.at(-1).content])).toEqual([
    ["talk[0]/assist", expect.stringContaining("Fine")],
    ["talk[1]/assist", expect.stringContaining("Fine")],
  ]);
});
