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

/** For the field `as`, which receives one of `names`: a `firstOf`'s cases, or a machine's states. */
export function nameFieldProblems(step: string, as: string, names: string[], fields: Fields): Problem[] {
  const schema = findField(fields, as)?.schema;
  if (!schema) return unknownFields(fields, step, "names its case in", [as]);
  const refused = names.filter((key) => {
    try {
      return isConversation(fields, as) || !schema.safeParse(key).success;
    } catch {
      // A schema that is async is checked when the case is picked.
      return false;
    }
  });
  const fault = `would write ${quoted(refused, "or")} to "${as}", and that field refuses it`;
  const fix = `Give it a schema such as z.enum(${JSON.stringify(names)}).`;
  return refused.length > 0 ? [{ ...invalidOption(step, fault, fix), field: as }] : [];
}

export function firstOfProblems(node: FirstOfSpec, fields: Fields): Problem[] {
  if (node.as === undefined) return caseProblems(node);
  const [{ name, cases }, as] = [node, String(node.as)];
  const readers = listRivals(node).filter(([, { reads }]) => fieldNames(reads).includes(as));
  return [
    ...caseProblems(node),
    ...nameFieldProblems(name, as, Object.keys(cases), fields),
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
