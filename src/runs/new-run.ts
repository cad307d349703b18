// What a new run starts with: from an input, or from an earlier run.

import { randomUUID } from "node:crypto";
import { listShapes, loadAudit, type StartEntry, storedShape } from "../audit/entries.js";
import { History } from "../audit/history.js";
import { BatonError } from "../errors.js";
import { parseInput } from "../graph/input-result.js";
import { fingerprint } from "../serialization/codec.js";
import { isPlainObject, type Values } from "../serialization/copy.js";
import { admitValue } from "../serialization/parse.js";
import { invalidValueError, slotNames } from "../state/slots.js";
import type { Driver } from "../storage/driver.js";
import { describeType, didYouMean } from "../text/wording.js";
import type { WorkflowDefinition } from "../workflow/definition.js";
import { findCallPrefix, listLoops, qualifyName, resolveName } from "../workflow/paths.js";
import { listQualifiedNodes, listQualifiedSteps, type Shape } from "../workflow/shape.js";
import { isForced, listEffects, refuseKnownRepeat } from "./rerun/effects.js";
import { loadStanding } from "./rollback/reruns.js";
import type { RunRecord, RunState } from "./run.js";
import { selectLoops } from "./saved-loops.js";

export interface NewRun {
  input: Values;
  state: RunState;
  entry: Omit<StartEntry, "shape"> & { shape: string };
}

/** `carried` is the part of an earlier run's input that is taken over as it was parsed then. */
export async function prepareRun(
  definition: WorkflowDefinition,
  raw: unknown,
  carried: Partial<StartEntry> = {},
): Promise<NewRun> {
  const { shape } = definition;
  const slots = shape.input.filter(({ name }) => !Object.hasOwn(carried.input ?? {}, name));
  const input = { ...carried.input, ...(await parseInput({ ...definition, shape: { ...shape, input: slots } }, raw)) };
  // Only an input that can be stored can be parsed again; any other stands for itself, as parsed.
  const original = Object.entries(raw as Values).flatMap(([name, value]): [string, unknown][] => {
    const admitted = shape.fields[name]?.transforms ? admitValue(name, value) : undefined;
    return admitted && !admitted.faults ? [[name, admitted.value]] : [];
  });
  const given = { ...carried.given, ...Object.fromEntries(original) };
  // A computed default differs each time, so the same call is known by what it gave as well.
  const asGiven = Object.fromEntries(
    Object.keys(raw as Values).map((name) => [name, name in given ? given[name] : input[name]]),
  );
  const { text, hash } = storedShape(shape);
  const start: StartEntry = { kind: "start", workflow: shape.name, input, shape };
  return {
    input,
    state: {
      shape: hash,
      input: [fingerprint(input), fingerprint(asGiven)],
      seed: randomUUID(),
      salts: [],
      history: new History([start]).toFold(shape),
    },
    entry: { ...start, ...(Object.keys(given).length > 0 && { given }), shape: text },
  };
}

function pick(values: Values | undefined, wanted: (name: string) => boolean): Values {
  return Object.fromEntries(Object.entries(values ?? {}).filter(([name]) => wanted(name)));
}

/** `from` is a step's name or path; a branch, a loop or a call stands for all the steps in it. */
function listForcedSteps({ flow, name }: Shape, from: string): string[] {
  const nodes = new Map(listQualifiedNodes(flow).filter(([, { type }]) => type !== "parallel"));
  const meant = resolveName([...nodes.keys()], qualifyName(from)) ?? "";
  const node = nodes.get(meant);
  if (node?.type === "step") return [listLoops(from).length > 0 ? from : meant];
  if (node) return listQualifiedSteps([node], findCallPrefix(meant)).map(([step]) => step);
  const hint = didYouMean(from, nodes.keys());
  throw new BatonError("invalid_input", `The workflow "${name}" has no step "${from}" to rerun from.${hint}`);
}

export async function prepareRerun(
  driver: Driver,
  definition: WorkflowDefinition,
  earlier: RunRecord,
  changes: unknown,
  from: string[],
  keepAnswers = false,
): Promise<NewRun> {
  const { shape } = definition;
  if (!isPlainObject(changes))
    throw invalidValueError("invalid_input", `The input to "${shape.name}"`, [
      `Expected an object, not ${describeType(changes)}.`,
    ]);
  const forced = [...new Set(from.flatMap((step) => listForcedSteps(shape, step)))];
  const entries = await loadAudit(driver, earlier.thread, true);
  const start = entries[0] as StartEntry | undefined;
  if (!start) throw new BatonError("not_found", `The run "${earlier.id}" has just been erased.`);
  const unknown = from.find((path) => listLoops(path).length > 0 && !entries.some(({ step }) => step === path));
  if (unknown) {
    const hint = didYouMean(
      unknown,
      entries.flatMap(({ step }) => step ?? []),
    );
    throw new BatonError("invalid_input", `The run "${earlier.id}" has no step "${unknown}" to rerun from.${hint}`);
  }
  // A transform runs once. Only under a changed schema is its field parsed again, from what was given.
  const kept = slotNames(shape.input).filter((name) => !Object.hasOwn(changes, name));
  const transformed = kept.filter((name) => start.shape.fields[name]?.transforms);
  const carried = transformed.filter((name) => start.shape.fields[name]?.schema === shape.fields[name]?.schema);
  const raw = {
    ...pick(start.input, (name) => kept.includes(name) && !transformed.includes(name)),
    ...pick(start.given, (name) => transformed.includes(name) && !carried.includes(name)),
    ...changes,
  };
  const beginning = await prepareRun(definition, raw, {
    input: pick(start.input, (name) => carried.includes(name)),
    given: pick(start.given, (name) => carried.includes(name)),
  });

  const versions = new Map(
    listQualifiedSteps((listShapes(entries).at(-1) as Shape).flow).map(([name, { version }]) => [name, version]),
  );
  const changed = listQualifiedSteps(shape.flow).flatMap(([name, { version }]) =>
    versions.get(name) === version ? [] : [name],
  );
  const loops = await driver.read(() => selectLoops(driver, earlier.thread));
  const { undone, ...standing } = await loadStanding(driver, earlier, entries, earlier.state, definition);
  const effects = listEffects(earlier.id, entries, loops, standing.effects).filter((each) => !isForced(each, forced));
  const differs = (name: string): boolean => fingerprint(start.input[name]) !== fingerprint(beginning.input[name]);
  if (effects.length > 0) refuseKnownRepeat(effects, shape, changed, slotNames(shape.input).filter(differs));
  const salt = randomUUID();
  const salts = new Map([
    ...earlier.state.salts,
    ...[...forced, ...changed].map((step): [string, string] => [step, salt]),
  ]);
  const rerun = { id: earlier.id, thread: earlier.thread, forced, ...(keepAnswers && { keepAnswers }) };
  return {
    ...beginning,
    state: { ...beginning.state, seed: earlier.state.seed, salts: [...salts], rerun, effects, undone },
    entry: { ...beginning.entry, rerunOf: earlier.id },
  };
}
