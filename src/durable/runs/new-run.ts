// What a new run starts with.

import { randomUUID } from "node:crypto";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import { fingerprint } from "../../core/values/codec.js";
import type { Values } from "../../core/values/copy.js";
import { admitValue } from "../../core/values/parse.js";
import { parseInput } from "../../engine/input-result.js";
import { type StartEntry, storedSpec } from "../audit/entries.js";
import { History } from "../audit/history.js";
import type { Work } from "../storage/driver.js";
import type { StoredLabels } from "../storage/runs/label-rows.js";
import { createLabels } from "./labels.js";
import type { RunRecord, RunState } from "./run.js";

export interface NewRun {
  input: Values;
  state: RunState;
  labels: StoredLabels;
  entry: Omit<StartEntry, "shape"> & { shape: string };
  /** The run whose place it takes. */
  replaces?: RunRecord | undefined;
  /** Writes what else it starts with, in the transaction that creates it. */
  fill?(thread: number): Work<void>;
}

/** `carried` is the part of an earlier run's input that is taken over as it was parsed then. */
export async function prepareRun(
  definition: WorkflowDefinition,
  raw: unknown,
  carried: Partial<StartEntry> = {},
): Promise<NewRun> {
  const { spec } = definition;
  const fieldRefs = spec.input.filter(({ name }) => !Object.hasOwn(carried.input ?? {}, name));
  const input = {
    ...carried.input,
    ...(await parseInput({ ...definition, spec: { ...spec, input: fieldRefs } }, raw)),
  };
  // Only an input that can be stored can be parsed again; any other stands for itself, as parsed.
  const original = Object.entries(raw as Values).flatMap(([name, value]): [string, unknown][] => {
    const admitted = spec.fields[name]?.transforms ? admitValue(name, value) : undefined;
    return admitted && !admitted.faults ? [[name, admitted.value]] : [];
  });
  const given = { ...carried.given, ...Object.fromEntries(original) };
  // A computed default differs each time, so the same call is known by what it gave as well.
  const asGiven = Object.fromEntries(
    Object.keys(raw as Values).map((name) => [name, name in given ? given[name] : input[name]]),
  );
  const { text, hash } = storedSpec(spec);
  const start: StartEntry = { kind: "start", workflow: spec.name, input, shape: spec };
  return {
    input,
    labels: await createLabels(definition, input),
    state: {
      shape: hash,
      input: [fingerprint(input), fingerprint(asGiven)],
      seed: randomUUID(),
      salts: [],
      history: new History([start]).toFold(spec),
    },
    entry: { ...start, ...(Object.keys(given).length > 0 && { given }), shape: text },
  };
}
