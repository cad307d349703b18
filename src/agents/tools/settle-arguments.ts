// A call's arguments as they will run: with the defaults and the tidying of their schema, which will parse them again.
import { isDeepStrictEqual } from "node:util";
import { type InteropZodType, interopSafeParseAsync } from "@langchain/core/utils/types";
import { isPlainObject, setKey, type Values } from "../../core/values/copy.js";
import { admitValue } from "../../core/values/parse.js";

type Schema = InteropZodType;

/** The keys of a schema's definition that lead to its parts, in zod 4 and in zod 3. */
interface Definition {
  type?: string | Schema;
  typeName?: string;
  defaultValue?: unknown;
  shape?: Record<string, Schema> | (() => Record<string, Schema>);
  effect?: { type: string };
  getter?(): Schema;
  options?: Schema[];
  items?: Schema[];
  innerType?: Schema;
  in?: Schema;
  schema?: Schema;
  element?: Schema;
  valueType?: Schema;
  rest?: Schema;
  catchall?: Schema;
  unknownKeys?: string;
}

function readDefinition(schema: Schema): Definition {
  return ("_zod" in schema ? schema._zod.def : Reflect.get(schema, "_def")) as Definition;
}

async function parse(schema: Schema, value: unknown): Promise<{ data: unknown } | undefined> {
  const result = await interopSafeParseAsync(schema, value).catch(() => undefined);
  return result?.success ? result : undefined;
}

async function settleKeys(def: Definition, given: Values): Promise<Values> {
  const shape = (typeof def.shape === "function" ? def.shape() : def.shape) ?? {};
  const takesOthers = !def.shape || (def.unknownKeys ? def.unknownKeys === "passthrough" : def.catchall);
  const settled: Values = {};
  for (const key of new Set([...Object.keys(shape), ...Object.keys(given)])) {
    const [schema, value] = [Object.hasOwn(shape, key) ? shape[key] : (def.valueType ?? def.catchall), given[key]];
    if (!Object.hasOwn(shape, key) && !takesOthers && !(schema && (await parse(schema, value)))) continue;
    const part = await settleArguments(schema, Object.hasOwn(given, key) ? value : undefined);
    if (part !== undefined) setKey<unknown>(settled, key, part);
  }
  return settled;
}

/** Each part is as parsed wherever parsing that again changes nothing. Elsewhere it stays, so its transform acts once. */
export async function settleArguments(schema: Schema | undefined, given: unknown): Promise<unknown> {
  const parsed = schema && (await parse(schema, given));
  if (!parsed) return given;
  const admitted = admitValue("", parsed.data);
  const again = admitted.faults ? undefined : await parse(schema, admitted.value);
  if (again && isDeepStrictEqual(again.data, parsed.data)) return parsed.data;

  const def = readDefinition(schema);
  // Only these defaults are parsed as if they had been given.
  if (given === undefined && def.type === "prefault") return settleArguments(def.innerType, def.defaultValue);
  if (given === undefined && def.typeName === "ZodDefault")
    return settleArguments(def.innerType, (def.defaultValue as () => unknown)());
  const inner =
    def.innerType ?? def.in ?? def.getter?.() ?? (def.effect?.type === "preprocess" ? undefined : def.schema);
  if (inner) return settleArguments(inner, given);
  for (const option of def.options ?? []) if (await parse(option, given)) return settleArguments(option, given);
  if (isPlainObject(given) && (def.shape || def.valueType)) return settleKeys(def, given);
  if (!Array.isArray(given)) return given;
  const item = def.element ?? def.rest ?? (typeof def.type === "object" ? def.type : undefined);
  return Promise.all(given.map((each, at) => settleArguments(def.items?.[at] ?? item, each)));
}
