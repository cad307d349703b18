import { execFileSync, spawnSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { realpathSync } from "node:fs";
import { join } from "node:path";
import { tool } from "@langchain/core/tools";
import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { findPostgres } from "../../../scripts/postgres-server.mjs";
import { defineState, fact, handoff, openDatabase, output, parallel, workflow } from "../../../src/index.js";
import { bytesAt } from "../../support/database-file.js";
import { newAddress, postgresUrl, reaches, sql } from "../../support/databases.js";
import { root } from "../../support/files.js";
import { latch, thrownBy } from "../../support/runs.js";

const [oldKey, newKey] = [0, 1].map(() => randomBytes(32).toString("base64"));
const input = { short: "SECRET-short", long: "SECRET-long ".repeat(100), items: ["SECRET-a", "SECRET-b"] };

const state = defineState({
  short: fact(z.string()),
  long: fact(z.string()),
  items: fact(z.array(z.string())),
  item: output(z.string()),
  note: output(z.string()),
  notes: fact(z.array(z.string())),
  paid: fact(z.string()),
  tracking: fact(z.string()),
});
const pay = tool(({ to }) => `SECRET-receipt for ${to}`, { name: "pay", schema: z.object({ to: z.string() }) });
const decide = state.step("decide", {
  reads: ["short", "long"],
  writes: [],
  run: async ({ short }, { context }) => {
    await context?.hold?.();
    if (short === "SECRET-fails") throw new Error("SECRET-error");
    return handoff({ decisions: ["SECRET-decision"], openIssues: ["SECRET-issue"] });
  },
});
const ask = state.human("ask", { reads: ["item"], writes: ["note"], question: "SECRET-question" });
const payer = state.agent("payer", {
  reads: ["short"],
  writes: ["paid"],
  instructions: "Pay.",
  tools: [pay],
  approve: { pay: true },
  offline: async ({ short }, { callTool }) => ({ paid: (await callTool("pay", { to: short })).result }),
});
const shipped = state.event("shipped", { reads: ["short"], writes: ["tracking"], subject: ({ short }) => short });
const each = state.forEach("each", { over: "items", as: "item", flow: ask, collect: { notes: "note" } });
const flow = workflow({
  name: "everything",
  state,
  input: ["short", "long", "items"],
  result: ["notes", "paid", "tracking", "long"],
  flow: [decide, parallel(each, payer), shipped],
});
const result = {
  notes: ["SECRET-note", "SECRET-note"],
  paid: "SECRET-receipt for SECRET-short",
  tracking: "SECRET-event",
  long: input.long,
};

async function open(address, keys?, context?) {
  const db = await openDatabase(address, { keys });
  onTestFinished(() => db.close());
  const tenant = db.tenant("acme");
  const graph = new StateGraph(Annotation.Root({ text: Annotation() }))
    .addNode("echo", ({ text }) => ({ text: `${text}!` }))
    .addEdge(START, "echo")
    .compile({ checkpointer: tenant.checkpointer });
  return { db, graph, runs: tenant.runs(flow, { context }) };
}

const send = (runs, id) =>
  runs.send(id, "shipped", { tracking: "SECRET-event" }, { subject: input.short, key: "SECRET-key" });

async function finish(runs, id) {
  let run = await runs.resume(id);
  for (const { id: question, kind } of run.waiting.filter(({ kind }) => kind !== "event"))
    run = await runs.answer(id, question, kind === "tool" ? { action: "accept" } : { note: "SECRET-note" }, {
      by: "SECRET-kim",
    });
  return send(runs, id);
}

const thread = { configurable: { thread_id: "t" } };

/** A run of each status, and a graph's thread. */
async function fill({ runs, graph }) {
  await finish(runs, (await runs.start(input, { id: "completed" })).id);
  await send(runs, (await runs.start(input, { id: "waiting" })).id);
  await runs.start(input, { id: "queued", wait: false });
  await runs.start({ ...input, short: "SECRET-fails" }, { id: "failed" });
  await graph.invoke({ text: input.long }, thread);
}

async function expectWhole({ runs, graph }) {
  for (const id of ["completed", "waiting", "queued"]) {
    expect((await finish(runs, id)).result).toEqual(result);
    expect((await runs.verify(id)).ok).toBe(true);
  }
  expect((await runs.audit("waiting")).filter(({ kind }) => kind === "event")).toHaveLength(1);
  expect((await runs.get("failed")).error.message).toContain("SECRET-error");
  expect((await graph.getState(thread)).values.text).toBe(`${input.long}!`);
}

const stored = (address) =>
  postgresUrl
    ? execFileSync(join(realpathSync(join(findPostgres(), "postgres")), "../pg_dump"), [address], {
        encoding: "utf8",
        maxBuffer: 2 ** 28,
      })
    : bytesAt(address);

test("nothing that any run or thread holds is readable on disk, and all of it comes back", async () => {
  const address = await newAddress();
  const opened = await open(address, [oldKey]);
  await fill(opened);
  expect(stored(address)).toContain("everything");
  expect(stored(address)).not.toContain("SECRET");
  await opened.db.close();
  await expectWhole(await open(address, [newKey, oldKey]));
  expect(stored(address)).not.toContain("SECRET");
});

test("no stored hash lets anyone test a guess", async () => {
  const address = await newAddress();
  const { runs } = await open(address, [oldKey]);
  for (const id of ["a", "b"]) await send(runs, (await runs.start(input, { id })).id);
  const guess = createHash("sha256").update(JSON.stringify(input.long)).digest("base64url").slice(0, 32);
  const bytes = stored(address);
  for (const hash of [guess, ...(await runs.audit("a")).map(({ hash }) => hash)]) expect(bytes).not.toContain(hash);
  for (const [table, column] of [
    ["values", "hash"],
    ["events", "key"],
    ["events", "topic"],
  ]) {
    const hashes = (await sql(address, `SELECT ${column} AS hash FROM baton_${table}`)).map(({ hash }) => hash);
    expect([hashes.length > 1, new Set(hashes).size]).toEqual([true, hashes.length]);
  }
});

test("a missing or wrong key is refused on opening, and BATON_KEYS serves as the option does", async () => {
  const address = await newAddress();
  await (await open(address, [oldKey])).runs.start(input, { id: "a" });
  for (const keys of [undefined, [newKey]])
    expect(await thrownBy(() => open(address, keys))).toMatchObject({
      code: "invalid_database",
      message: expect.stringContaining("BATON_KEYS"),
    });
  vi.stubEnv("BATON_KEYS", `${newKey}, ${oldKey}`);
  onTestFinished(() => vi.unstubAllEnvs());
  expect((await (await open(address)).runs.get("a")).status).toBe("waiting");
});

test.each([
  [["hunter2"]],
  [[oldKey, randomBytes(32).toString("hex")]],
  [[`${"?".repeat(43)}=`]],
  [[]],
  [oldKey],
  [[7]],
])("a malformed key is refused, and not shown (%#)", async (keys) => {
  const { code, message } = await thrownBy(() => openDatabase(":memory:", { keys }));
  expect([code, /32 bytes|one or more keys/.test(message)]).toEqual(["invalid_input", true]);
  for (const key of [keys].flat()) if (typeof key === "string") expect(message).not.toContain(key);
});

describe("rekey", () => {
  test("encrypts what was in the clear, keeps the heads, and then moves all to a new key", async () => {
    const address = await newAddress();
    const clear = await open(address);
    await fill(clear);
    const { head } = await clear.runs.verify("waiting");
    expect(await thrownBy(() => clear.db.rekey())).toMatchObject({ code: "invalid_input" });
    expect(stored(address)).toContain("SECRET");

    expect(await (await open(address, [oldKey])).db.rekey()).toEqual({ encrypted: 5, rewrapped: 0 });
    expect(stored(address)).not.toContain("SECRET");
    expect(await thrownBy(() => clear.runs.get("waiting"))).toMatchObject({ code: "invalid_database" });
    expect(await thrownBy(() => clear.graph.invoke({ text: "SECRET" }, thread))).toMatchObject({
      code: "invalid_database",
    });

    expect(await (await open(address, [newKey, oldKey])).db.rekey()).toEqual({ encrypted: 0, rewrapped: 5 });
    const opened = await open(address, [newKey]);
    await expectWhole(opened);
    expect((await opened.runs.verify("waiting", { head })).ok).toBe(true);
    await expect(sql(address, "UPDATE baton_audit SET at = ''")).rejects.toThrow("append-only");
  });

  test.each([[[oldKey]], [undefined]])(
    "takes a run in mid-step, whose owner goes on only if it has the key (%#)",
    async (keys) => {
      const address = await newAddress();
      await (await open(address)).runs.start(input, { id: "a", wait: false });
      const [entered, released] = [latch(), latch()];
      const owner = await open(address, keys, {
        hold() {
          entered.release();
          return released.reached;
        },
      });
      const resumed = owner.runs.resume("a").catch((error) => error);
      await entered.reached;
      const { db, runs } = await open(address, [oldKey]);
      await db.rekey();
      released.release();
      expect(await resumed).toMatchObject(keys ? { status: "waiting" } : { code: "invalid_database" });
      await db.work([flow]);
      await reaches(runs, "a", "waiting");
      expect((await finish(runs, "a")).result).toEqual(result);
      expect(stored(address)).not.toContain("SECRET");
    },
  );

  test("loses nothing when it is killed midway", async () => {
    const address = await newAddress();
    await fill(await open(address));
    const program = join(root, "test/durable/storage/fixtures/rekey.ts");
    const killed = spawnSync(process.execPath, ["--import=tsx", program, address, "90"], {
      env: { ...process.env, NEW_KEY: newKey },
    });
    expect(killed.signal).toBe("SIGKILL");
    const opened = await open(address, [newKey]);
    const { encrypted } = await opened.db.rekey();
    expect([encrypted > 0, encrypted < 5]).toEqual([true, true]);
    expect(stored(address)).not.toContain("SECRET");
    await expectWhole(opened);
  });
});

describe("a stored value that was tampered with is noticed", () => {
  const of = (id) => `(SELECT thread FROM baton_runs WHERE id = '${id}')`;
  const lastCheckpoint = `position = (SELECT max(position) FROM baton_checkpoints WHERE ns = '' AND thread = ${of("a")})`;
  test.each([
    [
      "another run's state",
      `UPDATE baton_runs SET state = (SELECT state FROM baton_runs WHERE id = 'b') WHERE id = 'a'`,
    ],
    ["a changed state", `UPDATE baton_runs SET state = '!AAAA' || substr(state, 6) WHERE id = 'a'`],
    ["clear text", `UPDATE baton_waits SET body = '{}' WHERE thread = ${of("a")}`],
    [
      "another question's text",
      `UPDATE baton_waits SET body = (SELECT body FROM baton_waits WHERE thread = ${of("a")} AND kind = 'tool')`,
    ],
    ["another column", `UPDATE baton_checkpoints SET body = metadata WHERE ${lastCheckpoint}`],
    [
      "another run's data key",
      `UPDATE baton_threads SET data_key = (SELECT data_key FROM baton_threads WHERE name = 'b')`,
    ],
    ["no data key", "UPDATE baton_threads SET key_id = NULL, data_key = NULL"],
  ])("%s", async (_, change) => {
    const address = await newAddress();
    const first = await open(address, [oldKey]);
    for (const id of ["a", "b"]) await first.runs.start(input, { id });
    await sql(address, change);
    const { runs } = await open(address, [oldKey]);
    expect(await thrownBy(() => finish(runs, "a"))).toMatchObject({ code: "invalid_database" });
  });

  test("in the audit, by verify, at its entry", async () => {
    const address = await newAddress();
    const { runs } = await open(address, [oldKey]);
    await runs.start(input, { id: "a" });
    await sql(
      address,
      postgresUrl ? "DROP TRIGGER baton_audit_no_change ON baton_audit" : "DROP TRIGGER baton_audit_no_update",
    );
    await sql(address, "UPDATE baton_audit SET data = (SELECT data FROM baton_audit WHERE seq = 1) WHERE seq = 2");
    expect(await runs.verify("a")).toMatchObject({ ok: false, brokenAt: 2 });
    expect(await thrownBy(() => runs.audit("a"))).toMatchObject({ code: "invalid_database" });
  });
});

test("a schedule stores nothing by which to test a guess at its input, and keeps its place under any key", async () => {
  const rows = [];
  for (const short of ["SECRET-a", "SECRET-b"]) {
    const address = await newAddress();
    const schedules = [{ workflow: flow, cron: "0 * * * *", tenant: "acme", input: { ...input, short } }];
    const workAt = async (time, keys) => {
      const db = await openDatabase(address, { keys, now: () => new Date(`2027-01-01T${time}:00Z`) });
      if (keys) await db.rekey();
      await (await db.work([flow], { schedules })).stop();
      const { runs } = await db.tenant("acme").list();
      await db.close();
      return runs.map(({ id }) => id);
    };
    await workAt("08:30");
    await workAt("09:30", [oldKey]);
    const ids = await workAt("10:30", [newKey, oldKey]);
    expect(ids).toHaveLength(2);
    expect(await sql(address, "SELECT input FROM baton_schedules")).toEqual([{ input: expect.stringMatching(/^!/) }]);
    rows.push([ids, await sql(address, "SELECT name FROM baton_threads ORDER BY thread")]);
  }
  expect(rows[0]).toEqual(rows[1]);
});
