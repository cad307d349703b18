// Runs a LangChain tool. Once its function has returned, the call has succeeded, whatever goes wrong afterwards.

import { types } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { withSettings } from "../models/clients/exchange.js";
import { callMcpTool, isMcpTool, joinArtifacts } from "./mcp.js";
import { toShowable } from "./tool-result.js";

type Body = (args: unknown, runManager: unknown, config: RunnableConfig) => unknown;

/** Any other artifact is for the app, and not for the model. */
function readPair(returned: unknown): unknown {
  try {
    return Array.isArray(returned) && returned.length === 2 ? joinArtifacts(returned[0], returned[1]) : returned;
  } catch {
    return (returned as unknown[])[0];
  }
}

/** `schema` takes the place of the tool's own. */
export async function runTool(
  tool: StructuredToolInterface,
  schema: unknown,
  args: unknown,
  config: RunnableConfig,
): Promise<unknown> {
  const body: Body | undefined = Reflect.get(tool, "_call")?.bind(tool);
  if (!body) return toShowable(await tool.invoke(args, config));
  const [isMcp, givesPair] = [isMcpTool(tool), Reflect.get(tool, "responseFormat") === "content_and_artifact"];
  let returned: { value: unknown } | undefined;

  async function keep(value: unknown): Promise<unknown> {
    returned = { value: await toShowable(givesPair ? readPair(value) : value) };
    return returned.value;
  }

  // LangChain formats the result and hands it to callbacks, so it is given plain data.
  const _call: Body = async (...given) => {
    const value = await (isMcp ? callMcpTool(given[2], () => body(...given)) : body(...given));
    return types.isGeneratorObject(value) ? value : keep(value);
  };
  // The adapter's `defaultConfig` holds only a time limit.
  const settings = { _call, schema, responseFormat: "content", ...(isMcp && { defaultConfig: undefined }) };
  try {
    const output = await withSettings(tool, settings).invoke(args, config);
    // A generator's result is known only here.
    if (!returned) return await keep(output);
    return output === returned.value ? output : await toShowable(output);
  } catch (error) {
    if (returned) return returned.value;
    throw error;
  }
}
