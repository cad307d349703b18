// The nodes of a machine: one that enters it, and a gate after each state that chooses the next.

import type { WorkflowDefinition } from "../../core/flow/definition.js";
import type { MachineElement } from "../../core/flow/elements.js";
import { findGate, listNeeded } from "../../core/flow/lifetimes.js";
import { formatPrefix } from "../../core/flow/paths.js";
import { listWrites, type MachineSpec } from "../../core/flow/spec.js";
import { END, findState } from "../../core/flow/states.js";
import { maskFields } from "../../core/redaction/sensitive.js";
import { readFields } from "../../core/steps/inputs.js";
import { throwIfAborted } from "../../core/steps/runtime.js";
import { counted, quoted } from "../../core/text/wording.js";
import { mapValues } from "../../core/values/copy.js";
import { askForReview } from "../../core/waits/review.js";
import { HIDDEN } from "../channels.js";
import type { NodeBody, Routes } from "../graph.js";
import { readRound } from "../scope.js";
import { nameCase } from "./first-of.js";
import { leaveOtherCases, makeChoice } from "./routing.js";
import { createExecution, createUpdater } from "./update.js";

/** With no state to come `from`, it is the node that enters. */
export function machineNode(
  definition: WorkflowDefinition,
  node: MachineSpec,
  routes: Routes,
  from?: string,
): NodeBody {
  const { lifetimes, fields, sensitive } = definition;
  const { role, states } = (definition.elements.get(node.name) as MachineElement).options;
  const next = from === undefined ? node.start : (states[from]?.next ?? END);
  const lifetime = lifetimes.of(node);
  const held = [...findGate(lifetime, from), ...listWrites(node)];
  const updates = mapValues(routes, (_, to) => {
    const state = findState(node, to);
    return createUpdater(
      definition,
      held,
      state ? lifetimes.entering(state.flow, findGate(lifetime, to)) : lifetime.after,
    );
  });
  return async (call) => {
    const { scope, values, task } = call;
    throwIfAborted(scope.runtime);
    const execution = createExecution(definition, node.name, call);
    const { path } = execution;
    const visits = from === undefined ? 0 : readRound(values[HIDDEN.rounds], node.name) + 1;
    const input = await readFields(fields, findState(node, from)?.reads ?? [], execution);
    let choice =
      typeof next === "string"
        ? next
        : await makeChoice(execution, input, next.choose, next.to, "Machine", "next states");
    // An answer is acted on even if changed code would no longer ask.
    if ((choice !== END && visits >= node.max) || task.waits.isAnswered()) {
      // What follows is proved only for the ways that reach an end, so it may need what is still to be written.
      const lacking = listNeeded(lifetime.after).filter((field) => scope.read(field) === undefined);
      const offer =
        lacking.length > 0
          ? `What follows it needs ${quoted(lacking)}. Go on to "${choice}"?`
          : `Leave it at "${from}", and go on with the values that it has?`;
      const question = `"${path}" has made ${counted(visits, "visit")} without reaching an end. ${offer}`;
      const shown = maskFields(input, sensitive);
      await askForReview(execution, { question, shown, writes: [], role, part: String(visits) });
      if (lacking.length === 0) choice = END;
    }
    const state = findState(node, choice);
    const named = state && (await nameCase(definition, execution, node.as, choice));
    if (scope.runtime.item?.isRestarted)
      await leaveOtherCases({ ...scope, prefix: formatPrefix(path, visits) }, node, state?.flow);
    task.stage({ kind: "route", step: path, choice, input, ...(named && { output: named.values }) });
    const cleared = Object.fromEntries((state?.clear ?? []).map((field) => [field, null]));
    const update = updates[choice]?.({ ...named, writers: { ...cleared, ...named?.writers } });
    return {
      next: routes[choice],
      update: Object.assign(update ?? {}, { [HIDDEN.rounds]: { [node.name]: state ? visits : 0 } }),
    };
  };
}
