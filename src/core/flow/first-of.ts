// The faults that a `firstOf` has on its own.

import { isConversation } from "../conversation/field.js";
import type { Problem } from "../errors.js";
import { STEP_KINDS } from "../kinds.js";
import { type Fields, findField } from "../state/field.js";
import { fieldNames } from "../state/field-refs.js";
import { invalidOption, unknownFields } from "../steps/problems.js";
import { quoted } from "../text/wording.js";
import { type FirstOfSpec, listRivals, type NodeSpec } from "./spec.js";

const isWait = (node: NodeSpec | undefined): boolean => node?.type === "step" && STEP_KINDS[node.kind].work === "wait";

function caseProblems({ name, cases }: FirstOfSpec): Problem[] {
  const all = Object.entries(cases);
  if (all.length === 0) return [invalidOption(name, "has no cases", "Give it at least one.")];
  return all.flatMap(([key, [first]], at) => {
    if (!isWait(first)) {
      const fault = `has the case "${key}", which ${first ? `begins with "${first.name}" and not with a wait` : "is empty"}`;
      return invalidOption(name, fault, "Begin each case with an event, a person's step or a sleep.");
    }
    const twin = all.slice(0, at).find(([, [other]]) => other?.name === first?.name);
    const fault = `begins both "${twin?.[0]}" and "${key}" with "${first?.name}"`;
    return twin ? invalidOption(name, fault, "Give each case a wait of its own.") : [];
  });
}

function nameFieldProblems(node: FirstOfSpec, as: string, fields: Fields): Problem[] {
  const { name, cases } = node;
  const schema = findField(fields, as)?.schema;
  if (!schema) return unknownFields(fields, name, "names its case in", [as]);
  const refused = Object.keys(cases).filter((key) => {
    try {
      return isConversation(fields, as) || !schema.safeParse(key).success;
    } catch {
      // A schema that is async is checked when the case is picked.
      return false;
    }
  });
  const fault = `would write ${quoted(refused, "or")} to "${as}", and that field refuses it`;
  const fix = `Give it a schema such as z.enum(${JSON.stringify(Object.keys(cases))}).`;
  const readers = listRivals(node).filter(([, { reads }]) => fieldNames(reads).includes(as));
  return [
    ...(refused.length > 0 ? [{ ...invalidOption(name, fault, fix), field: as }] : []),
    ...readers.map(
      ([, { name: step }]): Problem => ({
        code: "missing_producer",
        step,
        field: as,
        message: `Step "${step}" reads "${as}", which "${name}" writes only once that wait is over.`,
        fix: "Read it in a later step of the case. To show an earlier round's, copy that to another field.",
      }),
    ),
  ];
}

export function firstOfProblems(node: FirstOfSpec, fields: Fields): Problem[] {
  return [...caseProblems(node), ...(node.as === undefined ? [] : nameFieldProblems(node, String(node.as), fields))];
}
