import { copyFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, describe, expect, test } from "vitest";
import { root, tempDir } from "../../support/files.js";
import { entriesOf, open } from "../../support/runs.js";
import { answerAll, calls, chatOn, input, order } from "./fixtures/workflow.js";

const folder = join(root, "test/storage/migrations/fixtures");
const files = readdirSync(folder).filter((name) => name.endsWith(".db"));
const result = { receipt: "8 pen,piano,600 2026 kim" };

describe.each(files)("the released database %s", (name) => {
  async function opened() {
    const file = join(tempDir(), name);
    copyFileSync(join(folder, name), file);
    const tenant = (await open(file)).tenant("acme");
    return { tenant, runs: tenant.runs(order) };
  }
  beforeEach(() => void calls.splice(0));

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
