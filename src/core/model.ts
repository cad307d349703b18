// What a run knows of models. Talking to one is the work of src/agents/.
import type { BaseLanguageModelInput } from "@langchain/core/language_models/base";
import type { BaseMessage, UsageMetadata } from "@langchain/core/messages";
import type { RunnableInterface } from "@langchain/core/runnables";
import { z } from "zod";
import { readEnv } from "./options.js";

/** A LangChain chat model, bare or wrapped by `withConfig`, `withRetry`, `withFallbacks` or `bindTools`. */
type OneModel = Pick<RunnableInterface<BaseLanguageModelInput, BaseMessage>, "invoke">;

/** In a list, the next model takes over when one is down, limited or out of quota. */
export type ChatModel = OneModel | readonly OneModel[];

/** Any LangChain chat model, a list of them, or `"offline"` to run each agent's rules. */
export type Model = ChatModel | "offline";

const isModel = (value: unknown): boolean => typeof (value as OneModel | null)?.invoke === "function";
const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0 && [...value].every(isModel);

export const MODEL = z
  .custom<Model>((value) => value === "offline" || isModel(value) || isList(value))
  .describe(
    'a LangChain chat model, such as new ChatOpenAI({ model: "…" }), a list of one or more of them, or "offline"',
  );

const DOLLARS = z.number().min(0).describe("US dollars for a million tokens, from 0");

export const PRICES = z
  .record(
    z.string(),
    z.strictObject({ input: DOLLARS.nonoptional(), cached: DOLLARS.optional(), output: DOLLARS.nonoptional() }),
  )
  .describe("an object that maps a model's name to { input, cached?, output }, in US dollars for a million tokens");

/** Marks a run's model that takes the place of every step's own, as in a crash test. */
export const OVERRIDES: unique symbol = Symbol.for("baton.overrides");

/** What a step runs on, given its own model and its run's. Undefined leaves it to the default model. */
export function selectModel(own: Model | undefined, run: Model | undefined): Model | undefined {
  if (typeof run === "object" && OVERRIDES in run) return run;
  const offline = run ? run === "offline" : ["1", "true"].includes(readEnv("BATON_OFFLINE") ?? "");
  return offline ? "offline" : (own ?? run);
}

/** Whether the step would ask a model. The default one needs only a key. */
export function hasModel(own: Model | undefined, run: Model | undefined): boolean {
  const model = selectModel(own, run);
  return model ? model !== "offline" : !!readEnv("OPENAI_API_KEY");
}

/** Gemini counts thinking in the total alone. It is paid for as output. */
export function countOutput(usage: UsageMetadata | undefined): number | undefined {
  const rest = usage ? usage.total_tokens - usage.input_tokens : 0;
  return rest > (usage?.output_tokens ?? 0) ? rest : usage?.output_tokens;
}
