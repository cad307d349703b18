import { inspect } from "node:util";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { fact, handoff, output, redactAudit, redactRun, workflow } from "../../../src/index.js";
import { runsOf, thrownBy } from "../../support/runs.js";
import { started, stateOf } from "../../tooling/insight/workflows.js";

const MASK = "[sensitive]";
const SSN = "555-01-0000";
const secret = (schema = z.any()) => fact(schema, { sensitive: true });
const all = (value) => inspect(value, { depth: null, maxStringLength: null });
const fail = (words) => Promise.reject(new Error(`no account for ${words}`));

test.each([
  ["a record's key", z.record(z.string(), z.number()), { [SSN]: 5 }, SSN],
  [
    "a record's key that looks like a name",
    z.record(z.string(), z.object({ account: z.int() })),
    { alice: { account: 5 } },
    "alice",
  ],
  ["a map's key", z.any(), new Map([["alice", 5]]), "alice"],
  ["a URL", z.any(), new URL("https://bank.test/a/77?sig=x"), "https://bank.test/a/77?sig=x"],
  ["one line of a document", z.string(), "Payslip\nPriya Raman\nNet 4,100", "Priya Raman"],
  ["another letter case", z.string(), "Priya Raman", "PRIYA RAMAN"],
  ["a URL-encoded form", z.string(), "priya+1@mail.test", "priya%2B1%40mail.test"],
])("%s is masked in run.error, and in any copy that is shown", async (_, schema, held, copy) => {
  const { state, step } = stateOf(["note"], { held: secret(schema) });
  const flow = [step("copy", ["held"], ["note"], () => ({ note: copy })), step("look", ["held"], [], () => fail(copy))];
  const { run, entries } = await started(state, flow, { input: { held } });
  expect(run.error.message).toBe(`Step "look" failed: no account for ${MASK}`);
  expect(all([redactRun(run, entries), redactAudit(entries)])).not.toContain(copy);
});

describe("a step that got a sensitive value at second hand", () => {
  const { state, step } = stateOf(["note"], { ssn: output(z.string(), { sensitive: true }) });
  const find = step("find", [], ["ssn"], () => ({ ssn: SSN }));
  // The state drops "ssn" after this, its last reader.
  const copy = step("copy", ["ssn"], ["note"], ({ ssn }) => ({ note: ssn }));
  const look = (options?) =>
    state.step("look", { reads: ["note"], writes: [], run: ({ note }) => fail(note), ...options });
  const pause = state.human("pause", { reads: [], writes: [], question: "Go on?" });
  const flowOf = (...flow) => workflow({ name: "w", state, input: [], result: [], flow: [find, copy, ...flow] });

  test("has it masked in its error, after a pause too", async () => {
    const runs = await runsOf(flowOf(pause, look()));
    const { id, waiting } = await runs.start({});
    expect((await runs.answer(id, waiting[0].id, {})).error.message).toContain(`no account for ${MASK}`);
  });

  test("has it masked in what a compiled graph throws", async () => {
    const error = await thrownBy(() => flowOf(look()).compile().invoke({}));
    expect([error.message, error.cause]).toEqual([expect.stringContaining(`no account for ${MASK}`), undefined]);
  });

  test("has it masked in its decisions and open issues", async () => {
    const decide = step("decide", ["note"], [], ({ note }) => handoff({ decisions: [`Use ${note}`] }));
    const run = await (await runsOf(flowOf(decide, look({ onError: "continue" })))).start({});
    expect([run.decisions[0].settled, run.openIssues[0].text]).toEqual([`Use ${MASK}`, expect.stringContaining(MASK)]);
  });
});

test("a decision keeps a small number that only equals a secret which its step never saw", async () => {
  const { state, step } = stateOf([], { age: secret() });
  const flow = [step("term", [], [], () => handoff({ decisions: ["Offer 36 months"] }))];
  expect((await started(state, flow, { input: { age: 36 } })).run.decisions[0].settled).toBe("Offer 36 months");
});

test.each([
  [z.record(z.string(), z.number()), { [SSN]: "balances" }, `"balances.${MASK}": expected number, received string.`],
  [
    z.record(z.string(), z.object({ due: z.int() })),
    { alice: { due: "number" } },
    `"balances.${MASK}.due": expected number, received string.`,
  ],
  [
    z.map(z.number(), z.array(z.int())),
    new Map([[555, [1, "x"]]]),
    `"balances.${MASK}[1]": expected number, received string.`,
  ],
  [z.strictObject({}), { [SSN]: 1 }, `"balances": Unrecognized key: "${MASK}".`],
])("a refusal names the sensitive field, and shows none of its keys (%#)", async (schema, balances, words) => {
  const { state } = stateOf([], { balances: secret(schema) });
  const { message } = await thrownBy(() => started(state, [], { input: { balances } }));
  expect(message).toBe(`The input to "test" is not valid:\n  ${words}`);
});

test("a kind of entry that redaction has never heard of is masked", async () => {
  const { state } = stateOf([], { ssn: secret(), pin: secret() });
  const { entries } = await started(state, [], { input: { ssn: SSN } });
  const entry = {
    kind: "novel",
    seq: 3,
    step: "a",
    memo: `for ${SSN}`,
    sent: { pin: "zq81k", more: [{ pin: 7 }] },
    echo: "zq81k",
  };
  expect(redactAudit([...entries, entry]).at(-1)).toEqual({
    ...entry,
    memo: `for ${MASK}`,
    sent: { pin: MASK, more: [{ pin: MASK }] },
    echo: MASK,
  });
});

test("redaction refuses a part of an audit, which could not say what to mask", async () => {
  const { run, entries } = await started(stateOf([], { ssn: secret() }).state, [], { input: { ssn: SSN } });
  for (const call of [() => redactRun(run), () => redactRun(run, []), () => redactAudit(entries.slice(1))])
    expect(await thrownBy(call)).toMatchObject({
      code: "invalid_input",
      message: expect.stringContaining("whole audit"),
    });
});

test("a table that every item reads is decoded once and masked once", async () => {
  const { state, step } = stateOf(["item", "items", "table"], { ssn: secret() });
  const table = Array.from({ length: 2000 }, (_, row) => ({ row, owner: row === 7 ? SSN : `owner ${row}` }));
  const each = state.forEach("each", { over: "items", as: "item", flow: [step("read", ["table"], [], () => ({}))] });
  const { entries } = await started(state, [each], { input: { ssn: SSN, table, items: [1, 2, 3] } });
  const tables = redactAudit(entries).flatMap(({ kind, input }) => (kind === "step" ? [input.table] : []));
  expect([tables.length, new Set(tables).size, tables[0][7].owner]).toEqual([3, 1, MASK]);
});
