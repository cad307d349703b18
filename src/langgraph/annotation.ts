// The state of a hand-written StateGraph, where each field's merge is its channel's reducer.

import type { AnnotationRoot, BaseChannel } from "@langchain/langgraph";
import { dropKnown } from "../core/conversation/field.js";
import type { Message } from "../core/conversation/messages.js";
import { type Field, type Fields, findField } from "../core/state/field.js";
import type { InputsOf, OutputsOf } from "../core/state/field-refs.js";
import { buildObjectSchema, optionalFields, parseSupplied } from "../core/state/field-refs.js";
import { mergeClaims, type WriteInfo, type WrittenClaim } from "../core/state/merge.js";
import type { Decision, OpenIssue } from "../core/state/notes.js";
import { type StepNotes, stillOpen } from "../core/state/notes.js";
import { mapValues, type Values } from "../core/values/copy.js";
import { toJsonSchema } from "../core/values/json.js";
import { hasTransform } from "../core/values/schema.js";
import { Sealed, seal, unseal } from "../core/values/sealed.js";
import { LIST } from "../engine/channels.js";
import { ChannelSchema, toEngineChannel, ValueChannel } from "./channels.js";

type Channels<F extends Fields> = { [K in keyof F]: BaseChannel<OutputsOf<F>[K], InputsOf<F>[K]> } & {
  decisions: BaseChannel<Decision[], Decision[]>;
  openIssues: BaseChannel<OpenIssue[], OpenIssue[]>;
};

export type StateAnnotation<F extends Fields> = AnnotationRoot<Channels<F>>;

type OrderedWrite = WriteInfo & { order: number };

/** Stands in a field whose claims could not be merged, until a step reads the field or `state.settle` runs. */
export class Conflict {
  readonly conflict: WrittenClaim[];

  constructor(claims: WrittenClaim[]) {
    this.conflict = claims;
  }
}

function inDeclaredOrder(claims: (WrittenClaim & { order: number })[]): WrittenClaim[] {
  return claims.sort((a, b) => a.order - b.order).map(({ order: _, ...claim }) => claim);
}

/** A step's node gives a conversation whole, and an input or any other node only what it adds. */
function conversationChannel(): ValueChannel {
  const fold = (current: unknown, writes: unknown[]): Message[] => {
    const held = (current ?? []) as Message[];
    return [...held, ...writes.flatMap((write) => dropKnown(held, (unseal(write).value ?? []) as Message[]))];
  };
  return new ValueChannel({ fold });
}

function fieldChannel(name: string, field: Field): ValueChannel {
  if (field.layer === "conversation") return conversationChannel();
  const unsigned: OrderedWrite = { step: "a parallel node", finished: 0, order: Number.MAX_SAFE_INTEGER };
  return new ValueChannel({
    fold: (_, writes) => {
      const claims = writes.map(unseal<OrderedWrite>).map(({ value, label }) => ({ ...(label ?? unsigned), value }));
      if (claims.length === 1) return claims[0]?.value;
      const ordered = inDeclaredOrder(claims);
      const outcome = mergeClaims(name, field, ordered);
      return "winner" in outcome ? outcome.winner.value : new Conflict(ordered);
    },
    store: (value) => (value instanceof Conflict ? new Sealed(value.conflict, "conflict") : seal(value)),
    load: (stored) => {
      const { value, label } = unseal(stored);
      return label === "conflict" ? new Conflict(value as WrittenClaim[]) : value;
    },
  });
}

type Claims = Record<string, WrittenClaim & { order: number }>;

/** Channels cannot write to each other, so the notes' channels are shown the claims too, and note each merge themselves. */
function notesChannel(
  fields: Fields,
  key: "decisions" | "openIssues",
  tidy: (items: never[]) => unknown[],
): ValueChannel {
  const fold = (current: unknown, writes: unknown[]): unknown[] => {
    const opened = writes.map(unseal<Claims>);
    const notes = Object.entries(fields).flatMap(([name, field]): unknown[] => {
      const claims = opened.flatMap(({ label }) => label?.[name] ?? []);
      const outcome = claims.length > 1 ? mergeClaims(name, field, inDeclaredOrder(claims)) : {};
      return key in outcome ? (outcome as StepNotes)[key] : [];
    });
    return tidy([current, ...opened.map(({ value }) => value ?? []), notes].flat() as never[]);
  };
  return new ValueChannel({ fold, initial: Object.freeze([]) });
}

/** What a step's node returns. A value goes sealed when it carries a claim, or must not be parsed again. */
export function buildUpdate(
  fields: Fields,
  values: Values,
  writers: Record<string, OrderedWrite>,
  stepNotes: StepNotes,
): Values {
  const claims: Claims = {};
  const update = mapValues(values, (value, name) => {
    const { merge, schema } = fields[name] as Field;
    const writer = writers[name];
    if (merge && writer) claims[name] = { ...writer, value };
    return merge || hasTransform(schema) ? new Sealed(value, writer) : seal(value);
  });
  for (const [key, items] of Object.entries(stepNotes)) {
    if (key !== "previousOutputs" && Object.keys(claims).length > 0) update[key] = new Sealed(items, claims);
    else if (items.length > 0) update[key] = seal(items);
  }
  return update;
}

export function createAnnotation(fields: Fields): ChannelSchema {
  const channels: Record<string, BaseChannel> = {
    ...mapValues(fields, (field, name) => fieldChannel(name, field)),
    decisions: notesChannel(fields, "decisions", (items) => items),
    openIssues: notesChannel(fields, "openIssues", stillOpen),
    previousOutputs: toEngineChannel(LIST),
  };
  const fieldRefs = optionalFields(Object.keys(fields));
  // The engine passes the graph's input through here twice, and each node's write once.
  const validate = async (update: Values): Promise<Values> => {
    const result = { ...update };
    for (const [name, raw] of Object.entries(update)) {
      const field = findField(fields, name);
      const { value } = unseal(raw);
      // A sealed value was parsed already, but perhaps by a step from another state.
      if (!field || value === undefined || (raw instanceof Sealed && hasTransform(field.schema))) continue;
      const parsed = await parseSupplied(
        fields,
        [{ name, optional: false }],
        { [name]: value },
        "invalid_input",
        "A write to the state",
      );
      if (raw instanceof Sealed) continue;
      result[name] = hasTransform(field.schema) ? new Sealed(parsed[name]) : seal(parsed[name]);
    }
    return result;
  };
  // With `spec`, as on any annotation, the channels can be spread among a graph's own.
  return Object.assign(
    new ChannelSchema(channels, () => toJsonSchema(buildObjectSchema(fields, fieldRefs)), validate),
    {
      spec: channels,
    },
  );
}
