// A value with the secrets taken out of its text. Its shape, its numbers and whatever holds no secret stay the same.
import { isFile } from "../values/bytes.js";
import { isPlainObject, setKey, type Values } from "../values/copy.js";
import { MASK } from "./secrets.js";
import { isName } from "./spellings.js";

export interface Masker {
  text(text: string): string;
  isSecretFile?(data: Uint8Array): boolean;
}

function maskObject(value: Values, masker: Masker): Values {
  const masked: Values = {};
  let [hasChanged, count] = [false, 1];
  for (const [key, part] of Object.entries(value)) {
    let shownKey = isName(key) ? key : masker.text(key);
    // Two keys that are both secret must stay two.
    if (shownKey !== key && Object.hasOwn(masked, shownKey)) shownKey += ` ${++count}`;
    const shown = key === "mimeType" && isFile(value) ? part : maskValue(part, masker);
    hasChanged ||= shownKey !== key || !Object.is(shown, part);
    setKey(masked, shownKey, shown);
  }
  return hasChanged ? masked : value;
}

/** Gives `value` itself if it holds no secret. It must be one that can be stored, which bounds its depth. */
export function maskValue(value: unknown, masker: Masker): unknown {
  if (typeof value === "string") return masker.text(value);
  if (typeof value !== "object" || value === null) return value;
  if (isFile(value) && masker.isSecretFile?.(value.data)) return MASK;
  if (isPlainObject(value)) return maskObject(value, masker);
  if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
    const items: unknown[] = [...value];
    const masked = items.map((item) => maskValue(item, masker));
    return masked.every((item, at) => Object.is(item, items[at])) ? value : masked;
  }
  // Another time on a sensitive date's day is no copy of it.
  if (value instanceof Date) return masker.text(value.toJSON() ?? "") === MASK ? MASK : value;
  if (!(value instanceof URL || value instanceof RegExp)) return value;
  const text = masker.text(String(value));
  return text === String(value) ? value : text;
}
