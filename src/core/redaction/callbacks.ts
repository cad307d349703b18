// Stands between a durable run and its listeners, so that none is told a sensitive value.

import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import type { CallbackManager } from "@langchain/core/callbacks/manager";
import { BaseMessage } from "@langchain/core/messages";
import { LangChainTracer } from "@langchain/core/tracers/tracer_langchain";
import { bytesOf, MAX_DEPTH, pick, setKey, type Values } from "../values/copy.js";
import { MASK, type Secrets } from "./secrets.js";
import { isName } from "./spellings.js";

/** Token counts are no copies, even where they equal a sensitive number. */
const USAGE = ["usage_metadata", "tokenUsage"];
/** In a message or a tool call, these say what it is and not what it holds. */
const STRUCTURE = ["id", "type", "name", "status", "tool_call_id", "lc_namespace", "lc_serializable"];

/** Masks the copies of `secrets`. With `withhold`, it masks every text, number and boolean. */
export function maskContent<T>(root: T, secrets: Secrets, withhold: boolean): T {
  const copies = new Map<object, unknown>();
  const maskText = (text: string): string => (withhold && text !== "" ? MASK : secrets.redact(text, 2));

  function maskObject(value: Values, depth: number, isMessage: boolean): Values {
    const copied: Values = isMessage ? Object.create(Object.getPrototypeOf(value)) : {};
    copies.set(value, copied);
    for (const [key, part] of Object.entries(value)) {
      const isKept = USAGE.includes(key) || ((isMessage || value.type === "tool_call") && STRUCTURE.includes(key));
      const shownKey = isName(key) ? key : maskText(key);
      setKey(copied, shownKey, isKept ? part : mask(part, depth + 1, isMessage && key === "lc_kwargs"));
    }
    return copied;
  }

  function mask(value: unknown, depth: number, isMessage = false): unknown {
    if (typeof value === "string") return maskText(value);
    if (typeof value === "boolean") return withhold ? MASK : value;
    if (typeof value === "number" || typeof value === "bigint")
      return withhold || secrets.hasNumber(value) ? MASK : value;
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    if (depth > MAX_DEPTH || bytesOf(value)) return MASK;
    if (value instanceof Date || value instanceof URL) return mask(value.toJSON(), depth);
    if (value instanceof Error) {
      // Its cause and its other properties can hold a whole request.
      const message = maskText(value.message);
      return Object.assign(new Error(message), { name: value.name, stack: `${value.name}: ${message}` });
    }
    if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
      const items: unknown[] = [];
      copies.set(value, items);
      for (const item of value) items.push(mask(item, depth + 1));
      return items;
    }
    return maskObject(value as Values, depth, isMessage || BaseMessage.isInstance(value));
  }

  return mask(root, 0) as T;
}

/**
 * The events that are passed on, each with the position of the argument that holds its content.
 * Streamed pieces are left out, since a value that is cut in two cannot be found.
 */
const CONTENT_AT = {
  handleLLMStart: 1,
  handleChatModelStart: 1,
  handleLLMEnd: 0,
  handleLLMError: 0,
  handleChainStart: 1,
  handleChainEnd: 0,
  handleChainError: 0,
  handleToolStart: 1,
  handleToolEnd: 0,
  handleToolError: 0,
  handleRetrieverStart: 1,
  handleRetrieverEnd: 0,
  handleRetrieverError: 0,
  handleAgentAction: 0,
  handleAgentEnd: 0,
  handleText: 0,
  handleCustomEvent: 1,
};
const RUN_ID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
/** LangChain adds a listener from the environment only where none has its name. */
const SETTINGS = ["name", "awaitHandlers", "raiseError"];
const FILTERS = ["ignoreLLM", "ignoreChain", "ignoreAgent", "ignoreRetriever", "ignoreCustomEvent"];

function maskHandler(handler: BaseCallbackHandler, secrets: Secrets, withhold: boolean): BaseCallbackHandler {
  const original = handler as unknown as Values;
  const methods = pick(original, [...SETTINGS, ...FILTERS]);
  for (const [event, contentAt] of Object.entries(CONTENT_AT)) {
    const method = original[event];
    if (typeof method !== "function") continue;
    const maskArgument = (value: unknown, at: number): unknown => {
      if (at === contentAt) return maskContent(value, secrets, withhold);
      if (typeof value === "string" && RUN_ID.test(value)) return value;
      // The end of a streamed chain brings its inputs along.
      return maskContent(value, secrets, withhold && "inputs" in Object(value));
    };
    methods[event] = (...args: unknown[]): unknown => method.apply(handler, args.map(maskArgument));
  }
  return BaseCallbackHandler.fromMethods(methods);
}

/** LangSmith is masked at its client, which `traceable` functions and tracers made inside a step inherit. */
function maskTracer(tracer: LangChainTracer, secrets: Secrets, withhold: boolean): LangChainTracer {
  const maskRun = <Run extends object>(run: Run): Run => ({
    ...run,
    ...maskContent(pick(run as Values, ["name", "tags", "extra", "serialized"]), secrets, false),
    ...maskContent(pick(run as Values, ["inputs", "outputs", "error"]), secrets, withhold),
    events: undefined,
    attachments: undefined,
    child_runs: undefined,
  });
  const { client } = tracer;
  const uploads: Pick<typeof client, "createRun" | "updateRun"> = {
    createRun: (run, ...rest) => client.createRun(maskRun(run), ...rest),
    updateRun: (id, run, ...rest) => client.updateRun(id, maskRun(run), ...rest),
  };
  const masked = tracer.copyWithTracingConfig({});
  masked.client = Object.assign(Object.create(client), uploads);
  return Object.assign(masked, { fields: { ...Reflect.get(masked, "fields"), client: masked.client } });
}

/** The same listeners, told only what `maskContent` leaves. */
export function maskCallbacks(callbacks: CallbackManager, secrets: Secrets, withhold: boolean): CallbackManager {
  const masked = callbacks.copy();
  masked.setHandlers(
    callbacks.handlers.map((handler) =>
      handler instanceof LangChainTracer
        ? maskTracer(handler, secrets, withhold)
        : maskHandler(handler, secrets, withhold),
    ),
  );
  return masked;
}
