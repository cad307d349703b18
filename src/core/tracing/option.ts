import { z } from "zod";

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null;

export const CALLBACKS = z
  .custom((value) => (Array.isArray(value) ? value.every(isObject) : isObject(value) && "handlers" in value))
  .describe("a list of LangChain callback handlers, or a CallbackManager");
