import { statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { bytesAt, directly } from "../../support/database-file.js";
import { newAddress } from "../../support/databases.js";
import { open } from "../../support/runs.js";
import { finish, sketch } from "../../support/sketch.js";
import { loadFixture } from "../migrations/fixtures/load.js";
import { chatOn } from "../migrations/fixtures/order.js";

const copying = sketch(
  ({ step, ask }) => [ask("q", "given"), step("a", "given", "f", { values: ({ given }) => ({ f: given.repeat(2) }) })],
  { result: "f" },
);

/** Counts the times that the whole file is rewritten. */
function watchRewrites() {
  const exec = vi.spyOn(Sqlite.prototype, "exec");
  onTestFinished(() => exec.mockRestore());
  return () => exec.mock.calls.filter(([sql]) => sql === "VACUUM").length;
}

test("erase leaves no stale copy in pages that were rebalanced, and does not rewrite the file", async () => {
  const file = await newAddress();
  const runs = (await open(file)).tenant("acme").runs(copying);
  const rewrites = watchRewrites();
  await runs.start({ given: "ballast ".repeat(200_000), list: [] });
  let seed = 7;
  const random = (below) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  const shuffled = (list) =>
    list
      .map((each) => [random(1000), each])
      .sort(([a], [b]) => a - b)
      .map(([, each]) => each);
  const marks = shuffled(Array.from({ length: 60 }, (_, at) => `<<${at}>>`));
  // Rows of uneven sizes, which grow and go in no order, are what makes SQLite rebuild a page.
  const started = await Promise.all(
    marks.map((id) => runs.start({ given: id.repeat(1 + random(40)), list: [] }, { id })),
  );
  for (const run of shuffled(started)) await finish(runs, run);

  const kept = new Set(marks);
  for (const mark of shuffled(marks).slice(10)) {
    await runs.erase(mark);
    kept.delete(mark);
    expect(new Set(bytesAt(file).match(/<<\d+>>/g))).toEqual(kept);
  }
  expect(rewrites()).toBe(0);
  for (const mark of kept) expect((await runs.verify(mark)).ok).toBe(true);
  expect(directly(file, (db) => db.pragma("integrity_check", { simple: true }))).toBe("ok");
});

test("a file of format 1, which has stale copies anywhere, is rewritten by the first erase alone", async () => {
  const file = await loadFixture();
  const tenant = (await open(file)).tenant("acme");
  const rewrites = watchRewrites();
  for (const id of ["half-merged", "failed-inside"]) {
    expect(bytesAt(file).includes(id)).toBe(true);
    await tenant.erase(id);
    expect([bytesAt(file).includes(id), rewrites()]).toEqual([false, 1]);
  }
  for (const id of ["review", "human", "conflict", "limit", "accepted"]) await tenant.erase(id);
  expect(bytesAt(file).match(/north|itemSign/g)).toBe(null);
  expect((await tenant.verify("paused")).ok).toBe(true);
});

test("a file stays small when runs are erased and threads deleted, with no prune", async () => {
  const file = await newAddress();
  const db = await open(file);
  const tenant = db.tenant("acme");
  for (let at = 0; at < 24; at++) {
    const messages = Array.from({ length: 80 }, (_, n) => `${n}`.repeat(100));
    await chatOn(tenant.checkpointer).invoke({ messages }, { configurable: { thread_id: "chat" } });
    await tenant.checkpointer.deleteThread("chat");
    if (at % 4 === 0) await tenant.erase((await tenant.runs(copying).start({ given: "", list: [] })).id);
  }
  await db.close();
  expect(statSync(file).size).toBeLessThan(500_000);
});
