import type { BaseLanguageModelInput } from "@langchain/core/language_models/base";
import type { BaseMessage } from "@langchain/core/messages";
import type { RunnableInterface } from "@langchain/core/runnables";
import { z } from "zod";
import { readEnv } from "../../core/options.js";
import { isOpenAIHost } from "./clients/openai.js";

/** A LangChain chat model, bare or wrapped by `withConfig`, `withRetry`, `withFallbacks` or `bindTools`. */
type OneModel = Pick<RunnableInterface<BaseLanguageModelInput, BaseMessage>, "invoke">;

/** In a list, the next model takes over when one is down, limited or out of quota. */
export type ChatModel = OneModel | readonly OneModel[];

/** Any LangChain chat model, a list of them, or `"offline"` to run each agent's rules. */
export type Model = ChatModel | "offline";

const DEFAULT_MODEL = "gpt-4.1-mini";
const REASONING_MODEL = /^(ft:)?(o\d|codex|gpt-[5-9](?!.*-chat))/;

const isModel = (value: unknown): boolean => typeof (value as OneModel | null)?.invoke === "function";
const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0 && [...value].every(isModel);

export const MODEL = z
  .custom<Model>((value) => value === "offline" || isModel(value) || isList(value))
  .describe(
    'a LangChain chat model, such as new ChatOpenAI({ model: "…" }), a list of one or more of them, or "offline"',
  );

/** Undefined without a key. */
export async function defaultModel(model = readEnv("BATON_MODEL") ?? DEFAULT_MODEL): Promise<ChatModel | undefined> {
  const [apiKey, baseURL] = [readEnv("OPENAI_API_KEY"), readEnv("OPENAI_BASE_URL")];
  if (!apiKey) return undefined;
  const fields = { model, apiKey, configuration: { baseURL } };
  const { ChatOpenAICompletions, ChatOpenAIResponses } = await import("@langchain/openai");
  // OpenAI's reasoning models call tools only through the Responses API, which few other servers have.
  const completions = new ChatOpenAICompletions(fields);
  if (!REASONING_MODEL.test(model) || !isOpenAIHost(completions.clientConfig.baseURL)) return completions;
  // That API would keep each reply. Its reasoning comes encrypted instead, to be sent back.
  return new ChatOpenAIResponses({
    ...fields,
    modelKwargs: { store: false, include: ["reasoning.encrypted_content"] },
  });
}

/** Marks a run's model that takes the place of every step's own, as in a crash test. */
export const OVERRIDES: unique symbol = Symbol.for("baton.overrides");

/** What a step runs on, given its own model and its run's. Undefined when none is configured. */
export async function chooseModel(own: Model | undefined, run: Model | undefined): Promise<Model | undefined> {
  if (typeof run === "object" && OVERRIDES in run) return run;
  const offline = run ? run === "offline" : ["1", "true"].includes(readEnv("BATON_OFFLINE") ?? "");
  return offline ? "offline" : (own ?? run ?? defaultModel());
}
