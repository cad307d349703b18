import { decode, encode } from "./codec.js";
import { isPlainObject } from "./copy.js";

const KEY = "__baton__";

/** Carries a value through a checkpointer that speaks only JSON, and would otherwise change or misread it. */
export class Sealed<Label = unknown> {
  readonly value: unknown;
  readonly label: Label | undefined;

  constructor(value: unknown, label?: Label) {
    this.value = value;
    this.label = label;
  }

  toJSON(): { [KEY]: string } {
    return { [KEY]: encode([this.value, this.label]) };
  }
}

/** Keys that LangGraph's serialiser acts on or loses, and the seal's own. */
const HAZARDS = new Set(["lc", "lg_name", "__proto__", KEY]);

function survivesJson(value: unknown): boolean {
  if (typeof value === "string" || typeof value === "boolean" || value === null) return true;
  if (typeof value === "number") return Number.isFinite(value) && !Object.is(value, -0);
  if (Array.isArray(value)) return value.every(survivesJson);
  if (!isPlainObject(value) || Object.getPrototypeOf(value) === null) return false;
  return Object.keys(value).every((key) => !HAZARDS.has(key) && survivesJson(value[key]));
}

/** Ordinary JSON stays as it is, so that checkpoints and streams remain readable. */
export function seal(value: unknown): unknown {
  return value === undefined || survivesJson(value) ? value : new Sealed(value);
}

export function unseal<Label>(stored: unknown): { value: unknown; label?: Label | undefined } {
  if (stored instanceof Sealed) return stored;
  if (!isPlainObject(stored) || typeof stored[KEY] !== "string") return { value: stored };
  const [value, label] = decode(stored[KEY]) as [unknown, Label];
  return { value, label };
}
