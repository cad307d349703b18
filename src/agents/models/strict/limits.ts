import type { JsonSchema } from "../../../core/values/json.js";

/** The first of strict mode's limits on size that a schema breaks, in words. */
export function limitBrokenBy(root: JsonSchema): string | undefined {
  const total = { depth: 0, keys: 0, options: 0, characters: 0, longestEnum: 0 };
  const visit = (json: JsonSchema, depth: number): void => {
    const properties = (json.properties ?? {}) as Record<string, JsonSchema>;
    const [keys, options] = [Object.keys(properties), (json.enum ?? []) as unknown[]];
    const level = json.type === "object" ? depth + 1 : depth;
    total.depth = Math.max(total.depth, level);
    total.keys += keys.length;
    total.options += options.length;
    total.characters += [...keys, ...options].join("").length;
    if (options.length > 250) total.longestEnum = Math.max(total.longestEnum, options.join("").length);
    const children = [...Object.values(properties), json.items ?? [], json.anyOf ?? []].flat() as JsonSchema[];
    for (const child of children) visit(child, level);
  };
  for (const json of [root, ...Object.values(root.$defs ?? {})]) visit(json as JsonSchema, 0);
  if (total.depth > 10) return "objects nested more than 10 deep in the request";
  if (total.keys > 5000) return "over 5,000 keys";
  if (total.options > 1000) return "over 1,000 enum values";
  if (total.longestEnum > 15_000) return "an enum of over 15,000 characters";
  return total.characters > 120_000 ? "over 120,000 characters of keys and enum values" : undefined;
}
