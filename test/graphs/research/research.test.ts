import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { countTokens as cl100k } from "gpt-tokenizer/encoding/cl100k_base";
import { countTokens } from "langgraph-baton";
import { describe, expect, test } from "vitest";
import { research } from "../../../graphs/research/graph.js";
import { compare } from "../../../graphs/research/steps.js";
import { outsideData } from "../../support/files.js";
import { answers, mockOpenAI, promptOf } from "../../support/mock-openai.js";

const vendor = (name, pages) => ({ name, pages: { pricing: "", deployment: "", compliance: "", ...pages } });
const standards = (summary) => summary.compliance.map((claim) => claim.standard);

/** Runs the workflow, and holds it to what it promises of any pages: true quotes and a small input to `compare`. */
async function run(vendors) {
  let passed = {};
  const watched = research.replace(compare, async (inputs) => {
    passed = inputs;
    return (await compare.invoke(inputs)).output;
  });
  const result = await watched.compile().invoke({ vendors });
  expect(Object.keys(passed)).toEqual(["summaries"]);
  expect(Math.max(countTokens(passed), cl100k(JSON.stringify(passed)))).toBeLessThanOrEqual(200 * vendors.length);
  for (const [index, { compliance }] of result.summaries.entries()) {
    for (const { quote } of compliance) expect(Object.values(vendors[index].pages).join("\0")).toContain(quote);
  }
  return result;
}

describe("with no model", () => {
  test("says that empty pages tell it nothing", async () => {
    const { summaries, comparison } = await run([vendor("A|B", {})]);
    expect(summaries[0]).toMatchObject({ pricingSignal: "unknown", deploymentModel: "unknown", compliance: [] });
    expect(summaries[0].uncertain).toContain("compliance page is empty");
    expect(comparison).toContain("| A\\|B |");
  });

  test("keeps every claim of long-winded pages, in quotes that still make it", async () => {
    const [opening, ending] = [
      "After many years of patient effort by many teams ".repeat(3),
      " in every region".repeat(20),
    ];
    const says = ["is SOC 2 Type II certified", "complies with HIPAA", "is GDPR compliant", "holds ISO/IEC 27001:2022"];
    const compliance = `${says.map((words) => `${opening}Acme ${words}${ending}.`).join("\n\n")}\n\n${"Filler text. ".repeat(20_000)}`;
    const { summaries } = await run([1, 2, 3].map((n) => vendor(`Acme ${n}`, { compliance })));
    for (const { compliance: claims } of summaries) {
      expect(claims.map((claim) => claim.quote)).toEqual(
        [/SOC 2 Type II certified/, /complies with HIPAA/, /GDPR compliant/, /holds ISO/].map((words) =>
          expect.stringMatching(words),
        ),
      );
    }
  });

  test("opens an issue rather than break the budget for a name that markup has stretched", async () => {
    const compliance = `We are [SOC](/${"a1/".repeat(500)}) 2 certified. We comply with GDPR.`;
    const { summaries, openIssues } = await run([vendor("Acme", { compliance })]);
    expect(standards(summaries[0])).toEqual(["GDPR"]);
    expect(openIssues.at(-1).text).toContain("SOC 2 is claimed, but no quote");
  });

  test("holds its promises on any jumble of markup and claims", async () => {
    const parts =
      "We are |not |SOC 2| certified|HIPAA| and |GDPR|ISO 27001|. |\n|\r\n|\n- |# |**|[|](/x)|<td>|<tr>|\t|:|?|Yes|$5/mo|監査|😀|\0";
    const page = fc
      .array(fc.constantFrom("|", ...parts.split("|")), { maxLength: 80, size: "max" })
      .map((list) => list.join(""));
    const pages = fc.record({ pricing: page, deployment: page, compliance: page });
    await fc.assert(
      fc.asyncProperty(pages, async (texts) => {
        const { openIssues } = await run([vendor("Acme", texts)]);
        expect(openIssues.filter(({ step }) => step.endsWith("checkQuotes"))).toEqual([]);
      }),
      { seed: 3, numRuns: 25 },
    );
  });

  const data = outsideData("vendors");
  test.skipIf(!data)("finds what three real vendors claim, and nothing more", async () => {
    const read = (...path) => readFileSync(join(data, ...path), "utf8");
    const labels = Object.entries(JSON.parse(read("expected.json")).vendors);
    const pagesOf = (id) => ["pricing", "deployment", "compliance"].map((page) => [page, read(id, `${page}.md`)]);
    const { summaries } = await run(labels.map(([id, { name }]) => vendor(name, Object.fromEntries(pagesOf(id)))));
    for (const [index, [, label]] of labels.entries()) {
      const claimed = Object.keys({ ...label.affirmed, ...label.mentioned_but_not_affirmed_on_compliance_page });
      expect(standards(summaries[index]).sort()).toEqual(claimed.sort());
      expect(summaries[index].deploymentModel).toContain(
        label.self_hosting.offered === "yes" ? "self-hosted" : "your cloud",
      );
    }
  });
});

describe("with a model", () => {
  const compliance = `## ISO 27001 certified teams

Acme is not HIPAA compliant. Acme has completed a SOC 2
Type II audit. GDPR shaped every table in our schema.`;
  const acme = vendor("Acme", { pricing: "Seats cost nine dollars.", deployment: "It lives with us.", compliance });

  function model({ claims = [], signal = "$9 a seat", uncertain = [] }) {
    return mockOpenAI((request) => {
      const writes = JSON.stringify(request.response_format);
      if (writes.includes('"signal"')) return answers({ pricing: { signal, uncertain }, claims: [] });
      if (writes.includes('"models"'))
        return answers({ deployment: { models: ["vendor-hosted"], uncertain }, claims: [] });
      return answers({ claims });
    });
  }

  test("shows each reader its own page alone", async () => {
    const { requests } = await model({});
    const { summaries } = await run([acme]);
    const seen = requests.map((request) =>
      ["nine dollars", "lives with us", "every table"].filter((words) => promptOf(request).includes(words)),
    );
    expect(seen.sort()).toEqual([["every table"], ["lives with us"], ["nine dollars"]]);
    expect(summaries[0]).toMatchObject({ pricingSignal: "$9 a seat", deploymentModel: "vendor-hosted" });
  });

  test("keeps a true quote in the page's own line breaks, and a wording that the rules do not know", async () => {
    await model({
      claims: [
        { standard: "SOC 2", quote: "Acme has completed a SOC 2 Type II audit." },
        { standard: "GDPR", quote: "GDPR shaped every table in our schema." },
      ],
    });
    const { summaries, openIssues } = await run([acme]);
    expect(summaries[0].compliance).toEqual([
      { standard: "SOC 2", quote: "Acme has completed a SOC 2\nType II audit." },
      { standard: "GDPR", quote: "GDPR shaped every table in our schema." },
    ]);
    expect(openIssues).toEqual([]);
  });

  test.each([
    ["SOC 2", "Acme is SOC 2 certified.", "is not in the pages"],
    ["SOC 2", "", "is not in the pages"],
  ])("drops a claim to %s quoted as %j, and opens an issue", async (standard, quote, why) => {
    await model({ claims: [{ standard, quote }] });
    const { summaries, openIssues } = await run([acme]);
    expect(summaries[0].compliance).toEqual([]);
    expect(openIssues.map((issue) => issue.text)).toEqual([expect.stringMatching(`Acme.*${standard}.*${why}`)]);
  });

  test.each([
    ["ISO 27001", "ISO 27001 certified", false],
    ["GDPR", "every table in our schema", false],
    ["HIPAA", "HIPAA compliant", true],
  ])(
    "keeps a claim to %s quoted as %j, and at most notes what the rules make of it",
    async (standard, quote, noted) => {
      await model({ claims: [{ standard, quote }] });
      const { summaries, openIssues } = await run([acme]);
      expect(summaries[0].compliance).toEqual([{ standard, quote }]);
      expect(summaries[0].uncertain.includes(`${standard} has caveats`)).toBe(noted);
      expect(openIssues).toEqual([]);
    },
  );

  test.each(["wordy ", "監査報告😀 ", "x"])(
    "stays within the budget when the model writes %j without end",
    async (word) => {
      const uncertain = Array.from({ length: 30 }, (_, index) => `${index} ${word.repeat(200)}`);
      await model({ claims: [{ standard: "SOC 2", quote: compliance }], signal: word.repeat(3000), uncertain });
      const { summaries, openIssues } = await run([acme, acme, acme]);
      expect(summaries.map(standards)).toEqual([["SOC 2"], ["SOC 2"], ["SOC 2"]]);
      expect(openIssues[0].text).toContain("Also uncertain");
    },
  );

  test("ignores what a model says of an empty page", async () => {
    await model({});
    expect((await run([vendor("Acme", {})])).summaries[0]).toMatchObject({
      pricingSignal: "unknown",
      deploymentModel: "unknown",
    });
  });
});
