import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { z } from "zod";
import { readEnv } from "../options/environment.js";

/** Any LangChain chat model, or `"offline"` to run each agent's rules. */
export type Model = BaseChatModel | "offline";

const DEFAULT_MODEL = "gpt-4.1-mini";

export const MODEL = z
  .custom<Model>((value) => value === "offline" || typeof (value as BaseChatModel | null)?.invoke === "function")
  .describe('a LangChain chat model, such as new ChatOpenAI({ model: "…" }), or "offline"');

async function defaultModel(): Promise<BaseChatModel | undefined> {
  const [apiKey, baseURL] = [readEnv("OPENAI_API_KEY"), readEnv("OPENAI_BASE_URL")];
  if (!apiKey) return undefined;
  const model = readEnv("BATON_MODEL") ?? DEFAULT_MODEL;
  // ChatOpenAI would send some model names to the Responses API, which few other servers have.
  const { ChatOpenAICompletions } = await import("@langchain/openai");
  return new ChatOpenAICompletions({ model, apiKey, configuration: { baseURL } });
}

/** What a step runs on, given its own model and its run's. Undefined when none is configured. */
export async function chooseModel(own: Model | undefined, run: Model | undefined): Promise<Model | undefined> {
  const offline = run ? run === "offline" : ["1", "true"].includes(readEnv("BATON_OFFLINE") ?? "");
  return offline ? "offline" : (own ?? run ?? defaultModel());
}
