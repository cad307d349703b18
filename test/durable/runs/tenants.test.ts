import { join } from "node:path";
import { setImmediate as yieldTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, handoff, output, parallel, workflow } from "../../../src/index.js";
import { tempDir } from "../../support/files.js";
import { entriesOf, open, thrownBy } from "../../support/runs.js";
import { goOn, INPUT, sketch } from "../../support/sketch.js";

const SPELLINGS = [
  ...[
    "a",
    "A",
    "a ",
    " a",
    "a:b",
    "a|b",
    "a/b",
    "a\\b",
    "a\nb",
    "a\\nb",
    "../a",
    "1",
    "01",
    "1.0",
    "null",
    "__proto__",
  ],
  ...["%", "_", "a%", "*", "?", "' OR '1'='1", '"', '\\"', "a\0", "a\0b", "a\\u0000", "\0"],
  ...[
    "\u00e9",
    "e\u0301",
    "\u212b",
    "\u00c5",
    "\ud800",
    "\ud801",
    "\udc00",
    "\ufffd",
    "\u{1f600}",
    "\ufeffa",
    "x".repeat(200),
  ],
];

test("50 tenants interleaved under the same run ids never cross in state, references, reuse, keys or audit", async () => {
  const keys = [];
  const state = defineState(
    {
      topic: fact(z.string()),
      notes: output(z.string()),
      quote: fact(z.string()),
      seen: fact(z.string()),
      reply: fact(z.string()),
      letter: fact(z.string()),
    },
    { context: z.object({ mark: z.string() }) },
  );
  // Its inputs are the same for every tenant, so a shared cache would give it away.
  const fetch = state.step("fetch", {
    reads: ["topic"],
    writes: ["notes"],
    run: async (_, { context, idempotencyKey }) => {
      keys.push(idempotencyKey);
      await yieldTurn();
      return handoff({
        output: { notes: context.mark.repeat(200) },
        decisions: [context.mark],
        openIssues: [context.mark],
      });
    },
  });
  const flow = [
    fetch,
    parallel(
      state.agent("cite", {
        reads: [],
        refs: ["notes"],
        writes: ["quote"],
        instructions: "Quote the notes.",
        offline: async ({ notes }) => ({ quote: await notes.load() }),
      }),
      state.step("look", {
        reads: ["tenant", "decisions", "openIssues", "previousOutputs"],
        writes: ["seen"],
        run: (inputs) => ({ seen: JSON.stringify(inputs) }),
      }),
    ),
    state.human("ask", { reads: ["quote"], writes: ["reply"], question: "Well?" }),
    state.step("write", {
      reads: ["seen", "reply"],
      writes: ["letter"],
      run: ({ seen, reply }) => ({ letter: seen + reply }),
    }),
  ];
  const letters = workflow({ name: "letters", state, input: ["topic"], result: ["quote", "letter"], flow });

  const db = await open(join(tempDir(), "runs.db"));
  const marks = Array.from({ length: 50 }, (_, at) => `<${at}>`);
  await Promise.all(
    marks.map(async (mark) => {
      const runs = db.tenant(mark).runs(letters, { context: { mark } });
      const answered = ({ id, waiting }) => runs.answer(id, waiting[0].id, { reply: mark }, { by: mark });
      await Promise.all(["1", "2"].map(async (id) => answered(await runs.start({ topic: "same" }, { id }))));
      await answered(await runs.rerun("1", { id: "3" }));
    }),
  );
  for (const mark of marks) {
    const tenant = db.tenant(mark);
    const { runs } = await tenant.list();
    const audits = await Promise.all(runs.map(({ id }) => tenant.audit(id)));
    expect(runs.map(({ result }) => result.quote)).toEqual(Array(3).fill(mark.repeat(200)));
    expect(new Set(JSON.stringify([runs, audits]).match(/<\d+>/g))).toEqual(new Set([mark]));
    expect([(await entriesOf(tenant, { id: "3" }))[0].reused, (await tenant.verify("3")).ok]).toEqual([true, true]);
  }
  expect([keys.length, new Set(keys).size]).toEqual([100, 100]);
});

test("every call on another tenant's run is not_found, and changes nothing", async () => {
  const db = await open();
  const asking = sketch(({ ask }) => [ask("q")]);
  const [mine, theirs] = ["acme", "globex"].map((tenant) => db.tenant(tenant).runs(asking));
  const run = await mine.start(INPUT, { id: "invoice-1" });
  for (const method of ["get", "audit", "verify", "resume", "rerun", "cancel", "erase"])
    expect((await thrownBy(() => theirs[method](run.id))).code, method).toBe("not_found");
  expect((await thrownBy(() => goOn(theirs, run))).code).toBe("not_found");
  expect((await thrownBy(() => theirs.get("invoice-2"))).message).not.toContain("invoice-1");

  await theirs.start(INPUT, { id: run.id });
  expect((await thrownBy(() => goOn(theirs, run))).code).toBe("not_waiting");
  await theirs.erase(run.id);
  expect(await mine.get(run.id)).toEqual(run);
  await goOn(mine, run);
  expect([await theirs.prune({ olderThanMs: 0 }), (await theirs.list()).runs]).toEqual([{ pruned: 0 }, []]);
});

test("no spelling of a tenant or a run id reaches another", async () => {
  const db = await open(join(tempDir(), "runs.db"));
  const asking = sketch(({ ask }) => [ask("q")], { result: "given" });
  const joined = [..."/:|\0,"].flatMap((mark) => [
    [`t${mark}u`, "v"],
    ["t", `u${mark}v`],
  ]);
  const pairs = [
    ...SPELLINGS.flatMap((name) => [
      [name, "id"],
      ["tenant", name],
    ]),
    ...joined,
  ];
  const started = [];
  for (const [at, [tenant, id]] of pairs.entries())
    started.push(
      await db
        .tenant(tenant)
        .runs(asking)
        .start({ given: `${at}`, list: [] }, { id }),
    );
  for (const [at, [tenant, id]] of pairs.entries()) {
    const run = await goOn(db.tenant(tenant).runs(asking), started[at]);
    expect([run.tenant, run.id, run.result, (await db.tenant(tenant).verify(id)).ok]).toEqual([
      tenant,
      id,
      { given: `${at}` },
      true,
    ]);
  }
  for (const name of SPELLINGS) expect((await db.tenant(name).list()).runs.map(({ tenant }) => tenant)).toEqual([name]);
  expect((await db.tenant("tenant").list()).runs.map(({ id }) => id).reverse()).toEqual(SPELLINGS);
});

test.each([[""], [undefined], [null], [7], [{}], ["x".repeat(201)]])("refuses %j as a tenant", async (name) => {
  const db = await open();
  expect((await thrownBy(() => db.tenant(name))).code).toBe("invalid_input");
});
