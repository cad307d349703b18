import { Command, MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { article, graph } from "../../../graphs/article/graph.js";
import { countWords as words } from "../../../graphs/article/words.js";
import { answers, mockOpenAI, promptOf } from "../../support/mock-openai.js";

const issuesOf = (result) => result.openIssues.map((issue) => issue.text);
const facts = [
  "Otters sleep in holts by the river.",
  "Otters eat eels and small crabs.",
  "Young otters swim at ten weeks.",
];

describe("with a model", () => {
  const claims = [...facts, "Otters mark stones with scent.", "Otters have very dense fur."];
  const draftOf = (count) =>
    [...claims, ...Array.from({ length: count - words(claims.join(" ")) }, (_, n) => `w${n}`)].join(" ");
  const input = { topic: "Otters", targetWordCount: 100 };
  const found = answers({ findings: claims });
  const drafts = (count) => answers({ draft: draftOf(count) });
  const edits = (text, summary) => answers({ edit: { article: text, summary } });
  const edited = `# Otters\n\n${draftOf(98)}`;

  test("needs no sources, and tells the writer what was wrong with its draft", async () => {
    const { requests } = await mockOpenAI(
      found,
      drafts(2000),
      drafts(100),
      edits(edited, "Cut two words. Added a title."),
    );
    const result = await graph.invoke(input);
    expect(promptOf(requests[2])).toContain("Cut about 1900");
    expect(result).toMatchObject({ claims, article: edited, draftWordCount: 100, openIssues: [] });
    expect(result.editSummary).toBe("Cut two words; Added a title.");
  });

  test("keeps five different claims of under 25 words", async () => {
    const findings = ["word ".repeat(25), "", claims[0].toLowerCase(), ...claims, "One claim too many."];
    await mockOpenAI(answers({ findings }), drafts(100), edits(edited, "Added a title."));
    const result = await graph.invoke(input);
    expect(result.claims).toEqual([claims[0].toLowerCase(), ...claims.slice(1)]);
    expect(issuesOf(result)).toEqual([expect.stringContaining("a claim of 25 words")]);
  });

  test("does not ask the writer when under three claims are sound", async () => {
    const { requests } = await mockOpenAI(answers({ findings: [facts[0], facts[1], "word ".repeat(40)] }));
    await expect(graph.invoke(input)).rejects.toThrow(/at least three/);
    expect(requests).toHaveLength(1);
  });

  test("asks a person after three poor drafts, and an accepted one keeps its fault as an open issue", async () => {
    await mockOpenAI(found, drafts(40), drafts(40), drafts(40), edits(draftOf(40), "Polished it."));
    const [paused, config] = [
      article.compile({ checkpointer: new MemorySaver() }),
      { configurable: { thread_id: "1" } },
    ];
    expect((await paused.invoke(input, config)).__interrupt__).toHaveLength(1);
    const result = await paused.invoke(new Command({ resume: { action: "accept" } }), config);
    expect(issuesOf(result)).toContainEqual(expect.stringContaining("It has 40 words"));
    expect(result.editSummary).toBe("Made no changes to the draft.");
  });

  test.each([draftOf(3000), "", draftOf(100).replace(facts[1], "a b c d e f")])(
    "sets aside an edit that spoils the draft (%#)",
    async (text) => {
      await mockOpenAI(found, drafts(100), edits(text, "Improved it."));
      const result = await graph.invoke(input);
      expect(result).toMatchObject({ article: draftOf(100), editSummary: expect.stringContaining("Kept the draft") });
      expect(issuesOf(result)).toEqual([expect.stringContaining("set aside")]);
    },
  );

  test.each(["", "No changes were needed.", "on and ".repeat(500)])(
    "counts the changes itself when the summary is no use (%#)",
    async (summary) => {
      await mockOpenAI(found, drafts(100), edits(`${draftOf(100)}. Done here.`, summary));
      expect((await graph.invoke(input)).editSummary).toBe(
        "Reworded or removed 0 sentences of the draft and wrote 1 new one.",
      );
    },
  );
});
