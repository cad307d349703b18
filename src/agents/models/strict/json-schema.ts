// Tools whose arguments are described in JSON Schema, as those of MCP and zod 3 are.
import { Validator } from "@langchain/core/utils/json_schema";
import { isPlainObject, type Values } from "../../../core/values/copy.js";
import type { JsonSchema } from "../../../core/values/json.js";
import type { Parsed } from "../../../core/values/parse.js";

/** The keywords that strict mode has, or that only annotate. */
const PLAIN = new Set(
  `$schema $ref $defs definitions title description default examples type enum const anyOf oneOf properties required
  additionalProperties items minItems maxItems format pattern minLength maxLength minimum maximum exclusiveMinimum
  exclusiveMaximum multipleOf`.split(/\s+/),
);
/** OpenAI and Anthropic refuse the first three at the root, even without strict mode. */
const ROOT_RULES = ["anyOf", "oneOf", "allOf", "not", "enum"];
const MOST_FAULTS = 10;
/** These only say that something inside is wrong, which has an error of its own. */
const CONTAINERS = ["properties", "items", "prefixItems", "$ref", "allOf", "if", "false"];

function listBranches(json: JsonSchema): unknown[] {
  return [json.anyOf ?? [], json.oneOf ?? [], json.allOf ?? []].flat();
}

/** Whether strict mode can say all that the schema says, and so leaves the model every key that the tool takes. */
export function fitsStrictMode(json: unknown, isRoot = true): boolean {
  if (!isPlainObject(json) || !Object.keys(json).every((key) => PLAIN.has(key))) return false;
  const { type, $ref, properties, required = [], additionalProperties: others, items } = json;
  const branches = listBranches(json);
  const hasOwnShape = Boolean(type ?? properties ?? json.enum ?? json.const);
  if ($ref !== undefined && (isRoot || !/^#\/(\$defs|definitions)\/[^/]+$/.test(String($ref)))) return false;
  if (($ref !== undefined || branches.length > 0) === hasOwnShape || (isRoot && !hasOwnShape)) return false;
  // Most schemas leave additionalProperties out, and mean only the keys that they name.
  if (others || (!properties && others === undefined && [type].flat().includes("object"))) return false;
  if (!Array.isArray(required) || required.some((key) => !Object.hasOwn(properties ?? {}, key))) return false;
  const named = [properties, json.$defs, json.definitions].flatMap((parts) => Object.values(parts ?? {}));
  return [...named, ...branches, ...(items === undefined ? [] : [items])].every((part) => fitsStrictMode(part, false));
}

/** Each argument that a schema or one of its branches names, with a schema for it. */
function listArguments(json: unknown, root: JsonSchema, seen = new Set<unknown>()): [string, unknown][] {
  if (!isPlainObject(json) || seen.has(json)) return [];
  seen.add(json);
  const pointer = typeof json.$ref === "string" ? json.$ref.split("/").slice(1) : [];
  const target = pointer.reduce((part: unknown, key) => (part as Values | undefined)?.[key], root);
  const inner = [target, ...listBranches(json)].flatMap((part) => listArguments(part, root, seen));
  return [...Object.entries(json.properties ?? {}), ...inner];
}

/** The schema with a plain object at its root, as providers require, and in words the rules that had to leave it. */
export function flattenRoot(json: JsonSchema): { parameters: JsonSchema; rules: string } {
  const isRule = ([key]: [string, unknown]): boolean => ROOT_RULES.includes(key) || key === "$ref";
  const rules = Object.fromEntries(Object.entries(json).filter(isRule));
  const kept = Object.fromEntries(Object.entries(json).filter((entry) => !isRule(entry)));
  const options = new Map<string, unknown[]>();
  for (const [name, part] of listArguments(json, json)) options.set(name, [...(options.get(name) ?? []), part]);
  const merged = [...options].map(([name, parts]) => [name, parts.length === 1 ? parts[0] : { anyOf: parts }]);
  const flat = {
    ...kept,
    type: "object",
    properties: { ...Object.fromEntries(merged), ...(json.properties as Values) },
  };
  if (Object.keys(rules).length === 0) return { parameters: flat, rules: "" };

  // A reference into a rule follows it to its new place.
  const intoRules = /"\$ref":"#\/(?=(?:anyOf|oneOf|allOf|not)\b)/g;
  const whole = intoRules.test(JSON.stringify(json)) ? { ...flat, $defs: { ...(json.$defs as Values), rules } } : flat;
  const relink = (part: JsonSchema): string => JSON.stringify(part).replace(intoRules, "$&$$defs/rules/");
  return { parameters: JSON.parse(relink(whole)), rules: `Its arguments must also match ${relink(rules)}` };
}

/** LangChain checks them too, but does not say which argument is wrong. */
export function checkArguments(json: JsonSchema, args: unknown): Parsed {
  const { valid, errors } = new Validator(structuredClone(json), "2019-09", false).validate(args);
  if (valid) return { value: args };
  const causes = errors.filter(({ keyword }) => !CONTAINERS.includes(keyword));
  const places = causes.map(({ instanceLocation }) => `${decodeURI(instanceLocation)}/`);
  const faults = (causes.length > 0 ? causes : errors)
    .slice(0, MOST_FAULTS)
    .flatMap(({ keyword, instanceLocation, error }) => {
      const place = decodeURI(instanceLocation);
      // The validator reports a known key with a wrong value as an unknown key too.
      const key = keyword === "additionalProperties" && /"(.*)"/.exec(error)?.[1];
      if (key && places.some((other) => other.startsWith(`${place}/${key}/`))) return [];
      return `"${place.replace("#", "arguments").replaceAll("/", ".")}": ${error}`;
    });
  return { faults: [...new Set(faults)] };
}
