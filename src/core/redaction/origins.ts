// Which of an agent's words came from outside its run. Masking leaves those alone, and the words of the schemas too.

import type { Field } from "../state/field.js";
import { anywhere, listKeyNames, type Schema, zodDefinition } from "../values/schema.js";
import { Secrets } from "./secrets.js";

export interface Origins {
  /** Whether no step has written the field. For a conversation: whether none wrote the messages that it began with. */
  isGiven(field: string): boolean;
  /** Whether the step at this path takes a person's words, or an event's. */
  isUser(path: string): boolean;
  /** What `listSchemaWords` gives for the fields of all the run's workflows. */
  schemaWords(): Secrets;
  /** Whether any of those fields is sensitive. */
  hasSensitive: boolean;
}

const known = new WeakMap<Schema, unknown[]>();

function listWords(root: Schema): unknown[] {
  const words: unknown[] = known.get(root) ?? listKeyNames(root);
  if (known.has(root)) return words;
  known.set(root, words);
  anywhere((schema) => {
    const def = zodDefinition(schema);
    if (def.type === "enum") words.push(Object.values(def.entries));
    if (def.type === "literal") words.push(def.values);
    return false;
  })(root);
  return words;
}

/** Enums' options, literals and keys. They tell nothing, and a model must be able to read them. */
export function listSchemaWords(fields: Field[]): Secrets {
  return new Secrets("forModel").add(fields.map(({ schema }) => listWords(schema)));
}
