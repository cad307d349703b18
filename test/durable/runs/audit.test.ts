import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { DefinitionError, defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import { bytesAt, directly } from "../../support/database-file.js";
import { tempDir } from "../../support/files.js";
import { entriesOf, runsOf, thrownBy } from "../../support/runs.js";
import { finish, INPUT, sketch } from "../../support/sketch.js";

/** Its entries are start, a, b, answer, q and end. */
async function finishedRun() {
  const file = join(tempDir(), "runs.db");
  const flow = ({ step, ask }) => [
    step("a", "", "x", { values: { x: "pay 100 ".repeat(100) } }),
    step("b", "x"),
    ask("q"),
  ];
  const runs = await runsOf(sketch(flow), {}, file);
  await finish(runs, await runs.start(INPUT, { id: "1" }));
  const tamper = (sql) =>
    directly(file, (db) => {
      for (const name of db.prepare("SELECT name FROM sqlite_master WHERE type = 'trigger'").pluck().all())
        db.exec(`DROP TRIGGER ${name}`);
      db.exec(sql);
    });
  return { file, runs, tamper };
}

test("holds each step's exact input, full output and metadata, with answers, merges and failed attempts", async () => {
  let attempts = 0;
  const flow = ({ step, ask }) => [
    step("a", "given", "x", { retry: { attempts: 2, backoffMs: 0 }, fails: () => ++attempts === 1 }),
    parallel(step("b", "x", "y"), step("c", "", "y")),
    ask("q", "y", "f"),
  ];
  const runs = await runsOf(
    sketch(flow, { result: "f", fields: { y: output(z.string(), { merge: ([first]) => first.value }) } }),
  );
  const { id, waiting } = await runs.start(INPUT);
  const run = await runs.answer(id, waiting[0].id, { f: "yes" }, { by: "ada" });
  const audit = await runs.audit(id);
  const metadata = {
    executor: "code",
    attempts: 2,
    durationMs: expect.any(Number),
    checkpointId: expect.stringMatching(/^[\da-f-]{36}$/),
  };
  expect(audit).toMatchObject([
    { kind: "start", input: INPUT },
    { kind: "error", step: "a", attempt: 1, code: "step_failed" },
    { kind: "step", step: "a", input: { given: "given" }, output: { x: "a" }, ...metadata },
    { kind: "step" },
    { kind: "step" },
    { kind: "merge", field: "y", claims: [{ value: "b" }, { value: "c" }], output: { y: "b" } },
    { kind: "answer", step: "q", by: "ada", input: { y: "b" }, output: { f: "yes" } },
    { kind: "step", step: "q", executor: "human" },
    { kind: "end", output: { f: "yes" } },
  ]);
  expect(audit.map(({ seq }) => seq)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
  expect([run.progress.failures, await runs.verify(id)]).toEqual([{ a: 1 }, { ok: true, head: audit.at(-1).hash }]);
});

test("cannot be read by a step", () => {
  expect(() => sketch(({ step }) => [step("a", "audit")])).toThrow(DefinitionError);
});

test.each([
  "UPDATE baton_audit SET data = '{}' WHERE seq = 2",
  "DELETE FROM baton_audit WHERE seq = 6",
  "DELETE FROM baton_audit",
  "INSERT OR REPLACE INTO baton_audit SELECT thread, seq, at, hash, body, '{}' FROM baton_audit WHERE seq = 2",
  "INSERT INTO baton_audit SELECT thread, 0, at, hash, body, data FROM baton_audit WHERE seq = 2",
  "UPDATE baton_values SET body = '0'",
  "DELETE FROM baton_values",
])("is append-only in the database itself: %s", async (sql) => {
  const { file, runs } = await finishedRun();
  expect(() => directly(file, (db) => db.exec(sql))).toThrow("append-only");
  expect((await runs.verify("1")).ok).toBe(true);
});

describe("verify finds", () => {
  test.each([
    ["a changed input", "UPDATE baton_audit SET data = replace(data, '\"a\"', '\"z\"') WHERE seq = 1", 1],
    ["a changed name", "UPDATE baton_audit SET body = replace(body, 'anonymous', 'ada')", 4],
    ["a changed time", "UPDATE baton_audit SET at = '2020-01-01T00:00:00.000Z' WHERE seq = 3", 3],
    ["a changed hash", "UPDATE baton_audit SET hash = '0' WHERE seq = 6", 6],
    ["an entry that is no longer JSON", "UPDATE baton_audit SET body = '{' WHERE seq = 2", 2],
    ["a changed large value", "UPDATE baton_values SET body = replace(body, 'pay 100', 'pay 900')", 2],
    ["a removed large value", "DELETE FROM baton_values WHERE body LIKE '%pay 100%'", 2],
    ["a removed entry", "DELETE FROM baton_audit WHERE seq = 3", 3],
    [
      "a removed entry whose gap was closed",
      "DELETE FROM baton_audit WHERE seq = 5; UPDATE baton_audit SET seq = 5 WHERE seq = 6",
      5,
    ],
    [
      "reordered entries",
      "UPDATE baton_audit SET seq = -seq WHERE seq IN (2, 3); UPDATE baton_audit SET seq = 5 + seq WHERE seq < 0",
      2,
    ],
    [
      "an added entry",
      "INSERT INTO baton_audit SELECT thread, 7, at, hash, body, data FROM baton_audit WHERE seq = 2",
      7,
    ],
    ["a cut tail", "DELETE FROM baton_audit WHERE seq > 4", 5],
    ["an emptied audit", "DELETE FROM baton_audit", 1],
  ])("%s", async (_, sql, brokenAt) => {
    const { runs, tamper } = await finishedRun();
    tamper(sql);
    expect(await runs.verify("1")).toMatchObject({ ok: false, brokenAt });
  });

  test("another run's audit put in its place", async () => {
    const { runs, tamper } = await finishedRun();
    await finish(runs, await runs.start(INPUT, { id: "2" }));
    tamper(`DELETE FROM baton_audit WHERE thread = 1; UPDATE baton_audit SET thread = 1;
      UPDATE baton_runs SET head = (SELECT head FROM baton_runs WHERE thread = 2)`);
    expect(await runs.verify("1")).toMatchObject({ ok: false, brokenAt: 1 });
  });

  test("a cut tail that the run's record was made to match, given a head that was kept elsewhere", async () => {
    const { runs, tamper } = await finishedRun();
    const [, earlier, , , , last] = await runs.audit("1");
    tamper(
      "DELETE FROM baton_audit WHERE seq > 4; UPDATE baton_runs SET seq = 4, head = (SELECT hash FROM baton_audit WHERE seq = 4)",
    );
    expect([
      (await runs.verify("1", { head: earlier.hash })).ok,
      (await runs.verify("1", { head: last.hash })).ok,
    ]).toEqual([true, false]);
  });
});

test("the context and the model's key are nowhere in the file or its log, even when a step says them", async () => {
  const [token, key] = ["tok-5f1e0c9a7b3d", "sk-test-8c2d4e6f0a1b"];
  vi.stubEnv("OPENAI_API_KEY", key);
  onTestFinished(() => vi.unstubAllEnvs());
  const state = defineState(
    { note: fact(z.string()), items: fact(z.array(z.string())), item: output(z.string()) },
    { context: z.object({ auth: z.object({ token: z.string() }) }) },
  );
  const says = (name, say) =>
    state.step(name, { reads: [], writes: [], run: (_, { context }) => say(`Used ${context.auth.token} and ${key}.`) });
  const flow = [
    parallel(says("a", (text) => handoff({ decisions: [text], openIssues: [text] }))),
    state.forEach("each", {
      over: "items",
      as: "item",
      flow: [says("b", (reason) => handoff({ status: "needs_review", reason }))],
    }),
    says("c", (text) => Promise.reject(new Error("Refused.", { cause: new Error(text) }))),
  ];
  const file = join(tempDir(), "runs.db");
  const runs = await runsOf(
    workflow({ name: "secretive", state, input: ["items"], result: [], flow }),
    { context: { auth: { token } } },
    file,
  );
  const run = await finish(runs, await runs.start({ items: ["visible item"] }));
  expect((await entriesOf(runs, run, "error"))[0].message).toContain("Used [sensitive] and [sensitive].");
  expect(["visible item", token, key].map((text) => bytesAt(file).includes(text))).toEqual([true, false, false]);
});

test("a damaged entry is reported as damage", async () => {
  const { runs, tamper } = await finishedRun();
  tamper("UPDATE baton_audit SET data = '{' WHERE seq = 2");
  expect(await thrownBy(() => runs.audit("1"))).toMatchObject({
    code: "invalid_database",
    message: expect.stringContaining("entry 2"),
  });
});
