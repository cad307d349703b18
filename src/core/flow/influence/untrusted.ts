// Where the text that outsiders wrote can go. A choice passes on no words, so only reads spread the mark.

import type { Problem } from "../../errors.js";
import { STEP_KINDS } from "../../kinds.js";
import { listSchemaWords, type Origins } from "../../redaction/origins.js";
import type { Secrets } from "../../redaction/secrets.js";
import { findField } from "../../state/field.js";
import { fieldNames } from "../../state/field-refs.js";
import type { StepDefinition } from "../../steps/definition.js";
import { mayHoldText } from "../../values/free-text.js";
import { qualifyName } from "../paths.js";
import { nameInPath } from "../spec.js";
import { NOTES } from "./causes.js";
import { describeChain, findReach, type Influence, type Reach } from "./graph.js";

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
  /** For each agent and summary, likewise: who wrote what it reads. */
  origins: ReadonlyMap<string, Origins>;
}

const carries = ({ kind, field }: Influence): boolean => kind !== "choice" && (!field || mayHoldText(field.schema));

function findMarked(all: Influence[], starts: Influence[], listLinks: (to: Influence) => Influence[]): Reach {
  return findReach(starts.length > 0 ? all : [], starts, (to) => (carries(to) ? listLinks(to) : []));
}

/** What later steps add to a conversation comes back with the thread's next message. Its own tools' words are not news. */
function findCarriedChain(all: Influence[], starts: Influence[], agent: Influence): string | undefined {
  const others = starts.filter(
    ({ kind, name }) => (kind !== "tools" || name !== agent.name) && !name.startsWith(`${agent.name}/`),
  );
  const reach = findMarked(all, others, ({ reads, carried = [] }) => [...reads, ...carried]);
  const before = reach.get(agent);
  return before && describeChain(reach, before);
}

/** `howCarried` ends a chain that leads back to an earlier place. */
export function spreadMarks(
  all: Influence[],
  howCarried = ", from an earlier message",
): Marks & { problems: Problem[] } {
  const starts = all.filter(({ kind, field }) => kind === "tools" || field?.untrusted);
  const reach = findMarked(all, starts, ({ reads }) => reads);
  const fields = new Map<string, MarkedField>();
  const agents = new Map<string, string>();
  for (const [{ kind, name, step }, before] of reach) {
    if (kind === "field" && !fields.has(name)) fields.set(name, { field: name, from: before?.name, readBy: [] });
    if (step?.guard && !agents.has(name)) agents.set(name, describeChain(reach, before as Influence));
  }
  const guarded = all.filter(({ step }) => step?.guard);
  const isCarried = all.some(({ carried }) => carried?.some((value) => reach.has(value)));
  for (const agent of isCarried ? guarded : []) {
    const chain = !agents.has(agent.name) && findCarriedChain(all, starts, agent);
    if (chain) agents.set(agent.name, chain + howCarried);
  }
  // One step may stand in several cases of a branch.
  const guards = new Map(guarded.map(({ name, step }) => [name, step?.guard]));
  const problems = [...guards].flatMap(([name, guard]) => guard?.problems(name, agents.get(name)) ?? []);
  for (const { name, reads } of all.filter((node) => node.step && reach.has(node))) {
    for (const value of reads.filter((each) => reach.has(each))) {
      const { readBy } = fields.get(value.name) as MarkedField;
      if (!readBy.includes(name)) readBy.push(name);
    }
  }
  const shown = [...fields.values()].filter(
    ({ field, readBy }) => readBy.length > 0 || !NOTES.includes(nameInPath(field)),
  );
  return { fields: shown, agents, origins: findOrigins(all, starts), problems };
}

/** The marks as a called workflow sees them: what its caller gives it counts too. */
export function enterMarks({ agents, origins }: Marks, call: string): Marks {
  const enter = <T>(byName: ReadonlyMap<string, T>): Map<string, T> =>
    new Map(
      [...byName].flatMap(([name, each]) => (name.startsWith(`${call}/`) ? [[name.slice(call.length + 1), each]] : [])),
    );
  return { fields: [], agents: enter(agents), origins: enter(origins) };
}

// Where the words that each agent reads come from: the run's input, a person, or a step.

const isTalk = ({ field }: Influence): boolean => field?.layer === "conversation";

function followTalks(all: Influence[], first: Influence[]): Reach {
  return findReach(all, first, (to) => (isTalk(to) ? to.reads : to.step ? to.reads.filter(isTalk) : []));
}

/** The conversations that are declared untrusted, or whose first messages were marked text. */
function findOutsidersTalks(all: Influence[], marked: Reach): Reach {
  const isSeeded = ({ field, reads, isArgument }: Influence): boolean =>
    !!(field?.untrusted || isArgument) ||
    reads.some((from) => from.kind === "field" && !isTalk(from) && marked.has(from));
  return followTalks(all, all.filter(isTalk).filter(isSeeded));
}

/** The values that a step may have written. A conversation is one only if such a value became its first messages. */
function findWritten(all: Influence[]): Set<Influence> {
  const steps = all.filter(({ step }) => step);
  const plain = findReach(all, steps, (to) => (to.kind === "field" ? to.reads : []));
  const talks = all.filter(isTalk);
  const seeded = talks.filter(
    ({ reads, isArgument }) =>
      isArgument || reads.some((from) => from.kind === "field" && !isTalk(from) && plain.has(from)),
  );
  const begun = followTalks(all, seeded);
  return new Set(all.filter((value) => (isTalk(value) ? begun : plain).has(value)));
}

/** By each agent's or summary's qualified name. Nothing is worked out until a run has something to mask. */
function findOrigins(all: Influence[], starts: Influence[]): Map<string, Origins> {
  const fields = [...new Set(all.flatMap(({ field }) => field ?? []))];
  const users = new Set(all.flatMap(({ name, step }) => (step?.wait ? qualifyName(name) : [])));
  const hasSensitive = fields.some(({ sensitive }) => sensitive);
  let written: Set<Influence> | undefined;
  let words: Secrets | undefined;
  const readers = all.filter(({ step }) => step && STEP_KINDS[step.kind].work === "model");
  let marked: Reach | undefined;
  let outsiders: Reach | undefined;
  const getMarked = (): Reach =>
    (marked ??= findMarked(
      all,
      [...starts, ...all.filter(({ isArgument }) => isArgument)],
      ({ reads, carried = [] }) => [...reads, ...carried],
    ));
  const getOutsiders = (): Reach => (outsiders ??= findOutsidersTalks(all, getMarked()));
  const getWritten = (): Set<Influence> => (written ??= findWritten(all));
  // One step may stand in several cases of a branch.
  const isAmong = (some: { has(value: Influence): boolean }, reader: string, field: string): boolean =>
    readers.some(
      ({ name, reads }) =>
        name === reader && reads.some((value) => nameInPath(value.name) === field && some.has(value)),
    );
  const describe = (reader: string): Origins => ({
    isMarked: (field) => isAmong(getMarked(), reader, field),
    hasOutsiders: (field) => isAmong(getOutsiders(), reader, field),
    hasSensitive,
    isUser: (path) => users.has(qualifyName(path)),
    schemaWords: () => (words ??= listSchemaWords(fields)),
    isGiven: (field) => !isAmong(getWritten(), reader, field),
  });
  return new Map(readers.map(({ name }) => [name, describe(name)]));
}

// Untrusted text among the nodes of a hand-written graph. Its edges are unknown, so any node may come before any other.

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
    const work = add("step", step.name, { step, reads: fieldNames([...step.reads, ...step.refs]).map(hold) });
    const sources = step.guard?.marksWrites() ? [work, add("tools", step.name)] : [work];
    for (const name of [...fieldNames(step.writes), ...NOTES])
      hold(name).carried?.push(addField(name, { reads: sources }));
  }
  return spreadMarks(all, "");
}
