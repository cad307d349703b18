// What a reply costs: by the run's own prices, or else by the table that comes with @pydantic/genai-prices.
import { z } from "zod";
import type { Prices } from "../../core/steps/recorder.js";
import type { Client } from "./clients/exchange.js";
import { readAddress, readName } from "./profile.js";
import type { Price } from "./request.js";

const DOLLARS = z.number().min(0).describe("US dollars for a million tokens, from 0");

export const PRICES = z
  .record(
    z.string(),
    z.strictObject({ input: DOLLARS.nonoptional(), cached: DOLLARS.optional(), output: DOLLARS.nonoptional() }),
  )
  .describe("an object that maps a model's name to { input, cached?, output }, in US dollars for a million tokens");

let table: Promise<typeof import("@pydantic/genai-prices")> | undefined;

export async function loadPrice(client: Client, prices: Prices = {}): Promise<Price> {
  // It reaches the network only through `updatePrices`, which nothing here calls.
  table ??= import("@pydantic/genai-prices");
  const { calcPrice, findProvider } = await table;
  const [kind, address] = [client._llmType?.(), readAddress(client)];
  return (name, { input, output, cached = 0 }, written = 0) => {
    const key = [name, readName(client), kind].find((each) => each !== undefined && Object.hasOwn(prices, each));
    const own = key === undefined ? undefined : prices[key];
    if (own) return ((input - cached) * own.input + cached * (own.cached ?? own.input) + output * own.output) / 1e6;
    // A local model may have the name of one that is sold.
    if (!name || kind === "ollama") return undefined;
    const seller = address ? findProvider({ providerApiUrl: address })?.id : undefined;
    const providerId = kind === "openrouter" ? kind : kind?.includes("bedrock") ? "aws" : seller;
    const usage = {
      input_tokens: input,
      output_tokens: output,
      cache_read_tokens: cached,
      cache_write_tokens: written,
    };
    try {
      return calcPrice(usage, name, { ...(providerId && { providerId }) })?.total_price;
    } catch {
      // The server's counts do not add up. Its reply is good all the same.
      return undefined;
    }
  };
}
