import { beforeEach, describe, expect, test } from "vitest";
import { reaches } from "../../../support/databases.js";
import { entriesOf, open } from "../../../support/runs.js";
import { FIXTURES, loadFixture, WITH_PAUSES } from "./fixtures/load.js";
import { answerAll, calls, chatOn, input, order } from "./fixtures/order.js";
import { AFTER, answerRounds, tender } from "./fixtures/tender.js";

beforeEach(() => void calls.splice(0));

const result = { receipt: "8 pen,piano,600 2026 kim" };

describe.each(FIXTURES)("the released database %s", (name) => {
  async function opened() {
    const tenant = (await open(await loadFixture(name))).tenant("acme");
    return { tenant, runs: tenant.runs(order) };
  }

  test("opens whole, and its audits verify", async () => {
    const { runs } = await opened();
    const listed = (await runs.list()).runs;
    expect(listed.map(({ status }) => status)).toEqual(["queued", "failed", "waiting", "completed"]);
    expect(listed[3]).toMatchObject({
      result,
      decisions: [{ settled: "Checked" }],
      openIssues: [{ text: "Long note" }],
    });
    for (const { id } of listed) {
      expect((await runs.verify(id)).ok).toBe(true);
      expect((await runs.audit(id))[0].input).toEqual(input);
    }
  });

  test("finishes its paused run, and runs no finished step again", async () => {
    const { runs } = await opened();
    const paused = await runs.get("paused");
    expect(paused.waiting.map(({ step }) => step)).toEqual(["each[1]/price", "rounds[1]/approve"]);
    expect((await answerAll(runs, paused)).result).toEqual(result);
    expect(calls.map(([step]) => step)).toEqual(["ship"]);
    expect((await runs.verify("paused")).ok).toBe(true);
  });

  test("resumes its failed run under the same idempotency key, and its queued one", async () => {
    const { runs } = await opened();
    const [{ idempotencyKey }] = await entriesOf(runs, { id: "failed" }, "error");
    expect((await runs.resume("failed")).result).toEqual(result);
    expect(calls).toEqual([["ship", idempotencyKey]]);
    expect((await answerAll(runs, await runs.resume("queued"))).result).toEqual(result);
  });

  test("knows the same start again, and gives its results to a rerun", async () => {
    const { runs } = await opened();
    expect((await runs.start(input, { id: "finished" })).result).toEqual(result);
    expect((await answerAll(runs, await runs.rerun("finished"))).result).toEqual(result);
    expect(calls).toEqual([]);
  });

  test("goes on with a plain graph's thread", async () => {
    const graph = chatOn((await opened()).tenant.checkpointer);
    const { messages } = await graph.invoke({ messages: ["Again"] }, { configurable: { thread_id: "chat" } });
    expect(messages.map(({ content }) => content)).toEqual(["Hello", "1", "Again", "3"]);
  });
});

describe.each(WITH_PAUSES)("a run in %s that paused inside parallel, repeat and forEach", (name) => {
  const lines = (branch, item = branch) => ({
    branchLine: `branch ${branch}`,
    roundLine: `round ${branch}`,
    itemLines: [`item ${item}`],
  });
  const thrice = (...steps) => steps.flatMap((step) => [step, step, step]);
  const called = () => calls.map(([step]) => step).sort();

  test.each([
    ["review", "review", lines("after 7 7"), thrice("High", "Low", "Write")],
    ["human", "human", lines("after 7 7"), thrice("High", "Low", "Write")],
    ["conflict", "conflict", lines("before 7 7"), thrice("Write")],
    ["half-merged", "conflict", lines("before 1 7"), thrice("Write")],
    ["limit", "review", lines("before 1 1"), []],
  ])("goes on from %s, with its answers kept and no finished step run again", async (id, kind, result, steps) => {
    const runs = (await open(await loadFixture(name))).tenant("acme").runs(tender);
    expect((await runs.get(id)).waiting.map((question) => question.kind)).toEqual(thrice(kind));
    expect(await answerRounds(runs, id, AFTER)).toMatchObject({ status: "completed", result });
    expect([called(), (await runs.verify(id)).ok]).toEqual([steps, true]);
  });

  test("has a worker act on the answer that it had only accepted", async () => {
    const db = await open(await loadFixture(name));
    const runs = db.tenant("acme").runs(tender);
    const worker = await db.work([tender]);
    const { waiting } = await reaches(runs, "accepted", "waiting");
    await worker.stop();
    expect(waiting.map(({ kind }) => kind)).toEqual(["human", "human", "conflict"]);
    expect((await answerRounds(runs, "accepted", AFTER)).result).toEqual(lines("after 7 7", "before 7 7"));
    expect([called(), (await runs.verify("accepted")).ok]).toEqual([thrice("High", "Low", "Write"), true]);
  });

  // Format 1 kept no questions for a failed run.
  test.skipIf(name.startsWith("1-"))(
    "takes answers beside an item that failed, and tries that again only on resume",
    async () => {
      const runs = (await open(await loadFixture(name))).tenant("acme").runs(tender);
      const { id, error, waiting, progress } = await runs.get("failed-inside");
      expect(waiting).not.toEqual([]);
      const answered = await answerRounds(runs, id, AFTER);
      expect(answered).toMatchObject({ status: "failed", error, waiting: [] });
      expect(answered.progress.completed.length).toBeGreaterThan(progress.completed.length);
      expect(answered.progress.completed).not.toContain(error.step);
      expect(answered.progress.failures).toEqual(progress.failures);
      await runs.resume(id);
      expect((await answerRounds(runs, id, AFTER)).result).toEqual(lines("before 1 7", "before 1 1"));
    },
  );

  test("is resumed after one item failed beside open questions, under the same key", async () => {
    const runs = (await open(await loadFixture(name))).tenant("acme").runs(tender);
    const { id } = await runs.resume("failed-inside");
    expect(calls).toEqual([["Write", (await entriesOf(runs, { id }, "error"))[0].idempotencyKey]]);
    expect((await answerRounds(runs, id, AFTER)).result).toEqual(lines("before 1 7", "before 1 1"));
    expect([called(), (await runs.verify(id)).ok]).toEqual([thrice("Write"), true]);
  });
});
