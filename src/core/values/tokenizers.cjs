// A tokenizer is large, so it loads on first use. This file is CommonJS because a plain `require` is the only load that
// is lazy, synchronous and visible to a bundler.

/** @typedef {{ countTokens(text: string, options: object): number, clearMergeCache(): void }} Tokenizer */

/** @type {Record<"o200k_base" | "cl100k_base", () => Tokenizer>} */
module.exports = {
  o200k_base: () => require("gpt-tokenizer/encoding/o200k_base"),
  cl100k_base: () => require("gpt-tokenizer/encoding/cl100k_base"),
};
