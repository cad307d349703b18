import { MemorySaver } from "@langchain/langgraph";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineState, fact, output, workflow } from "../../../src/index.js";
import { authenticateTokens, createHandler } from "../../../src/tooling/server/index.js";
import { agentWriting } from "../../support/agents.js";
import { mockOpenAI, says } from "../../support/mock-openai.js";
import { open, runsOf, thrownBy } from "../../support/runs.js";
import { INPUT, sketch } from "../../support/sketch.js";

const TOO_MANY = expect.stringContaining("more than 5,000,000 values");
const doubled = (wrap) => Array.from({ length: 40 }).reduce(wrap, "leaf-1234");

/** Takes a value of this schema as an input, then as an event, then as an answer. */
function taking(schema, options) {
  const state = defineState({
    given: fact(schema.optional(), options),
    sent: fact(schema, options),
    said: fact(schema, options),
  });
  const flow = [
    state.event("hear", { writes: ["sent"] }),
    state.human("ask", { reads: [], writes: ["said"], question: "Well?" }),
  ];
  return workflow({ name: "taking", state, input: ["given?"], result: ["sent"], flow });
}

describe.each([
  ["lists", z.any(), (a) => [a, a], {}],
  ["objects, in a schema that reads them all", z.json(), (a) => ({ left: a, right: a }), {}],
  ["maps, in a sensitive field", z.unknown(), (a) => new Map([[a, a]]), { sensitive: true }],
])("a value doubled 40 times in %s", (_, schema, wrap, options) => {
  const value = doubled(wrap);

  test("is refused as an input, an event and an answer", async () => {
    const flow = taking(schema, options);
    const runs = await runsOf(flow);
    const { id } = await runs.start({});
    const refusals = [
      await thrownBy(() => runs.start({ given: value })),
      await thrownBy(() => runs.send(id, "hear", { sent: value })),
    ];
    const { waiting } = await runs.send(id, "hear", { sent: 1 });
    refusals.push(await thrownBy(() => runs.answer(id, waiting[0].id, { said: value })));
    refusals.push(await thrownBy(() => runs.rerun(id, { input: { given: value } })));
    for (const checkpointer of [undefined, new MemorySaver()]) {
      const graph = flow.compile({ checkpointer });
      refusals.push(await thrownBy(() => graph.invoke({ given: value }, { configurable: { thread_id: "t" } })));
    }
    expect(refusals.map(({ message }) => message)).toEqual(Array(6).fill(TOO_MANY));
  });

  test("fails the step that writes it", async () => {
    const fields = { x: output(schema, options) };
    const runs = await runsOf(sketch(({ step }) => [step("a", "", "x", { values: { x: value } })], { fields }));
    expect((await runs.start(INPUT)).error).toMatchObject({ code: "contract_violation", message: TOO_MANY });
  });
});

test("a cycle in a part that the schema leaves out does no harm", async () => {
  const order = { id: "A" };
  const runs = await runsOf(taking(z.object({ id: z.string() })));
  expect((await runs.start({ given: Object.assign(order, { self: order }) })).status).toBe("waiting");
});

describe("over HTTP", () => {
  async function serving(schema) {
    const [db, flow] = [await open(), taking(schema)];
    const token = "t".repeat(40);
    const authenticate = authenticateTokens({ [token]: { name: "olga", tenant: "acme", roles: ["operator"] } });
    const handler = createHandler({ db, workflows: [flow], authenticate });
    async function post(path, body) {
      const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
      const response = await handler(new Request(`http://localhost/api${path}`, { method: "POST", headers, body }));
      return { http: response.status, ...(await response.json()) };
    }
    return { post, runs: db.tenant("acme").runs(flow) };
  }

  test("24 MB of empty objects is refused by its count", async () => {
    const { post, runs } = await serving(z.any());
    const refusal = await post("/runs", `{"workflow":"taking","input":{"given":[${"{},".repeat(8e6)}{}]}}`);
    expect([refusal, (await runs.list()).runs]).toMatchObject([{ http: 400, message: TOO_MANY }, []]);
  });

  test.each([
    [z.bigint(), "1234567890123456789", 1234567890123456789n],
    [z.union([z.number(), z.bigint()]), "1234567890123456789", 1234567890123456789n],
    [z.any(), "1234567890123456789", 1234567890123456789n],
    [z.bigint(), "1000000000000000000", 10n ** 18n],
    [z.number(), "1000000000000000000", 1e18],
  ])("a large integer in an event is exact where its schema can hold it: %#", async (schema, digits, expected) => {
    const { post, runs } = await serving(z.object({ id: schema }));
    const { id } = await runs.start({});
    const { waiting } = await post(`/runs/${id}/events/hear`, `{"value":{"sent":{"id":${digits}}}}`);
    expect((await runs.answer(id, waiting[0].id, { said: { id: expected } })).result).toEqual({
      sent: { id: expected },
    });
  });

  test.each([z.number(), z.int(), z.coerce.number(), z.preprocess(Number, z.number()), z.json()])(
    "a large integer in an event is refused with the cause where it would be rounded: %#",
    async (schema) => {
      const { post, runs } = await serving(z.object({ ids: z.array(schema) }));
      const { id } = await runs.start({});
      const { message } = await post(`/runs/${id}/events/hear`, '{"value":{"sent":{"ids":[1,1234567890123456789]}}}');
      expect(message).toContain('"sent.ids[1]" is an integer too large');
    },
  );
});

test("a large integer in a model's answer is exact in a BigInt, and asked for again in a number", async () => {
  const mock = await mockOpenAI(says('{"output":{"id":1234567890123456789}}'));
  expect((await agentWriting({ id: z.bigint() }).ask()).output).toEqual({ id: 1234567890123456789n });
  const { message } = await thrownBy(() => agentWriting({ id: z.number() }).ask());
  expect([message, mock.requests.length]).toEqual([expect.stringContaining("integer too large"), 4]);
});

describe("an input of 100,001 items", () => {
  const input = { given: "", list: Array(100_001).fill("a") };
  const looping = sketch(({ step, each }) => [each([step("a", "item")])]);

  test.each([
    ["directly", ({ step, each }) => each([step("a", "item")]), '"each"'],
    [
      "through a call",
      ({ state }) => state.call("inner", { workflow: looping, input: { given: "given", list: "list" }, result: {} }),
      '"inner/each"',
    ],
  ])("that reaches a forEach %s is refused before any step acts", async (_, loopOf, name) => {
    const ran = [];
    const flow = sketch((parts) => [parts.step("charge"), loopOf(parts)], { ran });
    const runs = await runsOf(flow);
    const refusal = {
      code: "invalid_input",
      message: expect.stringContaining(`the limit for ${name} is 100,000 items`),
    };
    expect(await thrownBy(() => runs.start(input))).toMatchObject(refusal);
    expect(await thrownBy(() => flow.compile().invoke(input))).toMatchObject(refusal);
    expect([ran, (await runs.list()).runs]).toEqual([[], []]);
  });

  test("is taken if a step or a transform shortens it first, or a branch sends it another way", async () => {
    const loop = ({ step, each }) => each([step("a", "item")]);
    const trim = (parts) => parts.step("trim", "list", "list", { values: { list: ["a"] } });
    const choose = ({ list }) => (list.length > 100 ? "bulk" : "few");
    const flows = [
      sketch((parts) => [
        parts.state.branch("size", { reads: ["list"], choose, cases: { bulk: [], few: [loop(parts)] } }),
      ]),
      sketch((parts) => [trim(parts), loop(parts)], { fields: { list: output(z.array(z.string())) } }),
      sketch((parts) => [loop(parts)], {
        fields: { list: fact(z.array(z.string()).transform((all) => all.slice(-1))) },
      }),
    ];
    for (const flow of flows) expect((await (await runsOf(flow)).start(input)).status).toBe("completed");
  });
});
