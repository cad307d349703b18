// What a schema would lose without a word: a misspelled key inside a field.

import { invalidInput } from "../../../core/errors.js";
import { MASK } from "../../../core/redaction/secrets.js";
import { isName } from "../../../core/redaction/spellings.js";
import { type Fields, findField } from "../../../core/state/field.js";
import { counted, didYouMean, quoted, shorten } from "../../../core/text/wording.js";
import { isPlainObject, mapValues, type Values } from "../../../core/values/copy.js";
import { innerSchema, listOptions, type Schema, zodDefinition } from "../../../core/values/schema.js";
import { note } from "../terminal.js";

const MAX_WARNINGS = 10;

/** What the walk over one field knows, and what it has found. */
interface Walk {
  sensitive: boolean;
  warnings: string[];
}

/** Gives a warning, or refuses a key that was surely meant to be another. */
function judgeUnknownKey(key: string, spec: object, given: Values, strict: boolean, place: string): string {
  const absent = Object.keys(spec).filter((name) => !Object.hasOwn(given, name));
  // Any short key is within two edits of any other.
  const slip = key.length > 3 ? didYouMean(key, absent) : "";
  const hint = slip || didYouMean(key, Object.keys(spec)) || ` Expected only ${quoted(Object.keys(spec))}.`;
  if (strict || slip) throw invalidInput(`"${place}" has no field "${key}".${hint}`);
  return `Warning: "${place}" has no field "${key}", so it is left out.${hint}`;
}

function fitPart(schema: Schema | null | undefined, value: unknown, place: string, walk: Walk): unknown {
  if (!schema) return value;
  const def = zodDefinition(schema);
  // A preprocessor may rename keys.
  if (def.type === "pipe" && zodDefinition(def.in).type === "transform") return value;
  const inner = innerSchema(schema);
  if (inner) return fitPart(inner, value, place, walk);
  if (Array.isArray(value)) {
    const itemAt = (at: number): Schema | null | undefined =>
      def.type === "array" ? def.element : def.type === "tuple" ? (def.items[at] ?? def.rest) : undefined;
    return value.map((item, at) => fitPart(itemAt(at), item, `${place}[${at}]`, walk));
  }
  if (!isPlainObject(value)) return value;
  if (def.type === "record")
    return mapValues(value, (item, key) =>
      fitPart(def.valueType, item, `${place}.${walk.sensitive ? MASK : key}`, walk),
    );
  if (def.type === "union" && "discriminator" in def) return fitPart(listOptions(def, value)[0], value, place, walk);
  if (def.type !== "object") return value;
  const strict = !!def.catchall && zodDefinition(def.catchall).type === "never";
  return mapValues(value, (item, key) => {
    const known = Object.hasOwn(def.shape, key);
    const shown = walk.sensitive && !known && !isName(key) ? MASK : shorten(key);
    if (!known && (strict || !def.catchall))
      walk.warnings.push(judgeUnknownKey(shown, def.shape, value, strict, place));
    return fitPart(known ? def.shape[key] : def.catchall, item, `${place}.${shown}`, walk);
  });
}

/** Looks inside each field. The library judges the outer keys, and everything else. */
export function fitInput(fields: Fields, values: unknown): unknown {
  if (!isPlainObject(values)) return values;
  const warnings: string[] = [];
  const result = mapValues(values, (value, name) => {
    const field = findField(fields, name);
    return field ? fitPart(field.schema, value, name, { sensitive: field.sensitive, warnings }) : value;
  });
  for (const warning of warnings.slice(0, MAX_WARNINGS)) note(warning);
  if (warnings.length > MAX_WARNINGS)
    note(`Warning: ${counted(warnings.length - MAX_WARNINGS, "more key is", "more keys are")} left out.`);
  return result;
}
