// Proves that some fields cannot reach another, or shows how they can.
import { z } from "zod";
import type { Problem } from "../../errors.js";
import type { Fields } from "../../state/field.js";
import { unknownFields } from "../../steps/problems.js";
import type { Influence } from "./graph.js";
import { describeChain, findReach } from "./graph.js";

/** For a field, those on which it must not depend. */
export type Independence = Readonly<Record<string, readonly string[]>>;

export const INDEPENDENT = z
  .record(z.string(), z.array(z.string()))
  .describe('an object that maps a field to a list of fields, such as { approval: ["age"] }');

export function independenceNameProblems(independent: Independence, fields: Fields): Problem[] {
  return Object.entries(independent).flatMap(([field, sources]): Problem[] => {
    const unknown = unknownFields(fields, undefined, "lists in independent", [field, ...sources]);
    if (!sources.includes(field)) return unknown;
    const message = `The workflow lists "${field}" as independent of itself.`;
    return [...unknown, { code: "invalid_option", field, message, fix: "Remove it from its own list." }];
  });
}

export function independenceProblems(independent: Independence, all: Influence[]): Problem[] {
  const isValueOf = (field: string, { kind, name }: Influence): boolean => kind === "field" && name === field;
  return Object.entries(independent).flatMap(([field, sources]) =>
    [...new Set(sources)].flatMap((source): Problem[] => {
      const starts = all.filter((node) => isValueOf(source, node));
      const reach = findReach(all, starts, ({ reads, choices }) => [...reads, ...choices]);
      const end = [...reach.keys()].find((node) => isValueOf(field, node));
      if (!end) return [];
      const message = `"${field}" must be independent of "${source}", which can reach it: ${describeChain(reach, end)}.`;
      const fix = "Remove one of the reads in that chain, or split a step so that what it reads stays apart.";
      return [{ code: "forbidden_influence", field, message, fix }];
    }),
  );
}
