import { randomBytes } from "node:crypto";
import { countTokens } from "gpt-tokenizer/encoding/o200k_base";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { audited, errorOf } from "../../support/agents.js";
import { answers, calls, fromSchema, mockOpenAI, promptOf } from "../../support/mock-openai.js";

const NOTES = Array.from({ length: 300 }, (_, n) => `Depot ${n} shipped ${n * 7} crates.`).join(" ");
const good = answers({ verdict: "fine" });
const lastResult = (request) => request.messages.at(-1).content;

function setUp(options, notes = NOTES) {
  const state = defineState({
    payroll: fact(z.string()),
    pin: output(z.string(), { sensitive: true }),
    notes: output(z.string()),
    total: output(z.number()),
    brief: output(z.string()),
    verdict: fact(z.string()),
  });
  const gather = state.step("gather", {
    reads: [],
    writes: ["notes", "total", "pin"],
    run: () => ({ notes, total: 313950, pin: "PIN-7731" }),
  });
  const shorten = state.summary("shorten", { from: "notes", to: "brief", maxTokens: 30, model: "offline" });
  const judge = state.agent("judge", { reads: [], writes: ["verdict"], instructions: "Judge.", ...options });
  const flow = workflow({ name: "w", state, input: ["payroll"], result: ["verdict"], flow: [gather, shorten, judge] });
  return { flow, run: () => flow.compile().invoke({ payroll: "PAYROLL-55" }) };
}

test("how much reaches a model is the reader's choice", async () => {
  const mock = await mockOpenAI(fromSchema);
  for (const options of [{ reads: ["total"] }, { reads: ["brief"] }, { reads: ["notes"] }, { refs: ["notes"] }]) {
    await setUp(options).run();
  }
  const [typed, summary, full, reference] = mock.requests.map(({ messages }) => messages[1].content);
  expect(typed).toBe('<data name="total">\n313950\n</data>');
  expect(summary).toContain("Depot 0 shipped 0 crates.");
  expect(countTokens(summary)).toBeLessThan(45);
  expect(full).toContain(NOTES);
  expect(reference).toBe(
    `<data name="notes">\n{"key":"notes","bytes":${NOTES.length},"readWith":"lookup_reference"}\n</data>`,
  );
});

test("previousOutputs gives the earlier steps' outputs, without sensitive ones", async () => {
  const mock = await mockOpenAI(fromSchema);
  await setUp({ reads: ["previousOutputs"] }, "Short.").run();
  expect(JSON.parse(mock.requests[0].messages[1].content.split("\n")[1])).toEqual([
    { step: "gather", output: { notes: "Short.", total: 313950 } },
    { step: "shorten", output: { brief: "Short." } },
  ]);
});

describe("a reference", () => {
  test("is looked up by its key, and the audit shows that it was", async () => {
    const mock = await mockOpenAI(calls(["lookup_reference", { key: "notes", page: null }]), good);
    const { entries } = await audited(setUp({ refs: ["notes"] }).flow, { payroll: "PAYROLL-55" });
    expect(mock.requests[0].tools[0].function.parameters.properties.key.enum).toEqual(["notes"]);
    expect(lastResult(mock.requests[1])).toBe(NOTES);
    expect(entries("tool")).toMatchObject([
      { tool: "lookup_reference", input: { key: "notes" }, tokens: { output: countTokens(NOTES) } },
    ]);
    expect(entries("step").at(-1).loaded).toEqual(["notes"]);
  });

  test.each(["payroll", "total", "missing", "__proto__"])(
    "that the step did not declare, %s, does not exist",
    async (key) => {
      const mock = await mockOpenAI(calls(["lookup_reference", { key }]), good);
      await setUp({ reads: ["total"], refs: ["notes"] }).run();
      expect(lastResult(mock.requests[1])).toBe(`Error: There is no reference "${key}". You may look up "notes".`);
      expect(JSON.stringify(mock.requests)).not.toContain("PAYROLL-55");
    },
  );

  test("cannot be looked up by a step that has none", async () => {
    const mock = await mockOpenAI(calls(["lookup_reference", { key: "notes" }]), good);
    await setUp({}).run();
    expect(lastResult(mock.requests[1])).toMatch(/^Error: There is no tool/);
  });

  test("that is long comes in pages, which lose nothing", async () => {
    const long = `a${"😀 ab".repeat(19_999)}abc😀${"z".repeat(500)}`;
    const mock = await mockOpenAI(
      calls(...[null, 2, 3].map((page) => ["lookup_reference", { key: "notes", page }])),
      good,
    );
    await setUp({ refs: ["notes"] }, long).run();
    const [first, second, third] = mock.requests[1].messages.slice(-3).map(({ content }) => content);
    expect([first.isWellFormed(), second.isWellFormed()]).toEqual([true, true]);
    expect(first.replace("\n[Page 1 of 2]", "") + second.replace("\n[Page 2 of 2]", "")).toBe(long);
    expect(third).toContain("from 1 to 2");
  });

  test("is loaded by offline rules as it is by code", async () => {
    const offline = async ({ notes }) => ({ verdict: `${notes.key} ${(await notes.load()).length}` });
    expect((await setUp({ refs: ["notes"], offline }).run()).verdict).toBe(`notes ${NOTES.length}`);
  });
});

describe("maxInputTokens", () => {
  test("fails a step before any model call, to the token", async () => {
    const mock = await mockOpenAI(fromSchema);
    const error = await errorOf(setUp({ reads: ["notes"], maxInputTokens: countTokens(NOTES) - 1 }).run());
    expect([error.code, mock.requests]).toEqual(["over_budget", []]);
    await setUp({ reads: ["notes"], maxInputTokens: countTokens(NOTES) }).run();
    await setUp({ refs: ["notes"], maxInputTokens: 20 }).run();
    expect(mock.requests.map((request) => promptOf(request).includes(NOTES))).toEqual([true, false]);
  });

  async function measured(text) {
    const state = defineState({ text: fact(z.string()) });
    const step = state.step("count", { reads: ["text"], writes: [], maxInputTokens: 1, run: () => {} });
    return Number((await errorOf(step.invoke({ text }))).message.match(/hold (\d+) tokens/)[1]);
  }

  test("counts a special token's text as text", async () => {
    expect(await measured("<|endoftext|>")).toBe(7);
  });

  test("counts a megabyte of prose exactly", async () => {
    const text = `${NOTES}\n\n  "Übersicht" 日本語 `.repeat(110);
    expect(await measured(text)).toBe(countTokens(text));
  });

  test.each([
    ["one letter", () => "x".repeat(30_000)],
    ["base64", () => randomBytes(22_500).toString("base64")],
    ["spaces", () => " ".repeat(30_000)],
  ])("measures 30 MB of %s to within 2%", async (_, make) => {
    const part = make();
    expect((await measured(part.repeat(1000))) / (countTokens(part) * 1000)).toBeCloseTo(1, 1.4);
  });
});
