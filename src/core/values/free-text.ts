// Whether a schema lets through words of the writer's own choosing. In doubt, it does.
import { innerSchema, isEndless, type Schema, zodDefinition } from "./schema.js";

const CLOSED_TYPES = "number bigint nan boolean success date enum literal null undefined void never".split(" ");
const CLOSED_FORMATS = ["date", "time", "datetime", "duration", "uuid", "guid"];

/** The schemas of a container's parts, or nothing for any other schema. */
function listParts(schema: Schema): readonly unknown[] | undefined {
  const def = zodDefinition(schema);
  switch (def.type) {
    case "object":
      return [...Object.values(def.shape), def.catchall];
    case "array":
      return [def.element];
    case "tuple":
      return [...def.items, def.rest];
    case "set":
      return [def.valueType];
    case "map":
      return [def.keyType, def.valueType];
    case "record":
      // A loose record keeps the keys that its schema does not know.
      return "mode" in def && def.mode === "loose" ? undefined : [def.keyType, def.valueType];
    case "union":
      return def.options;
    case "intersection":
      return [def.left, def.right];
    case "template_literal":
      return def.parts;
    default: {
      const inner = innerSchema(schema);
      return inner && [inner];
    }
  }
}

export function mayHoldText(root: Schema): boolean {
  const known = new Map<Schema, boolean>();
  function judge(schema: Schema): boolean {
    const def = zodDefinition(schema);
    if (def.type === "string") {
      const rules = [def, ...(def.checks ?? []).map(({ _zod }) => _zod.def)];
      return !rules.some((rule) => "format" in rule && CLOSED_FORMATS.includes(String(rule.format)));
    }
    // Text must get through both ends of a pipe.
    if (def.type === "pipe") return holds(def.out) && holds(def.in);
    return !CLOSED_TYPES.includes(def.type) && (listParts(schema)?.some(holds) ?? true);
  }
  function holds(part: unknown): boolean {
    const schema = part as Schema | undefined;
    if (!schema?._zod) return false;
    // A schema that contains itself adds nothing new the second time.
    if (!known.has(schema)) known.set(schema, false).set(schema, judge(schema));
    return known.get(schema) as boolean;
  }
  return isEndless(root) || holds(root);
}
