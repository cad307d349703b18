// Every use of an internal of @langchain/openai is in this file. test/model/providers.test.ts fails if one changes.
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";

interface Response {
  choices?: unknown[];
  output?: unknown[];
  error?: { message?: string };
}

interface Internals {
  completions?: Internals;
  responses?: Internals;
  completionWithRetry?(request: Record<string, unknown>, options: object): Promise<Response>;
}

export function isOpenAI(model: BaseChatModel): boolean {
  return ["openai", "azure_openai"].includes(model._llmType?.());
}

/** The same JSON on the wire. A client that can see a format parses the reply, and throws away one that is not JSON. */
function unseen(format: unknown): object | undefined {
  return format === undefined ? undefined : { toJSON: () => format };
}

async function send(api: Internals, request: Record<string, unknown>, options: object): Promise<Response> {
  const formats = { response_format: unseen(request.response_format), text: unseen(request.text) };
  const response = await api.completionWithRetry?.({ ...request, ...formats }, options);
  if (response?.choices?.length || response?.output) return response;
  throw new Error(response?.error?.message ?? "The server's reply holds no message. Check OPENAI_BASE_URL.");
}

/**
 * A view of the model that returns every reply whole, refusals and cut replies too. It never streams, since streaming
 * downloads a tokenizer. The model itself is left as it was.
 */
export function unabridged<T extends object>(model: T): T {
  const api: Internals = model;
  return Object.assign(Object.create(model), {
    streaming: false,
    disableStreaming: true,
    __includeRawResponse: true,
    completions: api.completions && unabridged(api.completions),
    responses: api.responses && unabridged(api.responses),
    completionWithRetry: (request: Record<string, unknown>, options: object) => send(api, request, options),
  });
}
