// A request through @langchain/openai, to OpenAI, Azure or a compatible server. The client drops a refusal's words and
// other servers' reasoning, and throws away a reply that does not fit the format. So its `fetch` option is used to
// add those parts to the request, and to read the reply as it came.
import type { AIMessage } from "@langchain/core/messages";
import type { ChatOpenAI } from "@langchain/openai";
import { readEnv } from "../../options/environment.js";
import type { Values } from "../../serialization/copy.js";
import { type RawReply, readMessage } from "../reply.js";
import { type Request, type ToolSpec, tellSchema } from "../request.js";
import type { Timer } from "../time-limits.js";
import { dropForeign, toMessages } from "../turns.js";
import { addReasoning, readCompletion } from "./chat-completions.js";
import { type CallOptions, type Exchange, withSettings } from "./exchange.js";
import { readResponse, restoreItems } from "./responses.js";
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

function copyClient(model: Client, wire: Wire, streams: boolean, timer: Timer): Client {
  const { clientConfig, completions, responses } = model;
  return withSettings(model, {
    // It is made again from `clientConfig`.
    client: undefined,
    clientConfig: { ...clientConfig, fetch: wire.wrap(clientConfig.fetch ?? fetch) },
    timeout: model.timeout ?? timer.totalMs,
    // With `streaming`, `invoke` downloads a tokenizer. `stream` does not.
    streaming: false,
    disableStreaming: !streams,
    supportsStrictToolCalling: undefined,
    ...(completions && { completions: copyClient(completions, wire, streams, timer) }),
    ...(responses && { responses: copyClient(responses, wire, streams, timer) }),
  });
}

function addFormat(body: Values, schema: Request["schema"]): Values {
  const format = { name: "handoff", strict: true, schema };
  return body.messages
    ? { ...body, response_format: { type: "json_schema", json_schema: format } }
    : { ...body, text: { ...(body.text as Values), format: { type: "json_schema", ...format } } };
}

function toFunction({ strict = true, name, description, parameters }: ToolSpec, hasStrictMode: boolean): object {
  return { type: "function", function: { name, description, parameters, ...(hasStrictMode && { strict }) } };
}

/** The client leaves a function's `strict` out of a Responses request. */
function addStrict(body: Values, tools: ToolSpec[]): Values {
  if (body.messages || !Array.isArray(body.tools)) return body;
  const strict = new Map(tools.map(({ name, strict = true }) => [name, strict]));
  return { ...body, tools: body.tools.map((tool) => ({ ...tool, strict: strict.get(tool.name) ?? tool.strict })) };
}

export function prepareOpenAI(model: Client, request: Request, bound: CallOptions, timer: Timer): Exchange {
  const kind = (model.completions ?? model)._llmType();
  const { baseURL } = model.clientConfig;
  const host = parseHost(baseURL);
  // A subclass for another provider, such as ChatDeepSeek, has a kind of its own.
  const hasStrictMode = ["openai", "azure_openai"].includes(kind) && host !== "api.deepseek.com";
  const official = kind === "azure_openai" || (kind === "openai" && isOpenAIHost(baseURL));
  const { strict: _, tools: boundTools = [], ...options } = bound;
  const tools = [...boundTools, ...request.tools.map((tool) => toFunction(tool, hasStrictMode))];
  const formatIsSet = options.response_format ?? model.modelKwargs?.response_format;
  const formatIsOff = formatIsSet || readEnv("BATON_RESPONSE_FORMAT") === "off";
  // On other servers, a format keeps the model from calling tools, or is refused beside them.
  const sendsFormat = request.schema && hasStrictMode && !formatIsOff && (official || tools.length === 0);

  const provider = `${host} ${model.model}`;
  const turns = dropForeign(request.messages, provider);
  const streams = Boolean(request.onText || model.streaming) && !model.disableStreaming;
  const wire = new Wire(timer, (body) =>
    addReasoning(addStrict(sendsFormat ? addFormat(body, request.schema) : body, request.tools), turns),
  );
  return {
    provider,
    client: copyClient(model, wire, streams, timer),
    messages: toMessages(official && sendsFormat ? request.system : tellSchema(request), turns, restoreItems),
    options: { ...options, tools },
    streams,
    findError: () => wire.findError(),
    read(message: AIMessage): RawReply {
      const raw = readMessage(message);
      const { output } = message.response_metadata as Values;
      if (Array.isArray(output)) return { ...raw, ...readResponse(output) };
      const events = wire.listEvents();
      // A reply from the model's `cache` was never on the wire.
      if (events.length === 0) return raw;
      if (streams && !raw.finishReason) throw new Error("The reply broke off before its end.");
      return { ...raw, ...readCompletion(events) };
    },
  };
}
