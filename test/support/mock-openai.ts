// A loopback server that speaks OpenAI's Chat Completions, and refuses a schema that strict mode would refuse.
import { createServer } from "node:http";
import { onTestFinished, vi } from "vitest";

const FORMATS = {
  "date-time": "2026-01-31T09:30:00Z",
  date: "2026-01-31",
  time: "09:30:00Z",
  duration: "P3D",
  email: "someone@example.com",
  hostname: "example.com",
  ipv4: "192.0.2.1",
  ipv6: "2001:db8::1",
  uuid: "3b241101-e2bb-4255-8caf-4136c566a962",
};
const NUMBER = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum"];
const KEYWORDS = {
  string: ["pattern", "format", "minLength", "maxLength", "enum"],
  number: NUMBER,
  integer: NUMBER,
  boolean: ["enum"],
  null: [],
  array: ["items", "minItems", "maxItems"],
  object: ["properties", "required", "additionalProperties"],
};

/** Every way in which a JSON Schema breaks the rules of strict mode. It shares no code with Baton's translation. */
export function strictFaults(root) {
  const faults = root?.type === "object" ? [] : ["the root is not an object"];
  function visit(node, at, depth) {
    const fault = (what) => faults.push(`${at}: ${what}`);
    const only = (allowed) => {
      for (const key of Object.keys(node)) if (!allowed.includes(key)) fault(`"${key}" is not permitted`);
    };
    if (typeof node !== "object" || node === null) return fault("is not a schema");
    if (node.$ref) {
      if (node.$ref !== "#" && !root.$defs?.[node.$ref.replace("#/$defs/", "")]) fault("the reference leads nowhere");
      return only(["$ref"]);
    }
    if (node.anyOf) {
      if (node.anyOf.length === 0) fault("anyOf is empty");
      for (const [index, option] of node.anyOf.entries()) visit(option, `${at}|${index}`, depth);
      return only(["anyOf", "description"]);
    }
    if (!KEYWORDS[node.type]) return fault("has no type");
    only(["type", "description", ...KEYWORDS[node.type], ...(node === root ? ["$defs"] : [])]);
    if (node.format && !FORMATS[node.format]) fault(`the format "${node.format}" is unknown`);
    if (/\(\?<?[=!]|\\[1-9]/.test(node.pattern ?? "")) fault("the pattern looks around or back");
    if (node.enum?.length === 0 || node.enum?.length > 1000) fault("the enum is empty or too long");
    if (node.type === "array") visit(node.items, `${at}[]`, depth);
    if (node.type !== "object") return;
    const keys = Object.keys(node.properties ?? {});
    if (depth > 10) fault("is nested too deeply");
    if (!node.properties || node.additionalProperties !== false) fault("is open to other keys");
    if (String(keys.toSorted()) !== String(node.required?.toSorted())) fault("does not require every key");
    for (const key of keys) visit(node.properties[key], `${at}.${key}`, depth + 1);
  }
  visit(root, "$", 1);
  for (const [name, node] of Object.entries(root?.$defs ?? {})) visit(node, name, 1);
  return faults;
}

/** The plainest value that fits a strict schema: first options, and lists as short as they may be. */
export function sampleOf(node, root = node) {
  if (node.$ref) return sampleOf(root.$defs[node.$ref.replace("#/$defs/", "")], root);
  if (node.anyOf) return sampleOf(node.anyOf.find((option) => !option.$ref) ?? node.anyOf[0], root);
  if (node.enum) return node.enum[0];
  if (node.type === "object") {
    return Object.fromEntries(Object.entries(node.properties).map(([key, part]) => [key, sampleOf(part, root)]));
  }
  if (node.type === "array") return Array.from({ length: node.minItems ?? 0 }, () => sampleOf(node.items, root));
  if (node.type === "string")
    return FORMATS[node.format] ?? "text".padEnd(node.minLength, "s").slice(0, node.maxLength);
  if (node.type === "boolean") return true;
  if (node.type === "null") return null;
  return Math.min(node.maximum ?? Infinity, Math.max(1, node.minimum ?? 1, (node.exclusiveMinimum ?? 0) + 1));
}

/** A reply with this assistant message. */
export function message(fields, finishReason = "stop") {
  const choice = { index: 0, message: { role: "assistant", content: null, ...fields }, finish_reason: finishReason };
  const usage = { prompt_tokens: 11, completion_tokens: 7, total_tokens: 18 };
  return { body: { id: "chatcmpl-mock", object: "chat.completion", model: "mock-1", choices: [choice], usage } };
}

/** A reply whose content is this text, or this value as JSON. */
export function says(content) {
  return message({ content: typeof content === "string" ? content : JSON.stringify(content) });
}

/** A reply that hands off this output, with any other keys of the envelope. */
export function answers(output, envelope = {}) {
  return says({ status: "completed", output, ...envelope });
}

let lastCall = 0;

/** A reply that calls tools, each given as `[name, arguments]`. */
export function calls(...tools) {
  const list = tools.map(([name, args]) => ({
    id: `call_${++lastCall}`,
    type: "function",
    function: { name, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  }));
  return message({ tool_calls: list }, "tool_calls");
}

export function fails(status, error = {}, headers = {}) {
  return { status, headers, body: { error: { message: "The mock failed.", type: "error", code: null, ...error } } };
}

/** The schema of the answer: the request's format or, where it has none, the end of its system message. */
export function schemaOf(request) {
  return request.response_format?.json_schema.schema ?? JSON.parse(request.messages[0].content.split("\n").at(-1));
}

/** A reply made from the request's own schema. */
export function fromSchema(request) {
  return says(sampleOf(schemaOf(request)));
}

/** All the text of a request's messages. */
export function promptOf(request) {
  return request.messages.map(({ content }) => content ?? "").join("\n");
}

/** JSON in which a BigInt is a bare number. */
export const toJsonText = (value) =>
  JSON.stringify(value, (_, part) => (typeof part === "bigint" ? `<${part}n>` : part)).replace(/"<(-?\d+)n>"/g, "$1");

/** A reply of server-sent events. */
export function events(list, end = "") {
  const lines = list.map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${toJsonText(event)}\n\n`);
  return { headers: { "content-type": "text/event-stream" }, body: lines.join("") + end };
}

/** A text in pieces of a few characters, as a stream brings it. */
export const piecesOf = (text) => text?.match(/.{1,5}/gsu) ?? [];

/** The same completion, streamed. */
function streamed({ choices: [{ message: whole, finish_reason, error }], usage, ...head }) {
  const { content, refusal, reasoning_content, tool_calls = [], ...rest } = whole;
  const deltas = [
    rest,
    ...Object.entries({ reasoning_content, content, refusal }).flatMap(([key, text]) =>
      piecesOf(text).map((piece) => ({ [key]: piece })),
    ),
    ...tool_calls.flatMap(({ function: { name, arguments: args }, ...call }, index) => [
      { tool_calls: [{ ...call, index, function: { name, arguments: "" } }] },
      ...piecesOf(args).map((piece) => ({ tool_calls: [{ index, function: { arguments: piece } }] })),
    ]),
  ];
  const choices = [...deltas.map((delta) => ({ index: 0, delta })), { index: 0, delta: {}, finish_reason, error }];
  const chunks = [...choices.map((choice) => ({ ...head, choices: [choice] })), { ...head, choices: [], usage }];
  return events(chunks, "data: [DONE]\n\n");
}

function refusalOf({ response_format: format, tools = [] }) {
  const schemas = [format?.json_schema, ...tools.map((tool) => tool.function ?? tool)].filter((part) => part?.strict);
  const faults = schemas.flatMap((part) => strictFaults(part.schema ?? part.parameters));
  return faults.length > 0 ? fails(400, { message: `Invalid schema: ${faults.join("; ")}` }) : undefined;
}

/**
 * Serves `script` in order and then repeats its last entry, or answers from the schema when there is none. An entry is
 * `{ status?, headers?, body }`, `{ drop: true }`, or a function of the request's body that gives one.
 */
export async function startMockOpenAI(...script) {
  const requests = [];
  const arrivals = [];
  const server = createServer(async (incoming, outgoing) => {
    const request = JSON.parse(Buffer.concat(await incoming.toArray()).toString());
    const entry = script[requests.length] ?? script.at(-1) ?? fromSchema;
    requests.push(request);
    arrivals.push({ at: Date.now(), path: incoming.url, headers: incoming.headers });
    const given = refusalOf(request) ?? (await (typeof entry === "function" ? entry(request, outgoing) : entry));
    const reply = request.stream && given.body?.choices?.length ? streamed(given.body) : given;
    if (reply.drop) return outgoing.destroy();
    outgoing.writeHead(reply.status ?? 200, { "content-type": "application/json", ...reply.headers });
    outgoing.end(typeof reply.body === "string" ? reply.body : JSON.stringify(reply.body));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const origin = `http://127.0.0.1:${server.address().port}`;
  const url = `${origin}/v1`;
  return {
    origin,
    url,
    requests,
    arrivals,
    /** For a child process. */
    env: { OPENAI_API_KEY: "sk-mock-0123456789abcdef", OPENAI_BASE_URL: url },
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}

/** The same, as the default model until the current test ends. */
export async function mockOpenAI(...script) {
  const mock = await startMockOpenAI(...script);
  for (const [name, value] of Object.entries(mock.env)) vi.stubEnv(name, value);
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await mock.close();
  });
  return mock;
}
