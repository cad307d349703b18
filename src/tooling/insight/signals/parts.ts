// Looking inside values, to tell when one holds another.
import { isPlainObject } from "../../../core/values/copy.js";

export interface Part {
  /** The key that it stands under, or that its list does. */
  key: string;
  value: unknown;
}

function listChildren({ key, value }: Part): Part[] | undefined {
  if (isPlainObject(value)) return Object.entries(value).map(([name, item]) => ({ key: name, value: item }));
  if (value instanceof Map) return Array.from(value, ([name, item]) => ({ key: String(name), value: item }));
  return Array.isArray(value) || value instanceof Set ? Array.from(value, (item) => ({ key, value: item })) : undefined;
}

/** A value, then all that it holds down to `depth`, outermost first. */
export function listParts(key: string, value: unknown, depth = Number.POSITIVE_INFINITY): Part[] {
  const levels: Part[][] = [[{ key, value }]];
  while (levels.length <= depth && levels.at(-1)?.length)
    levels.push((levels.at(-1) as Part[]).flatMap((part) => listChildren(part) ?? []));
  return levels.flat();
}

export function listLeaves(value: unknown): (string | number)[] {
  return listParts("", value).flatMap(({ value: part }) =>
    typeof part === "string" || typeof part === "number" ? [part] : [],
  );
}
