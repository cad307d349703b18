// One node runs all items, a subgraph each. LangGraph's own `Send` costs more than linearly in their number.

import { runBranches } from "../../core/branches.js";
import { StepError } from "../../core/errors.js";
import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { ForEachElement } from "../../core/flow/elements.js";
import { MAX_ITEMS } from "../../core/flow/limits.js";
import { type ForEachSpec, findWriters, mergedFields } from "../../core/flow/spec.js";
import { parseField } from "../../core/redaction/sensitive.js";
import type { Field } from "../../core/state/field.js";
import { readFields } from "../../core/steps/inputs.js";
import { type Execution, type NodeExecution, recordError, tick } from "../../core/steps/runtime.js";
import { counted, describeType, shorten } from "../../core/text/wording.js";
import type { Values } from "../../core/values/copy.js";
import { Paused, readIndex } from "../../core/waits/wait.js";
import { HIDDEN } from "../channels.js";
import type { NodeBody, NodeCall } from "../graph.js";
import { innerScope } from "../scope.js";
import { FailedItems } from "./failed-items.js";
import { type BranchResult, join, toBranchResult } from "./parallel.js";
import { createExecution, createUpdater } from "./update.js";

const CONCURRENCY = 8;

type ItemResult = BranchResult & { collected: Values };

function violation(execution: Execution, fault: string, code: StepError["code"] = "contract_violation"): StepError {
  return recordError(execution.runtime, new StepError(code, execution.path, `"${execution.path}" ${fault}`));
}

function failForItems({ path, runtime, task }: NodeExecution, failed: FailedItems, max: number | undefined): StepError {
  const restarted = failed.list();
  const fault = `has ${counted(restarted.length, "failed item")} (${shorten(restarted.join(", "))}), and maxFailures is ${max}`;
  const message = `"${path}" ${fault}. Mend the cause, and resume to try them again.`;
  const error = new StepError("step_failed", path, message);
  const restart = (): void => {
    failed.restart();
    recordError(runtime, error, { restarted });
  };
  // The items' waits are dropped as the run fails, and a crash must not leave new items with old waits.
  if (task.withFailure) task.withFailure(restart);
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

async function readItems(
  definition: WorkflowDefinition,
  { over }: ForEachSpec,
  execution: Execution,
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
  return items;
}

export function forEachNode(definition: WorkflowDefinition, node: ForEachSpec): NodeBody {
  const { concurrency = CONCURRENCY, maxFailures } = (definition.elements.get(node.name) as ForEachElement).options;
  const { before, after } = definition.lifetimes.of(node);
  const update = createUpdater(definition, [...before, ...findWriters(definition.spec, [node]).keys()], after);
  const merged = mergedFields(definition.spec, node);

  async function runItem(call: NodeCall, item: unknown, index: number, failed: FailedItems): Promise<ItemResult> {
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

  /** While some item is sure to pause, only those that wake are visited, or each answer would cost their number. */
  async function runItems(
    call: NodeCall,
    execution: NodeExecution,
    failed: FailedItems,
  ): Promise<{ items: unknown[]; reports: ItemResult[] }> {
    const { task, path } = execution;
    const mustStop = (): boolean => failed.areTooMany;
    let list: unknown[] | undefined;
    const parse = (index: number): Promise<unknown> =>
      move(definition, execution, list?.[index], node.over.name, node.as, `has an item, number ${index},`);
    for (;;) {
      const { woken, areAll } = (await task.findWokenItems?.()) ?? {};
      if (areAll && !woken?.size) throw new Paused();
      // Items that ended in the last pass are read back in this one.
      if (list) await task.progress.flush();
      list ??= await readItems(definition, node, execution);
      const items: unknown[] = [];
      if (!areAll) for (const index of list.keys()) items.push(await parse(index));
      const reports = await runBranches({
        count: items.length,
        run: async (index) => runItem(call, areAll ? await parse(index) : items[index], index, failed),
        concurrency,
        woken,
        mustStop,
        watch: (wake) => task.waits.watch?.((step) => (step === path ? -1 : readIndex(step, path)), wake),
      }).catch((error) => {
        if (mustStop() && (error instanceof Paused || error instanceof StepError)) return [];
        throw error;
      });
      if (mustStop()) throw failForItems(execution, failed, maxFailures);
      if (!areAll) return { items, reports };
    }
  }

  return async (call) => {
    const { scope, task } = call;
    const execution = createExecution(definition, node.name, call);
    const failed = new FailedItems(task.progress, task.id, maxFailures);
    await failed.load();
    const { items, reports } = await runItems(call, execution, failed);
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
