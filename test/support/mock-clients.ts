// Each provider's own LangChain client, for a mock on loopback.
import { ChatAnthropic } from "@langchain/anthropic";
import { ChatGoogleGenerativeAI } from "@langchain/google-genai";
import { ChatOllama } from "@langchain/ollama";
import { ChatOpenAI } from "@langchain/openai";
import { ChatOpenRouter } from "@langchain/openrouter";

const apiKey = "key-0123456789";
export const anthropic = ({ origin }, fields = {}) =>
  new ChatAnthropic({ model: "claude-sonnet-4-5", apiKey, anthropicApiUrl: origin, ...fields });
export const gemini = ({ origin }, fields = {}) =>
  new ChatGoogleGenerativeAI({ model: "gemini-3-pro", apiKey, baseUrl: origin, ...fields });
export const ollama = ({ origin }) => new ChatOllama({ model: "qwen3", baseUrl: origin });
export const openRouter = ({ url }, fields = {}) =>
  new ChatOpenRouter({ model: "qwen/qwen3", apiKey, baseURL: url, ...fields });

export const openAI = ({ url }, fields = {}) =>
  new ChatOpenAI({ model: "local", apiKey, configuration: { baseURL: url }, ...fields });
