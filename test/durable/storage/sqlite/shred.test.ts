import { statSync, writeFileSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { bytesAt, directly } from "../../../support/database-file.js";
import { newAddress } from "../../../support/databases.js";
import { open } from "../../../support/runs.js";
import { finish, sketch } from "../../../support/sketch.js";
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

test("erase leaves no stale copy where secure_delete alone does, and does not rewrite the file", async () => {
  const [file, control] = [await newAddress(), await newAddress()];
  const runs = (await open(file)).tenant("acme").runs(copying);
  await finish(runs, await runs.start({ given: "MARK", list: [] }, { id: "model" }));
  await runs.start({ given: "ballast ".repeat(500_000), list: [] });
  let seed = 2;
  const random = (below) => {
    seed = (seed * 48271) % 2147483647;
    return seed % below;
  };
  const threads = Array.from({ length: 200 }, (_, at) => at + 3);
  const tables = ["runs", "audit", "values", "writes", "checkpoints", "threads"].map((name) => `baton_${name}`);
  // Copies of one run stand for many. Rows of uneven sizes that go in no order are what makes SQLite rebuild a page.
  const bytes = directly(file, (db) => {
    db.exec("PRAGMA secure_delete = ON; BEGIN");
    for (const thread of threads)
      for (const table of tables) {
        const own = { thread, position: "NULL", name: thread, ...(table === "baton_runs" && { id: thread }) };
        const columns = db.pragma(`table_info(${table})`).map(({ name }) => {
          const marked = `replace(${name}, 'MARK', '${`<<${thread}>>`.repeat(1 + random(150))}')`;
          return own[name] ?? (["body", "data", "state"].includes(name) ? marked : name);
        });
        db.exec(`INSERT INTO ${table} SELECT ${columns} FROM ${table} WHERE thread = 1`);
      }
    db.exec("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
    return db.serialize();
  });
  const marksIn = (path) => new Set(Array.from(bytesAt(path).matchAll(/<<(\d+)>>/g), ([, mark]) => Number(mark)));

  // Few orders of deletion leave a stale copy, so one is looked for on a copy of the file.
  let [kept, erased, leaks] = [[], [], false];
  for (let tries = 0; tries < 200 && !leaks; tries++) {
    kept = [...threads];
    erased = Array.from({ length: 150 }, () => kept.splice(random(kept.length), 1)[0]);
    writeFileSync(control, bytes);
    directly(control, (db) => {
      db.exec("PRAGMA secure_delete = ON; BEGIN");
      for (const thread of erased) for (const table of tables) db.exec(`DELETE FROM ${table} WHERE thread = ${thread}`);
      db.exec("COMMIT");
    });
    leaks = marksIn(control).size > kept.length;
  }
  expect(leaks).toBe(true);

  const rewrites = watchRewrites();
  for (const thread of erased) await runs.erase(String(thread));
  expect([marksIn(file), rewrites(), (await runs.verify("model")).ok]).toEqual([new Set(kept), 0, true]);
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
