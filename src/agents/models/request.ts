// What a step asks of a model and what it gets, in no provider's form.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { TokenUse } from "../../core/steps/recorder.js";
import type { Values } from "../../core/values/copy.js";
import { type JsonSchema, toJson } from "../../core/values/json.js";
import type { AssistantTurn, ToolCall, Turn } from "./turns.js";
import { toWireName } from "./turns.js";

export interface ToolSpec {
  name: string;
  description: string;
  parameters: JsonSchema;
  /** False when `parameters` breaks the rules of strict mode. */
  strict?: boolean;
}

/** Only a finished reply may be taken for an answer, or have its calls run. */
export type Ending = "finished" | "paused" | "cut" | "blocked" | "unfinished";

export interface Reply {
  text: string;
  /** Their ids differ from each other, and from every id in the request. */
  toolCalls: ToolCall[];
  refusal: string | undefined;
  ending: Ending;
  finishReason: string | undefined;
  model: string | undefined;
  tokens: TokenUse;
  /** The reply as later requests repeat it. */
  message: AssistantTurn;
}

/** `name` is the model's, as its reply gives it. `written` is the part of the input that was put in a cache. */
export type Price = (name: string | undefined, tokens: TokenUse, written?: number) => number | undefined;

export interface Request {
  system: string;
  messages: Turn[];
  /** The strict schema of the answer. Without one, the answer is plain text. */
  schema?: JsonSchema | undefined;
  tools: ToolSpec[];
  signal: AbortSignal;
  /** Ids that a new call may not take, beyond those in `messages`. */
  takenIds?: ReadonlySet<string>;
  /** Later requests will start as this one does. */
  isCacheable?: boolean;
  price?: Price;
  /** Hears the reply's visible text as it comes. */
  onText?: ((text: string) => void) | undefined;
  /** Told before each model is asked. A retry or a fallback begins the reply again. */
  onSend?: (() => void) | undefined;
  /** Told of each reply, also of one that is thrown away as unfinished. Its tokens are spent. */
  onReply?: ((reply: Reply) => void) | undefined;
  config?: Pick<RunnableConfig, "callbacks" | "metadata" | "tags"> | undefined;
}

/** Half of a surrogate pair, as `slice` leaves of an emoji, makes a provider refuse the whole request. */
function toWellFormed<T>(value: T): T {
  if (typeof value === "string") return value.replace(/\p{Surrogate}/gu, "\uFFFD") as T;
  if (Array.isArray(value)) return value.map(toWellFormed) as T;
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return value;
  return Object.fromEntries(Object.entries(value).map(toWellFormed)) as T;
}

function renameTool<T extends { name: string }>(named: T): T {
  return { ...named, name: toWireName(named.name) };
}

function toSentCall(call: ToolCall): ToolCall {
  return { ...renameTool(call), args: toJson(call.args) as Values };
}

/** The request with only such text and names as every provider takes. */
export function toSendable(request: Request): Request {
  const { system, schema, tools } = request;
  const messages = request.messages.map((turn) =>
    turn.role === "assistant" && turn.toolCalls ? { ...turn, toolCalls: turn.toolCalls.map(toSentCall) } : turn,
  );
  return { ...request, ...toWellFormed({ system, schema, messages, tools: tools.map(renameTool) }) };
}

/** The system message for a model that is not held to the answer's schema. */
export function tellSchema({ system, schema }: Request): string {
  return schema ? `${system}\n\nThe JSON Schema of your answer:\n${JSON.stringify(schema)}` : system;
}
