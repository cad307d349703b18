// Validators and providers read a pattern in Unicode mode, which refuses much that other dialects let pass.
import { isPlainObject, mapValues, type Values } from "../../../core/values/copy.js";

const TOKEN = /\\[pPu]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+(?:,\d*)?\}|\(\?P<|[{}\]]/gs;
const SPELLINGS: Record<string, string> = {
  "\\A": "^",
  "\\Z": "$",
  "\\z": "$",
  "(?P<": "(?<",
  "{": "\\{",
  "}": "\\}",
  "]": "\\]",
};
/** Their values are data, in which `pattern` is no keyword. */
const DATA = ["const", "enum", "default", "examples"];
const NAMED_PARTS = ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas"];

const dropNeedlessEscape = (token: string): string => token.replace(/^\\([^A-Za-z\d^$\\.*+?()[\]{}|/])$/s, "$1");

/** A hyphen beside a class such as `\w` is no range. */
function respellClass(token: string): string {
  return token.replace(/(\\[dDsSwW])-|-(?=\\[dDsSwW])|\\./gs, (part, before = "") =>
    part.endsWith("-") ? `${before}\\-` : dropNeedlessEscape(part),
  );
}

function compiles(pattern: string): boolean {
  try {
    return Boolean(new RegExp(pattern, "u"));
  } catch {
    return false;
  }
}

/** The same pattern as Unicode mode spells it. Undefined if it has no spelling there. */
export function respellPattern(pattern: string): string | undefined {
  const respell = (token: string): string =>
    token.startsWith("[") ? respellClass(token) : (SPELLINGS[token] ?? dropNeedlessEscape(token));
  return [pattern, pattern.replace(TOKEN, respell)].find(compiles);
}

/** A schema with each pattern respelled. One that cannot be is said in words, and left for the tool to enforce. */
export function respellPatterns(json: unknown): unknown {
  if (Array.isArray(json)) return json.map(respellPatterns);
  if (!isPlainObject(json)) return json;
  const schema = mapValues(json, (part, key) => {
    if (DATA.includes(key)) return part;
    return NAMED_PARTS.includes(key) && isPlainObject(part) ? mapValues(part, respellPatterns) : respellPatterns(part);
  });
  if (isPlainObject(schema.patternProperties)) {
    const parts = Object.entries(schema.patternProperties);
    schema.patternProperties = Object.fromEntries(parts.map(([key, part]) => [respellPattern(key) ?? key, part]));
  }
  if (typeof schema.pattern !== "string") return schema;
  const { pattern: given, ...rest }: Values = schema;
  const pattern = respellPattern(given as string);
  if (pattern !== undefined) return { ...schema, pattern };
  return { ...rest, description: `${rest.description ?? ""} Matches /${given}/.`.trim() };
}
