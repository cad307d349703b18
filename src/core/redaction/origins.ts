// Which of an agent's words came from outside its run. Masking leaves those alone, and the words of the schemas too.

import { type Field, type Fields, findField } from "../state/field.js";
import { type FieldRef, fieldNames } from "../state/field-refs.js";
import { anywhere, listKeyNames, type Schema, zodDefinition } from "../values/schema.js";
import { Secrets } from "./secrets.js";

export interface Origins {
  /** Whether no step has written the field. For a conversation: whether none wrote the messages that it began with. */
  isGiven(field: string): boolean;
  /** Whether the field may hold untrusted text. */
  isMarked(field: string): boolean;
  /** For a conversation: whether the messages that are given as the user's may be an outsider's. */
  hasOutsiders(field: string): boolean;
  /** Whether the step at this path takes a person's words, or an event's. */
  isUser(path: string): boolean;
  /** What `listSchemaWords` gives for the fields of all the run's workflows. */
  schemaWords(): Secrets;
  /** Whether any of those fields is sensitive. */
  hasSensitive: boolean;
}

type KnownStep = { name: string; writes: FieldRef[]; body?: unknown };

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

/** With no flow around a step, the other steps of its state tell who may have written what. */
export function getOrigins(
  { fields, steps }: { fields: Fields; steps: readonly KnownStep[] },
  { origins, untrusted }: { origins?: Origins | undefined; untrusted?: string | undefined },
): Origins {
  const isDeclared = (field: string): boolean => !!findField(fields, field)?.untrusted;
  return (
    origins ?? {
      hasSensitive: Object.values(fields).some(({ sensitive }) => sensitive),
      isGiven: (field) =>
        fields[field]?.layer === "conversation" ||
        (fields[field]?.layer !== "output" && !steps.some(({ writes }) => fieldNames(writes).includes(field))),
      // It is not known by which read the mark comes.
      isMarked: (field) => !!untrusted || isDeclared(field),
      hasOutsiders: isDeclared,
      isUser: (path) => !steps.some(({ name, body }) => body && name === path),
      schemaWords: () => listSchemaWords(Object.values(fields)),
    }
  );
}
