import { describe, expect, it } from "vitest";
import { z } from "zod";
import { countTokens, fact, handoff, output, parallel } from "../../../src/index.js";
import { computeSignals } from "../../../src/tooling/insight/signals/signals.js";
import { helpDesk, reply } from "../../support/chat.js";
import { runsOf } from "../../support/runs.js";
import { prose, range, scripted, started, stateOf, toolOf } from "./workflows.js";

async function signals(state, flow, options?) {
  const { run, entries } = await started(state, flow, options);
  expect(run.error).toBeUndefined();
  return computeSignals(entries);
}

async function warnings(code, ...args) {
  return (await signals(...args)).warnings.filter((warning) => code === "any" || warning.code === code);
}

/** Step `s<i>` writes `f<i>`. */
function chain(length, readsOf, write = (index, _inputs) => prose(`w${index}x`, 40)) {
  const { state, step } = stateOf(range(length).map((index) => `f${index}`));
  const link = (index) =>
    step(`s${index}`, readsOf(index), [`f${index}`], (inputs) => ({ [`f${index}`]: write(index, inputs) }));
  return [state, range(length).map(link)];
}
const last = (index) => (index === 0 ? ["topic"] : [`f${index - 1}`]);

describe("tokens", () => {
  it("counts what each step was passed beside all that was stored by then", async () => {
    const { steps } = await signals(...chain(3, last, (index) => prose(`w${index}x`, 3000)));
    const [topic, f0, f1] = ["tides", prose("w0x", 3000), prose("w1x", 3000)].map(countTokens);
    expect(steps).toEqual([
      { step: "s0", passedTokens: topic, storedTokens: topic },
      { step: "s1", passedTokens: f0, storedTokens: topic + f0 },
      { step: "s2", passedTokens: f1, storedTokens: topic + f0 + f1 },
    ]);
  });

  it("counts a reference's value only once it is loaded, and warns of neither", async () => {
    const input = { a: prose("a"), b: prose("b"), c: prose("c") };
    const { state } = stateOf(["a", "b", "c"]);
    const taking = (name, run) => state.step(name, { reads: [], refs: ["a", "b", "c"], writes: [], run });
    const loadAll = async (refs) => void (await Promise.all(Object.values(refs).map((ref) => ref.load())));
    const found = await signals(state, [taking("holds", () => ({})), taking("loads", loadAll)], { input });
    expect(found.steps[0].passedTokens).toBeLessThan(50);
    expect(found.steps[1].passedTokens).toBe(found.steps[1].storedTokens);
    expect(found.warnings).toEqual([]);
  });

  it("includes a step that failed", async () => {
    const { state } = stateOf([]);
    const tight = state.step("tight", { reads: ["topic"], writes: [], maxInputTokens: 5, run: () => ({}) });
    const { entries } = await started(state, [tight], { input: { topic: prose("t") } });
    expect(computeSignals(entries).steps).toMatchObject([{ step: "tight", passedTokens: countTokens(prose("t")) }]);
  });
});

describe("growing_context", () => {
  const growing = (...args) => warnings("growing_context", ...args);

  it.each([3, 8])("warns once of a chain of %i that reads previousOutputs", async (length) => {
    const message = expect.stringMatching(/"previousOutputs" grows.*Read only the fields/);
    expect(await growing(...chain(length, () => ["previousOutputs"]))).toMatchObject([
      { step: `s${length - 1}`, message },
    ]);
  });

  it("warns when each step reads all earlier fields", async () => {
    const found = await growing(...chain(5, (index) => ["topic", ...range(index).map((earlier) => `f${earlier}`)]));
    expect(found).toMatchObject([{ step: "s4", message: expect.stringContaining('"f3"') }]);
  });

  it("warns of a transcript that is handed on under a new name", async () => {
    const append = (index, inputs) => `${Object.values(inputs)[0]}\n${prose(`w${index}x`, 30)}`;
    expect(await growing(...chain(4, last, append))).toHaveLength(1);
  });

  it.each([
    ["text", (log = "", line) => `${line}\n${log}`],
    ["a list of messages", (log = [], line) => [...log, { role: "assistant", content: line }]],
  ])("warns of %s that piles up across rounds", async (_, add) => {
    const { state, step } = stateOf(["log", "round"]);
    const talk = step("talk", ["log?", "round?"], ["log", "round"], ({ log, round = 0 }) => ({
      log: add(log, prose(`r${round}x`, 30)),
      round: round + 1,
    }));
    const flow = [talk, step("check", ["round"], [], () => ({}))];
    const loop = state.repeat("debate", { flow, reads: ["round"], until: ({ round }) => round === 5, max: 5 });
    expect(await growing(state, [loop])).toMatchObject([
      { step: "debate[4]/talk", message: expect.stringContaining('"log"') },
    ]);
  });

  it("is quiet about items that come in rising size", async () => {
    const { state, step } = stateOf(["pages", "page", "size", "sizes"]);
    const flow = [step("measure", ["page"], ["size"], ({ page }) => ({ size: page.length }))];
    const each = state.forEach("each", { over: "pages", as: "page", flow, collect: { sizes: "size" }, concurrency: 1 });
    const pages = range(8).map((index) => prose("p", 100 * (index + 1)));
    expect(await warnings("any", state, [each], { input: { pages } })).toEqual([]);
  });

  it("is quiet about a steady chain, an outline that becomes a draft, and tiny values", async () => {
    expect(await warnings("any", ...chain(12, last))).toEqual([]);
    expect(await warnings("any", ...chain(4, last, (index) => prose(`w${index}x`, 30 * 3 ** index)))).toEqual([]);
    const all = (index) => range(index).map((earlier) => `f${earlier}`);
    expect(await warnings("any", ...chain(5, all, (index) => index))).toEqual([]);
  });
});

describe("over_passing", () => {
  const input = { notes: prose("n", 400), draft: prose("d", 400), facts: prose("f", 400) };

  it("names a large input that is never touched, once for all items", async () => {
    const { state } = stateOf(["notes", "items", "item"]);
    const flow = [state.step("lazy", { reads: ["notes", "item"], writes: [], run: () => ({}) })];
    const each = state.forEach("each", { over: "items", as: "item", flow });
    const found = await warnings("any", state, [each], { input: { notes: input.notes, items: [1, 2, 3] } });
    expect(found).toMatchObject([
      { code: "over_passing", message: expect.stringMatching(/"notes".*Remove it from reads/) },
    ]);
  });

  it("is quiet about an input that only some items need", async () => {
    const { state } = stateOf(["notes", "items", "item"]);
    const run = (inputs) => void (inputs.item === 2 && inputs.notes);
    const flow = [state.step("picky", { reads: ["notes", "item"], writes: [], run })];
    const each = state.forEach("each", { over: "items", as: "item", flow });
    expect(await warnings("any", state, [each], { input: { notes: input.notes, items: [1, 2] } })).toEqual([]);
  });

  it("warns of an agent that is handed most of what is stored, but not of an editor", async () => {
    const found = (reads) => {
      const { state } = stateOf(["notes", "draft", "facts"], { answer: output(z.string()) });
      const agent = state.agent("edit", { reads, writes: ["answer"], instructions: "Edit." });
      return warnings("any", state, [agent], { input, model: scripted({ answer: "ok" }) });
    };
    expect(await found(["notes", "draft", "facts"])).toMatchObject([{ code: "over_passing", step: "edit" }]);
    expect(await found(["notes", "draft"])).toEqual([]);
  });

  it("gives one warning for a long chain that has the habit", async () => {
    const found = await warnings(
      "over_passing",
      ...chain(
        20,
        () => ["previousOutputs"],
        (index) => prose(`w${index}x`),
      ),
    );
    expect(found).toMatchObject([{ step: "s19", message: expect.stringContaining("17 steps") }]);
  });

  it("looks inside previousOutputs", async () => {
    const reads = (index) => (index === 3 ? ["previousOutputs"] : ["topic"]);
    const found = await warnings("any", ...chain(4, reads, (index) => prose(`w${index}x`)));
    expect(found).toMatchObject([{ code: "over_passing", step: "s3" }]);
  });
});

describe("under_passing", () => {
  const record = { name: "Ada Byron", city: "Leeds", plan: "gold" };
  const answer = { answer: output(z.string()) };
  const call = (name) => [{ name, args: { query: "c-1" } }];

  it.each([
    ["a long text", prose("doc", 40)],
    ["a record", record],
  ])("warns of a step that fetches %s again", async (_, value) => {
    const found = (reads) => {
      const { state, step } = stateOf(["customer", "again"]);
      const first = step("first", [], ["customer"], () => ({ customer: value }));
      return warnings("any", state, [first, step("second", reads, ["again"], () => ({ again: value }))]);
    };
    const message = expect.stringContaining('Add "customer" to its reads');
    expect(await found([])).toMatchObject([{ code: "under_passing", step: "second", message }]);
    expect(await found(["customer"])).toEqual([]);
  });

  it("is quiet about small values that merely agree, and about what a sibling wrote", async () => {
    expect(
      await warnings(
        "any",
        ...chain(
          4,
          () => [],
          () => "approved",
        ),
      ),
    ).toEqual([]);
    const [state, steps] = chain(
      2,
      () => [],
      () => record,
    );
    expect(await warnings("any", state, [parallel(...steps)])).toEqual([]);
  });

  it.each([
    ["a record as JSON", "crm", record, JSON.stringify(record)],
    ["a text inside its answer", "crm", prose("doc", 40), `Found: ${prose("doc", 40)}`],
    ["a number by name", "get_credit_score", 712, 712],
  ])("warns of a tool that fetches %s", async (_, name, held, result) => {
    const { state } = stateOf(["creditScore"], answer);
    const tools = [toolOf(name, () => result)];
    const agent = state.agent("ask", { reads: [], writes: ["answer"], instructions: "Go.", tools });
    const options = { input: { creditScore: held }, model: scripted(call(name), { answer: "ok" }) };
    const message = expect.stringMatching(`"${name}".*"creditScore"`);
    expect(await warnings("any", state, [agent], options)).toMatchObject([{ code: "under_passing", message }]);
  });

  it("warns of a tool call that an earlier step made", async () => {
    const { state } = stateOf([], answer);
    const tools = [toolOf("search", () => "three results")];
    const flow = ["one", "two"].map((name) =>
      state.agent(name, { reads: [], writes: ["answer"], instructions: "Go.", tools }),
    );
    const model = scripted(call("search"), { answer: "a" }, call("search"), { answer: "b" });
    const message = expect.stringContaining('"search" that "one" made');
    expect(await warnings("any", state, flow, { model })).toMatchObject([{ step: "two", message }]);
  });

  const raising = (text, reads = []) => {
    const { state, step } = stateOf(["creditScore", "score", "birthDate"], {
      ssn: fact(z.string(), { sensitive: true }),
    });
    const input = { creditScore: 712, score: 3, birthDate: "1990-01-02", ssn: "078-05-1120" };
    return warnings("any", state, [step("judge", reads, [], () => handoff({ openIssues: [text] }))], { input });
  };

  it.each([
    ["creditScore is missing", "creditScore"],
    ["No Credit Score was given", "creditScore"],
    ["Cannot see CREDIT_SCORE.", "creditScore"],
    ["Need the applicant's credit-scores", "creditScore"],
    ["What is the date of birth?", "birthDate"],
    ["SSN 078-05-1120 unconfirmed", "ssn"],
  ])("finds the field in the issue %j", async (text, field) => {
    const found = await raising(text);
    expect(found).toMatchObject([{ code: "under_passing", message: expect.stringContaining(`Add "${field}"`) }]);
    expect(found[0].message).not.toMatch(/712|078/);
  });

  it.each(["The credit score is low", "The topic is unclear", "An underscore is missing"])(
    "is quiet about %j, which names nothing that was withheld",
    async (text) => expect(await raising(text, ["creditScore"])).toEqual([]),
  );
});

it("gives every step of a long run that shares a huge value", async () => {
  const { state, step } = stateOf(["items", "item"]);
  const each = state.forEach("each", { over: "items", as: "item", flow: [step("read", ["topic"], [], () => ({}))] });
  const { entries } = await started(state, [each], { input: { topic: "small", items: [0] } });
  const topic = "tide and time ".repeat(2_000_000);
  const read = entries.find(({ kind }) => kind === "step");
  const many = range(5000).map((index) => ({ ...read, seq: index + 2, step: `each[${index}]/read`, input: { topic } }));
  const { steps, warnings } = computeSignals([{ ...entries[0], input: { topic, items: range(5000) } }, ...many]);
  expect(steps).toHaveLength(5000);
  expect(steps[4999].passedTokens).toBe(countTokens(topic));
  expect(warnings).toEqual([]);
});

it("takes neither a conversation's growth nor a lookup in each of its turns for a fault", async () => {
  const offline = async ({ messages }, { callTool }) => {
    await callTool("orders", { query: 1 });
    return handoff({ reply: `${messages.at(-1).content} ${prose("reply", 60)}` });
  };
  const tools = [toolOf("orders", () => "A-1")];
  const runs = await runsOf(helpDesk({ tools, approve: {}, readOnly: ["orders"], offline }).flow);
  let run = await runs.start({ messages: "Hi" });
  for (const turn of range(5)) run = await reply(runs, run, { done: false, message: `Turn ${turn}` });
  const { steps, warnings } = computeSignals(await runs.audit(run.id));
  expect([steps.length, warnings]).toEqual([11, []]);
});
