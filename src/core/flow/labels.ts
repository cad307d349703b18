// The fields by which a workflow's runs are found. They are no part of its spec, so changing them strands no run.
import { z } from "zod";
import type { Problem } from "../errors.js";
import { findField } from "../state/field.js";
import { unknownFields } from "../steps/problems.js";
import { innerSchema, type Schema, zodDefinition } from "../values/schema.js";
import type { BuiltSpec } from "./elements.js";

export type LabelValue = string | number | boolean;
export type Labels = Record<string, LabelValue>;

export const MOST_LABELS = 20;
export const LABELS = z.array(z.string()).max(MOST_LABELS).describe(`a list of at most ${MOST_LABELS} fields' names`);

export const isLabelValue = (value: unknown): value is LabelValue =>
  typeof value === "string" || typeof value === "boolean" || Number.isFinite(value);

/** What a transform gives is not known beforehand, so it is taken on trust. */
const SIMPLE = "string number boolean enum literal template_literal null undefined transform".split(" ");

function isSimple(schema: Schema): boolean {
  const def = zodDefinition(schema);
  if (def.type === "union") return def.options.every(isSimple);
  const inner = def.type === "pipe" ? def.out : innerSchema(schema);
  return inner ? isSimple(inner) : SIMPLE.includes(def.type);
}

export function labelProblems(labels: string[], { fields, sensitive }: BuiltSpec): Problem[] {
  const faults = labels.flatMap((name): Problem[] => {
    const field = findField(fields, name);
    const refuse = (fault: string, fix: string): Problem[] => [
      { code: "invalid_option", field: name, message: `Its label "${name}" ${fault}.`, fix },
    ];
    if (sensitive.has(name))
      return refuse(
        "is sensitive, and every list of runs would show it",
        "Label runs by another field, such as an id.",
      );
    if (!field || isSimple(field.schema)) return [];
    return refuse("is not text, a number or a boolean", "Write the part that you search by to a field of its own.");
  });
  return [...unknownFields(fields, undefined, "takes as a label", labels), ...faults];
}
