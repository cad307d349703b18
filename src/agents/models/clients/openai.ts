// A request through @langchain/openai, to OpenAI, Azure or a compatible server. The client drops a refusal's words and
// other servers' reasoning, and throws away a reply that does not fit the format. So its `fetch` option is used to
// add those parts to the request, and to read the reply as it came.
import type { AIMessage } from "@langchain/core/messages";
import type { ChatOpenAI } from "@langchain/openai";
import { readEnv } from "../../../core/options.js";
import type { Values } from "../../../core/values/copy.js";
import { type RawReply, readMessage } from "../reply.js";
import { type Request, type ToolSpec, tellSchema } from "../request.js";
import type { Timer } from "../time-limits.js";
import { dropForeign, toMessages } from "../turns.js";
import { readCompletion, restoreCompletions } from "./chat-completions.js";
import { type CallOptions, type Exchange, toFunction, withSettings } from "./exchange.js";
import { isResponse, readResponse, restoreItems } from "./responses.js";
import { Wire } from "./wire.js";

/** A `ChatOpenAI` has a client for each API. The other classes are one of those. */
type Client = Omit<ChatOpenAI, never> & { completions?: Client; responses?: Client };

export function isOpenAIClient(model: object): model is Client {
  return "clientConfig" in model && "completionWithRetry" in ((model as Client).completions ?? model);
}

export function isOpenAIHost(baseURL: string | null | undefined): boolean {
  return /(^|\.)(api\.openai\.com|openai\.azure\.com)$/.test(parseHost(baseURL));
}

function parseHost(baseURL: string | null | undefined): string {
  return baseURL ? (URL.canParse(baseURL) ? new URL(baseURL).hostname : baseURL) : "api.openai.com";
}

type WrapFetch = (send: typeof fetch) => typeof fetch;

function copyClient(model: Client, wrap: WrapFetch, streams: boolean, timer: Timer): Client {
  const { clientConfig, completions, responses } = model;
  const copy = withSettings(model, {
    // It is made again from `clientConfig`.
    client: undefined,
    clientConfig: { ...clientConfig, fetch: wrap(clientConfig.fetch ?? fetch) },
    timeout: model.timeout ?? timer.totalMs,
    // With `streaming`, `invoke` downloads a tokenizer. `stream` does not.
    streaming: false,
    disableStreaming: !streams,
    supportsStrictToolCalling: undefined,
    ...(completions && { completions: copyClient(completions, wrap, streams, timer) }),
    ...(responses && { responses: copyClient(responses, wrap, streams, timer) }),
  });
  // With `zdrEnabled` the client rebuilds each turn, and keeps one item of its reasoning. The parameters still follow it.
  return model.zdrEnabled
    ? withSettings(copy, { zdrEnabled: false, invocationParams: copy.invocationParams.bind(copy) })
    : copy;
}

function addFormat(body: Values, schema: Request["schema"]): Values {
  const format = { name: "handoff", strict: true, schema };
  return body.messages
    ? { ...body, response_format: { type: "json_schema", json_schema: format } }
    : { ...body, text: { ...(body.text as Values), format: { type: "json_schema", ...format } } };
}

function toStrictFunction(tool: ToolSpec): object {
  const { type, function: declared } = toFunction(tool);
  return { type, function: { ...declared, strict: tool.strict ?? true } };
}

/** The client leaves a function's `strict` out of a Responses request. */
function addStrict(body: Values, tools: ToolSpec[]): Values {
  if (body.messages || !Array.isArray(body.tools)) return body;
  const strict = new Map(tools.map(({ name, strict = true }) => [name, strict]));
  return { ...body, tools: body.tools.map((tool) => ({ ...tool, strict: strict.get(tool.name) ?? tool.strict })) };
}

/** DeepSeek refuses a call that has no reasoning, as one has from another provider or an earlier turn of a chat. */
function fillReasoning(body: Values): Values {
  const fill = (message: Values): Values =>
    message.tool_calls ? { reasoning_content: "(none)", ...message } : message;
  return { ...body, messages: (body.messages as Values[] | undefined)?.map(fill) };
}

export function prepareOpenAI(model: Client, request: Request, bound: CallOptions, timer: Timer): Exchange {
  const kind = (model.completions ?? model)._llmType();
  const { baseURL } = model.clientConfig;
  const host = parseHost(baseURL);
  const isDeepSeek = kind === "deepseek" || host === "api.deepseek.com";
  // A subclass for another provider, such as ChatDeepSeek, has a kind of its own.
  const hasStrictMode = ["openai", "azure_openai"].includes(kind) && !isDeepSeek;
  const official = kind === "azure_openai" || (kind === "openai" && isOpenAIHost(baseURL));
  const { strict: _, tools: boundTools = [], ...options } = bound;
  const tools = [...boundTools, ...request.tools.map(hasStrictMode ? toStrictFunction : toFunction)];
  const formatIsSet = options.response_format ?? model.modelKwargs?.response_format;
  const formatIsOff = formatIsSet || readEnv("BATON_RESPONSE_FORMAT") === "off";
  // On other servers, a format keeps the model from calling tools, or is refused beside them.
  const sendsFormat = request.schema && hasStrictMode && !formatIsOff && (official || tools.length === 0);

  const provider = `${host} ${model.model}`;
  const turns = dropForeign(request.messages, provider);
  const streams = Boolean(request.onText || model.streaming) && !model.disableStreaming;
  const wire = new Wire(timer);
  const edit = (body: Values): Values => {
    const strict = addStrict(sendsFormat ? addFormat(body, request.schema) : body, request.tools);
    return restoreCompletions(isDeepSeek ? fillReasoning(strict) : strict, turns);
  };
  const system = official && sendsFormat ? request.system : tellSchema(request);
  return {
    provider,
    client: copyClient(model, (send) => wire.wrap(send, edit), streams, timer),
    messages: toMessages(system, turns, (turn) => restoreItems(turn, !model.zdrEnabled)),
    options: { ...options, tools },
    streams,
    findError: () => wire.findError(),
    read(message: AIMessage): RawReply {
      const [raw, events] = [readMessage(message), wire.listEvents()];
      // A reply from the model's `cache` was never on the wire.
      const response = [message.response_metadata, ...events.map((event) => event.response ?? event)].findLast(
        isResponse,
      );
      const { native, ...sent } = (response ? readResponse(response) : readCompletion(events)) ?? {};
      // Where there are no tools, no server needs its reasoning back, and some refuse it.
      return { ...raw, needsReason: streams, ...sent, ...(tools.length > 0 && { native }) };
    },
  };
}
