import { inspect } from "node:util";
import { expect, it } from "vitest";
import { z } from "zod";
import { fact, output, parallel, redactAudit, redactRun } from "../../../src/index.js";
import { scripted, started, stateOf, toolOf } from "./workflows.js";

const MASK = "[sensitive]";
const SSN = "078-05-1120";
const secret = (schema = z.any()) => fact(schema, { sensitive: true });
const all = (value) => inspect(value, { depth: null, maxStringLength: null, maxArrayLength: null });

/** What a step's copy looks like once masked. */
async function copied(value, copy) {
  const { state, step } = stateOf(["note"], { age: secret() });
  const flow = [step("copy", ["age"], ["note"], () => ({ note: copy }))];
  const { run, entries } = await started(state, flow, { input: { age: value }, result: ["note"] });
  return redactRun(run, entries).result.note;
}

it.each([
  [41, "Aged 41, or 41kg; [41,7]", `Aged ${MASK}, or ${MASK}kg; [${MASK},7]`],
  [420000, "₹4,20,000 or 420,000.00 or 420.000,00", `₹${MASK} or ${MASK} or ${MASK}`],
  [3, "has 3 children", `has ${MASK} children`],
  ["Priya Raman", "Dear PRIYA RAMAN,", `Dear ${MASK},`],
  ["Li", "Li lives in Lisbon", `${MASK} lives in Lisbon`],
  ['say "no"\nnow', JSON.stringify({ a: 'say "no"\nnow' }), `{"a":"${MASK}"}`],
  [new Date("1984-03-09"), "born 1984-03-09", `born ${MASK}`],
  ["He was ill for most of the winter. Then he moved.", "- He was ill for most of the winter.", `- ${MASK}`],
  [41, { age: 41, count: 41 }, { age: MASK, count: 41 }],
  [true, { age: true, ok: true }, { age: MASK, ok: true }],
  [SSN, { [SSN]: 1, ids: new Set([SSN]) }, { [`${MASK} 1`]: 1, ids: new Set([MASK]) }],
])("masks a copy of %j in another field", async (value, copy, masked) => {
  expect(await copied(value, copy)).toEqual(masked);
});

it("leaves numbers that only look like the secret", async () => {
  const text = "HTTP 410 at 09:41:00 in each[41]/read, 3.41 or 41,000, hash 9f41ac";
  expect(await copied(41, text)).toBe(text);
});

it("masks replies, tool calls, references, questions and answers, and keeps the structure", async () => {
  const { state } = stateOf([], { ssn: secret(z.string()), note: output(z.string()), ok: output(z.boolean()) });
  const allowSensitive = ["ssn"];
  const tools = [toolOf("check", ({ query }) => `${query} is valid`)];
  const agent = state.agent("verify", {
    reads: [],
    refs: ["ssn"],
    writes: ["note"],
    allowSensitive,
    instructions: "Go.",
    tools,
  });
  const question = ({ ssn }) => `Is ${ssn} right?`;
  const human = state.human("confirm", { reads: ["ssn", "note"], writes: ["ok"], allowSensitive, question });
  const calls = [
    { name: "lookup_reference", args: { key: "ssn" } },
    { name: "check", args: { query: SSN } },
  ];
  const model = scripted(calls, { note: `Checked ${SSN}` });
  const { runs, run, entries } = await started(state, [agent, human], { input: { ssn: SSN }, model });
  expect(redactRun(run, entries).waiting).toMatchObject([
    { id: run.waiting[0].id, question: `Is ${MASK} right?`, shown: { ssn: MASK, note: `Checked ${MASK}` } },
  ]);

  await runs.answer(run.id, run.waiting[0].id, { ok: true });
  const audit = await runs.audit(run.id);
  const before = all(audit);
  const masked = redactAudit(audit);
  expect(all(masked)).not.toContain(SSN);
  expect(all(masked)).toContain(`${MASK} is valid`);
  const frameOf = ({ seq, at, hash, kind, step, tokens, shape }) => ({ seq, at, hash, kind, step, tokens, shape });
  expect(masked.map(frameOf)).toEqual(audit.map(frameOf));
  expect(all(audit)).toBe(before);
});

it("masks what a model offered for a sensitive field, even if it was never stored", async () => {
  const { state } = stateOf([], { pin: secret(z.string().length(4)) });
  const retry = { attempts: 3, backoffMs: 0 };
  const agent = state.agent("read", { reads: [], writes: ["pin"], instructions: "Go.", retry });
  const { run, entries } = await started(state, [agent], {
    model: scripted("It is qqq", { pin: "zzzzz" }, { pin: "wxyz" }),
  });
  expect(run.status).toBe("completed");
  expect(all(redactAudit(entries))).not.toMatch(/qqq|zzzzz|wxyz/);
});

it("masks items, collected lists, claims and the input as given", async () => {
  const { state, step } = stateOf(["person", "codes"], {
    people: secret(z.array(z.string()).transform((names) => names.map((name) => name.slice(4)))),
    code: output(z.string(), { sensitive: true }),
    pick: output(z.string(), { sensitive: true, merge: "escalate" }),
  });
  const flow = [step("encode", ["person"], ["code"], ({ person }) => ({ code: `hidden-${person.length}` }))];
  const each = state.forEach("each", { over: "people", as: "person", flow, collect: { codes: "code" } });
  const claim = (name) =>
    state.step(name, {
      reads: [],
      writes: ["pick"],
      allowSensitive: ["pick"],
      run: () => ({ pick: `hidden-${name}` }),
    });
  const input = { people: ["raw hidden one", "raw hidden three"] };
  const { runs, run, entries } = await started(state, [each, parallel(claim("a"), claim("b"))], {
    input,
    result: ["codes", "pick"],
  });
  expect(redactRun(run, entries).waiting[0].shown).toEqual({
    field: "pick",
    claims: [
      { step: "a", value: MASK },
      { step: "b", value: MASK },
    ],
  });
  const done = await runs.answer(run.id, run.waiting[0].id, { value: "hidden-own" });
  const audit = await runs.audit(run.id);
  expect(done.status).toBe("completed");
  expect(all([redactRun(done, audit), redactAudit(audit)])).not.toContain("hidden");
});

it("masks a field that only later code made sensitive", async () => {
  const { state, step } = stateOf([]);
  const { entries } = await started(state, [step("read", ["topic"], [], () => ({}))]);
  const shape = structuredClone(entries[0].shape);
  shape.fields.topic.sensitive = true;
  expect(all(redactAudit([...entries, { kind: "deploy", seq: 4, shape }]))).not.toContain("tides");
});
