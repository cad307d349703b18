import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { parallel } from "../../../src/index.js";
import { bytesAt, directly } from "../../support/database-file.js";
import { tempDir } from "../../support/files.js";
import { open, thrownBy } from "../../support/runs.js";
import { finish, INPUT, sketch } from "../../support/sketch.js";

const copying = sketch(
  ({ step, ask, each }) => [
    parallel(
      step("a", "given", "x", { values: ({ given }) => ({ x: given.repeat(2000) }) }),
      each([step("b", "item")]),
    ),
    ask("q", "x given"),
    step("c", "given", "f", { values: ({ given }) => ({ f: given }), fails: ({ given }) => given.includes("failing") }),
  ],
  { result: "f" },
);

async function setUp() {
  const file = join(tempDir(), "runs.db");
  const runs = (await open(file)).tenant("acme").runs(copying);
  const start = (mark, options?) => runs.start({ given: mark, list: [mark] }, { id: mark, ...options });
  return { file, runs, start, marksLeft: () => [...new Set(bytesAt(file).match(/<<\w+>>/g))].sort() };
}

test("erase leaves none of a run's text in the file or its log, while another connection is open", async () => {
  const { file, runs, start, marksLeft } = await setUp();
  const other = (await open(file)).tenant("acme");
  const marks = Array.from({ length: 12 }, (_, at) => `<<${at}>>`);
  const started = await Promise.all(marks.map((mark) => start(mark)));
  for (const run of started.slice(4)) await finish(runs, run);
  await other.list();
  const kept = marks.filter((_, at) => at % 2);
  for (const mark of marks) if (!kept.includes(mark)) await runs.erase(mark);
  expect(marksLeft()).toEqual(kept.toSorted());
  expect((await thrownBy(() => other.audit(marks[0]))).code).toBe("not_found");
  for (const mark of kept) expect((await other.verify(mark)).ok).toBe(true);
  expect([(await finish(runs, started[1])).status, (await start(marks[0])).status]).toEqual(["completed", "waiting"]);
});

test("prune removes old finished runs and their text, and failed ones only when told to", async () => {
  const { runs, start, marksLeft } = await setUp();
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() - 86_400_000 });
  onTestFinished(() => vi.useRealTimers());
  const unfinished = [await start("<<waiting>>"), await start("<<queued>>", { wait: false })];
  for (const mark of ["<<completed>>", "<<failing>>"]) await finish(runs, await start(mark));
  await runs.cancel((await start("<<cancelled>>")).id);
  const late = await start("<<recent>>");
  vi.useRealTimers();
  await finish(runs, late);

  expect(await runs.prune({ olderThanMs: 3_600_000 })).toEqual({ pruned: 2 });
  expect(marksLeft()).toEqual(["<<failing>>", "<<queued>>", "<<recent>>", "<<waiting>>"]);
  expect(await runs.prune({ olderThanMs: 0, failed: true })).toEqual({ pruned: 2 });
  expect(marksLeft()).toEqual(["<<queued>>", "<<waiting>>"]);
  for (const run of unfinished)
    expect([await runs.get(run.id), (await finish(runs, run)).status]).toEqual([run, "completed"]);
});

test("prune clears what an erase that was cut short has left", async () => {
  const { file, runs, start, marksLeft } = await setUp();
  await start("<<erased>>");
  const tables = ["runs", "audit", "values", "writes", "checkpoints", "threads"];
  directly(file, (db) => db.exec(tables.map((table) => `DELETE FROM baton_${table};`).join("")));
  expect(marksLeft()).toEqual(["<<erased>>"]);
  expect([await runs.prune({ olderThanMs: 0 }), marksLeft()]).toEqual([{ pruned: 0 }, []]);
});

test.each([
  [undefined],
  [{}],
  [{ olderThanMs: -1 }],
  [{ olderThanMs: "30d" }],
  [{ olderThanMs: null }],
  [{ olderThanMs: "" }],
])("prune refuses %j", async (options) => {
  const { runs } = await setUp();
  expect((await thrownBy(() => runs.prune(options))).code).toBe("invalid_input");
});

test("pruning 10,000 runs gives their space back, and leaves waiting runs as they were", async () => {
  const file = join(tempDir(), "runs.db");
  const runs = (await open(file)).tenant("acme").runs(sketch(({ ask }) => [ask("q")]));
  const first = await runs.start(INPUT);
  await finish(runs, await runs.start(INPUT, { id: "old" }));
  // Copies of one finished run's rows stand for the other 9,999.
  directly(file, (db) => {
    db.exec(
      "CREATE TEMP TABLE copies AS WITH RECURSIVE n (copy) AS (SELECT 3 UNION ALL SELECT copy + 1 FROM n WHERE copy < 10001) SELECT copy FROM n",
    );
    for (const table of ["threads", "runs", "audit", "values", "writes", "checkpoints"]) {
      const own = { thread: "copy", position: "NULL", name: "copy", ...(table === "runs" && { id: "copy" }) };
      const columns = db.pragma(`table_info(baton_${table})`).map(({ name }) => own[name] ?? name);
      db.exec(`INSERT INTO baton_${table} SELECT ${columns} FROM copies CROSS JOIN baton_${table} WHERE thread = 2`);
    }
  });
  const last = await runs.start(INPUT);
  const size = () => statSync(file).size + statSync(`${file}-wal`).size;
  const before = size();
  expect(await runs.prune({ olderThanMs: 0 })).toEqual({ pruned: 10_000 });
  expect(size()).toBeLessThan(before / 100);
  expect((await runs.list()).runs).toEqual([last, first]);
  expect((await finish(runs, first)).status).toBe("completed");
});
