// What Baton needs to know about a zod schema without parsing anything with it.
import type { z } from "zod";

export type Schema = z.core.$ZodType;
type Definition = z.core.$ZodTypes["_zod"]["def"];

export function zodDefinition(schema: Schema): Definition {
  return (schema as z.core.$ZodTypes)._zod.def;
}

/** The schema that a wrapper hands its input to: the inside of an optional, a default, a pipe and so on. */
export function innerSchema(schema: Schema): Schema | undefined {
  const def = zodDefinition(schema);
  if (def.type === "lazy") return (schema as z.core.$ZodLazy)._zod.innerType;
  if (def.type === "pipe") return zodDefinition(def.in).type === "transform" ? def.out : def.in;
  return "innerType" in def ? def.innerType : undefined;
}

/** The options of a union that could take `value`. Trying them all at each level of a tree would take exponential time. */
export function listOptions(union: z.core.$ZodUnionDef, value: unknown): readonly Schema[] {
  if (!("discriminator" in union)) return union.options;
  const tag = String(union.discriminator);
  const given = (value as Record<string, string> | null | undefined)?.[tag];
  return union.options.filter((option) => option._zod.propValues?.[tag]?.has(given));
}

function childrenOf(schema: Schema): Schema[] {
  const def = zodDefinition(schema);
  const own = def.type === "lazy" ? [innerSchema(schema)] : Object.values(def);
  const parts: unknown[] = def.type === "object" ? [...Object.values(def.shape), def.catchall, def.checks] : own;
  return parts.flat().filter((part): part is Schema => typeof part === "object" && part !== null && "_zod" in part);
}

/** A schema and every schema and check inside it. It is `endless` if a `z.lazy` builds itself afresh at each level. */
function survey(root: Schema): { parts: Set<Schema>; endless: boolean } {
  const parts = new Set([root]);
  const getters = new Map<unknown, number>();
  let endless = false;
  for (const schema of parts) {
    const def = zodDefinition(schema);
    // A fresh closure is known by its text, which unrelated closures may share a few times over.
    const getter = def.type === "lazy" ? String(def.getter) : undefined;
    getters.set(getter, (getters.get(getter) ?? 0) + 1);
    if ((getter && (getters.get(getter) as number) > 50) || parts.size > 100_000) endless = true;
    else for (const child of childrenOf(schema)) parts.add(child);
  }
  return { parts, endless };
}

function remembered(test: (schema: Schema) => boolean): (schema: Schema) => boolean {
  const known = new WeakMap<Schema, boolean>();
  return (schema) => {
    if (!known.has(schema)) known.set(schema, test(schema));
    return known.get(schema) as boolean;
  };
}

/** A test of whether a schema, or any schema or check inside it, passes `test`. */
export function anywhere(test: (schema: Schema) => boolean): (schema: Schema) => boolean {
  return remembered((root) => [...survey(root).parts].some(test));
}

/** Walking such a schema to its end, as `toJSONSchema` does, overflows the stack and leaves it unusable. */
export const isEndless = remembered((root) => survey(root).endless);

/** A value that such a schema has produced must not be parsed by it again. */
export const hasTransform = anywhere((schema) => {
  const def = zodDefinition(schema);
  return def.type === "transform" || "transform" in def || (def as { check?: string }).check === "overwrite";
});

/** Whether a schema refuses or changes values in a way that its JSON Schema does not show. */
export const hasUnlistedRules = anywhere((schema) => {
  const { type, checks = [] } = zodDefinition(schema);
  const isListed = ({ _zod }: z.core.$ZodCheck<never>): boolean =>
    _zod.def.check !== "custom" && ["string", "number", "array"].includes(type);
  return hasTransform(schema) || !checks.every(isListed);
});

/** The keys that a schema names, at any depth. */
export function listKeyNames(schema: Schema): string[] {
  const specs = [...survey(schema).parts]
    .map(zodDefinition)
    .flatMap((def) => (def.type === "object" ? [def.shape] : []));
  return [...new Set(specs.flatMap(Object.keys))].sort();
}

/** Whether a value can have keys of its own choosing, as a record has. */
export const hasOpenKeys = anywhere((schema) => {
  const def = zodDefinition(schema);
  return (
    def.type === "record" || (def.type === "object" && !!def.catchall && zodDefinition(def.catchall).type !== "never")
  );
});

export function hasDefault(schema: Schema): boolean {
  const { type } = zodDefinition(schema);
  const inner = innerSchema(schema);
  return type === "default" || type === "prefault" || (inner !== undefined && hasDefault(inner));
}

/** Whether an object may leave out a key of this schema. */
export function mayBeOmitted(schema: Schema): boolean {
  return schema._zod.optin !== undefined;
}

/** The class that `z.instanceof` asks for, when it is a kind of bytes. */
export function bytesClassOf(schema: Schema): string | undefined {
  const type: unknown = schema._zod.bag?.Class;
  return type === Uint8Array || type === Buffer || type === ArrayBuffer ? (type as { name: string }).name : undefined;
}
