// What a reply costs: by the run's own prices, or else by the table that comes with @pydantic/genai-prices.

import { invalidInput } from "../../core/errors.js";
import type { Model } from "../../core/model.js";
import type { Prices } from "../../core/steps/recorder.js";
import { listClients } from "./call.js";
import type { Client } from "./clients/exchange.js";
import { readAddress, readName } from "./profile.js";
import type { Price } from "./request.js";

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

/** Why a budget in dollars cannot hold this client, if it cannot. */
export async function findPriceFault(client: Client, prices: Prices | undefined): Promise<string | undefined> {
  const name = readName(client);
  // Only its reply will say what it is called.
  if (!name && prices) return undefined;
  if ((await loadPrice(client, prices))(name, { input: 1, output: 1 }) !== undefined) return undefined;
  const key = JSON.stringify(name ?? client._llmType?.());
  return `model ${key} has no price, so a budget of cost cannot hold it. Give the run prices: { ${key}: { input, output } }, or a budget of tokens.`;
}

/** Refuses a budget of cost before the run begins. A step's own model is checked before each request. */
export async function refuseUnpriced(model: Model | undefined, prices: Prices | undefined): Promise<void> {
  for (const client of typeof model === "object" ? listClients(model) : []) {
    const fault = await findPriceFault(client, prices);
    if (fault) throw invalidInput(`The ${fault}`);
  }
}
