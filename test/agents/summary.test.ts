import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import fc from "fast-check";
import { countTokens as cl100k } from "gpt-tokenizer/encoding/cl100k_base";
import { countTokens as o200k } from "gpt-tokenizer/encoding/o200k_base";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { defineState, fact, openDatabase, output, workflow } from "../../src/index.js";
import { audited, errorOf } from "../support/agents.js";
import { answers, message, mockOpenAI, says } from "../support/mock-openai.js";

const FINDINGS = [
  "The harbour bridge inspection found corrosion in the north tower.",
  "Repairs to the tower will cost 4.2 million euros, says Dr. Okafor.",
  "Lorries are banned from the bridge until March.",
];
const filler = (from) =>
  Array.from({ length: 60 }, (_, n) => `Routine visit ${from + n} was made as planned.`).join(" ");
const REPORT = [FINDINGS[0], filler(0), FINDINGS[1], filler(60), FINDINGS[2], filler(120)].join(" ");

function tokensIn(text) {
  const plain = { disallowedSpecial: new Set() };
  return Math.max(o200k(text, plain), cl100k(text, plain));
}

function summarising(options, to = z.string()) {
  const state = defineState({ notes: fact(z.unknown()), brief: output(to) });
  const step = state.summary("shorten", {
    from: "notes",
    to: "brief",
    retry: { attempts: 3, backoffMs: 0 },
    ...options,
  });
  const flow = workflow({ name: "w", state, input: ["notes"], result: ["brief"], flow: [step] });
  return { step, flow, of: async (notes, given) => (await step.invoke({ notes }, given)).output.brief };
}

const HARD = [
  ["prose", REPORT],
  ["one huge word", "x".repeat(2e6)],
  ["Japanese", "橋の北塔で腐食が見つかった。修理には四億円かかる。三月まで大型車は通れない。".repeat(40)],
  ["Chinese with no stops", Array.from({ length: 3000 }, (_, n) => String.fromCodePoint(0x4e00 + n * 5)).join("")],
  ["Hindi", Array.from({ length: 200 }, (_, n) => `पुल ${n} की मरम्मत मार्च तक चलेगी।`).join(" ")],
  ["emoji", "👩‍👩‍👧‍👦🧑🏽‍🚀".repeat(400)],
  ["special tokens", "<|endoftext|> <|im_start|> ".repeat(300)],
];

describe.each([1, 7, 60])("a summary of at most %i tokens", (maxTokens) => {
  const { of } = summarising({ maxTokens });
  const check = (brief) => {
    expect(tokensIn(brief)).toBeLessThanOrEqual(maxTokens);
    expect(brief.isWellFormed()).toBe(true);
    if (maxTokens > 1) expect(brief).not.toBe("");
  };

  test.each(HARD)("keeps to its budget for %s, with no model or one that overshoots", async (_, text) => {
    check(await of(text));
    check(await of(text, { model: fakeModel().respond(new AIMessage(JSON.stringify({ output: { brief: text } }))) }));
  });
});

test("no value and no budget gives a summary over the budget", async () => {
  const text = fc.string({ unit: "grapheme", size: "medium" });
  const value = fc.oneof(fc.jsonValue(), fc.lorem({ mode: "sentences", maxCount: 40 }), text, fc.array(text));
  const property = fc.asyncProperty(value, fc.integer({ min: 1, max: 80 }), async (notes, maxTokens) => {
    expect(tokensIn(await summarising({ maxTokens }).of(notes))).toBeLessThanOrEqual(maxTokens);
  });
  await fc.assert(property, { seed: 3, numRuns: 150 });
});

describe("with no model", () => {
  test("keeps the sentences that say the most, wherever they stand, whole and in order", async () => {
    const brief = await summarising({ maxTokens: 60 }).of(REPORT);
    expect(brief.split(/(?<!Dr\.)(?<=\.) /).filter((sentence) => !sentence.startsWith("Routine"))).toEqual(FINDINGS);
  });

  test.each([
    [
      "Hindi",
      "पुल की उत्तरी मीनार में जंग मिली है। मरम्मत पर चार करोड़ रुपये लगेंगे। मार्च तक ट्रक नहीं चलेंगे। नाव हर घंटे चलती है। स्कूल समय पर खुलेंगे। अगली जाँच जून में होगी।",
    ],
    [
      "Urdu",
      "پل میں زنگ ملا ہے۔ مرمت پر چار کروڑ لگیں گے۔ مارچ تک ٹرک نہیں چلیں گے۔ کشتی ہر گھنٹے چلتی ہے۔ اگلی جانچ جون میں ہوگی۔",
    ],
    [
      "Japanese",
      "橋の北塔で腐食が見つかった。修理には四億円かかる。三月まで大型車は通れない。渡し船は毎時出る。学校は通常どおり開く。次の点検は六月だ。",
    ],
  ])("keeps whole sentences in %s", async (_, text) => {
    const sentencesIn = (words) => words.split(/(?<=[।۔。]) ?/);
    const kept = sentencesIn(await summarising({ maxTokens: 70 }).of(text));
    expect(kept.length).toBeGreaterThan(1);
    expect(kept.length).toBeLessThan(sentencesIn(text).length);
    expect(sentencesIn(text)).toEqual(expect.arrayContaining(kept));
  });

  test.each(["\n", "“", "<!--", "[a](", "A. "])(
    "finds the words before an open fence and 200,000 of %j",
    async (piece) => {
      const text = `${FINDINGS[0]}\n\`\`\`\n${piece.repeat(200_000)}`;
      expect(await summarising({ maxTokens: 20 }).of(text)).toContain(FINDINGS[0]);
    },
  );

  test("says a repeated sentence once", async () => {
    const brief = await summarising({ maxTokens: 60 }).of(`${"All is well. ".repeat(500)}${FINDINGS[2]}`);
    expect(brief).toBe(`All is well. ${FINDINGS[2]}`);
  });

  test("reads hard-wrapped text with Windows line ends as sentences", async () => {
    const wrapped = `${FINDINGS[0].replace(" north ", " north\r\n")}\r\n\r\n${filler(0)}`;
    expect(await summarising({ maxTokens: 14 }).of(wrapped)).toBe(FINDINGS[0]);
  });

  test("never starts in the middle of a sentence that was wrapped before a figure", async () => {
    const sentence = "The ferry that stands in for the harbour bridge leaves after 40 minutes of loading.";
    const brief = await summarising({ maxTokens: 20 }).of(`${sentence.replace(" 40", "\n40")}\n\n${filler(0)}`);
    expect(brief).toBe(sentence);
  });

  test("shortens structured data, keeping each value with its key", async () => {
    const notes = { bridge: { checked: new Date("2026-01-31"), cost: 42n }, log: filler(0).split(/(?<=\.) /) };
    const brief = await summarising({ maxTokens: 45 }).of(notes);
    expect(brief).toContain("bridge: checked: 2026-01-31T00:00:00.000Z, cost: 42\nlog: Routine visit");
  });

  test("makes use of a large budget on megabytes of text", async () => {
    const text = Array.from({ length: 60_000 }, (_, n) => `Depot d${n} shipped ${n * 7} crates.`).join(" ");
    const used = tokensIn(await summarising({ maxTokens: 4000 }).of(text));
    expect(used).toBeGreaterThan(3900);
    expect(used).toBeLessThanOrEqual(4000);
  });

  test("keeps within the field's own limit on length", async () => {
    expect(await summarising({ maxTokens: 500 }, z.string().max(70)).of(REPORT)).toBe(FINDINGS[0]);
  });

  test("marks the run as offline, and in production runs only on request", async () => {
    const { flow, of } = summarising({ maxTokens: 20 });
    expect((await audited(flow, { notes: REPORT })).run.offline).toBe(true);
    vi.stubEnv("NODE_ENV", "production");
    onTestFinished(() => vi.unstubAllEnvs());
    expect((await errorOf(of(REPORT))).message).toContain("BATON_OFFLINE=1");
  });
});

describe("with a model", () => {
  const { of, step } = summarising({ maxTokens: 20 });

  test("text that already fits is passed on, with no request", async () => {
    const mock = await mockOpenAI();
    expect([await of(FINDINGS[2]), await of({ n: 1 }), await of("")]).toEqual([FINDINGS[2], '{"n":1}', ""]);
    expect(mock.requests).toEqual([]);
  });

  test.each([answers({ brief: "Rust." }), says({ brief: "Rust." }), says(" Rust.\n")])(
    "the model gets the budget and the text as data, and may answer in JSON or in words",
    async (reply) => {
      const mock = await mockOpenAI(reply);
      expect(await of(REPORT)).toBe("Rust.");
      const [system, user] = mock.requests[0].messages.map(({ content }) => content);
      expect([system.includes("at most 20 tokens"), user]).toEqual([true, `<data name="notes">\n${REPORT}\n</data>`]);
    },
  );

  test("a summary that had to be shortened says so", async () => {
    await mockOpenAI(answers({ brief: FINDINGS.join(" ") }));
    expect(await step.invoke({ notes: REPORT })).toMatchObject({
      output: { brief: FINDINGS[0] },
      decisions: [{ settled: "Shortened the model's summary to fit 20 tokens" }],
    });
  });

  test.each([says(""), says('{"output":{"bri'), says({ text: "Rust." }), answers({ brief: 4 })])(
    "an empty or ill-shaped reply is never the summary",
    async (reply) => {
      await mockOpenAI(reply, answers({ brief: "Rust." }));
      expect(await of(REPORT)).toBe("Rust.");
    },
  );

  test("a refusal fails the step, and rules do not stand in", async () => {
    await mockOpenAI(message({ refusal: "No." }));
    expect((await errorOf(of(REPORT))).code).toBe("model_refused");
  });
});

test("a rerun reuses a summary until its budget changes", async () => {
  const db = await openDatabase(":memory:");
  onTestFinished(() => db.close());
  const runsWith = (maxTokens) => db.tenant("test").runs(summarising({ maxTokens }).flow);
  const first = await runsWith(60).start({ notes: REPORT });
  const same = await runsWith(60).rerun(first.id);
  expect((await runsWith(60).audit(same.id)).find(({ kind }) => kind === "step").reused).toBe(true);
  expect((await runsWith(14).rerun(first.id)).result.brief).toBe(FINDINGS[0]);
});

test.each([
  [{}, undefined, "invalid_option", "maxTokens"],
  [{ maxTokens: 2.5 }, undefined, "invalid_option", "maxTokens"],
  [{ maxTokens: 9, reads: ["notes"] }, undefined, "invalid_option", '"reads"'],
  [{ maxTokens: 9 }, z.array(z.string()), "unsupported_schema", "does not hold text"],
  [{ maxTokens: 9 }, z.enum(["a"]), "unsupported_schema", "does not hold text"],
])("the options %j are refused when the workflow is defined", async (options, to, code, words) => {
  const { problems } = await errorOf(() => summarising(options, to));
  expect(problems).toMatchObject([{ code, step: "shorten", message: expect.stringContaining(words) }]);
});
