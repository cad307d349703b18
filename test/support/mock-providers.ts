// Providers on loopback. Each refuses what its documentation says that it refuses, calls the first tool that it is
// offered, and then answers with that tool's result.
import { tool } from "@langchain/core/tools";
import { z } from "zod";
import { callModel } from "../../src/agents/models/call.js";
import { agentWriting } from "./agents.js";
import { events, fails, message, piecesOf, toJsonText } from "./mock-openai.js";

export const double = tool(({ n }) => n * 2, { name: "double", schema: z.object({ n: z.number().positive() }) });

/** What an agent with that tool answers, on this model. */
export async function askWithTool(model, options = {}) {
  return (await agentWriting(undefined, { tools: [double], ...options }).ask({ model })).output.answer;
}

export const question = { role: "user", content: "Why?" };

/** One request, as an agent makes it. */
export function call(model, request = {}) {
  const { signal } = new AbortController();
  return callModel(model, { system: "Say.", messages: [question], tools: [], signal, ...request });
}

const ARGS = { n: 21 };
const answerWith = (result = "no tool was called") => JSON.stringify({ output: { answer: result } });
const refuses = (words) => fails(400, { message: words });
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** A Chat Completions server that sends `fields` with its call, `callFields` on it, and insists on having both back. */
export const chatServer =
  (fields = {}, callFields = {}) =>
  ({ messages, tools, response_format }) => {
    const asked = messages.find(({ tool_calls }) => tool_calls);
    if (asked) {
      const lost = (sent, back) => Object.keys(sent).filter((key) => !same(sent[key], back[key]));
      const missing = [...lost(fields, asked), ...lost(callFields, asked.tool_calls[0])];
      if (missing.length > 0) return refuses(`${missing} must be passed back.`);
    }
    // vLLM and Ollama hold the whole reply to a format, so no call can be written.
    if (asked || !tools || response_format) return message({ content: answerWith(asked && messages.at(-1).content) });
    const made = { name: tools[0].function.name, arguments: JSON.stringify(ARGS) };
    return message(
      { ...fields, tool_calls: [{ id: "c1", type: "function", function: made, ...callFields }] },
      "tool_calls",
    );
  };

export const responseMessage = (text, phase?) => ({
  type: "message",
  role: "assistant",
  phase,
  content: [{ type: "output_text", text, annotations: [] }],
});

/** A reply of the Responses API with these items. */
export const responds =
  (...output) =>
  ({ stream }) => {
    const response = { id: "resp_1", object: "response", status: "completed", output };
    if (!stream) return { body: response };
    const pieces = output.flatMap((item, output_index) => [
      { type: "response.output_item.added", output_index, item },
      ...piecesOf(item.content?.[0].text).map((delta) => ({
        type: "response.output_text.delta",
        content_index: 0,
        delta,
      })),
    ]);
    return events([...pieces, { type: "response.completed", response }]);
  };

export function responsesServer(request) {
  const { input, tools } = request;
  if (!input) return refuses("Function tools are not supported in /v1/chat/completions. Please use /v1/responses.");
  const reasoning = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
  const result = input.find(({ type }) => type === "function_call_output");
  if (!result) {
    const { name } = tools.find(({ type }) => type === "function");
    const made = { type: "function_call", id: "fc_1", call_id: "c1", name, arguments: JSON.stringify(ARGS) };
    return responds(reasoning, made)(request);
  }
  const at = input.findIndex(({ type, call_id }) => type === "function_call" && call_id === result.call_id);
  if (!same(input[at - 1], reasoning)) return refuses("A function_call came without its reasoning item.");
  return responds(responseMessage(answerWith(result.output)))(request);
}

function streamAnthropic({ content, stop_reason, container, ...head }) {
  const deltas = (type, key, text) => piecesOf(text).map((piece) => ({ type, [key]: piece }));
  const open = (block) => {
    const { type, text, citations = [], thinking, signature, input } = block;
    const cited = citations.map((citation) => ({ type: "citations_delta", citation }));
    if (type === "text") return [{ type, text: "" }, [...cited, ...deltas("text_delta", "text", text)]];
    if (input) return [{ ...block, input: {} }, deltas("input_json_delta", "partial_json", toJsonText(input))];
    if (type !== "thinking") return [block, []];
    const signed = [...deltas("thinking_delta", "thinking", thinking), { type: "signature_delta", signature }];
    return [{ type, thinking: "", signature: "" }, signed];
  };
  return events([
    { type: "message_start", message: { ...head, content: [], stop_reason: null } },
    ...content
      .map(open)
      .flatMap(([content_block, deltas], index) => [
        { type: "content_block_start", index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ]),
    { type: "message_delta", delta: { stop_reason, container }, usage: { output_tokens: 7 } },
    { type: "message_stop" },
  ]);
}

/** A reply of Anthropic's with these blocks. */
export const anthropicSays =
  (content, stop_reason = "end_turn", rest = {}) =>
  ({ stream }) => {
    const head = { id: "msg_1", type: "message", role: "assistant", usage: { input_tokens: 11, output_tokens: 7 } };
    const body = { ...head, content, stop_reason, ...rest };
    return stream ? streamAnthropic(body) : { body: toJsonText(body) };
  };

export function anthropicServer({ messages, tools = [], stream }) {
  const thinking = { type: "thinking", thinking: "I should use the tool.", signature: "signed" };
  const blocks = messages.flatMap(({ content }) => content);
  const [result, use] = ["tool_result", "tool_use"].map((type) => blocks.find((block) => block.type === type));
  if (blocks.some(({ text }) => text === "")) return refuses("text content blocks must be non-empty");
  if (use && !/^[\w-]+$/.test(use.id)) return refuses("tool_use.id: String should match pattern");
  if (use?.id === "toolu_1" && !same(messages[1].content, [thinking, { ...use, input: ARGS }])) {
    return refuses("thinking blocks cannot be modified");
  }
  const offered = tools.find(({ input_schema }) => input_schema);
  const calls = offered && !result;
  const last = calls
    ? { type: "tool_use", id: "toolu_1", name: offered.name, input: ARGS }
    : { type: "text", text: answerWith(result?.content) };
  return anthropicSays([thinking, last], calls ? "tool_use" : "end_turn")({ stream });
}

/** A reply of Gemini's with these parts. Streamed, each is an event, and the reason comes in one with no content. */
export const geminiSays =
  (parts, finishReason = "STOP", rest = {}) =>
  (_, { req }) => {
    const eventOf = (...some) => ({ content: { role: "model", parts: some } });
    if (!req.url.includes("streamGenerateContent"))
      return { body: toJsonText({ candidates: [{ ...eventOf(...parts), finishReason }], ...rest }) };
    const list = [
      ...parts.map((part) => ({ candidates: [eventOf(part)] })),
      { candidates: [{ finishReason }], ...rest },
    ];
    return events(list);
  };

export function geminiServer({ contents, tools = [] }, { req }) {
  const [offered] = tools.flatMap(({ functionDeclarations = [] }) => functionDeclarations);
  const unknown = JSON.stringify(offered?.parameters ?? {}).match(/exclusiveMinimum|\$ref|additionalProperties/);
  if (unknown) return refuses(`Invalid JSON payload received. Unknown name "${unknown}"`);
  const sent = contents.flatMap(({ parts }) => parts);
  if (sent.some((part) => part.functionCall && part.thoughtSignature !== "signed")) {
    return refuses("Function call is missing a thought_signature");
  }
  const result = sent.find((part) => part.functionResponse)?.functionResponse.response.result;
  const part =
    offered && !result
      ? { functionCall: { name: offered.name, args: ARGS }, thoughtSignature: "signed" }
      : { text: answerWith(result) };
  const content = { role: "model", parts: [{ text: 'Maybe {"answer":"no"}', thought: true }, part] };
  const body = { candidates: [{ content, finishReason: "STOP" }] };
  return req.url.includes("streamGenerateContent") ? events([body]) : { body };
}

export function ollamaServer({ messages, tools, format }) {
  const result = messages.find(({ role }) => role === "tool")?.content;
  const said =
    tools && !format && !result
      ? { content: "", tool_calls: [{ function: { name: tools[0].function.name, arguments: ARGS } }] }
      : { content: answerWith(result) };
  const lines = [{ content: "", thinking: "Hm." }, said].map((part) => ({ message: part, done: false }));
  const end = { message: { content: "" }, done: true, done_reason: "stop", prompt_eval_count: 11, eval_count: 7 };
  return { body: [...lines, end].map((line) => `${JSON.stringify(line)}\n`).join("") };
}
