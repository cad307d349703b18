import fc from "fast-check";
import { crashTest } from "langgraph-baton/testing";
import { describe, expect, test } from "vitest";
import { article, graph } from "./graph.js";
import { editor, qualityGate, writer } from "./steps.js";

const { sample } = article;
const words = (text) => text.trim().split(/\s+/).length;
const bodyOf = (text) => text.replace(/^# .*\n+/, "");
const issuesOf = (result) => result.openIssues.map((issue) => issue.text);
const facts = [
  "Otters sleep in holts by the river.",
  "Otters eat eels and small crabs.",
  "Young otters swim at ten weeks.",
];

describe("with no model", () => {
  test.each([100, 200, 350, 450])("writes about %i words, all from the sources", async (targetWordCount) => {
    const result = await graph.invoke({ ...sample, targetWordCount });
    expect(result.claims).toHaveLength(5);
    for (const claim of result.claims) {
      expect(words(claim)).toBeLessThan(25);
      expect(result.article).toContain(claim);
    }
    const sentences = bodyOf(result.article).split(/(?<=\.)\s+/);
    for (const sentence of sentences) expect(sample.sources.join(" ")).toContain(sentence);
    expect(new Set(sentences).size).toBe(sentences.length);
    expect(result.draftWordCount).toBe(words(bodyOf(result.article)));
    expect(Math.abs(result.draftWordCount - targetWordCount)).toBeLessThanOrEqual(Math.max(15, targetWordCount / 10));
    expect(result.openIssues).toEqual([]);
  });

  test("sends a short draft back, and the next one is longer and scores better", async () => {
    const rounds = [];
    const watched = article.replace(qualityGate, async (inputs) => {
      const { output } = await qualityGate.invoke(inputs);
      rounds.push(output);
      return output;
    });
    await watched.compile().invoke(sample);
    expect(rounds.map(({ review }) => review.feedback)).toEqual([[expect.stringContaining("Add up to")], []]);
    expect(rounds[1].draftWordCount).toBeGreaterThan(rounds[0].draftWordCount);
    expect(rounds[1].review.score).toBeGreaterThan(rounds[0].review.score);
  });

  test("wherever a crash falls, the article is the same, and no round of drafting is repeated", async () => {
    const calm = await graph.invoke(sample);
    await crashTest(article, {
      check: ({ result, progress }) => {
        expect(result.article).toBe(calm.article);
        expect(progress.completed.filter((step) => step.endsWith("/writer"))).toHaveLength(2);
      },
    });
  });

  test("finishes without a pause, whatever the target and the lengths of the sentences", async () => {
    const paragraphs = fc.array(fc.array(fc.integer({ min: 1, max: 70 }), { minLength: 1 }), { size: "small" });
    const finishes = async (lengths, targetWordCount) => {
      const sentence = (count, id) => `Otters${Array.from({ length: count }, (_, n) => ` w${id}x${n}`).join("")}.`;
      const texts = lengths.map((counts, p) => counts.map((count, s) => sentence(count, `${p}s${s}`)).join(" "));
      const result = await graph.invoke({ topic: "Otters", targetWordCount, sources: [...texts, ...facts] });
      expect(result.draftWordCount).toBe(words(bodyOf(result.article)));
      expect(issuesOf(result).join()).not.toContain("review");
    };
    await fc.assert(fc.asyncProperty(paragraphs, fc.integer({ min: 1, max: 900 }), finishes), { seed: 3, numRuns: 30 });
  });

  test("puts back a claim that the review found missing", async () => {
    const review = { score: 8, feedback: ["Make this claim"], missingClaims: [facts[1]], wordsToAdd: 0 };
    const brief = { topic: "Otters", claims: facts, passages: [facts], length: { min: 1, target: 20, max: 35 } };
    expect((await writer.invoke({ ...brief, draft: facts[0], review })).output.draft).toBe(`${facts[0]} ${facts[1]}`);
  });

  test("stops at the end of short sources and says so, rather than pad", async () => {
    const result = await graph.invoke({ topic: "Otters", sources: [facts.join(" "), facts[0]] });
    expect(result.article).toBe(`# Otters\n\n${facts.join(" ")}`);
    expect(issuesOf(result)).toEqual([
      expect.stringContaining("3 of five"),
      expect.stringMatching(/not 500: the sources are too short/),
    ]);
  });

  test("keeps the claims when the target is too small for them, and says so", async () => {
    const result = await graph.invoke({ ...sample, targetWordCount: 10 });
    expect(result.draftWordCount).toBe(words(result.claims.join(" ")));
    expect(issuesOf(result)).toEqual([expect.stringContaining("Raise the target")]);
  });

  test.each([
    `---\r\ntitle: Notes on otters\r\n---\r\n# All about the river otter\r\n\r\n${facts.join(" ").replaceAll(" and ", "\r\nand ").replace("holts", "[**holts**](/h)")}`,
    facts.map((fact) => `- ${fact.slice(0, -1)}`).join("\n"),
    facts.map((fact) => fact.slice(0, -1)).join("\n"),
    `<h1>All about the river otter</h1>${facts.map((fact) => `<p>${fact}</p>`).join("")}`,
  ])("reads the prose of one marked-up text (%#)", async (sources) => {
    expect((await graph.invoke({ topic: "Otters", sources })).claims).toEqual(facts);
  });

  test("keeps a tag that the source shows as code", async () => {
    const warning = "Never render a `<script>` element.";
    const result = await graph.invoke({ topic: "Otters", sources: [...facts, warning] });
    expect(result.article).toContain(warning);
  });

  test.each(["## Are otters free?\n\n", "Are otters free to watch? "])(
    "leaves out the bare answer to %j",
    async (question) => {
      const result = await graph.invoke({ topic: "Otters", sources: [...facts, `${question}No. The plan is $5.`] });
      expect(result.claims).toEqual(facts);
      expect(result.article).not.toMatch(/\$5|\?/);
    },
  );

  test("writes whole Japanese sentences, and counts their words", async () => {
    const sentences = [
      "カワウソは川の近くの巣穴で眠ります。",
      "カワウソは魚や小さなカニを食べます。",
      "若いカワウソは生後十週で泳ぎ始めます。",
      "カワウソは石に匂いを付けて縄張りを示します。",
      "カワウソの毛皮はとても密度が高いです。",
    ];
    const result = await graph.invoke({ topic: "カワウソ", targetWordCount: 55, sources: sentences.join("") });
    expect(result).toMatchObject({ claims: sentences, article: `# カワウソ\n\n${sentences.join("")}`, openIssues: [] });
    const segments = [...new Intl.Segmenter("ja", { granularity: "word" }).segment(sentences.join(""))];
    expect(result.draftWordCount).toBe(segments.filter((part) => part.isWordLike).length);
  });

  test.each([
    ["unclosed quotes", "“".repeat(40_000)],
    ["unclosed comments", "<!--".repeat(40_000)],
    ["an open fence", `\`\`\`${"\n".repeat(200_000)}`],
  ])("reads the prose before %s", async (_, rest) => {
    expect((await graph.invoke({ topic: "Otters", sources: `${facts.join(" ")}\n\n${rest}` })).claims).toEqual(facts);
  });

  test("leaves out a source on another subject", async () => {
    const result = await graph.invoke({
      ...sample,
      targetWordCount: 900,
      sources: [...sample.sources, facts.join(" ")],
    });
    expect(result.article).not.toMatch(/otter/i);
  });

  test("says when the sources never mention the topic", async () => {
    expect(issuesOf(await graph.invoke({ ...sample, topic: "Volcanoes" }))).toEqual([
      expect.stringContaining("Volcanoes"),
    ]);
  });

  test.each([[undefined], [[]], [" "]])("fails without sources (%j), saying what to pass", async (sources) => {
    await expect(graph.invoke({ topic: "Otters", sources })).rejects.toThrow(/researcher.*Pass texts .* "sources"/);
  });

  test("fails before writing when there are under three claims", async () => {
    await expect(graph.invoke({ topic: "Otters", sources: facts.slice(1) })).rejects.toThrow(/found 2 .* Add sources/);
  });

  test("reports just the edits that it made", async () => {
    const { edit } = (await editor.invoke({ topic: "Otters", draft: facts.join("\n\n") })).output;
    expect(edit).toEqual({
      article: `# Otters\n\n${facts.join(" ")}`,
      summary: "Added a title, joined 2 lone sentences to the paragraph before, and left the wording unchanged.",
    });
  });
});
