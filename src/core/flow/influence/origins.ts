// Where the words that each agent reads come from: the run's input, a person, or a step.

import { listSchemaWords, type Origins } from "../../redaction/origins.js";
import type { Secrets } from "../../redaction/secrets.js";
import { qualifyName } from "../paths.js";
import { nameInPath } from "../spec.js";
import { findReach } from "./chains.js";
import type { Influence } from "./graph.js";

const isTalk = ({ field }: Influence): boolean => field?.layer === "conversation";

/** The values that a step may have written. A conversation is one only if such a value became its first messages. */
function findWritten(all: Influence[]): Set<Influence> {
  const steps = all.filter(({ step }) => step);
  const plain = findReach(all, steps, (to) => (to.kind === "field" ? to.reads : []));
  const talks = all.filter(isTalk);
  const seeded = talks.filter(({ reads }) =>
    reads.some((from) => from.kind === "field" && !isTalk(from) && plain.has(from)),
  );
  const begun = findReach(all, seeded, (to) => (isTalk(to) ? to.reads : to.step ? to.reads.filter(isTalk) : []));
  return new Set(all.filter((value) => (isTalk(value) ? begun : plain).has(value)));
}

/** By each agent's or summary's qualified name. Nothing is worked out until a run has something to mask. */
export function findOrigins(all: Influence[]): Map<string, Origins> {
  const fields = [...new Set(all.flatMap(({ field }) => field ?? []))];
  const users = new Set(all.flatMap(({ name, step }) => (step?.wait ? name : [])));
  const hasSensitive = fields.some(({ sensitive }) => sensitive);
  let written: Set<Influence> | undefined;
  let words: Secrets | undefined;
  const readers = all.filter(({ step }) => step?.kind === "agent" || step?.kind === "summary");
  const describe = (reader: string): Origins => ({
    hasSensitive,
    isUser: (path) => users.has(qualifyName(path)),
    schemaWords: () => (words ??= listSchemaWords(fields)),
    isGiven(field) {
      written ??= findWritten(all);
      // One step may stand in several cases of a branch.
      const values = readers.flatMap(({ name, reads }) => (name === reader ? reads : []));
      return !values.some((value) => nameInPath(value.name) === field && written?.has(value));
    },
  });
  return new Map(readers.map(({ name }) => [name, describe(name)]));
}
