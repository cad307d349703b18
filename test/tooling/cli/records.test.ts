import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { openDatabase } from "../../../src/index.js";
import { prepareCall } from "../../../src/tooling/cli/call.js";
import { project, start } from "./bundled.js";
import { order, quick, sample } from "./fixtures/workflows.js";

const HOSTILE = "\u001b[2J\u009b\u202eevil\rover";

/** A waiting run and a completed one, in a project whose workflow code does not load. */
async function stored(item = "lamp") {
  const made = project({ "langgraph.json": { graphs: { order: "./gone.ts:graph" } } });
  const db = await openDatabase(made.db);
  await db
    .tenant("default")
    .runs(order)
    .start({ ...sample, item }, { id: "waiting-1" });
  await db
    .tenant("default")
    .runs(quick)
    .start({ ...sample, item }, { id: "done-1" });
  await db.close();
  return made;
}

test("show, list, audit, signals and report need no workflow code, and mask until --reveal", async () => {
  const { dir, baton } = await stored();
  const shown = await baton("show", "waiting-1", "--json");
  expect([shown.status, shown.json().waiting[0].shown]).toEqual([3, { item: "lamp", price: 4 }]);
  const page = (await baton("list", "--limit", "1", "--json")).json();
  expect(page).toMatchObject({ runs: [{ id: "done-1" }], cursor: expect.any(String) });
  expect((await baton("list", "--cursor", page.cursor)).stdout).toMatch(
    /waiting-1 +order +waiting .* approve +a person\n$/,
  );

  expect((await baton("audit", "done-1", "--json")).json()[0].input.card).toBe("[sensitive]");
  expect((await baton("--reveal", "audit", "done-1")).stdout).toContain('card: "4111-1111"');
  expect((await baton("signals", "done-1", "--json")).json().steps.map(({ step }) => step)).toEqual(["quote", "pay"]);
  await baton("report", "done-1", "--out", "out/run.html");
  const html = readFileSync(join(dir, "out/run.html"), "utf8");
  expect([html.includes("lamp for 4"), html.includes("4111-1111")]).toEqual([true, false]);
});

test("users' text cannot steer the terminal, and JSON keeps it exact", async () => {
  const { baton } = await stored(HOSTILE);
  const outputs = [
    await baton("show", "waiting-1"),
    await baton("show", "waiting-1", "--json"),
    await baton("show", HOSTILE),
  ];
  for (const { stdout, stderr } of outputs) {
    expect(stdout + stderr).toContain("\\u001b[2J\\u009b\\u202eevil");
    expect(stdout + stderr).not.toMatch(/[^\P{Cc}\n]|\u202e/u);
  }
  expect(outputs[1].json().waiting[0].shown.item).toBe(HOSTILE);
});

test("audit --verify exits 1 once an entry has been changed", async () => {
  const { db, baton } = await stored();
  expect((await baton("audit", "done-1", "--verify")).status).toBe(0);
  const file = new Sqlite(db);
  file.exec("DROP TRIGGER baton_audit_no_update; UPDATE baton_audit SET hash = 'x' WHERE seq = 2");
  file.close();
  const broken = await baton("audit", "done-1", "--verify", "--json");
  expect([broken.status, broken.json()]).toMatchObject([1, { ok: false, brokenAt: 2 }]);
});

test("prune leaves unfinished runs, which cancel and erase remove", async () => {
  const { baton } = await stored();
  expect(await baton("prune", "--older-than", "30")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("30d"),
  });
  expect((await baton("prune", "--older-than", "30d", "--json")).json()).toEqual({ pruned: 0 });
  expect((await baton("prune", "--older-than", "0s", "--json")).json()).toEqual({ pruned: 1 });
  const cancelled = await baton("cancel", "waiting-1", "--json");
  expect([cancelled.status, cancelled.json().status]).toEqual([0, "cancelled"]);
  expect((await baton("erase", "waiting-1")).status).toBe(0);
  expect((await baton("list", "--json")).json()).toEqual({ runs: [] });
});

test("a wrong call exits 2 with a suggestion and no stack trace, and creates no database", async () => {
  const { dir, baton } = await stored();
  const calls = [
    [["shwo", "done-1"], "Did you mean show?"],
    [["list", "--stauts", "failed"], "Did you mean --status?"],
    [["list", "--status", "faild"], 'Did you mean "failed"?'],
    [["show", "done-2"], 'Did you mean "done-1"?'],
    [["show", "done-1", "--tenant", "other"], 'The tenant "other" has no run'],
    [["run", "ordr"], 'Did you mean "order"?'],
    [["show", "done-1", "--db", "typo/runs.db"], "There is no database at"],
    [["list", "--db", "--reveal"], "Its value is missing"],
    [["report", "done-1", "--out", ".baton/runs.db"], "is the database"],
  ];
  for (const [args, words] of calls) {
    const { status, stdout, stderr } = await baton(...args);
    expect({ status, stdout, stderr }).toEqual({ status: 2, stdout: "", stderr: expect.stringContaining(words) });
    expect(stderr).not.toMatch(/^\s+at /m);
  }
  expect((await baton("list", "--db", "typo/runs.db")).stderr).toContain("There is no database at");
  expect(existsSync(join(dir, "typo"))).toBe(false);
});

test("reads a Windows .env from the project's folder, and lets the environment win", async () => {
  const { dir, write } = await stored();
  write(".env", Buffer.from('\ufeffBATON_TENANT="acme"\r\nBATON_DB=.baton/runs.db # here\r\n', "utf16le"));
  write("deep/file", "");
  const list = (env) => start(join(dir, "deep"), ["list"], { env }).ended;
  expect(await list({})).toMatchObject({ stdout: 'The tenant "acme" has no runs.\n', stderr: "" });
  expect((await list({ BATON_TENANT: "default" })).stdout).toContain("done-1");
});

test.each([
  ["postgres://ada:s3c@r/et@db:5432/runs", "postgres://ada@db:5432/runs"],
  ["postgresql://db/runs?password=s3cret&user=ada", "'postgresql://db/runs?user=ada'"],
])("a suggested command leaves the password out of %s", (db, shown) => {
  expect(prepareCall({ db }).next("resume", "-1")).toBe(`npx baton resume --db ${shown} -- -1`);
});

test("audit --follow prints each entry once, masked, until the run ends", async () => {
  const { baton } = await stored();
  const followed = baton("audit", "waiting-1", "--follow");
  await baton("cancel", "waiting-1");
  const { stdout } = await followed;
  expect(stdout).toMatch(/end +cancelled\n$/);
  expect(stdout).toBe((await baton("audit", "waiting-1")).stdout);
});
