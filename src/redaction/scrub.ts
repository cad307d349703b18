import { isPlainObject } from "../serialization/copy.js";

export const MASK = "[sensitive]";

function spellingsOf(value: unknown, found: Set<string>, seen: Set<unknown>): void {
  if (typeof value === "string" && value.trim() !== "") {
    found.add(value).add(value.trim()).add(JSON.stringify(value).slice(1, -1));
  } else if (typeof value === "number" || typeof value === "bigint") {
    found.add(String(value)).add(value.toLocaleString("en-US"));
  } else if (value instanceof Date && !Number.isNaN(value.getTime())) {
    found.add(value.toISOString()).add(value.toISOString().slice(0, 10)).add(String(value));
  } else if (!seen.has(value)) {
    seen.add(value);
    const many = Array.isArray(value) || value instanceof Set || value instanceof Map;
    const items = many ? [...value.values()] : isPlainObject(value) ? Object.values(value) : [];
    for (const item of items) spellingsOf(item, found, seen);
  }
}

/** A short spelling is masked only as a whole word, so that an age of 41 leaves "HTTP 410" alone. */
function mask(text: string, spelling: string): string {
  if (!text.includes(spelling)) return text;
  if (spelling.length >= 6) return text.replaceAll(spelling, MASK);
  const literal = spelling.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const edge = /^[\d,.-]+$/.test(spelling) ? "\\p{N}" : "[\\p{L}\\p{N}]";
  return text.replace(new RegExp(`(?<!${edge})${literal}(?!${edge})`, "gu"), MASK);
}

/** A function that masks, in any text, every string, number and date found inside `secrets`. */
export function scrubber(secrets: unknown[], shortest = 1): (text: string) => string {
  let spellings: string[] | undefined;
  return (text) => {
    if (!spellings) {
      const found = new Set<string>();
      spellingsOf(secrets, found, new Set());
      spellings = [...found].filter(({ length }) => length >= shortest).sort((a, b) => b.length - a.length);
    }
    return spellings.reduce(mask, text);
  };
}
