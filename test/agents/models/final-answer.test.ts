import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { dropReasoning, findAnswer } from "../../../src/agents/models/final-answer.js";
import { defineState, fact, output } from "../../../src/index.js";
import { agentWriting } from "../../support/agents.js";

const json = (answer) => JSON.stringify({ output: { answer } });
const fenced = (text) => `\`\`\`json\n${text}\n\`\`\``;
const [DRAFT, FINAL] = [json("support"), json("billing")];
const saying = (...replies) => replies.reduce((model, reply) => model.respond(new AIMessage(reply)), fakeModel());
const { ask } = agentWriting();

test.each([
  ["a fenced draft before a lone closing tag", `Maybe:\n${fenced(DRAFT)}\nNo.\n</think>\n${FINAL}`],
  ["a draft in an open fence", `\`\`\`json\n${DRAFT}\n</think>\n${fenced(FINAL)}`],
  ["a broken draft", `<think>{"output": {"answer": "sup\n</think>${FINAL}`],
  ["<thinking>", `<THINKING>${DRAFT}</THINKING><answer>${FINAL}</answer>`],
  ["two spells of reasoning", `<think>${DRAFT}</think> Hm. <reasoning>${DRAFT}</reasoning>${FINAL}`],
  ["one tag inside another", `<think><reflection>a</reflection>${DRAFT}</think>${FINAL}`],
  ["Mistral's tags", `[THINK]${DRAFT}[/THINK]${FINAL}`],
  ["channels", `<|channel|>analysis<|message|>${DRAFT}<|end|><|channel|>final<|message|>${FINAL}`],
  ["reasoning that names its tag", `<think>I end with \`</think>\`. ${DRAFT}</think>${FINAL}`],
  ["the same answer twice", `${FINAL}\n${fenced(JSON.stringify(JSON.parse(FINAL), null, 2))}`],
  ["quoted data", `The order is {"id": 7}, so:\r\n${fenced(FINAL)}`],
])("takes the final answer from a reply with %s", async (_, reply) => {
  expect((await ask({ model: saying(reply) })).output).toEqual({ answer: "billing" });
});

test.each([
  ["two answers", `${DRAFT}\n${FINAL}`, "more than one answer"],
  ["a fenced answer and a bare one", `${fenced(DRAFT)}\nOr rather {"answer":"billing"}`, "more than one answer"],
  ["an answer and a failure", `${DRAFT} {"status":"failed","reason":"No."}`, "more than one answer"],
  ["a key given twice", '{"output":{"answer":"billing","\\u0061nswer":"support"}}', "a key twice"],
  ["reasoning that never ends", `<think>${fenced(DRAFT)}`, "never ends its reasoning"],
  ["second thoughts that never end", `${DRAFT}<think>Or not`, "never ends its reasoning"],
  ["nothing after its reasoning", `${DRAFT}</think>`, "not JSON"],
  ["a whole draft and a broken answer", `${fenced(DRAFT)}\n{"output":{"answer":"bil`, "not JSON"],
  ["a whole draft and an answer in single quotes", `${DRAFT} No: {'answer': 'billing'}`, "not JSON"],
  ["an answer inside broken JSON", '{"status":"failed", oops "output":{"answer":"support"}}', "not JSON"],
])("asks again after a reply with %s", async (_, reply, words) => {
  const model = saying(reply, json("again"));
  expect((await ask({ model })).output).toEqual({ answer: "again" });
  expect(model.calls[1].messages.at(-1).text).toContain(words);
});

describe("a summary in words", () => {
  const state = defineState({ notes: fact(z.string()), brief: output(z.string()) });
  const retry = { attempts: 2, backoffMs: 0 };
  const step = state.summary("shorten", { from: "notes", to: "brief", maxTokens: 30, retry });

  test.each([
    ['<think>Say {"brief":"No."}?</think>\n\nRust.', "Rust."],
    ["Keep it short.\n</think>\nRust.", "Rust."],
    ["The model writes `</think>` last.", "The model writes `</think>` last."],
    ["<think>Keep it short.", "Asked again."],
    ["<think>Keep it short.</think>", "Asked again."],
    ["The model writes </think> last.", "Asked again."],
    ["It thinks between <think> and </think> tags.", "Asked again."],
    ['Here: {"output":{"brief":"Ru', "Asked again."],
  ])("never holds reasoning, nor loses words to a tag: %j", async (reply, brief) => {
    const model = saying(reply, "Asked again.");
    expect((await step.invoke({ notes: "Rust was found. ".repeat(40) }, { model })).output).toEqual({ brief });
  });
});

describe("whatever a reply holds", () => {
  const PIECES = ["<think>", "</think>", "```", "\n", "{", "}", '"', "\\", ":", "[", "<!--", "“", " ", "a", DRAFT];
  const noise = (pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 20 }).map((parts) => parts.join(""));
  const check = (...property) => fc.assert(fc.property(...property), { seed: 11, numRuns: 500 });
  const find = (reply) => findAnswer(reply, ["output"]);

  test("tags, fences and answers inside a JSON string are text", () => {
    check(noise(PIECES), fc.constantFrom("", "Sure: ", `${DRAFT}</think>`), (text, before) => {
      expect(find(before + fenced(json(text)))).toEqual({ json: { output: { answer: text } } });
    });
  });

  test("a draft is never taken in place of the answer that follows it", () => {
    check(noise(PIECES), (before) => {
      const found = find(`${before}\n${FINAL}`);
      if ("json" in found) expect(found.json).toEqual(JSON.parse(FINAL));
    });
  });

  // Quadratic work on any of these would outlast the test's time limit.
  test.each(["\n", "“", "<!--", "{", '{"a":', '{"', '{"a\\"', "{ ", "<think ", "</think>", "{}", "```\n"])(
    "an open fence and 200,000 of %j are read to the end",
    (piece) => {
      const reply = `\`\`\`json\n${piece.repeat(200_000)}\n</think>${FINAL}`;
      expect(dropReasoning(reply).objects).toEqual([JSON.parse(FINAL)]);
    },
  );
});
