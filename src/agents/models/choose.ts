import { type ChatModel, type Model, selectModel } from "../../core/model.js";
import { readEnv } from "../../core/options.js";
import { isOpenAIHost } from "./clients/openai.js";

const DEFAULT_MODEL = "gpt-4.1-mini";
const REASONING_MODEL = /^(ft:)?(o\d|codex|gpt-[5-9](?!.*-chat))/;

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

/** What a step runs on, given its own model and its run's. Undefined when none is configured. */
export async function chooseModel(own: Model | undefined, run: Model | undefined): Promise<Model | undefined> {
  return selectModel(own, run) ?? defaultModel();
}
