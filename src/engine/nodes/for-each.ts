// One node runs all items, a subgraph each. LangGraph's own `Send` costs more than linearly in their number.

import { StepError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { ForEachElement } from "../../core/flow/elements.js";
import { MAX_ITEMS } from "../../core/flow/limits.js";
import { type ForEachSpec, findWriters, mergedFields } from "../../core/flow/spec.js";
import { parseField } from "../../core/redaction/sensitive.js";
import type { Field } from "../../core/state/field.js";
import { readFields } from "../../core/steps/inputs.js";
import { type Execution, recordError, tick } from "../../core/steps/runtime.js";
import { counted, describeType, shorten } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { Paused } from "../../core/waits/wait.js";
import { HIDDEN } from "../channels.js";
import { firstFailure, type NodeBody, type NodeCall } from "../graph.js";
import { innerScope } from "../scope.js";
import { FailedItems } from "./failed-items.js";
import { type BranchResult, join, toBranchResult } from "./parallel.js";
import { createExecution, createUpdater } from "./update.js";

const CONCURRENCY = 8;

/** Runs `work` for each index. A pause holds up only its own item; after a failure no further item starts. */
async function runItems<T>(
  count: number,
  concurrency: number,
  work: (index: number) => Promise<T>,
  mustStop: () => boolean,
): Promise<T[]> {
  const results: T[] = [];
  const failures: unknown[] = [];
  let [next, failed, paused] = [0, false, false];
  const worker = async (): Promise<void> => {
    while (next < count && !failed && !mustStop()) {
      const index = next++;
      try {
        results[index] = await work(index);
      } catch (error) {
        if (error instanceof Paused) paused = true;
        else [failures[index], failed] = [error, true];
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(concurrency, count) }, worker));
  if (failed) throw firstFailure(failures.flat());
  if (paused) throw new Paused();
  return results;
}

function violation(execution: Execution, fault: string, code: StepError["code"] = "contract_violation"): StepError {
  return recordError(execution.runtime, new StepError(code, execution.path, `"${execution.path}" ${fault}`));
}

function failForItems({ path, runtime }: Execution, failed: FailedItems, max: number | undefined): StepError {
  const restarted = failed.list();
  const fault = `has ${counted(restarted.length, "failed item")} (${shorten(restarted.join(", "))}), and maxFailures is ${max}`;
  const message = `"${path}" ${fault}. Mend the cause, and resume to try them again.`;
  const error = new StepError("step_failed", path, message);
  const restart = (): void => {
    failed.restart();
    recordError(runtime, error, { restarted });
  };
  // The items' waits are dropped as the run fails, and a crash must not leave new items with old waits.
  if (runtime.recorder) runtime.recorder.withFailure(restart);
  else restart();
  return error;
}

/** Checks a value that moves from one field to another, unless a transform has already made it what it is. */
async function move(
  definition: WorkflowDefinition,
  execution: Execution,
  value: unknown,
  from: string,
  to: string,
  what: string,
): Promise<unknown> {
  if (definition.spec.fields[from]?.transforms && definition.spec.fields[to]?.transforms) return value;
  const parsed = await parseField(
    to,
    { ...(definition.fields[to] as Field), sensitive: definition.sensitive.has(to) },
    value,
  );
  if (parsed.faults) throw violation(execution, `${what} that does not fit "${to}". ${parsed.faults.join(" ")}`);
  return parsed.value;
}

/** Parses each item, or `only` some if the rest will not run. */
async function readItems(
  definition: WorkflowDefinition,
  { over, as }: ForEachSpec,
  execution: Execution,
  only: number[] | undefined,
): Promise<unknown[]> {
  const list = (await readFields(definition.fields, [over], execution))[over.name] ?? [];
  if (!Array.isArray(list) && !(list instanceof Set))
    throw violation(execution, `goes over "${over.name}", which is ${describeType(list)}, not a list.`);
  const items: unknown[] = [...list];
  if (items.length > MAX_ITEMS) {
    throw violation(
      execution,
      `has ${items.length} items, and the limit is ${MAX_ITEMS}. Split them among several runs.`,
      "over_budget",
    );
  }
  for (const index of only ?? items.keys())
    items[index] = await move(definition, execution, items[index], over.name, as, `has an item, number ${index},`);
  return items;
}

export function forEachNode(definition: WorkflowDefinition, node: ForEachSpec): NodeBody {
  const { concurrency = CONCURRENCY, maxFailures } = (definition.elements.get(node.name) as ForEachElement).options;
  const { before, after } = definition.lifetimes.of(node);
  const update = createUpdater(definition, [...before, ...findWriters(definition.spec, [node]).keys()], after);
  const merged = mergedFields(definition.spec, node);

  async function runItem(
    call: NodeCall,
    item: unknown,
    index: number,
    failed: FailedItems,
  ): Promise<BranchResult & { collected: Values }> {
    const { scope } = call;
    const prefix = `${scope.prefix}${node.name}[${index}]/`;
    const inside = innerScope(
      {
        ...scope,
        prefix,
        runtime: { ...failed.enter(scope.runtime, index), items: [...(scope.runtime.items ?? []), item] },
      },
      { [node.as]: item, [HIDDEN.writers]: { [node.as]: { step: prefix, finished: 0 } } },
    );
    const end = await call.runSubgraph(inside, failed.numberSubgraph(index));
    if (inside.runtime.item?.isRestarted) await inside.runtime.effects?.leaveBehind(inside.runtime, prefix);
    const collected = await readFields(definition.fields, Object.values(node.collect), {
      path: prefix.slice(0, -1),
      read: innerScope(inside, end).read,
    });
    return { ...toBranchResult(end, merged, merged), collected };
  }

  return async (call) => {
    const { scope, task } = call;
    const execution = createExecution(definition, node.name, call);
    const failed = new FailedItems(task.progress, task.id, maxFailures);
    await failed.load();
    // Visiting every item for each answer would cost the square of their number.
    const answered = await scope.runtime.recorder?.findAnsweredItems(execution.path);
    const visited = answered && [...new Set([...answered, ...failed.restarts.keys()])];
    const items = await readItems(definition, node, execution, visited);
    const run = (index: number): ReturnType<typeof runItem> => runItem(call, items[index], index, failed);
    const work = (at: number): ReturnType<typeof run> => run(visited?.[at] ?? at);
    const mustStop = (): boolean => failed.areTooMany;
    const reports = await runItems(visited?.length ?? items.length, concurrency, work, mustStop).catch((error) => {
      if (mustStop() && (error instanceof Paused || error instanceof StepError)) return [];
      throw error;
    });
    if (mustStop()) throw failForItems(execution, failed, maxFailures);
    if (answered) throw new Paused();
    const output: Values = {};
    for (const [to, from] of Object.entries(node.collect)) {
      const present = reports.filter(({ collected }) => !from.optional || from.name in collected);
      output[to] = await move(
        definition,
        execution,
        present.map(({ collected }) => collected[from.name]),
        from.name,
        to,
        "collected a list",
      );
    }
    for (const field of items.length === 0 ? merged : []) {
      if (definition.spec.fields[field]?.mayBeEmpty && scope.read(field) === undefined) output[field] ??= [];
    }
    const change = await join(execution, definition.fields, merged, reports);
    for (const field of Object.keys(output))
      change.writers[field] = { step: execution.path, finished: tick(scope.runtime) };
    task.stage({
      kind: "route",
      step: execution.path,
      choice: "done",
      items: items.length,
      output,
    });
    return { update: update({ ...change, values: { ...change.values, ...output } }) };
  };
}
