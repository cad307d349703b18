// The one walk of a JSON Schema, from which the command makes its prompts and the console its forms.
import { isPlainObject } from "../core/values/copy.js";
import type { JsonSchema } from "../core/values/json.js";

/** The pattern of a `BigInt`. */
export const DIGITS = "^-?\\d+$";
const DEEPEST_UNION = 20;

export type TextKind = "text" | "digits" | "date" | "moment" | "bytes";

/** One part of a schema, with its reference followed. What lies inside is read on demand, since it may have no end. */
export class SchemaNode {
  readonly schema: JsonSchema;
  /** It lies inside itself. */
  readonly isRecursive: boolean = false;
  readonly #root: JsonSchema;
  readonly #within: string[];

  /** References start from `root`. `within` are those that led here. */
  constructor(given: unknown, root = given as JsonSchema, within = given === root ? ["#"] : []) {
    let schema: JsonSchema = isPlainObject(given) ? given : {};
    const followed: string[] = [];
    while (typeof schema.$ref === "string" && !followed.includes(schema.$ref)) {
      const { $ref, ...own } = schema;
      const [, ...keys] = $ref.split("/");
      schema = { ...keys.reduce((part, key) => (part[key] ?? {}) as JsonSchema, root), ...own };
      followed.push($ref);
      this.isRecursive ||= within.includes($ref);
    }
    this.schema = schema;
    this.#root = root;
    this.#within = [...within, ...followed];
  }

  #enter(part: unknown): SchemaNode {
    return new SchemaNode(part, this.#root, this.#within);
  }

  /** The sides of a union or an intersection. */
  get branches(): SchemaNode[] | undefined {
    const { type, anyOf, oneOf, allOf } = this.schema;
    const parts = Array.isArray(type)
      ? type.map((one) => ({ ...this.schema, type: one }))
      : (anyOf ?? oneOf ?? (!type && allOf));
    return Array.isArray(parts) ? parts.map((part) => this.#enter(part)) : undefined;
  }

  /** The plain schemas that a value may match, with unions undone. */
  listOptions(depth = 0): SchemaNode[] {
    if (depth > DEEPEST_UNION) return [this.#enter({})];
    return this.branches?.flatMap((branch) => branch.listOptions(depth + 1)) ?? [this];
  }

  get type(): unknown {
    return this.schema.type;
  }

  get choices(): unknown[] | undefined {
    return "const" in this.schema ? [this.schema.const] : (this.schema.enum as unknown[] | undefined);
  }

  /** What its text stands for, if it is text. */
  get textKind(): TextKind | undefined {
    const { type, format, pattern, contentEncoding } = this.schema;
    if (type !== "string") return undefined;
    if (contentEncoding === "base64") return "bytes";
    if (format === "date-time") return "moment";
    if (format === "date") return "date";
    return pattern === DIGITS ? "digits" : "text";
  }

  get members(): { key: string; node: SchemaNode; isRequired: boolean }[] {
    const { properties = {}, required = [] } = this.schema as { properties?: object; required?: string[] };
    return Object.entries(properties).map(([key, part]) => ({
      key,
      node: this.#enter(part),
      isRequired: required.includes(key),
    }));
  }

  /** Any item of a list. */
  get item(): SchemaNode {
    return this.#enter(this.schema.items);
  }

  /** What may stand under a key, or at a place in a list. */
  at(key: string): SchemaNode | undefined {
    const { type, prefixItems, items, additionalProperties: other } = this.schema;
    if (type === "array")
      return /^\d+$/.test(key) ? this.#enter((prefixItems as unknown[])?.[Number(key)] ?? items) : undefined;
    if (type !== "object") return type ? undefined : this.#enter({});
    return (
      this.members.find((member) => member.key === key)?.node ?? (isPlainObject(other) ? this.#enter(other) : undefined)
    );
  }
}
