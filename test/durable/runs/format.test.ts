import { copyFileSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { expect, test } from "vitest";
import { FORMAT_VERSION } from "../../../src/durable/storage/migrations/migrate.js";
import { openDatabase } from "../../../src/index.js";
import { bytesAt, directly } from "../../support/database-file.js";
import { tempDir } from "../../support/files.js";
import { open, runsOf, thrownBy } from "../../support/runs.js";
import { finish, INPUT, sketch } from "../../support/sketch.js";

const asking = sketch(({ step, ask }) => [
  step("a", "", "x", { values: { x: "pay 100 ".repeat(100) } }),
  ask("q"),
  step("b", "x"),
]);

async function ours(file) {
  const db = await openDatabase(file);
  const run = await db.tenant("acme").runs(asking).start(INPUT);
  await db.close();
  return run;
}

const oursThen = (spoil) => async (file) => spoil(file, await ours(file));
const sql = (text) => (file) => directly(file, (db) => db.exec(text));
const overwriting = (from, to) => (file) => writeFileSync(file, readFileSync(file).fill(0x5a, from, to));

/** A copy of a file that was still open, as a crash leaves it. */
const withLog = (text) => (file) => {
  const live = join(tempDir(), "live.db");
  copyFileSync(file, live);
  directly(live, (db) => {
    db.exec(`PRAGMA journal_mode = WAL; ${text}`);
    for (const suffix of ["", "-wal"]) copyFileSync(live + suffix, file + suffix);
  });
};

test.each([
  ["a newer format", oursThen(sql("PRAGMA user_version = 99")), /format 99.*Upgrade Baton/],
  ["a newer format that is still in its log", oursThen(withLog("PRAGMA user_version = 99")), /format 99/],
  ["a missing table", oursThen(sql("DROP TABLE baton_writes")), /damaged.*baton_writes/],
  ["a file cut in half", oursThen((file) => truncateSync(file, statSync(file).size / 2)), /damaged/],
  ["a file cut short by 100 bytes", oursThen((file) => truncateSync(file, statSync(file).size - 100)), /damaged/],
  ["a file cut inside its first page", oursThen((file) => truncateSync(file, 200)), /damaged/],
  ["an overwritten header", oursThen(overwriting(0, 16)), /not a Baton database/],
  ["an overwritten list of tables", oursThen(overwriting(100, 4096)), /damaged/],
  ["overwritten pages", oursThen(overwriting(8192, 40_000)), /damaged/],
  ["another program's database", sql("CREATE TABLE notes (text)"), /not a Baton database/],
  [
    "another program's database with its log",
    (file) => withLog("CREATE TABLE notes (text)")(file, writeFileSync(file, "")),
    /not a Baton database/,
  ],
  [
    "LangGraph's own SqliteSaver file",
    async (file) => {
      const checkpointer = SqliteSaver.fromConnString(file);
      await asking.compile({ checkpointer }).invoke(INPUT, { configurable: { thread_id: "1" } });
      checkpointer.db.close();
    },
    /not a Baton database/,
  ],
  ["a text file", (file) => writeFileSync(file, "name,amount\n".repeat(500)), /not a Baton database/],
  ["a file of one byte", (file) => writeFileSync(file, "\n"), /not a Baton database/],
])("refuses %s, and leaves it untouched", async (_, make, words) => {
  const file = join(tempDir(), "runs.db");
  await make(file);
  const listing = () => readdirSync(dirname(file)).filter((name) => !name.endsWith("-shm"));
  const [bytes, names] = [bytesAt(file), listing()];
  const { code, message } = await thrownBy(() => open(file));
  expect([code, message.includes(file)]).toEqual(["invalid_database", true]);
  expect(message).toMatch(words);
  expect([bytesAt(file) === bytes, listing()]).toEqual([true, names]);
});

test("refuses a folder, a path through a file, and no address", async () => {
  const dir = tempDir();
  mkdirSync(join(dir, "folder"));
  writeFileSync(join(dir, "file"), "");
  expect((await thrownBy(() => open(join(dir, "folder")))).message).toContain("is not a file");
  expect((await thrownBy(() => open(join(dir, "file", "runs.db")))).message).toContain("Check the path");
  for (const address of [undefined, "", "mysql://localhost/runs"])
    expect((await thrownBy(() => openDatabase(address))).code).toBe("invalid_input");
});

test("takes an empty file, and records its format", async () => {
  const file = join(tempDir(), "runs.db");
  writeFileSync(file, "");
  const run = await ours(file);
  expect(directly(file, (db) => db.pragma("user_version", { simple: true }))).toBe(FORMAT_VERSION);
  expect((await finish(await runsOf(asking, {}, file), run)).status).toBe("completed");
});

test("changed bytes inside a stored value, which SQLite cannot see, are found by verify", async () => {
  const file = join(tempDir(), "runs.db");
  const run = await ours(file);
  writeFileSync(file, readFileSync(file, "latin1").replaceAll("pay 100", "pay 900"), "latin1");
  expect(await (await runsOf(asking, {}, file)).verify(run.id)).toMatchObject({ ok: false, brokenAt: 2 });
});
