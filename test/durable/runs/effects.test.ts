import { expect, test } from "vitest";
import { newAddress, until } from "../../support/databases.js";
import { calls, message, mockOpenAI } from "../../support/mock-openai.js";
import { ACCEPT, callsThenDone, done, forEachTicket, LOOK_UP, refundOf, refunds } from "../../support/refunds.js";
import { latch, open, thrownBy } from "../../support/runs.js";

const newTenant = async () => (await open(await newAddress())).tenant("acme");
const REFUSED = { code: "invalid_input", message: expect.stringMatching(/approved call of refund.*from: ".*assist"/) };

async function acceptAll(runs, first) {
  let run = await first;
  while (run.status === "waiting") run = await runs.answer(run.id, run.waiting[0].id, ACCEPT);
  return run;
}

test("a rerun goes on with an unfinished agent's calls and keys, and asks for approval anew", async () => {
  const mock = await mockOpenAI(calls(LOOK_UP, refundOf(500)), done);
  const { build, ran } = refunds({ during: async () => ran.length === 2 && latch().reached });
  const runs = (await newTenant()).runs(build());
  const { id, waiting } = await runs.start({});
  const answering = runs.answer(id, waiting[0].id, { action: "edit", args: { amount: 200 } });
  await until(() => ran.length === 2);
  await Promise.all([runs.cancel(id), answering]);

  expect(await thrownBy(() => runs.rerun(id, { input: { ticket: "other" } }))).toMatchObject(REFUSED);
  const second = await runs.rerun(id, { input: { note: "unread" } });
  const third = await runs.rerun((await runs.cancel(second.id)).id);
  expect([third.waiting[0].shown.args.amount, ran.length]).toEqual([200, 2]);
  expect((await acceptAll(runs, third)).status).toBe("completed");
  expect([ran.slice(2), mock.requests.length]).toEqual([[ran[1]], 2]);
});

test("a rerun that would start afresh an agent with an approved call stores nothing, unless from names it", async () => {
  await mockOpenAI(callsThenDone(calls(refundOf(500))));
  const { build, ran } = refunds();
  const tenant = await newTenant();
  const [runs, changed] = [tenant.runs(build()), tenant.runs(build({ instructions: "Be brief." }))];
  const first = await acceptAll(runs, runs.start({}));
  const reused = await runs.rerun(first.id);
  for (const { id } of [first, reused]) {
    expect(await thrownBy(() => changed.rerun(id))).toMatchObject(REFUSED);
    expect(await thrownBy(() => runs.rerun(id, { input: { ticket: "other" } }))).toMatchObject(REFUSED);
  }
  expect([reused.status, (await tenant.list()).runs.length]).toEqual(["completed", 2]);
  await acceptAll(changed, changed.rerun(reused.id, { from: "assist" }));
  expect(new Set(ran.map(({ key }) => key)).size).toBe(2);
});

test("an agent whose calls were rejected, or needed no approval, starts afresh freely", async () => {
  await mockOpenAI(calls(LOOK_UP, refundOf(500)), message({ refusal: "No." }), done);
  const { build } = refunds();
  const runs = (await newTenant()).runs(build());
  const { id, waiting } = await runs.start({});
  await runs.answer(id, waiting[0].id, { action: "reject", reason: "No." });
  expect((await runs.rerun(id, { input: { ticket: "other" } })).status).toBe("completed");
});

test("where only an earlier step's result can tell, the step fails before any request, whatever onError says", async () => {
  const mock = await mockOpenAI(callsThenDone(calls(refundOf(500))));
  const flow = refunds().build({ onError: "continue" }, (agent, state) => [
    state.step("copy", { reads: ["note"], writes: ["ticket"], run: ({ note }) => ({ ticket: note }) }),
    agent,
  ]);
  const runs = (await newTenant()).runs(flow);
  const { id } = await acceptAll(runs, runs.start({}));
  const refused = await runs.rerun(id, { input: { note: "new" } });
  for (const run of [refused, await runs.resume(refused.id), await runs.rerun(refused.id, { keepOriginal: true })])
    expect(run.error).toEqual({ code: "step_failed", step: "assist", message: REFUSED.message });
  expect(mock.requests).toHaveLength(2);
  expect((await runs.rerun(refused.id, { from: "assist" })).status).toBe("waiting");
});

test("items that move keep their loops, a new item starts, and a changed one is refused", async () => {
  const mock = await mockOpenAI(callsThenDone(calls(LOOK_UP, refundOf(500))));
  const { build, ran } = refunds();
  const runs = (await newTenant()).runs(build({}, forEachTicket));
  const { id, waiting } = await runs.start({ tickets: ["a", "b"] });
  await runs.answer(id, waiting[0].id, ACCEPT);
  await runs.cancel(id);
  const moved = await acceptAll(runs, runs.rerun(id, { input: { tickets: ["b", "a", "c"] } }));
  expect([moved.status, ran.length, mock.requests.length]).toEqual(["completed", 6, 6]);
  const changed = await runs.rerun(id, { input: { tickets: ["x", "b"] } });
  expect(changed.error).toMatchObject({ step: "each[0]/assist", message: REFUSED.message });
});

test("from takes a list, so that a rerun can repeat two agents with approved calls", async () => {
  await mockOpenAI(callsThenDone(calls(refundOf(500))));
  const { build, ran, tools } = refunds();
  const second = {
    reads: ["ticket"],
    writes: ["outcome"],
    instructions: "Again.",
    tools,
    readOnly: ["find"],
    approve: { refund: true },
  };
  const runs = (await newTenant()).runs(build({}, (agent, state) => [agent, state.agent("again", second)]));
  const { id } = await acceptAll(runs, runs.start({}));
  const rerun = (from) => runs.rerun(id, { input: { ticket: "other" }, from });
  expect((await thrownBy(() => rerun("assist"))).message).toMatch(/from: "again".*give from a list/);
  expect((await thrownBy(() => rerun(["assist", "agian"]))).message).toMatch(/no step "agian".*"again"/);
  expect((await acceptAll(runs, rerun(["assist", "again"]))).status).toBe("completed");
  expect(new Set(ran.map(({ key }) => key)).size).toBe(4);
});
