// Untrusted text among the nodes of a hand-written graph. Its edges are unknown, so any node may come before any other.
import { findField } from "../../state/field.js";
import { slotNames } from "../../state/field-refs.js";
import type { StepDefinition } from "../../steps/contract.js";
import { NOTES } from "./causes.js";
import type { Influence } from "./graph.js";
import { spreadMarks } from "./untrusted.js";

/** The steps share one state. */
export function spreadMarksAmong(steps: Iterable<StepDefinition>): ReturnType<typeof spreadMarks> {
  const all: Influence[] = [];
  const held = new Map<string, Influence>();
  function add(kind: Influence["kind"], name: string, more: Partial<Influence> = {}): Influence {
    all.push({ kind, name, reads: [], choices: [], ...more });
    return all.at(-1) as Influence;
  }
  for (const step of steps) {
    const addField = (name: string, more: Partial<Influence>): Influence =>
      add("field", name, { field: findField(step.state.fields, name), ...more });
    const hold = (name: string): Influence =>
      held.get(name) ?? (held.set(name, addField(name, { carried: [] })).get(name) as Influence);
    const work = add("step", step.name, { step, reads: slotNames([...step.reads, ...step.refs]).map(hold) });
    const sources = step.guard?.marksWrites() ? [work, add("tools", step.name)] : [work];
    for (const name of [...slotNames(step.writes), ...NOTES])
      hold(name).carried?.push(addField(name, { reads: sources }));
  }
  return spreadMarks(all, "");
}
