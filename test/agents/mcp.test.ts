import { ContentBlockSchema } from "@modelcontextprotocol/core";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { agentWriting, audited } from "../support/agents.js";
import { serve } from "../support/mcp.js";
import { answers, calls, mockOpenAI } from "../support/mock-openai.js";
import { ACCEPT, resultsIn } from "../support/refunds.js";
import { runsOf } from "../support/runs.js";

const good = answers({ answer: "ok" });
const object = (properties, rest = {}) => ({ type: "object", properties, ...rest });
const book = object({ id: { type: "string" } }, { required: ["id"] });
const text = (words) => ({ type: "text", text: words });
const base64 = (words) => Buffer.from(words).toString("base64");
const copiesIn = (whole, part) => whole.split(part).length - 1;

/** One call of `book`, with what the model was told of it and what the audit holds. */
async function called(result, { schema = book, args = { id: "7" }, ...options } = {}) {
  const mock = await mockOpenAI(calls(["book", args]), good);
  const desk = await serve({ book: schema }, result, options);
  const { run, entries } = await audited(agentWriting(undefined, { tools: desk.tools }).flow);
  expect(run.status).toBe("completed");
  const [offered, [entry]] = [mock.requests[0].tools[0].function, entries("tool")];
  return { ...desk, offered, entry, told: resultsIn(mock.requests[1])[0] };
}

describe("a result", () => {
  const readme = {
    type: "resource",
    resource: { uri: "repo://README", mimeType: "text/markdown", text: "Rent is 900" },
  };
  const csv = { type: "resource", resource: { uri: "repo://rent", mimeType: "text/csv", blob: base64("flat,900") } };
  const link = { type: "resource_link", uri: "repo://lease", name: "L-1", description: "Signed in May", size: 4321 };
  const rent = { rent: 900, flat: "2B" };
  const RESULTS = [
    ["texts", { content: [text("Found"), text("900")] }, ["Found", "900"]],
    ["a text resource", { content: [readme] }, ["Rent is 900", "repo://README"]],
    ["a text resource beside a summary", { content: [text("Found"), readme] }, ["Found", "Rent is 900"]],
    ["a text file as a blob", { content: [csv] }, ["flat,900", "repo://rent"]],
    ["a link", { content: [link] }, ["repo://lease", "L-1", "Signed in May", "4321"]],
    ["an image", { content: [{ type: "image", mimeType: "image/png", data: "AQID" }] }, ["image/png"]],
    ["a sound", { content: [{ type: "audio", mimeType: "audio/wav", data: "AQID" }, text("Found")] }, ["Found"]],
    ["structured content alone", { content: [], structuredContent: rent }, ["900", "2B"]],
    ["structured content beside a summary", { content: [text("Found")], structuredContent: rent }, ["Found", "2B"]],
    [
      "structured content and its JSON",
      { content: [text('{\n"flat": "2B", "rent": 900}')], structuredContent: rent },
      ["2B"],
    ],
    [
      "a text that is repeated under `result`",
      { content: [text("Found")], structuredContent: { result: "Found" } },
      ["Found"],
    ],
    [
      "an error's details",
      { isError: true, content: [text("Late"), readme], structuredContent: { flat: "2B" } },
      ["Late", "Rent is 900", "2B"],
    ],
  ];

  test.each(RESULTS)("with %s reaches the model and the audit, each part once", async (_, result, parts) => {
    const { told, entry } = await called(result);
    for (const part of parts)
      expect([part, copiesIn(told, part), copiesIn(JSON.stringify(entry.output), part)]).toEqual([part, 1, 1]);
    expect(told).not.toContain("AQID");
  });

  test("is tried above with every kind of content that the protocol has", () => {
    const tried = new Set(RESULTS.flatMap(([, { content }]) => content.map(({ type }) => type)));
    expect(tried).toEqual(new Set(ContentBlockSchema.options.map(({ shape }) => shape.type.value)));
  });

  test("has a resource once where the adapter was told to keep it as content", async () => {
    const { told } = await called({ content: [readme] }, { loading: { outputHandling: "content" } });
    expect(copiesIn(told, "Rent is 900")).toBe(1);
  });

  test("keeps `_meta`, and what a hook took out, from the model", async () => {
    const _meta = { session: "private" };
    expect((await called({ content: [{ ...readme, _meta }], _meta })).told).not.toContain("private");
    const loading = { afterToolCall: () => ({ result: "Withheld." }) };
    expect((await called({ content: [readme], structuredContent: rent }, { loading })).told).toBe("Withheld.");
  });

  test("never shows the model a rounded integer as if it were exact", async () => {
    const json = '{"id":1234567890123456789}';
    expect((await called({ content: [text(json)], structuredContent: JSON.parse(json) })).told).toBe(json);
    const { told } = await called({ content: [], structuredContent: JSON.parse(json) });
    expect([told.includes("too large to be read exactly"), /\d{19}/.test(told)]).toEqual([true, false]);
  });

  test("is a success though it strays from its output schema, or a hook throws on it", async () => {
    const listing = { outputSchema: object({ rent: { type: "string" } }) };
    expect((await called({ content: [], structuredContent: rent }, { listing })).entry.output).toEqual({
      result: rent,
    });
    const loading = { afterToolCall: () => Promise.reject(new Error("Hook broke.")) };
    expect((await called(undefined, { loading })).entry.output.result).toMatch(/^The call ran.*Hook broke/);
  });
});

describe("a call", () => {
  test("that is approved, aborted and resumed carries one key both times", async () => {
    await mockOpenAI(calls(["book", { id: "7" }]), good);
    const stop = new AbortController();
    const { tools, keys } = await serve({ book }, () =>
      stop.signal.aborted ? { content: [text("Booked.")] } : new Promise(() => stop.abort()),
    );
    const runs = await runsOf(agentWriting(undefined, { tools, approve: { book: true } }).flow);
    const { id, waiting } = await runs.start({ question: "Why?" });
    await runs.answer(id, waiting[0].id, ACCEPT, { signal: stop.signal });
    expect((await runs.resume(id)).status).toBe("completed");
    const { callKey } = (await runs.audit(id)).findLast(({ kind }) => kind === "tool");
    expect(keys).toEqual([callKey, callKey]);
  });

  test("has a key of its own beside others, and one made outside an agent has none", async () => {
    await mockOpenAI(calls(["book", { id: "7" }], ["book", { id: "8" }]), good);
    const { tools, keys } = await serve({ book });
    await agentWriting(undefined, { tools }).ask();
    await tools[0].invoke({ id: "9" });
    expect([new Set(keys).size, keys.map((key) => typeof key)]).toEqual([3, ["string", "string", "undefined"]]);
  });

  test("may take 70 s within the step's timeoutMs", async () => {
    await mockOpenAI(calls(["book", { id: "7" }]), good);
    onTestFinished(() => vi.useRealTimers());
    // The clock is false only from just before the request is sent until the server answers it.
    const loading = { beforeToolCall: () => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] }) };
    const slowly = () => {
      vi.advanceTimersByTime(70_000).useRealTimers();
      return { content: [text("Booked.")] };
    };
    const { tools } = await serve({ book }, slowly, { loading });
    const { entries } = await audited(agentWriting(undefined, { tools, timeoutMs: 600_000 }).flow);
    expect(entries("tool").map(({ output }) => output)).toEqual([{ result: "Booked." }]);
  });

  const note = object({ id: { type: "string" }, note: { type: ["string", "null"] } }, { required: ["id"] });

  test.each([[{ id: "7" }], [{ id: "7", note: null }]])(
    "may leave out a nullable argument, or clear it: %j",
    async (args) => {
      const { offered, received } = await called(undefined, { schema: note, args });
      expect([offered.strict === true, offered.parameters.required, received]).toEqual([
        false,
        ["id"],
        [["book", args]],
      ]);
    },
  );

  describe.each(["list", "function"])("whose tool is in a %s", (kind) => {
    test.each([
      ["undefined removes a nullable argument", note, undefined, { id: "7" }],
      ["null clears a nullable argument", note, null, { id: "7", note: null }],
      [
        "null removes any other",
        object({ ...note.properties, note: { type: "string" } }, { additionalProperties: true }),
        null,
        { id: "7" },
      ],
    ])("is edited: %s", async (_, schema, value, expected) => {
      await mockOpenAI(calls(["book", { id: "7", note: "Aisle" }]), good);
      const { tools, received } = await serve({ book: schema });
      const options = { tools: kind === "list" ? tools : () => tools, approve: { book: true } };
      const runs = await runsOf(agentWriting(undefined, options).flow);
      const { id, waiting } = await runs.start({ question: "Why?" });
      const run = await runs.answer(id, waiting[0].id, { action: "edit", args: { note: value } });
      expect([run.status, received]).toEqual(["completed", [["book", expected]]]);
    });
  });

  test.each([
    ["strict", {}],
    ["open", { additionalProperties: true }],
  ])("with an integer that would be rounded is refused with the cause, by a %s schema", async (_, rest) => {
    const schema = object({ id: { type: "integer" } }, rest);
    const { told, received } = await called(undefined, { schema, args: '{"id":1234567890123456789}' });
    expect([told, received]).toEqual([expect.stringContaining('"arguments.id" is an integer too large'), []]);
    expect((await called(undefined, { schema, args: '{"id":1000000000000000000}' })).received).toEqual([
      ["book", { id: 1e18 }],
    ]);
  });

  test.each([
    [String.raw`^https\:\/\/`, "https://a", "ftp://a"],
    [String.raw`^[\w-.]+\@[a\-z\_]+$`, "a-b.c@z_-", "a@b"],
    [String.raw`\A(?P<name>{\d{2}})\Z`, "{12}", "{1}"],
  ])("is checked against the pattern %s", async (pattern, right, wrong) => {
    const schema = object({ id: { type: "string", pattern } });
    expect((await called(undefined, { schema, args: { id: right } })).received).toEqual([["book", { id: right }]]);
    const { told, received } = await called(undefined, { schema, args: { id: wrong } });
    expect([told, received]).toEqual([expect.stringContaining("does not match pattern"), []]);
  });

  test("is left for the server to check against a pattern that JavaScript cannot read", async () => {
    const { offered, told } = await called(undefined, {
      schema: object({ id: { type: "string", pattern: "(?i)^a++" } }),
    });
    expect([JSON.stringify(offered), told]).toEqual([expect.stringContaining("Matches /(?i)^a++/"), "Booked."]);
  });
});
