// Tools from a real MCP server, joined to its client in memory, and tools with zod 3 schemas.
import { tool } from "@langchain/core/tools";
import { expect, test } from "vitest";
import { z as z3 } from "zod/v3";
import { agentWriting, audited } from "../support/agents.js";
import { serve } from "../support/mcp.js";
import { answers, calls, mockOpenAI } from "../support/mock-openai.js";

const good = answers({ answer: "ok" });
const text = { type: "string" };
const object = (properties, rest = {}) => ({ type: "object", properties, ...rest });
const resultsIn = (request) => request.messages.filter(({ role }) => role === "tool").map(({ content }) => content);

const byId = object({ id: text }, { required: ["id"] });
const byMail = object({ mail: { $ref: "#/anyOf/0/properties/id" } }, { required: ["mail"] });
const needsVisa = JSON.parse('{ "if": { "required": ["abroad"] }, "then": { "required": ["visa"] } }');

test.each([
  ["a $ref to a sibling", object({ from: text, to: { $ref: "#/properties/from" } }), { to: "B" }, { to: 1 }, '.to":'],
  ["not", object({ seat: { ...text, not: { const: "1A" } } }), { seat: "2B" }, { seat: "1A" }, '.seat":'],
  ["if", object({ abroad: text, visa: text }, needsVisa), { abroad: "NZ", visa: "V" }, { abroad: "NZ" }, '"visa"'],
  ["anyOf at the root", { type: "object", anyOf: [byId, byMail] }, { mail: "m" }, {}, '"mail"'],
  ["an open object", object({ id: text }, { additionalProperties: true }), { id: "7", x: [null] }, { id: 7 }, '.id":'],
  ["an object of any keys", object({ tags: { type: "object" } }), { tags: { a: { b: 1 } } }, { tags: 1 }, '.tags":'],
])("an MCP tool with %s is sent without strict mode, and checked on return", async (_, schema, right, wrong, why) => {
  const mock = await mockOpenAI(calls(["book", wrong], ["book", right]), good);
  const { tools, received } = await serve({ book: schema, plain: byId });
  await agentWriting(undefined, { tools, approve: { "*": false } }).ask();
  const [book, plain] = mock.requests[0].tools.map((offered) => offered.function);
  expect([book.strict === true, plain.strict]).toEqual([false, true]);
  expect(Object.keys(book.parameters)).not.toContain("anyOf");
  expect(received).toEqual([["book", right]]);
  expect(resultsIn(mock.requests[1])).toEqual([expect.stringContaining(why), "Booked."]);
});

test("the model sees every argument of a union at the root, and the rule that joins them", async () => {
  const mock = await mockOpenAI(good);
  await agentWriting(
    undefined,
    await serve({ book: { type: "object", anyOf: [byId, byMail] } }).then(({ tools }) => ({ tools })),
  ).ask();
  const { description, parameters } = mock.requests[0].tools[0].function;
  expect(parameters.properties).toEqual({ id: text, mail: { $ref: "#/$defs/rules/anyOf/0/properties/id" } });
  expect(parameters.$defs.rules.anyOf[0].properties.id).toEqual(text);
  expect(description).toContain('must also match {"anyOf":');
});

test("a tool with a dotted name is offered under one that providers accept, and audited under its own", async () => {
  const callBoth = (request) => calls(...request.tools.map((offered) => [offered.function.name, { id: "7" }]));
  const mock = await mockOpenAI(callBoth, good);
  const { tools, received } = await serve({ "seats.book": byId, seats_book: byId });
  const { entries } = await audited(agentWriting(undefined, { tools, approve: { "*": false } }).flow);
  expect(received.map(([name]) => name).sort()).toEqual(["seats.book", "seats_book"]);
  expect([...new Set(entries("tool").map((entry) => entry.tool))].sort()).toEqual(["seats.book", "seats_book"]);
  expect(JSON.stringify(mock.requests)).not.toContain('"name":"seats.book"');
});

test("the model is told each wrong argument of a JSON Schema tool, and why", async () => {
  const mock = await mockOpenAI(calls(["book", { seats: "two", who: [{}], pet: "cat" }]), good);
  const who = { type: "array", items: byId };
  const schema = object({ seats: { type: "integer" }, who }, { additionalProperties: false });
  await agentWriting(undefined, { tools: [tool(() => "Booked.", { name: "book", schema })] }).ask();
  const [told] = resultsIn(mock.requests[1]);
  expect(told).toContain('"arguments.seats": Instance type "string" is invalid. Expected "integer".');
  expect(told).toContain('"arguments.who.0": Instance does not have required property "id".');
  expect(told.match(/Property "\w+"/g)).toEqual(['Property "pet"']);
});

test("an MCP server's image and embedded PDF reach the model as blocks", async () => {
  const mock = await mockOpenAI(calls(["book", { id: "7" }]), good);
  const content = [
    { type: "image", mimeType: "image/png", data: "AQID" },
    { type: "resource", resource: { uri: "file:///ticket.pdf", mimeType: "application/pdf", blob: "BAUG" } },
  ];
  await agentWriting(undefined, { tools: (await serve({ book: byId }, { content })).tools }).ask();
  expect(resultsIn(mock.requests[1])[0]).not.toMatch(/AQID|BAUG/);
  expect(mock.requests[1].messages.at(-1).content.filter(({ type }) => type !== "text")).toMatchObject([
    { image_url: { url: "data:image/png;base64,AQID" } },
    { file: { file_data: "data:application/pdf;base64,BAUG" } },
  ]);
});

test("an MCP server's error reaches the model as a failed call", async () => {
  const mock = await mockOpenAI(calls(["book", { id: "7" }]), good);
  const { tools } = await serve({ book: byId }, { isError: true, content: [{ type: "text", text: "Sold out." }] });
  await agentWriting(undefined, { tools }).ask();
  expect(resultsIn(mock.requests[1])[0]).toMatch(/^Error: .*Sold out\./);
});

const place = z3.object({ city: z3.string() });

test.each([
  ["one part used twice", z3.object({ from: place, to: place }), { from: { city: "A" }, to: { city: "B" } }],
  ["other keys", z3.object({ to: place }).passthrough(), { to: { city: "B" }, note: "Aisle" }],
  ["a union at the root", z3.union([z3.object({ to: place }), place]), { to: { city: "B" } }],
])("a zod 3 tool with %s gets all its arguments, and refuses wrong ones", async (_, schema, args) => {
  const mock = await mockOpenAI(calls(["book", args], ["book", { ...args, to: 5 }]), good);
  const received = [];
  await agentWriting(undefined, { tools: [tool((given) => received.push(given), { name: "book", schema })] }).ask();
  expect(received).toEqual([args]);
  expect(resultsIn(mock.requests[1])[1]).toMatch(/^Error: /);
});
