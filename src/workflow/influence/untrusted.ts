// Where the text that outsiders wrote can go. A choice passes on no words, so only reads spread the mark.
import type { Problem } from "../../errors.js";
import { mayHoldText } from "../../serialization/free-text.js";
import { nameInPath } from "../shape.js";
import { NOTES } from "./causes.js";
import { describeChain, findReach } from "./chains.js";
import type { Influence } from "./graph.js";

export interface MarkedField {
  field: string;
  /** The nearest step or field that passes the mark to it. One that is declared untrusted has none. */
  from: string | undefined;
  readBy: string[];
}

export interface Marks {
  fields: MarkedField[];
  /** The agents that read marked text, by their qualified names, each with the chain that brings it. */
  agents: ReadonlyMap<string, string>;
}

export function spreadMarks(all: Influence[]): Marks & { problems: Problem[] } {
  const starts = all.filter(({ field }) => field?.untrusted);
  const carries = ({ kind, field }: Influence): boolean => kind !== "choice" && (!field || mayHoldText(field.schema));
  const reach = findReach(starts.length > 0 ? all : [], starts, (to) => (carries(to) ? to.reads : []));
  const fields = new Map<string, MarkedField>();
  const agents = new Map<string, string>();
  const problems: Problem[] = [];
  for (const [node, before] of reach) {
    const { kind, name, step } = node;
    if (kind === "field" && !fields.has(name)) fields.set(name, { field: name, from: before?.name, readBy: [] });
    if (!step?.guardProblems || agents.has(name)) continue;
    const chain = describeChain(reach, before as Influence);
    agents.set(name, chain);
    problems.push(...step.guardProblems(name, chain));
  }
  for (const { name, reads } of all.filter((node) => node.step && reach.has(node))) {
    for (const value of reads.filter((each) => reach.has(each))) {
      const { readBy } = fields.get(value.name) as MarkedField;
      if (!readBy.includes(name)) readBy.push(name);
    }
  }
  const shown = [...fields.values()].filter(
    ({ field, readBy }) => readBy.length > 0 || !NOTES.includes(nameInPath(field)),
  );
  return { fields: shown, agents, problems };
}

/** The marks as a called workflow sees them: what its caller gives it counts too. */
export function enterMarks({ agents }: Marks, call: string): Marks {
  const inside = [...agents].filter(([name]) => name.startsWith(`${call}/`));
  return { fields: [], agents: new Map(inside.map(([name, chain]) => [name.slice(call.length + 1), chain])) };
}
